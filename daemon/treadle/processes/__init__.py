"""Child processes: starting them, reading them and ending them."""

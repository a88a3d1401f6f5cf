"""What a loaded thread keeps from one turn to the next."""

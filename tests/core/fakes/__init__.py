"""Small stand-ins for the core's ports."""

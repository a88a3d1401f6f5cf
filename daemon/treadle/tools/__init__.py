"""What a model can do in a turn, and what it is told about that."""

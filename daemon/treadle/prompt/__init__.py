"""What a model is given to read: its instructions, the project's files and the user's input."""

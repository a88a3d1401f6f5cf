"""What a model is given to read: its instructions, the guides on disk and the user's input."""

"""One turn: its cancel scope, its questions, its items and its ending."""

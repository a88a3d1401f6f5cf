"""The running daemon and what can be done to its threads, in no protocol's terms."""

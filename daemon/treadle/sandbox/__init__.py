"""What a sandbox policy means: for commands, and for the files the daemon opens for a model."""

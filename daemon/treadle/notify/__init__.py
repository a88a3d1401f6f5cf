"""The `notify` program: what it is told, and how it is run."""

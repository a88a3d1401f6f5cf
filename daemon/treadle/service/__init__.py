"""The daemon as a process: its task tree, its listeners and its dealings with systemd."""

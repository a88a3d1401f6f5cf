"""One loaded thread: its submission loop, its event pump, its status and its idle timer."""

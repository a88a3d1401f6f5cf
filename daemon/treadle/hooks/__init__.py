"""Hooks: the user's own commands, run at fixed points of a turn once they are trusted."""

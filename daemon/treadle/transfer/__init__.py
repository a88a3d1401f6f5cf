"""Threads as files: Codex's rollouts coming in, and treadle's exports going out and back."""

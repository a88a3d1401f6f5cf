"""Codex's app-server protocol: its methods, and who is told what about threads."""

"""What threads do to files: snapshots, diffs, undo and worktrees.

`recorder` is the daemon's way in. All else blocks, and keeps its state in files under locks, so
that the commands can use it beside a running daemon or with none.
"""

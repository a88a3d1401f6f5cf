"""The concurrency core: threads, turns and status, with no I/O. No Python name in it is public."""

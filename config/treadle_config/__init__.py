"""Settings: their shape, their sources and their folders. No Python name in it is public."""

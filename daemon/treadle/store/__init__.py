"""History on disk: one SQLite file, which several processes may share."""

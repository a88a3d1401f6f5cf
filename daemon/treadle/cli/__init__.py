"""The `treadle` command. Each subcommand imports what it needs only once it has been chosen."""

"""The commands of `treadle`, other than those that run the daemon itself."""

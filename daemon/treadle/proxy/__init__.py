"""HTTP proxies: the one that keeps a command to the allowed hosts, and the daemon's own way out."""

"""The HTTP proxy through which a sandboxed command reaches the allowed hosts, and no others."""

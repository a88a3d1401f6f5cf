"""JSON-RPC connections, and what they are told about threads."""

"""JSON-RPC messages and connections, whatever methods they carry."""

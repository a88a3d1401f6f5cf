"""How bytes reach the daemon: standard streams, and WebSocket over unix or TCP sockets."""

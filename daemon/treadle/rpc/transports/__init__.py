"""How bytes reach the daemon: standard streams, and WebSocket over unix or TCP sockets."""

# What treadle's own commands upgrade a connection to, in place of WebSocket.
LINES_PROTOCOL = "treadle-lines"

STDIO = "stdio://"

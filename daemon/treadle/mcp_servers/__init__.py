"""MCP servers: kept running, shared between threads, and offered to models as tools.

`client`, `stdio` and `http` import the SDK, which takes seconds. Nothing else imports them but a
server's supervisor, in a worker thread.
"""

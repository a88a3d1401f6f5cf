"""The daemon: everything that touches the outside. No Python name in it is public."""

__version__ = "0.1.0"

# The Codex release whose wire format is spoken. Clients gate features on this number.
PROTOCOL_VERSION = "0.163.0"

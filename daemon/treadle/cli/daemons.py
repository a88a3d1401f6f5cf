"""Finding a daemon for a command that can do without a running one."""

import argparse
import contextlib
import socket
from collections.abc import Iterator

from treadle.cli.client import Client
from treadle.cli.connect import NoDaemon, dial


@contextlib.contextmanager
def some_daemon(
    arguments: argparse.Namespace, *, api_key: str | None = None
) -> Iterator[socket.socket]:
    """The one that listens, or else one in this process, which alone can take an `api_key`."""
    with contextlib.ExitStack() as stack:
        daemon = None
        try:
            if api_key is None:
                daemon = stack.enter_context(dial(arguments.connect, arguments.ws_token_file))
        except NoDaemon:
            if arguments.connect:
                raise
        if daemon is None:
            from treadle.cli.embedded import embedded_daemon  # slow to import

            daemon = stack.enter_context(embedded_daemon(arguments.config, api_key))
        yield daemon


@contextlib.contextmanager
def connect_or_embed(arguments: argparse.Namespace) -> Iterator[Client]:
    with some_daemon(arguments) as daemon:
        yield Client(daemon)

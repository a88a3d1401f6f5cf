"""Finding a daemon for a command that can do without a running one."""

import argparse
import contextlib
import socket
from collections.abc import Iterator
from typing import NamedTuple

from treadle.cli.client import Client
from treadle.cli.connect import NoDaemon, dial


class Private(NamedTuple):
    """What a shared daemon cannot do for one client."""

    api_key: str | None = None
    ignore_user_config: bool = False


@contextlib.contextmanager
def some_daemon(
    arguments: argparse.Namespace, private: Private | None = None, *, only_reads: bool = False
) -> Iterator[socket.socket]:
    """The one that listens, or else one in this process, as a `private` one always is.

    To read the store takes no settings, so a mistake in them is no obstacle to that.
    """
    with contextlib.ExitStack() as stack:
        daemon = None
        try:
            if private is None:
                daemon = stack.enter_context(dial(arguments.connect, arguments.ws_token_file))
        except NoDaemon:
            if arguments.connect:
                raise
        if daemon is None:
            from treadle.cli.embedded import embedded_daemon  # slow to import

            own = private or Private(ignore_user_config=only_reads)
            daemon = stack.enter_context(embedded_daemon(arguments.config, *own))
        yield daemon


@contextlib.contextmanager
def connect_or_embed(
    arguments: argparse.Namespace, *, only_reads: bool = False
) -> Iterator[Client]:
    with some_daemon(arguments, only_reads=only_reads) as daemon:
        yield Client(daemon)

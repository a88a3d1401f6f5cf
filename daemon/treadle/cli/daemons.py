"""Finding a daemon for a command that can do without a running one."""

import argparse
import contextlib
import socket
import time
from collections.abc import Iterator
from typing import NamedTuple

from treadle.cli.client import Client
from treadle.cli.connect import Lost, NoDaemon, dial
from treadle.cli.terminal import Failure

RESTART_SECONDS = 30
RETRY_SECONDS = 0.25


class Private(NamedTuple):
    """What a shared daemon cannot do for one client."""

    api_key: str | None = None
    ignore_user_config: bool = False
    ignore_rules: bool = False
    bypass_hook_trust: bool = False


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


@contextlib.contextmanager
def reconnect(arguments: argparse.Namespace) -> Iterator[Client]:
    """To the daemon that follows a lost one. Raises Lost if none comes."""
    deadline = time.monotonic() + RESTART_SECONDS
    with contextlib.ExitStack() as stack:
        while True:
            try:
                client = Client(
                    stack.enter_context(dial(arguments.connect, arguments.ws_token_file))
                )
                break
            except Failure:  # a daemon that is on its way out may still accept, and then hang up
                stack.close()
                if time.monotonic() > deadline:
                    raise Lost() from None
                time.sleep(RETRY_SECONDS)
        yield client

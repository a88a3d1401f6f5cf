"""Answers `initialize` on standard input before the daemon is imported, which is slow.

The client can then get on with its own start, and its next request waits in the pipe. Whatever
might be refused, or might stop the daemon, is left for the daemon to report in the usual way.
"""

import os
import select
from collections.abc import Sequence
from typing import NamedTuple

from treadle.app_server import handshake
from treadle.rpc import jsonrpc
from treadle.store import schema
from treadle.text import codec
from treadle_config import loader
from treadle_config.errors import SettingsError
from treadle_config.folders import Folders

READ_BYTES = 16 * 2**10


class Opening(NamedTuple):
    """The daemon reads this again, and sends no second reply if its first line `was_answered`."""

    read: bytes = b""
    was_answered: bool = False


def answer(overrides: Sequence[str]) -> Opening:
    """Waits for no input."""
    read = b""
    try:
        folders = Folders.locate(os.environ)
        loader.load(folders, os.environ, overrides)
        is_current = schema.read_format(folders.data / schema.DATABASE_NAME) == schema.FORMAT
        if is_current and select.select([0], [], [], 0)[0]:
            read = os.read(0, READ_BYTES)
        line, is_whole, _ = read.partition(b"\n")
        if is_whole and (request := _plain_handshake(line)):
            reply = jsonrpc.result(request.id, handshake.result(folders))
            os.write(1, b"".join([*jsonrpc.parts_of(reply), b"\n"]))
            return Opening(read, was_answered=True)
    except (SettingsError, schema.UnusableStore, schema.StoreError, OSError, ValueError):
        pass
    return Opening(read)


def _plain_handshake(line: bytes) -> jsonrpc.Request | None:
    """Raises ValueError."""
    request = jsonrpc.parse(line.decode())
    if not (isinstance(request, jsonrpc.Request) and request.method == "initialize"):
        return None
    wishes = codec.structure(request.params, handshake.InitializeParams).capabilities
    return None if wishes and (wishes.treadle_config or wishes.treadle_path) else request

"""The commands' end of the wire: one request at a time, and whatever else arrives, in order."""

import argparse
import collections
import contextlib
import itertools
import json
import os
import select
import socket
import time
from collections.abc import Iterator, Sequence
from typing import Any

from treadle import __version__
from treadle.cli.connect import Lost, dial, receive
from treadle.cli.terminal import Failure

Object = dict[str, Any]

# The settings of the environment that shape a thread. A running daemon has an environment of its
# own, so a client passes these on as it does `--config`.
THREAD_VARIABLES = {
    key: f"TREADLE_{key.upper()}"
    for key in (
        *("profile", "model", "model_provider", "model_reasoning_effort"),
        *("approval_policy", "approvals_reviewer", "sandbox_mode"),
    )
}


class Client:
    def __init__(self, daemon: socket.socket, **capabilities: object) -> None:
        self._daemon = daemon
        self._partial = bytearray()
        self._ids = itertools.count(1)
        self._unread: collections.deque[Object] = collections.deque()
        info = {"name": "treadle", "version": __version__}
        self.call("initialize", clientInfo=info, capabilities=capabilities)

    def call(self, method: str, /, **params: object) -> Object:
        self.send(id=(request_id := next(self._ids)), method=method, params=params)
        while True:
            reply = None
            for message in self._receive():
                if "method" in message:
                    self._unread.append(message)
                elif message["id"] == request_id:
                    reply = message
            if reply and "error" in reply:
                raise Failure(reply["error"]["message"])
            if reply:
                return dict(reply["result"])

    def send(self, **message: object) -> None:
        try:
            self._daemon.sendall(f"{json.dumps(message)}\n".encode())
        except ConnectionError:
            raise Lost() from None

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def next_message(
        self, unless_readable: Sequence[int] = (), *, until: float
    ) -> Object | int | None:
        """The daemon's next notification or question, or else a descriptor that has input.

        None once the monotonic clock has passed `until`.
        """
        daemon = self._daemon.fileno()
        while not self._unread:
            if (seconds := until - time.monotonic()) <= 0:
                return None
            readable, _, _ = select.select([*unless_readable, daemon], [], [], seconds)
            if not readable:
                return None
            if readable[0] != daemon:
                return readable[0]
            self._unread.extend(self._receive())
        return self._unread.popleft()

    def forget_unread(self) -> None:
        self._unread.clear()

    def _receive(self) -> list[Object]:
        """Read once, and return the messages that this completed."""
        self._partial += (data := receive(self._daemon))
        if b"\n" not in data:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [json.loads(line) for line in lines]


@contextlib.contextmanager
def connect(arguments: argparse.Namespace) -> Iterator[Client]:
    with dial(arguments.connect, arguments.ws_token_file) as daemon:
        yield Client(daemon)


def own_surroundings(flags: Sequence[str]) -> Object:
    """The capabilities that make a shared daemon act as one started here, with these flags."""
    variables = {key: os.environ.get(name, "") for key, name in THREAD_VARIABLES.items()}
    inherited = [f"{key}={value}" for key, value in variables.items() if value.strip()]
    try:
        where = {"treadleCwd": os.getcwd(), "treadlePath": os.environ.get("PATH")}
        return {**where, "treadleConfig": [*inherited, *flags]}
    except FileNotFoundError:
        raise Failure("the current directory no longer exists") from None

"""Blocking connections to a daemon. Light to import, since `treadle attach` must start at once."""

import contextlib
import os
import socket
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import wsproto
from wsproto import events
from wsproto.connection import ConnectionState
from wsproto.utilities import ProtocolError

from treadle.commands.terminal import Failure
from treadle_config.folders import Folders

READ_BYTES = 256 * 2**10
# Socket activation accepts at once, and answers only when the daemon has started.
CONNECT_SECONDS = 30


class NoDaemon(Failure):
    def __init__(self, url: str) -> None:
        super().__init__(
            f"no daemon is listening at {url}\n"
            "Start the service with `systemctl --user start treadle`, or run `treadle serve`."
        )


class Lost(Failure):
    def __init__(self) -> None:
        super().__init__("the connection to the daemon was lost; `treadle logs` may say why")


class Channel(Protocol):
    """Whole messages each way. Once the daemon has gone, both raise Lost."""

    socket: socket.socket

    def encode(self, message: bytes) -> bytes: ...

    def receive(self) -> list[str]:
        """Read once, and return the messages that this completed."""


class LineChannel:
    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self._partial = bytearray()

    def encode(self, message: bytes) -> bytes:
        return message + b"\n"

    def receive(self) -> list[str]:
        self._partial += (data := _read(self.socket))
        if b"\n" not in data:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [line.decode() for line in lines]


class WebSocketChannel:
    def __init__(self, connected: socket.socket, token: str | None) -> None:
        self.socket = connected
        self._protocol = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
        self._pieces: list[str] = []
        headers = [(b"Authorization", f"Bearer {token}".encode())] if token else []
        request = events.Request(host="localhost", target="/", extra_headers=headers)
        connected.sendall(self._protocol.send(request))
        while True:
            for event in self._read_events():
                if isinstance(event, events.AcceptConnection):
                    return
                if isinstance(event, events.RejectConnection) and event.status_code == 401:
                    raise Failure("the daemon wants its token; give it with --ws-token-file PATH")
                if isinstance(event, events.RejectData):
                    reason = event.data[:200].decode(errors="replace").strip()
                    raise Failure(f"the connection was refused: {reason}")

    def encode(self, message: bytes) -> bytes:
        # As a text frame, which a client's stray bytes could make invalid.
        return self._protocol.send(events.TextMessage(message.decode(errors="replace")))

    def receive(self) -> list[str]:
        messages = []
        for event in self._read_events():
            if isinstance(event, events.TextMessage):
                self._pieces.append(event.data)
                if event.message_finished:
                    messages.append("".join(self._pieces))
                    self._pieces.clear()
            elif isinstance(event, events.CloseConnection):
                # The next read then finds the end, after these last messages have been seen.
                with contextlib.suppress(OSError):
                    self.socket.shutdown(socket.SHUT_RDWR)
        return messages

    def _read_events(self) -> Iterator[events.Event]:
        if self._protocol.state is ConnectionState.REMOTE_CLOSING:
            raise Lost()
        self._protocol.receive_data(_read(self.socket))
        return self._protocol.events()


def _read(connected: socket.socket) -> bytes:
    with contextlib.suppress(ConnectionError):
        if data := connected.recv(READ_BYTES):
            return data
    raise Lost()


@contextlib.contextmanager
def dial(url: str | None, token_file: Path | None) -> Iterator[Channel]:
    """With no URL, the service's socket. Raises NoDaemon if nothing listens there."""
    if url in (None, "unix://"):
        url = f"unix://{Folders.locate(os.environ).socket}"
    assert url is not None
    token = _read_token(token_file) if token_file else None
    with contextlib.ExitStack() as stack:
        try:
            connected = _connect(url, stack)
            channel = WebSocketChannel(connected, token)
        except (FileNotFoundError, ConnectionRefusedError):
            raise NoDaemon(url) from None
        except TimeoutError:
            raise Failure(f"{url} gave no answer in {CONNECT_SECONDS} seconds") from None
        except (OSError, ProtocolError) as error:
            raise Failure(f"cannot connect to {url}: {error}") from None
        connected.settimeout(None)
        yield channel


def _connect(url: str, stack: contextlib.ExitStack[bool | None]) -> socket.socket:
    if url.startswith("unix://"):
        connected = stack.enter_context(socket.socket(socket.AF_UNIX))
        connected.settimeout(CONNECT_SECONDS)
        connected.connect(os.path.expanduser(url.removeprefix("unix://")))
        return connected
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url)
        if parts.scheme == "ws" and parts.hostname and parts.port:
            address = parts.hostname, parts.port
            connected = stack.enter_context(socket.create_connection(address, CONNECT_SECONDS))
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            return connected
    raise Failure(f"--connect takes unix://[PATH] or ws://HOST:PORT, not {url!r}")


def _read_token(path: Path) -> str:
    from treadle.transports.addresses import AddressError, read_token  # slow to import

    try:
        return read_token(path)
    except AddressError as error:
        raise Failure(str(error)) from None

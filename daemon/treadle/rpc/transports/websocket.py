"""One JSON message to a text frame.

trio-websocket does the handshake, all reading, and control frames. Our own messages are framed
here, so that everything waiting goes out in one write rather than one write each.
"""

import contextlib
import struct
from collections.abc import AsyncIterator

import trio
import trio_websocket

from treadle.rpc.jsonrpc import Outgoing
from treadle.rpc.limits import HANDSHAKE_SECONDS, MAX_MESSAGE_BYTES
from treadle.rpc.transports.writing import write_all

READ_BYTES = 32 * 2**10  # all of a read's frames are taken apart in one step, however small
CLOSE_SECONDS = 1
GOING_AWAY = 1001
_FINAL_TEXT_FRAME = 0x81


class _SharedStream(trio.abc.Stream):
    """Replays the bytes already read, and lets two writers take turns."""

    def __init__(self, stream: trio.SocketStream, already_read: bytes) -> None:
        self._stream = stream
        self._already_read = already_read
        self._writing = trio.Lock()
        self._mid_frame = False

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        data, self._already_read = self._already_read, b""
        return data or await self._stream.receive_some(max_bytes)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self.send_together(bytes(data))

    async def send_together(self, *parts: Outgoing) -> None:
        try:
            self._writing.acquire_nowait()
        except trio.WouldBlock:
            await self._writing.acquire()
        try:
            if self._mid_frame:
                raise trio.BrokenResourceError("an earlier write was cut short")
            self._mid_frame = True
            await write_all(self._stream.socket.fileno, *parts)
            self._mid_frame = False
        finally:
            self._writing.release()

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


class WebSocket:
    def __init__(self, peer: trio_websocket.WebSocketConnection, stream: _SharedStream) -> None:
        self._peer = peer
        self._stream = stream

    async def receive(self) -> str | None:
        try:
            message = await self._peer.get_message()
        except trio_websocket.ConnectionClosed:
            return None
        return message if isinstance(message, str) else message.decode(errors="replace")

    async def send(self, messages: list[Outgoing]) -> None:
        if self._peer.closed:
            raise trio.BrokenResourceError
        await self._stream.send_together(*[p for m in messages for p in (_header(len(m)), m)])


def _header(size: int) -> bytes:
    if size < 126:
        return struct.pack("!BB", _FINAL_TEXT_FRAME, size)
    if size < 2**16:
        return struct.pack("!BBH", _FINAL_TEXT_FRAME, 126, size)
    return struct.pack("!BBQ", _FINAL_TEXT_FRAME, 127, size)


@contextlib.asynccontextmanager
async def accept(stream: trio.SocketStream, already_read: bytes) -> AsyncIterator[WebSocket]:
    shared = _SharedStream(stream, already_read)
    async with trio.open_nursery() as nursery:
        # The library never returns from a handshake that it has turned down.
        with trio.fail_after(HANDSHAKE_SECONDS):
            request = await trio_websocket.wrap_server_stream(
                nursery, shared, max_message_size=MAX_MESSAGE_BYTES, receive_buffer_size=READ_BYTES
            )
            peer = await request.accept()
        yield WebSocket(peer, shared)
        with trio.move_on_after(CLOSE_SECONDS):
            await peer.aclose(GOING_AWAY)
        nursery.cancel_scope.cancel()

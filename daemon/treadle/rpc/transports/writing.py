"""Writing to a peer that may have stopped reading."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import cast

import trio

from treadle.rpc.connection import Stalled
from treadle.rpc.jsonrpc import MAX_JOINED_BYTES, Outgoing, parts_of
from treadle.rpc.limits import STALL_SECONDS

RETRY_SECONDS = 1  # the kernel wakes a writer only for a lot of room, and a little is progress too


async def write_all(fileno: Callable[[], int], *parts: Outgoing) -> None:
    """Any progress, however slow, resets the limit. A short write with room never waits."""
    if sum(map(len, parts)) <= MAX_JOINED_BYTES:
        return await _write(fileno, b"".join(cast(tuple[bytes, ...], parts)))  # none is in parts
    for piece in _pieces(parts):
        await _write(fileno, piece)
        await trio.lowlevel.checkpoint()  # or a quick reader would have the event loop to itself
    return None


def _pieces(messages: Iterable[Outgoing]) -> Iterator[bytearray]:
    """Each fills one write, so no copy is made of a whole long message."""
    piece = bytearray()
    for message in messages:
        for part in (memoryview(each) for each in parts_of(message)):
            for start in range(0, len(part), MAX_JOINED_BYTES):
                piece += part[start : start + MAX_JOINED_BYTES]
                if len(piece) >= MAX_JOINED_BYTES:
                    yield piece
                    piece = bytearray()
    yield piece


async def _write(fileno: Callable[[], int], data: bytes | bytearray) -> None:
    rest, stuck_since = memoryview(data), math.inf
    try:
        while rest:
            try:
                rest, stuck_since = rest[os.write(fileno(), rest) :], math.inf
            except BlockingIOError:
                stuck_since = min(stuck_since, trio.current_time())
                if trio.current_time() - stuck_since >= STALL_SECONDS:
                    raise Stalled from None
                with trio.move_on_after(RETRY_SECONDS):
                    await trio.lowlevel.wait_writable(fileno())
    except (OSError, trio.ClosedResourceError) as error:
        raise trio.BrokenResourceError from error

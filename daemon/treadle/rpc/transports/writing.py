"""Writing to a peer that may have stopped reading."""

import math
import os
from collections.abc import Callable

import trio

from treadle.rpc.connection import Stalled
from treadle.rpc.limits import STALL_SECONDS

RETRY_SECONDS = 1  # the kernel wakes a writer only for a lot of room, and a little is progress too
PIECE_BYTES = 2**20


async def write_all(fileno: Callable[[], int], *parts: bytes) -> None:
    """Any progress, however slow, resets the limit. A short write with room never waits."""
    if sum(map(len, parts)) <= PIECE_BYTES:
        return await _write(fileno, b"".join(parts))
    # No copy is made of a long message, and a quick reader does not get the event loop to itself.
    for part in parts:
        for start in range(0, len(part), PIECE_BYTES):
            await _write(fileno, memoryview(part)[start : start + PIECE_BYTES])
            await trio.lowlevel.checkpoint()
    return None


async def _write(fileno: Callable[[], int], data: bytes | memoryview) -> None:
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

"""Writing to a peer that may have stopped reading."""

import os
from collections.abc import Callable

import trio

from treadle.wire.connection import Stalled
from treadle.wire.limits import STALL_SECONDS


async def write_all(fileno: Callable[[], int], data: bytes) -> None:
    """Any progress, however slow, resets the limit. With room in the buffer, this never waits."""
    rest, waited_in_vain = memoryview(data), False
    try:
        while rest:
            try:
                rest, waited_in_vain = rest[os.write(fileno(), rest) :], False
            except BlockingIOError:
                # Tried once more after the wait, since the kernel wakes us only for a lot of room.
                if waited_in_vain:
                    raise Stalled from None
                with trio.move_on_after(STALL_SECONDS) as wait:
                    await trio.lowlevel.wait_writable(fileno())
                waited_in_vain = wait.cancelled_caught
    except (OSError, trio.ClosedResourceError) as error:
        raise trio.BrokenResourceError from error

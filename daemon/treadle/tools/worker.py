"""Blocking work for one thread's tool calls, of which a response can start thousands at once."""

from collections.abc import Callable
from typing import TypeVar

import attrs
import trio

T = TypeVar("T")


@attrs.frozen(eq=False)
class Worker:
    """Does one job at a time. More would be no quicker, as they share the interpreter lock.

    They would also take all of the daemon's worker threads, and so hold up every other turn.
    """

    _one_at_a_time: trio.Lock = attrs.field(factory=trio.Lock, init=False)

    async def run(self, job: Callable[[], T]) -> T:
        """A job whose caller is cancelled goes on unheeded, and holds up no later one."""
        async with self._one_at_a_time:
            return await trio.to_thread.run_sync(job, abandon_on_cancel=True)

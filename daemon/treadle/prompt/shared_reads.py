"""Turns that begin together in one directory share a reading of it.

Fifty worker threads that look at the same files spend most of their time passing the interpreter
lock around. A slow directory still holds up only its own turns.
"""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

import trio

from treadle_core.watch import Watch

T = TypeVar("T")


class _Subject(Generic[T]):
    result: T

    def __init__(self) -> None:
        self.being_read = Watch(False)
        self.readings_begun = 0
        self.result_is_of = 0  # which of those readings


class SharedReads(Generic[T]):
    def __init__(self) -> None:
        self._subjects: WeakValueDictionary[Hashable, _Subject[T]] = WeakValueDictionary()

    async def get(self, key: Hashable, read: Callable[[], T]) -> T:
        """The result of a reading that began after this call did, so it is never out of date."""
        subject = self._subjects.setdefault(key, _Subject())
        too_early = subject.readings_begun
        while subject.result_is_of <= too_early:
            if subject.being_read.value:
                await subject.being_read.changed()
                continue
            subject.being_read.set(True)
            subject.readings_begun += 1
            try:
                subject.result = await trio.to_thread.run_sync(read, abandon_on_cancel=True)
                subject.result_is_of = subject.readings_begun
            finally:
                subject.being_read.set(False)
        return subject.result

"""A value that tasks can wait on. Watchers see the latest value, and may miss those between."""

from collections.abc import Callable
from typing import Generic, TypeVar

import attrs
import trio

T = TypeVar("T")


@attrs.define(eq=False)
class Watch(Generic[T]):
    _value: T
    _changed: trio.Event | None = attrs.field(default=None, init=False)

    @property
    def value(self) -> T:
        return self._value

    def set(self, value: T) -> None:
        """Wake the watchers, unless the value is the same as before."""
        if value != self._value:
            self._value = value
            if self._changed is not None:
                self._changed.set()
                self._changed = None

    async def changed(self) -> T:
        if self._changed is None:
            self._changed = trio.Event()
        await self._changed.wait()
        return self._value

    async def until(self, wanted: Callable[[T], object]) -> T:
        """Return a value that is wanted and still current: at once, if this one is."""
        while not wanted(self._value):
            await self.changed()
        return self._value

"""Input that reached a running turn, and that the model has not been given yet."""

from collections.abc import Callable

import attrs

from treadle_core.values.records import Input
from treadle_core.watch import Watch

# Further input is not accepted until the model has read these.
INBOX_SLOTS = 32


@attrs.define(eq=False)
class Inbox:
    """Holds steering, which wants an answer, and notes, which do not."""

    _on_room: Callable[[], None]
    closed: bool = attrs.field(default=False, init=False)
    _unread: list[Input] = attrs.field(factory=list, init=False)
    _wants_answer: bool = attrs.field(default=False, init=False)
    _side_jobs: int = attrs.field(default=0, init=False)
    _revision: Watch[int] = attrs.field(factory=lambda: Watch(0), init=False)

    def __len__(self) -> int:
        return len(self._unread)

    @property
    def has_room(self) -> bool:
        return len(self._unread) + self._side_jobs < INBOX_SLOTS

    @property
    def is_awaited(self) -> bool:
        """Whether steering, or a side job, has come since `has_more` said no."""
        return self._wants_answer or bool(self._side_jobs)

    def put(self, given: Input, *, wants_answer: bool) -> None:
        self._unread.append(given)
        self._wants_answer |= wants_answer
        self._changed()

    def take(self) -> list[Input]:
        taken, self._unread, self._wants_answer = self._unread, [], False
        self._changed()
        self._on_room()
        return taken

    def count_side_jobs(self, change: int) -> None:
        """A side job may leave a note, so it takes a slot and keeps the turn open."""
        self._side_jobs += change
        self._changed()
        self._on_room()

    async def has_more(self) -> bool:
        """Whether the model must be asked again. No answer is given while a side job may run on."""
        await self._revision.until(lambda _: self._wants_answer or not self._side_jobs)
        return self._wants_answer

    def close(self) -> None:
        self.closed = True
        self._changed()

    def _changed(self) -> None:
        self._revision.set(self._revision.value + 1)

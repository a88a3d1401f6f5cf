"""Input that the model has not been given yet: a turn's inbox, and a thread's mailbox."""

from typing import Literal

import attrs

from treadle_core.values.records import Input
from treadle_core.watch import Watch

# Small on purpose: a full inbox holds up the submission loop, and so makes its channel fill.
INBOX_SLOTS = 32
MAILBOX_SLOTS = 256


@attrs.define(eq=False)
class Inbox:
    """What reached a running turn: steering, which wants an answer, and notes, which do not."""

    closed: bool = attrs.field(default=False, init=False)
    _unread: list[Input] = attrs.field(factory=list, init=False)
    _wants_answer: bool = attrs.field(default=False, init=False)
    _side_jobs: int = attrs.field(default=0, init=False)
    _revision: Watch[int] = attrs.field(factory=lambda: Watch(0), init=False)

    def __len__(self) -> int:
        return len(self._unread)

    async def wait_for_room(self) -> None:
        """Also returns once the inbox has closed."""
        await self._revision.until(
            lambda _: self.closed or len(self._unread) + self._side_jobs < INBOX_SLOTS
        )

    def put(self, given: Input, *, wants_answer: bool) -> None:
        self._unread.append(given)
        self._wants_answer |= wants_answer
        self._changed()

    def take(self) -> list[Input]:
        taken, self._unread, self._wants_answer = self._unread, [], False
        self._changed()
        return taken

    def count_side_jobs(self, change: int) -> None:
        """A side job may leave a note, so it takes a slot and keeps the turn open."""
        self._side_jobs += change
        self._changed()

    async def has_more(self) -> bool:
        """Whether the model must be asked again. No answer is given while a side job may run on."""
        await self._revision.until(lambda _: self._wants_answer or not self._side_jobs)
        return self._wants_answer

    def close(self) -> None:
        self.closed = True
        self._changed()

    def _changed(self) -> None:
        self._revision.set(self._revision.value + 1)


@attrs.define(eq=False)
class Mailbox:
    """Mail from other agents. Trigger mail starts a turn if none reads it; other mail waits."""

    phase: Literal["currentTurn", "nextTurn"] = attrs.field(default="nextTurn", init=False)
    triggered: bool = attrs.field(default=False, init=False)
    # Why trigger mail could not start its turn, until some turn does take it.
    start_error: str | None = attrs.field(default=None, init=False)
    _mail: list[Input] = attrs.field(factory=list, init=False)

    @property
    def full(self) -> bool:
        return len(self._mail) >= MAILBOX_SLOTS

    def put(self, mail: Input, *, trigger: bool) -> None:
        self._mail.append(mail)
        self.triggered |= trigger

    def put_back(self, mail: list[Input], *, trigger: bool) -> None:
        self._mail[:0] = mail
        self.triggered |= trigger

    def take(self) -> list[Input]:
        """The mail for the next model request: none, once the turn has given its answer."""
        if self.phase == "nextTurn":
            return []
        taken, self._mail, self.triggered, self.start_error = self._mail, [], False, None
        return taken

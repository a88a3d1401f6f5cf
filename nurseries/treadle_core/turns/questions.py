"""The questions that one turn has put to its clients, and their waiters."""

from typing import TypeVar, cast

import attrs
import structlog
import trio

from treadle_core.state.thread_state import ThreadState
from treadle_core.values.events import Asked, Resolved
from treadle_core.values.ids import RequestId, TurnId
from treadle_core.values.questions import Question
from treadle_core.values.waits import Waits

log = structlog.get_logger()

ReplyT = TypeVar("ReplyT")


@attrs.define(eq=False)
class _Waiter:
    reply: object
    answered: trio.Event = attrs.field(factory=trio.Event)


@attrs.define(eq=False)
class OpenQuestions:
    _state: ThreadState
    _turn_id: TurnId
    _waits: Waits
    _waiters: dict[RequestId, _Waiter] = attrs.field(factory=dict, init=False)

    async def ask(self, question: Question[ReplyT]) -> ReplyT:
        clock = self._state.clock
        request_id, now_ms = RequestId(clock.new_id()), clock.now_ms()
        waiter = self._waiters[request_id] = _Waiter(question.denial())
        self._state.announce(
            Asked(turn_id=self._turn_id, request_id=request_id, question=question, at_ms=now_ms)
        )
        try:
            with self._waits.on(question.kind, request_id):
                await waiter.answered.wait()
        finally:
            self._resolve(request_id, "withdrawn")
        return cast(ReplyT, waiter.reply)

    def answer(self, request_id: RequestId, reply: object | None) -> bool:
        """Hand a reply to its waiter; None denies. Returns whether the question was still open."""
        waiter = self._resolve(request_id, "answered")
        if waiter and reply is not None:
            waiter.reply = reply
        return waiter is not None

    def withdraw_all(self) -> None:
        """For those asked from outside the turn's nursery, which no cancellation reaches."""
        for request_id in list(self._waiters):
            self._resolve(request_id, "withdrawn")

    def _resolve(self, request_id: RequestId, how: str) -> _Waiter | None:
        if waiter := self._waiters.pop(request_id, None):
            ids = self._state.log_ids(self._turn_id)
            log.info("question.resolved", request_id=request_id, how=how, **ids)
            self._state.announce(Resolved(turn_id=self._turn_id, request_id=request_id))
            waiter.answered.set()
        return waiter

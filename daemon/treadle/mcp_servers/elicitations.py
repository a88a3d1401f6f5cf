"""Puts a shared server's questions to the turn whose request they belong to.

Usually the SDK raises a question in the context of that request. Over stdio, the older protocols
say nothing of which request it is. But a request cannot finish while its question is open, so we
wait for the others to. A question that stays in doubt is refused, and never sent on a guess.
"""

import contextlib
import contextvars
import math
from collections.abc import AsyncIterator
from typing import Literal

import trio

from treadle.text.lenient import Object, obj, text
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.questions import Elicitation, ElicitationReply
from treadle_core.watch import Watch

DOUBT_SECONDS = 10

# Codex's clients refuse a form that has any other keyword.
_FIELD_KEYWORDS = frozenset(
    ("type", "title", "description", "default", "format", "enum", "enumNames", "oneOf", "items")
) | frozenset(("minLength", "maxLength", "minimum", "maximum", "minItems", "maxItems"))


class _Caller:
    """A request in flight. Its questions are its children, so they are withdrawn as it ends."""

    def __init__(
        self, turn: ActiveTurn | None, clock: trio.CancelScope, nursery: trio.Nursery
    ) -> None:
        self.turn = turn
        self.state: Literal["waiting", "finished", "abandoned"] = "waiting"
        self.open_questions = 0
        self._clock = clock
        self._seconds_left = math.inf
        self._nursery = nursery
        self._log_context = contextvars.copy_context()

    async def ask(self, question: Elicitation) -> ElicitationReply:
        reply, over, wanted = ElicitationReply(action="cancel"), trio.Event(), trio.CancelScope()

        async def put(turn: ActiveTurn) -> None:
            nonlocal reply
            self._count_questions(+1)
            try:
                with wanted:
                    reply = await turn.ask(question)
            finally:
                self._count_questions(-1)
                over.set()

        if self.turn and self.state == "waiting":
            self._log_context.run(self._nursery.start_soon, put, self.turn)
            try:
                await over.wait()
            finally:
                wanted.cancel()
        return reply

    def _count_questions(self, change: int) -> None:
        """The time-out measures the server, so it stands still while a person is asked."""
        if not self.open_questions:
            self._seconds_left = self._clock.deadline - trio.current_time()
        self.open_questions += change
        left = math.inf if self.open_questions else self._seconds_left
        self._clock.deadline = trio.current_time() + left


_caller: contextvars.ContextVar[_Caller | None] = contextvars.ContextVar("caller", default=None)


class Elicitations:
    def __init__(self, server_name: str) -> None:
        self._server_name = server_name
        self._callers: Watch[tuple[_Caller, ...]] = Watch(())

    @contextlib.asynccontextmanager
    async def attending(
        self, turn: ActiveTurn | None, clock: trio.CancelScope
    ) -> AsyncIterator[None]:
        """Wrap each request in this. With no turn there is nobody to ask."""
        async with trio.open_nursery() as questions:
            caller = _Caller(turn, clock, questions)
            self._callers.set((*self._callers.value, caller))
            token = _caller.set(caller)
            try:
                yield
                caller.state = "finished"
            finally:
                if caller.state == "waiting":
                    caller.state = "abandoned"
                _caller.reset(token)
                self._callers.set(tuple(each for each in self._callers.value if each is not caller))
                questions.cancel_scope.cancel()

    async def ask(self, params: Object) -> ElicitationReply | None:
        """None if the question cannot be traced to a request."""
        caller = _caller.get() or await self._deduce_caller()
        return await caller.ask(self._question(params)) if caller else None

    async def _deduce_caller(self) -> _Caller | None:
        callers = self._callers.value
        # A request that is waiting for one answer is taken not to be asking for another.
        suspects = [each for each in callers if not each.open_questions] or list(callers)
        with trio.move_on_after(DOUBT_SECONDS):
            while len({each.turn for each in suspects}) > 1:
                await self._callers.changed()
                suspects = [each for each in suspects if each.state != "finished"]
            return next((each for each in suspects if each.state == "waiting"), None)
        return None

    def _question(self, params: Object) -> Elicitation:
        name, message = self._server_name, text(params["message"])
        if url := text(params.get("url")):
            known_as = text(params.get("elicitationId")) or url
            return Elicitation(
                server_name=name, message=message, mode="url", url=url, elicitation_id=known_as
            )
        schema = obj(params["requestedSchema"])
        fields = {
            field: {
                keyword: rule for keyword, rule in obj(rules).items() if keyword in _FIELD_KEYWORDS
            }
            for field, rules in obj(schema.get("properties")).items()
        }
        form = {"type": "object", "properties": fields, "required": schema.get("required", [])}
        return Elicitation(server_name=name, message=message, requested_schema=form)

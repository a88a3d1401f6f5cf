"""A thread's one place for a turn: taken, saved, run, and given up again."""

import functools
from collections.abc import Awaitable, Callable, Sequence

import attrs
import structlog
import trio

from treadle_core.state.thread_state import ThreadState
from treadle_core.tasks.kinds import Regular, Review, Task
from treadle_core.tasks.resources import Resources
from treadle_core.threads.ops import Submission
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.errors import StoreFailure
from treadle_core.values.ids import TurnId
from treadle_core.values.items import Json
from treadle_core.values.records import (
    Input,
    InputDequeued,
    InputQueued,
    SettingsChanged,
    TurnRetracted,
    TurnStarted,
)
from treadle_core.values.settings import ThreadSettings
from treadle_core.values.waits import Waits
from treadle_core.watch import Watch


@attrs.frozen(kw_only=True)
class TurnPlan:
    task: Task
    settings: ThreadSettings  # the thread's, from this turn on
    opening: Sequence[Input] = ()
    output_schema: Json = None
    parent_turn_id: str | None = None
    continuations: int | None = None


@attrs.define(eq=False)
class Slot:
    _state: ThreadState
    turn: ActiveTurn | None = attrs.field(default=None, init=False)
    # True from before a turn's start is saved, and while trigger mail is about to start one.
    working: Watch[bool] = attrs.field(factory=lambda: Watch(False), init=False)

    def refresh(self) -> None:
        self.working.set(self.turn is not None or self._state.mailbox.triggered)

    async def vacated(self) -> None:
        if self.turn:
            await self.turn.ended.wait()

    async def start(
        self,
        nursery: trio.Nursery,
        resources: Resources,
        submission: Submission,
        plan: TurnPlan,
        on_vacant: Callable[[], None],
    ) -> None:
        """Save a turn's start and input together, and return once it has been acknowledged."""
        state = self._state
        turn = self._take(TurnId(submission.id), plan)
        # Mail is left for a turn in which the model will answer it.
        state.mailbox.phase = "currentTurn" if isinstance(plan.task, Regular) else "nextTurn"
        triggered, mail = state.mailbox.triggered, state.mailbox.take()
        opening = [*mail, *plan.opening]
        changes_settings = plan.settings != state.settings
        if changes_settings:
            state.record(SettingsChanged(submission_id=submission.id, settings=plan.settings))
        state.record(turn.start)
        for letter in mail:
            state.record(InputDequeued(input_id=letter.id))
        for given in opening:
            state.record_input(turn.id, given)
        try:
            await turn.save()
        except StoreFailure:
            # What is queued will be written once the store recovers, so queue its undoing too.
            state.record(TurnRetracted(turn_id=turn.id))
            if changes_settings:
                undo = SettingsChanged(submission_id=submission.id, settings=state.settings)
                state.record(undo)
            for letter in mail:
                state.record(InputQueued(turn_id=None, input=letter))
            state.mailbox.put_back(mail, trigger=triggered and turn.outcome is None)
            self._vacate(turn, on_vacant)
            raise
        state.settings, state.unfinished = plan.settings, None
        body = functools.partial(plan.task.run, turn, resources)
        arguments = turn, body, opening, submission, on_vacant
        nursery.start_soon(self._run, *arguments, name=f"turn {turn.id}")
        await submission.answered.wait()

    def _take(self, turn_id: TurnId, plan: TurnPlan) -> ActiveTurn:
        assert self.turn is None
        task, clock = plan.task, self._state.clock
        self.turn = ActiveTurn(
            state=self._state,
            start=TurnStarted(
                turn_id=turn_id,
                at_ms=clock.now_ms(),
                kind=task.kind,
                parent_turn_id=plan.parent_turn_id,
                continuations=plan.continuations,
                output_schema=plan.output_schema,
            ),
            settings=task.restrict(plan.settings) if isinstance(task, Review) else plan.settings,
            waits=Waits(clock.now_ms),
        )
        self.refresh()
        return self.turn

    async def _run(
        self,
        turn: ActiveTurn,
        body: Callable[[], Awaitable[None]],
        opening: Sequence[Input],
        submission: Submission,
        on_vacant: Callable[[], None],
    ) -> None:
        structlog.contextvars.bind_contextvars(
            turn_id=turn.id, parent_turn_id=turn.start.parent_turn_id
        )
        try:
            await turn.run(body, opening, lambda: submission.accept(turn.id))
        finally:
            self._vacate(turn, on_vacant)

    def _vacate(self, turn: ActiveTurn, on_vacant: Callable[[], None]) -> None:
        self.turn = None
        self.refresh()
        turn.ended.set()
        on_vacant()

"""A thread's one place for a turn: taken, saved, run, and given up again."""

import functools
from collections.abc import Callable, Sequence

import attrs
import structlog
import trio

from treadle_core.state.budget import Budget
from treadle_core.state.inbox import Inbox
from treadle_core.state.loop_guard import LoopGuard
from treadle_core.state.thread_state import ThreadState
from treadle_core.tasks.kinds import Regular, Review, Task
from treadle_core.tasks.resources import Resources
from treadle_core.threads.intake import subject_to_hooks
from treadle_core.threads.ops import Submission
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.agenda import Dequeue
from treadle_core.values.errors import StoreFailure
from treadle_core.values.events import QueueChanged
from treadle_core.values.ids import TurnId
from treadle_core.values.items import Json, UserMessage
from treadle_core.values.limits import BudgetTerms, Limits
from treadle_core.values.records import (
    Input,
    InputDequeued,
    InputQueued,
    SettingsChanged,
    TurnStarted,
)
from treadle_core.values.settings import ThreadSettings
from treadle_core.values.waits import Waits
from treadle_core.watch import Watch


@attrs.frozen(kw_only=True)
class TurnPlan:
    task: Task
    settings: ThreadSettings  # the thread's own, from this turn on
    opening: Sequence[Input] = ()
    entry: Input | None = None  # of the queue, which it leaves to open this turn
    from_agenda: bool = False
    output_schema: Json = None
    parent_turn_id: str | None = None
    continuations: int = 0  # how often this work has been taken up after a restart
    budget: Budget | None = None  # of the work that this turn goes on with
    limits: Limits | None = None  # for a new budget, in place of those in the settings


@attrs.define(eq=False)
class Slot:
    _state: ThreadState
    turn: ActiveTurn | None = attrs.field(default=None, init=False)
    # True from before a turn's start is saved, and while the thread is about to start one itself.
    working: Watch[bool] = attrs.field(factory=lambda: Watch(False), init=False)

    @property
    def open_turn(self) -> ActiveTurn | None:
        """The running turn, if input may join it."""
        turn = self.turn
        return turn if turn and turn.kind == "regular" and not turn.inbox.closed else None

    def refresh(self) -> None:
        self.working.set(self.turn is not None or self._state.has_work)

    async def start(
        self,
        nursery: trio.Nursery,
        resources: Resources,
        submission: Submission,
        plan: TurnPlan,
        on_room: Callable[[], None],
    ) -> None:
        """Save a turn's start and input together, and return once it has been acknowledged.

        `on_room` is called whenever the turn's inbox has been read, and when the slot is vacated.
        """
        state, mailbox = self._state, self._state.mailbox
        turn = self._take(TurnId(submission.id), plan, resources, on_room)
        if isinstance(plan.task, Regular):
            mailbox.deliver_to_this_turn()
        else:
            mailbox.keep_for_next_turn()
        triggered, mail = mailbox.triggered, mailbox.take()
        opening = [*(each.input for each in mail), *plan.opening]
        taken = None
        if plan.entry:  # in the step that records the turn's start, so that it runs exactly once
            taken = state.agenda.edit(Dequeue(plan.entry.id))
            opening.append(subject_to_hooks(plan.entry, resources, turn.settings.cwd))
        # What hooks have yet to check is stored as steering is, and the agent loop takes it up.
        queued = [
            InputQueued(turn_id=turn.id, input=given)
            for given in opening
            if given.unchecked_prompt is not None
        ]
        opening = [given for given in opening if given.unchecked_prompt is None]
        change = None
        if plan.settings != state.settings:
            state.record(
                change := SettingsChanged(submission_id=submission.id, settings=plan.settings)
            )
        state.record(turn.start)
        for each in mail:
            state.record(InputDequeued(input_id=each.input.id))
        for given in opening:
            state.record_input(turn.id, given)
        for each in queued:
            state.record(each)
        try:
            with turn.waiting("store"):
                await state.save()
        except StoreFailure:
            # What is queued will be written once the store recovers, so queue its undoing too.
            state.retract_start(turn.start)
            if taken:
                state.agenda.undo(taken)
            for each in queued:
                state.drop_input(each.input)
            if change:
                state.record(attrs.evolve(change, settings=state.settings))
            for each in mail:
                state.record(each)
            mailbox.put_back(mail, trigger=triggered)
            if turn.outcome:  # it was stopped meanwhile
                state.drop_work(until_restart=turn.outcome.resumable)
            self._vacate(turn, on_room)
            raise
        state.note_turn_stored()
        state.budget = turn.budget
        if isinstance(plan.task, Regular) and turn.outcome is None:
            state.agenda.arm(lift_hold=True)
        if plan.entry:
            state.announce(QueueChanged())

        def on_started() -> None:
            for each in queued:
                turn.inbox.put(each.input, wants_answer=True)
                state.announce(each)
            submission.accept(turn.id)

        async def run() -> None:
            structlog.contextvars.bind_contextvars(
                turn_id=turn.id, parent_turn_id=turn.start.parent_turn_id
            )
            body = functools.partial(plan.task.run, turn, resources)
            try:
                if change:
                    state.announce_settings(change)
                await turn.run(body, opening, on_started)
            finally:
                self._vacate(turn, on_room)

        nursery.start_soon(run, name=f"turn {turn.id}")
        await submission.answered.wait()

    def _take(
        self, turn_id: TurnId, plan: TurnPlan, resources: Resources, on_room: Callable[[], None]
    ) -> ActiveTurn:
        assert self.turn is None
        task, clock = plan.task, self._state.clock
        settings = self._state.confined(plan.settings)
        continuable = isinstance(task, Regular) and (
            self._state.continuable or plan.continuations > 0
        )
        now_ms = clock.now_ms()
        shared, guard = self._shared_with(plan)
        budget = shared or Budget(BudgetTerms(id=turn_id, opened_ms=now_ms, overrides=plan.limits))
        budget.apply_settings(resources.limits(settings))
        self.turn = ActiveTurn(
            state=self._state,
            start=TurnStarted(
                turn_id=turn_id,
                at_ms=now_ms,
                kind=task.kind,
                parent_turn_id=plan.parent_turn_id,
                continuations=plan.continuations if continuable else None,
                output_schema=plan.output_schema,
                budget=budget.terms if shared or plan.limits else None,
                from_agenda=plan.from_agenda,
            ),
            settings=task.restrict(settings) if isinstance(task, Review) else settings,
            waits=Waits(clock.now_ms),
            inbox=Inbox(on_room),
            budget=budget,
            guard=guard,
            spent_today=resources.spent_today,
        )
        self.refresh()
        return self.turn

    def _shared_with(self, plan: TurnPlan) -> tuple[Budget | None, LoopGuard]:
        """An active goal's turns share its loop guard and, unless they bring one, its budget."""
        agenda = self._state.agenda
        goal = agenda.active_goal
        if not (goal and isinstance(plan.task, Regular)) or plan.limits:
            return plan.budget, LoopGuard()
        tally = agenda.tally_of(goal)
        if plan.entry or any(isinstance(each.item, UserMessage) for each in plan.opening):
            tally.guard.note_persons_input()
        return plan.budget or tally.budget, tally.guard

    def _vacate(self, turn: ActiveTurn, on_room: Callable[[], None]) -> None:
        self.turn = None
        self.refresh()
        turn.ended.set()
        on_room()

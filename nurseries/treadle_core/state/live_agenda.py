"""A loaded thread's goal and queue: whether each may start a turn, and what turns do to them.

Loading a thread starts nothing. The agenda is armed by a resume, an edit, any turn, or the daemon's
start, and disarmed by an interrupt. After an interrupt the queue is also held, which only a turn
lifts. So it is at the daily limit, where each further entry would be used up with no answer.
"""

from collections.abc import Callable

import attrs
import structlog

from treadle_core.ports import Clock, StoredThread
from treadle_core.state.budget import Budget
from treadle_core.state.loop_guard import LoopGuard
from treadle_core.values import goal_notes
from treadle_core.values.agenda import (
    Agenda,
    Edit,
    Enqueue,
    GoalEdit,
    SetGoal,
    advanced,
    edited,
    with_status,
    without_edit,
)
from treadle_core.values.entries import Message
from treadle_core.values.errors import Refusal
from treadle_core.values.events import Event, GoalUpdated, QueueChanged
from treadle_core.values.goal import Goal, GoalStatus
from treadle_core.values.ids import TurnId
from treadle_core.values.limits import BudgetTerms
from treadle_core.values.outcomes import Outcome, met_daily_limit
from treadle_core.values.records import Input, Record, Spent, TurnStarted

log = structlog.get_logger()

MAX_EMPTY_TURNS = 3


@attrs.define(eq=False)
class GoalTally:
    """What the turns of one goal share, until it is set going afresh."""

    budget: Budget
    guard: LoopGuard = attrs.field(factory=LoopGuard)
    empty_turns: int = 0  # in a row


@attrs.frozen(kw_only=True)
class AppliedEdit:
    """An edit that has taken effect, with what it takes to announce or undo it."""

    edit: Edit
    before: Agenda
    after: Agenda
    tally: GoalTally | None  # of the goal before


@attrs.define(eq=False, kw_only=True)
class LiveAgenda:
    _record: Callable[[Record], None]
    _announce: Callable[[Event], None]
    _clock: Clock
    _draining: Callable[[], bool]
    _continuable: bool  # whether it is to go on by itself after a restart
    value: Agenda = attrs.field(default=Agenda(), init=False)
    before_edit: Agenda = attrs.field(default=Agenda(), init=False)  # of the latest
    _tally: GoalTally | None = attrs.field(default=None, init=False)
    _armed: bool = attrs.field(default=False, init=False)
    _armed_if_undone: bool = attrs.field(default=False, init=False)  # the latest edit
    _left_for_restart: bool = attrs.field(default=False, init=False)
    _called_off: bool = attrs.field(default=False, init=False)  # since the latest edit
    _queue_held: bool = attrs.field(default=False, init=False)
    _notes: list[Message] = attrs.field(factory=list, init=False)

    def restore(self, stored: StoredThread) -> None:
        self.value, start, ending = stored.agenda, stored.last_start, stored.last_ending
        if (goal := self.value.goal) and goal.status != "complete":
            self._tally = GoalTally(Budget.restored(goal.budget, stored.spent_on_goal))
        if start and ending and ending.turn_id == start.turn_id:
            goes_on = ending.at_ms is None or self.value.continues
            was_stopped = ending.status == "interrupted" and not goes_on
            self._queue_held = was_stopped or met_daily_limit(ending.error)

    # What may start

    @property
    def active_goal(self) -> Goal | None:
        goal = self.value.goal
        return goal if goal and goal.status == "active" else None

    @property
    def next_entry(self) -> Input | None:
        queue = self.value.queue
        return queue[0] if queue and self._may_start and not self._queue_held else None

    @property
    def next_goal(self) -> Goal | None:
        return self.active_goal if self.value.goal and self._may_start else None

    @property
    def _may_start(self) -> bool:
        return self._armed and not (self._left_for_restart or self._draining())

    @property
    def has_more(self) -> bool:
        """Whether more is to follow the running turn, sooner or later."""
        return self.active_goal is not None or bool(self.value.queue)

    @property
    def queue_is_held(self) -> bool:
        return self._queue_held and bool(self.value.queue)

    def tally_of(self, goal: Goal) -> GoalTally:
        if self._tally is None or self._tally.budget.terms != goal.budget:
            self._tally = GoalTally(Budget(goal.budget))
        return self._tally

    def budget_with(self, terms: BudgetTerms) -> Budget | None:
        """The goal's budget, if these are its terms."""
        return self._tally.budget if self._tally and self._tally.budget.terms == terms else None

    def arm(self, *, lift_hold: bool = False) -> None:
        self._armed = self._armed_if_undone = True
        self._queue_held &= not lift_hold
        if self.value.goal or self.value.queue or self.value.continues:
            self.replace(self.value)

    def take_up(self) -> None:
        """Arm it if the last daemon left it to go on, which an edit that is not saved may hide."""
        self._armed_if_undone |= self.before_edit.continues
        if self.value.continues:
            self.arm()

    def disarm(self, *, until_restart: bool) -> None:
        """One that this daemon has not armed yet stays as the last one left it."""
        if until_restart:
            self._left_for_restart = True
            return
        was_armed, self._armed, self._queue_held = self._armed, False, True
        self._armed_if_undone = False
        if was_armed:
            self._called_off = True
            self.replace(attrs.evolve(self.value, continues=False))

    # Changes

    def replace(self, new: Agenda) -> None:
        has_goal = new.goal is not None and new.goal.status == "active"
        has_more = has_goal or (new.queue and not self._queue_held)
        if self._armed or not has_more:
            new = attrs.evolve(new, continues=self._continuable and bool(has_more))
        old, self.value = self.value, new
        if new != old:
            self._record(new.change_from(old))

    def edit(self, edit: Edit) -> AppliedEdit:
        """Raises Refusal. The edit holds at once, since a running turn changes the goal too."""
        new = edited(self.value, edit, now_ms=self._clock.now_ms(), new_id=self._clock.new_id())
        applied = AppliedEdit(edit=edit, before=self.value, after=new, tally=self._tally)
        self.before_edit, self._called_off, self._armed_if_undone = self.value, False, self._armed
        if isinstance(edit, SetGoal) and new.goal and new.goal.status == "active":
            self._armed = True
            self._notes = [note for note in self._notes if note != goal_notes.WRAP_UP]
        elif isinstance(edit, Enqueue) and not self._queue_held:
            self._armed = True
        self.replace(new)
        return applied

    def undo(self, applied: AppliedEdit) -> None:
        before, goal = applied.before, self.value.goal
        self._armed = self._armed_if_undone
        continues = before.continues and not self._called_off
        if not isinstance(applied.edit, GoalEdit):
            self.replace(attrs.evolve(self.value, queue=before.queue, continues=continues))
            return
        self._tally = applied.tally or self._tally
        restored = without_edit(goal, before=before.goal, after=applied.after.goal)
        self.replace(attrs.evolve(self.value, goal=restored, continues=continues))
        if goal != applied.after.goal:  # the running turn has shown clients the edited goal
            self._announce_goal(goal, None)

    def announce_edit(self, applied: AppliedEdit, *, in_a_turn: bool) -> None:
        edit, old, new = applied.edit, applied.before.goal, self.value.goal
        if not isinstance(edit, GoalEdit):
            self._announce(QueueChanged())
        elif old or new:
            self._announce_goal(old, None)
        if isinstance(edit, SetGoal) and new:
            has_new_aim = in_a_turn and old is not None and old.objective != new.objective
            if edit.tells_model or has_new_aim:
                self.tell_model(goal_notes.changed(new))

    def create_goal(self, wish: SetGoal, budget: Budget, guard: LoopGuard, turn_id: TurnId) -> None:
        """The model's own goal escapes no limit of the turn that makes it. Raises Refusal."""
        old = self.value.goal
        if old and old.status != "complete":
            raise Refusal("There is a goal already, and it is not complete.")
        if old and old.budget == budget.terms and (left := old.tokens_left) is not None:
            if left == 0:
                raise Refusal("The token budget is spent, so only the user can set another goal.")
            wish = attrs.evolve(wish, token_budget=min(wish.token_budget or left, left))
        goal = edited(Agenda(), wish, now_ms=self._clock.now_ms(), new_id=turn_id).goal
        assert goal is not None
        self._tally = GoalTally(budget, guard)
        self._change_goal(attrs.evolve(goal, budget=budget.terms), turn_id)

    def end_goal(self, status: GoalStatus, reason: str | None, turn_id: TurnId | None) -> None:
        if goal := self.value.goal:
            goal = advanced(goal, self._clock.now_ms())
            self._change_goal(with_status(goal, status, reason), turn_id)

    def _change_goal(self, goal: Goal, turn_id: TurnId | None) -> None:
        old = self.value.goal
        self.replace(attrs.evolve(self.value, goal=goal))
        self._announce_goal(old, turn_id)

    def _announce_goal(self, old: Goal | None, turn_id: TurnId | None) -> None:
        goal = self.value.goal
        status, before = goal and goal.status, old and old.status
        if status != before:
            log.info("goal.changed", status=status or "cleared", tokens=goal and goal.tokens_used)
        self._announce(GoalUpdated(turn_id=turn_id, goal=goal, status_changed=status != before))

    # Turns

    def count(self, spent: Spent, turn_id: TurnId | None) -> None:
        """A spent token budget cuts no turn short, so the rest of that turn counts too."""
        goal, tokens = self.value.goal, spent.tokens
        if goal is None or goal.status not in ("active", "budgetLimited"):
            return
        if goal.status != "active" and spent.budget_id != goal.budget.id:
            return
        uncached = tokens.input_tokens - tokens.cached_input_tokens + tokens.output_tokens
        counted = advanced(goal, self._clock.now_ms(), tokens=uncached)
        if counted.status != goal.status:
            self.tell_model(goal_notes.WRAP_UP)
        self._change_goal(counted, turn_id)

    def tell_model(self, note: Message) -> None:
        """For the running turn's next request, if it makes one."""
        self._notes = [*self._notes[-1:], note]

    def take_notes(self) -> list[Message]:
        taken, self._notes = self._notes, []
        return taken

    def note_ending(
        self, start: TurnStarted, outcome: Outcome, guard: LoopGuard, *, was_empty: bool
    ) -> None:
        """Any regular turn's failure ends the goal. Only the goal's own show it to be stuck."""
        self._notes.clear()
        if met_daily_limit(outcome.error):
            self._queue_held = True
            self.replace(self.value)
        goal, turn_id = self.active_goal, start.turn_id
        if goal is None or outcome.resumable or outcome.status == "interrupted":
            return
        if error := outcome.error:
            status = _status_after(outcome)
            # A client's turn with limits of its own has used up nothing of the goal's. Nor has a
            # turn that began before the goal did, for which the goal has no tally.
            is_its_turn = start.from_agenda and self.budget_with(goal.budget) is not None
            if status != "budgetLimited" or is_its_turn or start.budget_terms == goal.budget:
                self.end_goal(status, error.message, turn_id)
        elif (tally := self.tally_of(goal)).guard is guard:
            tally.empty_turns = tally.empty_turns + 1 if was_empty else 0
            self._end_if_stuck(tally, turn_id)

    def _end_if_stuck(self, tally: GoalTally, turn_id: TurnId) -> None:
        if tally.empty_turns >= MAX_EMPTY_TURNS:
            self.end_goal("blocked", f"{MAX_EMPTY_TURNS} turns in a row gave nothing", turn_id)
        elif (verdict := tally.guard.verdict()) == "stop":
            self.end_goal(
                "blocked", "the loop guard stopped it: its turns did nothing new", turn_id
            )
        elif verdict == "warn":
            self.tell_model(goal_notes.REPEATING)


def _status_after(failure: Outcome) -> GoalStatus:
    if failure.reason.startswith("limits."):
        return "budgetLimited"
    is_quota = failure.error and failure.error.codex_error_info == "usageLimitExceeded"
    return "usageLimited" if is_quota else "blocked"

"""What each op does to a thread. A handler may wait for the store, but never for a turn."""

import functools
from collections.abc import Awaitable, Callable
from typing import TypeAlias, assert_never

import attrs

from treadle_core.state.conversation import paired
from treadle_core.state.restore import restore
from treadle_core.state.thread_state import ThreadState
from treadle_core.tasks.kinds import Compact, Regular, Review, UserShell
from treadle_core.tasks.resources import Resources
from treadle_core.threads import intake, ops
from treadle_core.threads.next_turn import for_entry
from treadle_core.threads.ops import Submission
from treadle_core.threads.slot import Slot, TurnPlan
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values import outcomes
from treadle_core.values.entries import Entry
from treadle_core.values.errors import Refusal
from treadle_core.values.ids import TurnId
from treadle_core.values.records import Input, SettingsChanged
from treadle_core.values.settings import ThreadSettings
from treadle_core.values.settings_patch import SettingsPatch

# Raises Refusal if the patch cannot apply.
Patcher: TypeAlias = Callable[[ThreadSettings, SettingsPatch], ThreadSettings]


class NotYet(Exception):
    """The op has changed nothing, and is to be tried again once the running turn has moved on."""


@attrs.frozen(kw_only=True, eq=False)
class OpHandler:
    _state: ThreadState
    _slot: Slot
    _resources: Resources
    _patched: Patcher
    _admit: Callable[[], None]  # raises Refusal if no new work is taken
    _start: Callable[[Submission, TurnPlan], Awaitable[None]]

    async def apply(self, submission: Submission, *, is_next: bool) -> None:
        """Answer the submission, or raise. Unless it `is_next`, it must overtake no input."""
        match op := submission.op:
            case ops.SendInput():
                await self._send_input(submission, op, is_next)
            case UserShell():
                await self._run_shell(submission, op, is_next)
            case Compact() | Review():
                await self._replace_turn(submission, op)
            case ops.ChangeSettings():
                if change := self._change(submission, op.patch):
                    await intake.change_settings(self._state, change)
                submission.accept()
            case ops.Inject():
                await self._inject(op.entries, is_next)
                submission.accept()
            case ops.Revert():
                await self._revert(op.before)
                submission.accept()
            case ops.EditAgenda():
                await self._edit_agenda(submission, op)
            case ops.StartQueued():
                await self._start_queued(submission, op, is_next)
            case ops.Wake():
                submission.accept()
            case _:
                assert_never(op)

    async def _send_input(self, submission: Submission, op: ops.SendInput, is_next: bool) -> None:
        state = self._state
        if earlier := await intake.earlier_turn_for(state, op):
            submission.accept(earlier)
            return
        change = self._change(submission, op.patch)
        settings = change.settings if change else state.settings
        wanted = state.confined(settings)
        self._check_input(op, wanted)
        self._turn_to_join(is_next)  # before its files are read, which would be in vain
        given = await intake.read(state, self._resources, op, wanted.cwd)
        await intake.check_limits(self._resources, op, wanted)
        self._check_input(op, wanted)
        if turn := self._turn_to_join(is_next):
            if not await intake.hand_over(turn, given, change, wants_answer=True):
                raise NotYet
            submission.accept(turn.id)
            return
        plan = TurnPlan(
            task=Regular(),
            settings=settings,
            opening=[given],
            output_schema=op.output_schema,
            parent_turn_id=op.parent_turn_id,
            limits=op.limits,
        )
        await self._start(submission, plan)

    def _check_input(self, op: ops.SendInput, wanted: ThreadSettings) -> None:
        if op.steer_turn is not None:
            intake.check_steerable(self._slot.turn, op.steer_turn)
            return
        self._admit()
        if turn := self._slot.open_turn:
            intake.check_joinable(turn, op, wanted)

    async def _inject(self, entries: tuple[Entry, ...], is_next: bool) -> None:
        if tuple(paired(entries)) != entries:
            raise Refusal("calls and their outputs must be injected together, and in that order")
        given = Input(id=self._state.new_item_id(), entries=entries)
        if (turn := self._turn_to_join(is_next)) is None:
            await intake.remember(self._state, given)
        elif not await intake.hand_over(turn, given, wants_answer=False):
            raise NotYet

    async def _run_shell(self, submission: Submission, shell: UserShell, is_next: bool) -> None:
        self._admit()
        await self._state.require_store()
        if turn := self._turn_to_join(is_next):
            job = functools.partial(shell.run_within, turn, self._resources)
            turn.start_side_job(job, lambda: submission.accept(turn.id))
            await submission.answered.wait()
        else:
            await self._start(submission, TurnPlan(task=shell, settings=self._state.settings))

    async def _replace_turn(self, submission: Submission, task: Compact | Review) -> None:
        self._admit()
        if turn := self._slot.turn:
            if turn.outcome is None:  # one that is over may go on waiting for a slow store
                turn.stop(outcomes.REPLACED)
            raise NotYet
        opening = [task.opening(self._state.new_item_id())] if isinstance(task, Review) else []
        plan = TurnPlan(task=task, settings=self._state.settings, opening=opening)
        await self._start(submission, plan)

    async def _edit_agenda(self, submission: Submission, op: ops.EditAgenda) -> None:
        intake.check_goal_limits(self._slot.open_turn, op.edit)
        applied = await intake.edit_agenda(self._state, op.edit)
        self._slot.refresh()
        submission.accept()
        self._state.agenda.announce_edit(applied, in_a_turn=self._slot.turn is not None)

    async def _start_queued(
        self, submission: Submission, op: ops.StartQueued, is_next: bool
    ) -> None:
        agenda, turn = self._state.agenda.value, self._slot.turn
        if turn and turn.outcome is None:
            raise Refusal("a turn is running; the queue goes on once that has ended")
        if turn or not is_next:
            raise NotYet
        if not agenda.queue:
            raise Refusal("the queue is empty")
        entry = agenda.queued(op.entry_id) if op.entry_id else agenda.queue[0]
        await self._start(submission, for_entry(self._state, entry))

    async def _revert(self, before: TurnId) -> None:
        state, turn = self._state, self._slot.turn
        if turn and not turn.inbox.closed:
            raise Refusal("cannot revert while a turn is running; interrupt it first")
        if turn:
            raise NotYet
        restore(state, await state.store.revert(state.info.id, before))
        self._slot.refresh()

    def _turn_to_join(self, is_next: bool) -> ActiveTurn | None:
        """None if the slot is vacant. Raises NotYet if input can neither join nor start a turn."""
        turn = self._slot.turn
        if is_next and (turn is None or (turn is self._slot.open_turn and turn.inbox.has_room)):
            return turn
        raise NotYet

    def _change(self, submission: Submission, patch: SettingsPatch) -> SettingsChanged | None:
        settings = self._patched(self._state.settings, patch)
        if settings == self._state.settings:
            return None
        return SettingsChanged(submission_id=submission.id, settings=settings)

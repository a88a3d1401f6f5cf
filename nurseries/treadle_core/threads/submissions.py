"""The submission loop: one op at a time, in order, each accepted only once it is on disk.

Closing the submission channel is the request to shut down. The loop then refuses what is left in
the channel, waits for the stopped turn to end, and returns.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import assert_never

import structlog
import trio

from treadle_core.state.conversation import paired
from treadle_core.state.inbox import MAILBOX_SLOTS
from treadle_core.state.thread_state import ThreadState
from treadle_core.tasks.kinds import Compact, Regular, Review, UserShell
from treadle_core.tasks.resources import Resources
from treadle_core.threads import intake, ops
from treadle_core.threads.ops import Submission
from treadle_core.threads.slot import Slot, TurnPlan
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values import outcomes
from treadle_core.values.entries import Entry, host_says
from treadle_core.values.errors import (
    BUG_MESSAGE,
    Refusal,
    RetryableRefusal,
    ShuttingDown,
    StoreFailure,
)
from treadle_core.values.ids import ItemId, SubmissionId, TurnId
from treadle_core.values.outcomes import Outcome
from treadle_core.values.records import Input, InputQueued, SettingsChanged
from treadle_core.values.settings import ThreadSettings

log = structlog.get_logger()

SUBMISSION_SLOTS = 512
# Work that brings the daemon down each time must not do so for ever.
MAX_CONTINUATIONS = 3

_CARRY_ON = host_says("<restart>The host is running again. Carry on with the task.</restart>")


class SubmissionLoop:
    def __init__(
        self,
        state: ThreadState,
        *,
        draining: Callable[[], bool],
        continuable: bool,
    ) -> None:
        self._state = state
        self._draining = draining
        self._continuations = 0 if continuable and not state.info.ephemeral else None
        self._send, self._receive = trio.open_memory_channel[Submission](SUBMISSION_SLOTS)
        self.slot = Slot(state)
        self.closing: Outcome | None = None

    @property
    def queued(self) -> int:
        return self._send.statistics().current_buffer_used

    async def enqueue(self, submission: Submission) -> None:
        try:
            await self._send.send(submission)
        except (trio.ClosedResourceError, trio.BrokenResourceError):
            submission.refuse(self._closed())

    def close(self, outcome: Outcome) -> None:
        if self.closing is None:
            self.closing = outcome
            self._send.close()
            self.disarm_mail()
            if self.slot.turn:
                self.slot.turn.stop(outcome)

    def post(self, mail: Input, *, trigger: bool) -> None:
        """Mail from another agent goes straight to the mailbox, past the channel."""
        mailbox = self._state.mailbox
        if trigger and self.closing:
            raise self._closed()
        if mailbox.full:
            raise Refusal(f"the agent has {MAILBOX_SLOTS} unread messages, which is the limit")
        self._state.record(InputQueued(turn_id=None, input=mail))
        mailbox.put(mail, trigger=trigger)
        self.slot.refresh()
        self._check_mail_soon()

    def disarm_mail(self) -> None:
        """Keep the mail for whichever turn comes next, but start none for it."""
        self._state.mailbox.triggered = False
        self.slot.refresh()

    async def run(self, nursery: trio.Nursery, resources: Resources) -> None:
        self._nursery, self._resources = nursery, resources
        try:
            async for submission in self._receive:
                await self._serve(submission)
                if self._state.mailbox.triggered and not self.slot.turn:
                    await self._serve(self._own_submission(), for_mail=True)
            await self.slot.vacated()
        finally:
            del self._resources  # they refer back to this thread
            # Under cancellation. Closing the receiver would drop these, and their senders hang.
            self.close(outcomes.SHUT_DOWN)
            with contextlib.suppress(trio.EndOfChannel):
                while True:
                    self._receive.receive_nowait().refuse(self._closed())

    async def _serve(self, submission: Submission, *, for_mail: bool = False) -> None:
        context = {"submission_id": submission.id, "traceparent": submission.traceparent}
        try:
            with structlog.contextvars.bound_contextvars(**context):
                await (self._start_for_mail if for_mail else self._apply)(submission)
        except Refusal as refusal:
            submission.refuse(refusal)
        except Exception:
            log.exception("submission.crashed", **context)
            submission.refuse(Refusal(BUG_MESSAGE))
        finally:
            if not submission.answered.is_set():  # cancelled
                submission.refuse(self._closed())

    async def _apply(self, submission: Submission) -> None:
        if self.closing:
            raise self._closed()
        match op := submission.op:
            case ops.SendInput():
                await self._say(submission, op)
            case UserShell():
                await self._run_shell(submission, op)
            case Compact() | Review():
                await self._replace_turn(submission, op)
            case ops.Continue():
                await self._continue(submission)
            case ops.ChangeSettings():
                await self._change_settings(submission, op.adjust)
                submission.accept()
            case ops.Inject():
                await self._inject(op.entries)
                submission.accept()
            case ops.Revert():
                await self._revert(op.before)
                submission.accept()
            case ops.CheckMail():
                submission.accept()
            case _:
                assert_never(op)

    # Input

    async def _say(self, submission: Submission, op: ops.SendInput) -> None:
        if earlier := await intake.earlier_turn_for(self._state, op):
            submission.accept(earlier)
            return
        if op.steer_turn is None:
            self._admit()
        else:
            intake.check_steerable(self.slot.turn, op.steer_turn)
        settings = self._settings(op.adjust)
        given = await intake.read(self._state, self._resources, op, settings.cwd)
        if op.steer_turn is not None:
            intake.check_steerable(self.slot.turn, op.steer_turn)
        if turn := self._open_turn():
            await self._change_settings(submission, op.adjust)
            if await intake.hand_over(turn, given, wants_answer=True):
                submission.accept(turn.id)
                return
        if op.steer_turn is not None:
            raise Refusal("no active turn to steer")
        plan = TurnPlan(
            task=Regular(),
            settings=settings,
            opening=[given],
            output_schema=op.output_schema,
            parent_turn_id=op.parent_turn_id,
            continuations=self._continuations,
        )
        await self._start(submission, plan)

    def _open_turn(self) -> ActiveTurn | None:
        turn = self.slot.turn
        return turn if turn and turn.kind == "regular" and not turn.inbox.closed else None

    async def _inject(self, entries: tuple[Entry, ...]) -> None:
        if tuple(paired(entries)) != entries:
            raise Refusal("calls and their outputs must be injected together, and in that order")
        given = Input(id=self._new_item_id(), entries=entries)
        turn = self._open_turn()
        if not (turn and await intake.hand_over(turn, given, wants_answer=False)):
            await self.slot.vacated()
            await intake.remember(self._state, given)

    # Turns

    def _admit(self) -> None:
        if self._draining():
            raise ShuttingDown()

    async def _start(self, submission: Submission, plan: TurnPlan) -> None:
        await self.slot.vacated()
        await self._state.require_store()
        if self.closing:
            raise self._closed()
        self._admit()
        await self.slot.start(
            self._nursery, self._resources, submission, plan, self._check_mail_soon
        )

    async def _replace_turn(self, submission: Submission, task: Compact | Review) -> None:
        self._admit()
        if self.slot.turn:
            self.slot.turn.stop(outcomes.REPLACED)
        opening = [task.opening(self._new_item_id())] if isinstance(task, Review) else []
        plan = TurnPlan(task=task, settings=self._settings(), opening=opening)
        await self._start(submission, plan)

    async def _start_for_mail(self, submission: Submission) -> None:
        """Mail comes from a turn that a drain is waiting for, so it needs no admission."""
        try:
            await self._state.require_store()
            if self._state.mailbox.triggered:  # unless an interrupt or a close came meanwhile
                plan = TurnPlan(
                    task=Regular(), settings=self._settings(), continuations=self._continuations
                )
                await self.slot.start(
                    self._nursery, self._resources, submission, plan, self._check_mail_soon
                )
        except Refusal as refusal:
            log.warning("mail.not_started", error=refusal.message)
            self._state.mailbox.start_error = refusal.message
            self.disarm_mail()

    async def _run_shell(self, submission: Submission, shell: UserShell) -> None:
        self._admit()
        if turn := self._open_turn():
            await turn.inbox.wait_for_room()
            await self._state.require_store()
            if not turn.inbox.closed:
                job = functools.partial(shell.run_within, turn, self._resources)
                turn.start_side_job(job, lambda: submission.accept(turn.id))
                await submission.answered.wait()
                return
        await self._start(submission, TurnPlan(task=shell, settings=self._settings()))

    async def _continue(self, submission: Submission) -> None:
        work = self._state.unfinished
        if self.slot.working.value:
            raise Refusal("the thread has a turn running, or mail that is about to start one")
        if work is None:
            raise Refusal("the thread has no unfinished work")
        if work.continuations >= MAX_CONTINUATIONS:
            raise Refusal(f"this work has been taken up {MAX_CONTINUATIONS} times, the limit")
        plan = TurnPlan(
            task=Regular(work.held_calls),
            settings=self._settings(),
            opening=[Input(id=self._new_item_id(), entries=(_CARRY_ON,))],
            output_schema=work.output_schema,
            parent_turn_id=work.turn_id,
            continuations=work.continuations + 1,
        )
        await self._start(submission, plan)

    def _check_mail_soon(self) -> None:
        # With a full channel the loop is busy, and looks at the mailbox anyway.
        if self._state.mailbox.triggered and not self.closing:
            with contextlib.suppress(trio.WouldBlock):
                self._send.send_nowait(self._own_submission())

    def _new_item_id(self) -> ItemId:
        return ItemId(self._state.clock.new_id())

    def _own_submission(self) -> Submission:
        return Submission(id=SubmissionId(self._state.clock.new_id()), op=ops.CheckMail())

    # The thread itself

    def _settings(self, adjust: ops.Adjustment = ops.unchanged) -> ThreadSettings:
        return self._state.confined(adjust(self._state.settings))

    async def _change_settings(self, submission: Submission, adjust: ops.Adjustment) -> None:
        state, settings = self._state, self._settings(adjust)
        if settings == state.settings:
            return
        await state.require_store()
        change = SettingsChanged(submission_id=submission.id, settings=settings)
        state.record(change)
        try:
            await state.save()
        except StoreFailure:
            state.record(SettingsChanged(submission_id=submission.id, settings=state.settings))
            raise
        state.settings = settings
        state.announce(change)

    async def _revert(self, before: TurnId) -> None:
        if self.slot.turn and not self.slot.turn.inbox.closed:
            raise Refusal("cannot revert while a turn is running; interrupt it first")
        await self.slot.vacated()
        self._state.restore(await self._state.store.revert(self._state.info.id, before))

    def _closed(self) -> Refusal:
        if self._draining():
            return ShuttingDown()
        message = f"thread not found: {self._state.info.id} is being closed; resume it again"
        return RetryableRefusal(message, "threadClosing")

"""The state behind a thread's handle, which its submission loop and its turns share.

There are three ways to say that something happened: `record` stores it, `announce` puts it on the
event channel, and `emit` does both where the event is a durable one. None of them waits.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import attrs
import structlog
import trio

from treadle_core.ports import Clock, Store, StoredThread
from treadle_core.state.budget import Budget
from treadle_core.state.conversation import Conversation
from treadle_core.state.live_agenda import LiveAgenda
from treadle_core.state.mailbox import Mailbox
from treadle_core.values import review
from treadle_core.values.entries import ToolCall
from treadle_core.values.errors import RecordRejected, Refusal, StoreBusy
from treadle_core.values.events import Delta, Event, ShutdownComplete
from treadle_core.values.goal import Goal
from treadle_core.values.ids import CallId, ItemId, ThreadId, TurnId
from treadle_core.values.items import (
    AgentMessage,
    AgentStatus,
    Json,
    Tokens,
    TokenUsage,
    UserMessage,
    WorkItem,
    agent_status_after,
)
from treadle_core.values.outcomes import Outcome
from treadle_core.values.records import (
    AgendaChanged,
    CallHeld,
    Input,
    InputDequeued,
    InputQueued,
    ItemCompleted,
    ItemStarted,
    Record,
    Remembered,
    SettingsChanged,
    TurnEnded,
    TurnRetracted,
    TurnStarted,
)
from treadle_core.values.settings import GitInfo, ThreadInfo, ThreadSettings
from treadle_core.watch import Watch

log = structlog.get_logger()

SAVE_TIMEOUT_SECONDS = 4  # for a save that a client or a shutdown is waiting for
BUSY_PAUSE_SECONDS = 0.25
# Work that brings the daemon down each time must not do so for ever.
MAX_CONTINUATIONS = 3
PREVIEW_CHARACTERS = 500


@attrs.frozen(kw_only=True)
class Unfinished:
    """Work that the daemon's end cut off, and that may be taken up again."""

    ending: TurnEnded
    continuations: int
    held_calls: Sequence[ToolCall]
    output_schema: Json
    budget: Budget
    from_agenda: bool


class ThreadState:
    def __init__(
        self,
        stored: StoredThread,
        store: Store,
        clock: Clock,
        parent: "ThreadState | None",
        *,
        draining: Callable[[], bool],
        continuable: bool,
    ) -> None:
        self.info: ThreadInfo = stored.info
        self.settings: ThreadSettings = stored.settings  # its own; see `confined`
        self.store = store
        self.clock = clock
        self.parent = parent
        # Whether work that a restart cuts off is to be taken up again.
        self.continuable = continuable and not stored.info.ephemeral
        self.agent_status = Watch(AgentStatus(status="pendingInit"))
        self.mailbox = Mailbox()
        self.usage = TokenUsage()
        self.budget: Budget | None = None  # of its latest turn, which its sub-agents share
        self.saves_begun = 0
        self.last_save_done = 0  # all that was recorded before the save of this number is on disk
        self.unfinished: Unfinished | None = None
        self.continuing = False  # whether `unfinished` is about to be taken up
        self.start_error: str | None = None  # why such work, or mail, could not start its turn
        self.lost_record: RecordRejected | None = None  # since the last turn started
        self.last_answer: str | None = None
        # Unbounded, so that no producer ever waits. The thread's pump always drains it.
        self._send_event, self.events = trio.open_memory_channel[Event](math.inf)
        remember = functools.partial(_remember, store, stored.info.id, self._send_event)
        self.conversation = Conversation(remember)
        # Neither is given a method of this object, which would put the thread in a cycle.
        self.agenda = LiveAgenda(
            record=functools.partial(store.append, stored.info.id),
            announce=self._send_event.send_nowait,
            clock=clock,
            draining=draining,
            continuable=self.continuable,
        )
        self.agenda.restore(stored)

    def lineage(self) -> Iterator["ThreadState"]:
        """This thread's state, its parent's, and so on up to the root's."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def log_ids(self, turn_id: TurnId | None = None) -> dict[str, str | None]:
        """For lines about this thread that are logged from outside its tasks."""
        return {"thread_id": self.info.id, "session_id": self.info.session_id, "turn_id": turn_id}

    def confined(self, settings: ThreadSettings) -> ThreadSettings:
        """What these settings come to in this thread's place in its tree."""
        parent = self.parent
        return settings.within(parent.confined(parent.settings)) if parent else settings

    def new_item_id(self) -> ItemId:
        return ItemId(self.clock.new_id())

    def record(self, record: Record) -> None:
        self.store.append(self.info.id, record)

    def announce(self, event: Event) -> None:
        if type(event) is not Delta:
            self._project(event)
        self._send_event.send_nowait(event)

    def emit(self, event: Event) -> None:
        if isinstance(event, ItemCompleted) or (
            isinstance(event, ItemStarted) and isinstance(event.item, WorkItem)
        ):
            self.record(event)
        self.announce(event)

    async def save(self, *, shield: bool = False) -> None:
        """Wait briefly until everything recorded is on disk, or raise StoreFailure."""
        with trio.move_on_after(SAVE_TIMEOUT_SECONDS, shield=shield):
            return await self._flush()
        log.error("history.save_timed_out", timeout_seconds=SAVE_TIMEOUT_SECONDS)
        raise StoreBusy(f"the store did not answer within {SAVE_TIMEOUT_SECONDS} s")

    async def save_patiently(self) -> None:
        """Like `save`, but waits for a slow or locked store however long it takes."""
        while True:
            with contextlib.suppress(StoreBusy):
                return await self._flush()
            await trio.sleep(BUSY_PAUSE_SECONDS)

    async def _flush(self) -> None:
        self.saves_begun = number = self.saves_begun + 1
        try:
            await self.store.flush(self.info.id)
            self.last_save_done = max(self.last_save_done, number)
        except RecordRejected as rejection:
            # The running turn must hear of it too, unless the loss is not its own: input and
            # settings are refused to their sender, and mail is recorded again when it is read.
            if not all(map(_has_a_sender, rejection.records)):
                self.lost_record = rejection
            raise

    async def require_store(self) -> None:
        """Refuse before queueing more for a store that is known to be failing."""
        if self.store.failing:
            await self.save()

    def record_input(self, turn_id: TurnId | None, given: Input) -> None:
        if given.item and turn_id:
            self.record(ItemCompleted(turn_id=turn_id, item=given.item, at_ms=self.clock.now_ms()))
        self.record(Remembered(turn_id=turn_id, entries=given.entries))

    def announce_input(self, turn_id: TurnId | None, given: Input) -> None:
        self.conversation.extend(given.entries)
        if given.item and turn_id:
            now_ms = self.clock.now_ms()
            self.announce(ItemStarted(turn_id=turn_id, item=given.item, at_ms=now_ms))
            self.announce(ItemCompleted(turn_id=turn_id, item=given.item, at_ms=now_ms))
        self.announce(Remembered(turn_id=turn_id, entries=given.entries))

    def consume_input(self, turn_id: TurnId, queued: Input) -> None:
        """Move queued input into the conversation."""
        self.record(InputDequeued(input_id=queued.id))
        self.record_input(turn_id, queued)
        self.announce_input(turn_id, queued)

    def drop_input(self, queued: Input) -> None:
        self.record(InputDequeued(input_id=queued.id))

    def leave_unread(self, turn_id: TurnId, queued: Input) -> None:
        """Its turn is ending. What no hook has checked is shown, but waits for the next turn's."""
        if queued.unchecked_prompt is None:
            self.consume_input(turn_id, queued)
            return
        self.consume_input(turn_id, attrs.evolve(queued, entries=()))
        self.record(mail := InputQueued(turn_id=None, input=attrs.evolve(queued, item=None)))
        self.mailbox.put(mail, trigger=False)

    def announce_settings(self, change: SettingsChanged) -> None:
        self.settings = change.settings
        self.announce(attrs.evolve(change, settings=self.confined(change.settings)))

    def close_turn(
        self,
        start: TurnStarted,
        outcome: Outcome,
        never_ran: Collection[CallId],
        unread: Iterable[Input],
    ) -> None:
        """Leave no review open, no call without a result, and no input unrecorded."""
        turn_id = start.turn_id
        if start.kind == "review" and outcome.status != "completed":
            exited, now_ms = review.exit_marker(self.new_item_id()), self.clock.now_ms()
            self.emit(ItemStarted(turn_id=turn_id, item=exited, at_ms=now_ms))
            self.emit(ItemCompleted(turn_id=turn_id, item=exited, at_ms=now_ms))
        self.conversation.close_calls(turn_id, never_ran)
        for each in unread:
            self.leave_unread(turn_id, each)
        if outcome.marker and start.kind == "regular":
            self.conversation.add(turn_id, outcome.marker)

    # Work that nobody is waiting to have acknowledged

    @property
    def has_work(self) -> bool:
        """Whether a turn is to start as soon as none is running."""
        is_called_for = self.continuing or self.mailbox.triggered
        return bool(is_called_for or self.agenda.next_entry or self.next_goal)

    @property
    def next_goal(self) -> Goal | None:
        return None if self.settings.mode == "plan" else self.agenda.next_goal

    def take_up(self) -> None:
        """Go on with what the daemon's end cut off, or raise Refusal."""
        work = self.unfinished
        self.continuing = work is not None and work.continuations < MAX_CONTINUATIONS
        self.mailbox.rearm()
        self.agenda.take_up()
        if work and not self.continuing:
            # A fresh turn for the goal or the queue would only begin the count again.
            if self.agenda.active_goal:
                reason = f"it was cut off {MAX_CONTINUATIONS + 1} times with no progress"
                self.agenda.end_goal("blocked", reason, None)
            self.agenda.disarm(until_restart=False)
        if self.has_work:
            return
        if work is None:
            raise Refusal("the thread has no unfinished work")
        raise Refusal(f"this work has been taken up {MAX_CONTINUATIONS} times, the limit")

    def drop_work(self, *, until_restart: bool = False) -> None:
        """Start nothing by itself. Mail is kept for whichever turn comes next."""
        disarmed = self.mailbox.disarm()
        self.agenda.disarm(until_restart=until_restart)
        if not until_restart:
            for mail in disarmed:
                self.record(mail)
            if self.continuing and self.unfinished:
                self.record(attrs.evolve(self.unfinished.ending, resumable=False))
                self.unfinished = None
        self.continuing = False

    def retract_start(self, start: TurnStarted) -> None:
        """Undo a turn's start, which in the store has superseded any work being taken up."""
        work = self.unfinished if start.continuations or self.continuing else None
        if work is None:
            self.record(TurnRetracted(turn_id=start.turn_id))
            return
        self.record(TurnRetracted(turn_id=start.turn_id, continuations=work.continuations))
        for call in work.held_calls:
            self.record(CallHeld(turn_id=work.ending.turn_id, call=call))

    def note_start_failed(self, refusal: Refusal) -> None:
        self.start_error = refusal.message
        if self.next_goal:
            self.agenda.end_goal("blocked", f"its turn could not start: {refusal.message}", None)
        self.drop_work()

    def note_turn_stored(self) -> None:
        """A new turn supersedes whatever was left of the one before."""
        self.unfinished, self.continuing = None, False
        self.start_error = self.lost_record = None

    # Its description and its count of tokens

    def describe(self, *, name: str | None, git_info: GitInfo | None) -> None:
        self.info = attrs.evolve(self.info, name=name, git_info=git_info)

    def preview_goal(self) -> None:
        """A thread that has only a goal so far is listed under its objective."""
        if (goal := self.agenda.value.goal) and not self.info.preview:
            self.info = attrs.evolve(self.info, preview=goal.objective[:PREVIEW_CHARACTERS])

    def count_tokens(self, tokens: Tokens) -> None:
        self.usage = attrs.evolve(self.usage, total=self.usage.total + tokens)

    def note_context(self, last: Tokens, window: int | None) -> None:
        self.usage = attrs.evolve(self.usage, last=last, model_context_window=window)

    def _project(self, event: Event) -> None:
        """AgentStatus, and the rest of a thread's summary, follow from its events alone."""
        match event:
            case TurnStarted():
                self.last_answer = None
                self.info = attrs.evolve(self.info, updated_ms=event.at_ms)
                self.agent_status.set(AgentStatus(status="running"))
            case ItemCompleted(item=AgentMessage(text=text)):
                self.last_answer = text
            case ItemCompleted(item=UserMessage() as message) if not self.info.preview:
                self.info = attrs.evolve(self.info, preview=preview_of(message))
            case TurnEnded():
                self.info = attrs.evolve(self.info, updated_ms=event.at_ms or self.info.updated_ms)
                self.agent_status.set(
                    agent_status_after(event.status, event.error, self.last_answer)
                )
            case ShutdownComplete():
                self.agent_status.set(AgentStatus(status="shutdown"))


def preview_of(message: UserMessage) -> str:
    return message.text[:PREVIEW_CHARACTERS]


def _has_a_sender(record: object) -> bool:
    is_new_entry = isinstance(record, AgendaChanged) and bool(record.saved)
    return is_new_entry or isinstance(record, InputQueued | SettingsChanged)


def _remember(
    store: Store, thread_id: ThreadId, events: trio.MemorySendChannel[Event], change: Remembered
) -> None:
    store.append(thread_id, change)
    events.send_nowait(change)

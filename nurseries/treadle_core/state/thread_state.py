"""The state behind a thread's handle, which its submission loop and its turns share.

There are three ways to say that something happened: `record` stores it, `announce` puts it on the
event channel, and `emit` does both where the event is a durable one. None of them waits.
"""

import functools
import math
from collections.abc import Sequence

import attrs
import structlog
import trio

from treadle_core.ports import Clock, Store, StoredThread
from treadle_core.state.conversation import Conversation, estimate_tokens, paired
from treadle_core.state.inbox import Mailbox
from treadle_core.values import outcomes, review
from treadle_core.values.entries import ToolCall
from treadle_core.values.errors import OVERFLOW, StoreFailure
from treadle_core.values.events import Delta, Event, ShutdownComplete
from treadle_core.values.history import item_as_cut_off
from treadle_core.values.ids import ItemId, ThreadId, TurnId
from treadle_core.values.items import (
    AgentMessage,
    AgentStatus,
    Json,
    TokenUsage,
    UserMessage,
    WorkItem,
)
from treadle_core.values.records import (
    Input,
    InputDequeued,
    ItemCompleted,
    ItemStarted,
    Record,
    Remembered,
    TurnEnded,
    TurnStarted,
)
from treadle_core.values.settings import ThreadInfo, ThreadSettings
from treadle_core.watch import Watch

log = structlog.get_logger()

# Two saves can fail in a row (a tool call's, then the ending's), and a turn must end within 10 s.
SAVE_TIMEOUT_SECONDS = 4
PREVIEW_CHARACTERS = 500


@attrs.frozen(kw_only=True)
class Unfinished:
    """Work that the daemon's end cut off, and that may be taken up again."""

    turn_id: TurnId
    continuations: int
    held_calls: Sequence[ToolCall]
    output_schema: Json


class ThreadState:
    def __init__(
        self, stored: StoredThread, store: Store, clock: Clock, parent: "ThreadState | None"
    ) -> None:
        self.info: ThreadInfo = stored.info
        self.settings: ThreadSettings = stored.settings
        self.store = store
        self.clock = clock
        self.parent = parent
        self.agent_status = Watch(AgentStatus(status="pendingInit"))
        self.mailbox = Mailbox()
        self.usage = TokenUsage()
        self.unfinished: Unfinished | None = None
        self.last_answer: str | None = None
        # Unbounded, so that no producer ever waits. The thread's pump always drains it.
        self._send_event, self.events = trio.open_memory_channel[Event](math.inf)
        remember = functools.partial(_remember, store, stored.info.id, self._send_event)
        self.conversation = Conversation(remember)
        self.restore(stored)

    def log_ids(self, turn_id: TurnId | None = None) -> dict[str, str | None]:
        """For lines about this thread that are logged from outside its tasks."""
        return {"thread_id": self.info.id, "session_id": self.info.session_id, "turn_id": turn_id}

    def confined(self, settings: ThreadSettings) -> ThreadSettings:
        """What these settings come to in this thread's place in its tree."""
        parent = self.parent
        return settings.within(parent.confined(parent.settings)) if parent else settings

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
        """Wait until everything recorded is on disk, or raise StoreFailure."""
        with trio.move_on_after(SAVE_TIMEOUT_SECONDS, shield=shield):
            return await self.store.flush()
        log.error("history.save_timed_out", timeout_seconds=SAVE_TIMEOUT_SECONDS)
        raise StoreFailure(f"the store did not answer within {SAVE_TIMEOUT_SECONDS} s")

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

    def restore(self, stored: StoredThread) -> None:
        """Go on from a stored state, first closing whatever a crash left open in it."""
        start, ending, conversation = stored.last_start, stored.last_ending, self.conversation
        self.info = attrs.evolve(self.info, preview=stored.info.preview)
        self.usage = ending.usage if ending else TokenUsage()
        conversation.entries = list(stored.entries)
        conversation.tokens = max(estimate_tokens(stored.entries), self.usage.last.total_tokens)
        # A review has a context of its own, so its overflow says nothing of the thread's.
        error = ending.error if ending and start and start.kind != "review" else None
        conversation.overflowed = error is not None and error.codex_error_info == OVERFLOW
        for work in stored.open_work:
            item = item_as_cut_off(work.item)
            self.record(ItemCompleted(turn_id=work.turn_id, item=item, at_ms=work.at_ms))
        for queued in stored.queued:
            if queued.turn_id is None:
                self.mailbox.put(queued.input, trigger=False)
            elif ending and queued.turn_id == ending.turn_id:
                # Its turn ended without it, so it was never acknowledged.
                self.record(InputDequeued(input_id=queued.input.id))
        if start and (ending is None or ending.turn_id != start.turn_id):
            ending = self._end_crashed(start, stored)
        conversation.entries = paired(conversation.entries)
        self.unfinished = None
        if start and start.continuations is not None and ending and ending.resumable:
            self.unfinished = Unfinished(
                turn_id=start.turn_id,
                continuations=start.continuations,
                held_calls=stored.held_calls,
                output_schema=start.output_schema,
            )

    def _end_crashed(self, start: TurnStarted, stored: StoredThread) -> TurnEnded:
        crashed, turn_id = outcomes.CRASHED, start.turn_id
        assert crashed.marker is not None
        self.conversation.close_calls(turn_id, {call.call_id for call in stored.held_calls})
        for queued in stored.queued:
            if queued.turn_id == turn_id:
                self.record(InputDequeued(input_id=queued.input.id))
                self.record_input(turn_id, queued.input)
                self.conversation.extend(queued.input.entries)
        if start.kind == "review":
            exited = review.exit_marker(ItemId(self.clock.new_id()))
            self.record(ItemCompleted(turn_id=turn_id, item=exited, at_ms=start.at_ms))
        self.conversation.add(turn_id, crashed.marker)
        ending = TurnEnded(
            turn_id=turn_id,
            at_ms=None,
            status=crashed.status,
            error=crashed.error,
            resumable=True,
            usage=self.usage,
        )
        self.record(ending)
        log.warning("turn.found_cut_off", **self.log_ids(turn_id))
        return ending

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
                self.agent_status.set(_after(event, self.last_answer))
            case ShutdownComplete():
                self.agent_status.set(AgentStatus(status="shutdown"))


def preview_of(message: UserMessage) -> str:
    return message.text[:PREVIEW_CHARACTERS]


def _remember(
    store: Store, thread_id: ThreadId, events: trio.MemorySendChannel[Event], change: Remembered
) -> None:
    store.append(thread_id, change)
    events.send_nowait(change)


def _after(ending: TurnEnded, last_answer: str | None) -> AgentStatus:
    if ending.status == "completed":
        return AgentStatus(status="completed", message=last_answer)
    if ending.status == "failed" and ending.error:
        return AgentStatus(status="errored", message=ending.error.message)
    return AgentStatus(status="interrupted")

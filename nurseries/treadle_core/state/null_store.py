"""The store of an ephemeral thread, which writes nothing of it.

What it spends does go into the ledger, under no id, or it would escape the daily limit.
"""

import attrs

from treadle_core.ports import Store, StoredChild, StoredThread
from treadle_core.values.errors import NotStored, Refusal
from treadle_core.values.ids import ThreadId, TurnId
from treadle_core.values.items import UserMessage
from treadle_core.values.records import InputDequeued, InputQueued, ItemCompleted, Record, Spent
from treadle_core.values.settings import ThreadInfo, ThreadSettings


@attrs.define(eq=False)
class NullStore:
    """Keeps only what makes it safe to send input again."""

    failing = False
    _real: Store
    _inputs: dict[str, tuple[TurnId, UserMessage]] = attrs.field(factory=dict, init=False)

    def create(self, info: ThreadInfo, settings: ThreadSettings) -> None:
        pass

    async def claim(self, thread_id: ThreadId) -> StoredThread:
        raise NotStored(thread_id)

    def release(self, thread_id: ThreadId) -> None:
        pass

    def append(self, thread_id: ThreadId, record: Record) -> None:
        if isinstance(record, Spent):
            nameless = attrs.evolve(record, turn_id=TurnId(""), budget_id=TurnId(""))
            self._real.append(ThreadId(""), nameless)
        elif isinstance(record, InputDequeued):
            self._inputs.pop(record.input_id, None)
        elif isinstance(record, InputQueued | ItemCompleted) and record.turn_id:
            item = record.input.item if isinstance(record, InputQueued) else record.item
            if isinstance(item, UserMessage) and item.client_id is not None:
                self._inputs[item.id] = record.turn_id, item

    async def flush(self, thread_id: ThreadId) -> None:
        pass

    async def find_input(
        self, thread_id: ThreadId, client_id: str
    ) -> tuple[TurnId, UserMessage] | None:
        return next(
            (kept for kept in self._inputs.values() if kept[1].client_id == client_id), None
        )

    async def find_child(self, parent_id: ThreadId, child_id: ThreadId) -> StoredChild | None:
        return None

    async def revert(self, thread_id: ThreadId, before: TurnId) -> StoredThread:
        raise Refusal("an ephemeral thread keeps no history to revert")

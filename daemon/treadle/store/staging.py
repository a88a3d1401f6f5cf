"""Adding and removing a thread of any size, in short transactions, and yet all at once.

Meanwhile its rows are staged: unlisted, in no tree, and under an id that no client asks for. One
small change then lets it in, or has put it there. What a dead process left staged is swept up.
"""

import sqlite3
from collections.abc import Iterable, Iterator

import attrs

from treadle.store import catalog, ledger, recording, unfinished
from treadle.store.catalog import KEY
from treadle.store.direct import DirectWriter
from treadle_core.values.ids import ThreadId
from treadle_core.values.items import WorkItem
from treadle_core.values.records import ItemCompleted, ItemStarted, Record, Spent, TurnStarted
from treadle_core.values.settings import ThreadInfo, ThreadSettings

RECORDS_PER_DELETE = 50
_HIDDEN = {"listed": False, "continuations": None, "parent_id": None}


@attrs.frozen(kw_only=True)
class WholeThread:
    info: ThreadInfo
    settings: ThreadSettings
    archived: bool
    records: tuple[Record, ...]
    ledger: tuple[Spent, ...] = ()

    @property
    def turn_ids(self) -> list[str]:
        return [record.turn_id for record in self.records if isinstance(record, TurnStarted)]


def insert(writer: DirectWriter, thread: WholeThread) -> bool:
    """False if its id is taken. Its last turn is never taken up again by itself."""
    db, info = writer.db, thread.info
    hidden_id = _staged_id(writer, info.id)
    admitted = False

    def steps() -> Iterator[None]:
        nonlocal admitted
        hidden = attrs.evolve(info, id=hidden_id, parent_id=None)
        catalog.insert(db, hidden, thread.settings, writer.owners.token)
        for record in _with_beginnings(thread.records):
            recording.write(db, hidden_id, record)
            if isinstance(record, TurnStarted):
                catalog.update(db, hidden_id, _HIDDEN)
            yield
        for spent in thread.ledger:
            ledger.insert(db, info.id, info.session_id, spent)
            yield
        if catalog.find(db, info.id) is None:
            state = {"listed": bool(thread.turn_ids), "archived": thread.archived, "owner": None}
            place = {"parent_id": info.parent_id, "updated_ms": info.updated_ms}
            catalog.update(db, hidden_id, {**state, **place})
            unfinished.forget(db, hidden_id)
            _rename(db, hidden_id, info.id)
            admitted = True

    writer.in_steps(steps())
    return admitted


def mark_deleted(writer: DirectWriter, thread_id: ThreadId) -> None:
    """Inside a transaction. The thread is gone once that commits, and `sweep` frees its rows."""
    catalog.update(writer.db, thread_id, {**_HIDDEN, "owner": writer.owners.token})
    _rename(writer.db, thread_id, _staged_id(writer, thread_id))


def sweep(writer: DirectWriter) -> None:
    db = writer.db

    def steps(thread_ids: list[str]) -> Iterator[None]:
        some = f"SELECT seq FROM records WHERE thread = {KEY} LIMIT {RECORDS_PER_DELETE}"
        for thread_id in thread_ids:
            named = {"id": thread_id}
            while db.execute(f"DELETE FROM records WHERE seq IN ({some})", named).rowcount:
                yield
            db.execute("DELETE FROM threads WHERE id = :id", named)

    rows = db.execute(
        f"SELECT id, owner FROM threads WHERE id GLOB '{catalog.STAGED_PREFIX}*'"
    ).fetchall()
    if left := [thread_id for thread_id, owner in rows if not writer.owners.other_pid(owner)]:
        writer.in_steps(steps(left))


def _with_beginnings(records: Iterable[Record]) -> Iterator[Record]:
    """Work is stored as it starts, and its completion only updates that row."""
    for record in records:
        if isinstance(record, ItemCompleted) and isinstance(record.item, WorkItem):
            yield ItemStarted(turn_id=record.turn_id, item=record.item, at_ms=record.at_ms)
        yield record


def _staged_id(writer: DirectWriter, thread_id: ThreadId) -> ThreadId:
    return ThreadId(f"{catalog.STAGED_PREFIX}{writer.owners.token}:{thread_id}")


def _rename(db: sqlite3.Connection, old: ThreadId, new: ThreadId) -> None:
    db.execute("UPDATE threads SET id = ? WHERE id = ?", (new, old))

"""Copying a thread's history into a new thread, in steps between which others can commit.

The fork gets rows of its own, so its source can be reverted or deleted freely. Which rows is
settled at one moment. A `seq` is never reused, so a revert meanwhile cannot go unnoticed.
"""

import functools
import sqlite3
import time
from collections.abc import Sequence

import attrs
import trio

from treadle.store import catalog, editing, staging
from treadle.store.catalog import KEY
from treadle.store.database import Database
from treadle.store.owners import Owners
from treadle_core.values.errors import RetryableRefusal
from treadle_core.values.ids import ThreadId
from treadle_core.values.settings import ThreadInfo, ThreadSettings

_COLUMNS = "kind, turn, name, tag, client_id, body"


async def fork(
    database: Database,
    source: ThreadId,
    cut: editing.Cut,
    info: ThreadInfo,
    settings: ThreadSettings,
) -> None:
    """The fork appears whole or not at all. Raises Refusal."""
    owners = database.owners
    rows = await database.read(lambda db: _rows_to_copy(db, source, cut, owners))
    step, copied = functools.partial(_step, info, settings, owners, rows), 0
    try:
        while True:
            copied = await database.writer.write(functools.partial(step, copied))
            if copied == len(rows):
                return
            await trio.sleep(staging.REST_SECONDS)
    except BaseException:
        database.abandon(info.id)
        raise


def _rows_to_copy(
    db: sqlite3.Connection, source: ThreadId, cut: editing.Cut, owners: Owners
) -> list[int]:
    rows = db.execute(
        f"SELECT seq FROM records WHERE thread = {KEY} AND seq < :before "
        "AND kind != 'held' AND NOT (kind = 'queued' AND turn = '') ORDER BY seq",
        {"id": source, "before": editing.seq_of_cut(db, source, cut, owners)},
    )
    return [seq for (seq,) in rows]


def _step(
    info: ThreadInfo,
    settings: ThreadSettings,
    owners: Owners,
    rows: Sequence[int],
    copied: int,
    db: sqlite3.Connection,
) -> int:
    """Returns how many rows are copied by then. The writer may undo a step and run it again."""
    hidden_id, deadline = staging.id_for(info.id, owners), time.monotonic() + staging.STEP_SECONDS
    if not copied:
        catalog.insert(db, attrs.evolve(info, id=hidden_id), settings, owners.token)
    while copied < len(rows):
        if not db.execute(
            f"INSERT INTO records (thread, {_COLUMNS}) "
            f"SELECT {KEY}, {_COLUMNS} FROM records WHERE seq = :seq",
            {"id": hidden_id, "seq": rows[copied]},
        ).rowcount:
            message = f"thread {info.forked_from_id} was reverted or deleted while being forked"
            raise RetryableRefusal(message, "threadChanged")
        copied += 1
        if copied < len(rows) and time.monotonic() >= deadline:
            return copied
    staging.admit(db, info.id, owners, {"listed": bool(rows)})
    editing.drop_stale_preview(db, info.id)
    return copied

"""Whether a thread is at work, for a command that reads the store beside a daemon."""

import contextlib
import sqlite3
from pathlib import Path

from treadle.store import agenda, catalog, editing
from treadle.store.catalog import ThreadRow
from treadle.store.owners import Owners
from treadle_core.values.ids import ThreadId


def is_at_work(db: sqlite3.Connection, folder: Path, thread_id: ThreadId) -> bool:
    """Whether a living daemon runs a turn or a goal of the thread, or of one of its sub-agents."""
    with contextlib.closing(Owners(folder)) as owners:
        family = catalog.family(db, thread_id)
        return any(owners.other_pid(row.owner) and _has_work(db, row) for row in family)


def _has_work(db: sqlite3.Connection, row: ThreadRow) -> bool:
    last = editing.nth_last_turn(db, row.info.id, 1)
    if last and not editing.seq_of(db, row.info.id, last, "end"):
        return True
    goal = agenda.read(db, row.info.id).goal
    return goal is not None and goal.status == "active"

"""Which threads have work for the next daemon: a cut-off turn, mail, a goal or a queue."""

import sqlite3

from treadle.store.catalog import COLUMNS, KEY, NOT_STAGED, ThreadRow
from treadle_core.state.thread_state import MAX_CONTINUATIONS
from treadle_core.values.ids import ThreadId

_CUT_OFF = f"SELECT key FROM threads WHERE continuations < {MAX_CONTINUATIONS}"
_TRIGGERED = "SELECT thread FROM records WHERE tag = 'trigger'"
_ON_AGENDA = "SELECT thread FROM agendas WHERE continues"


def find(db: sqlite3.Connection) -> list[ThreadRow]:
    """Parents come before their sub-agents."""
    rows = db.execute(
        f"SELECT {COLUMNS} FROM threads "
        f"WHERE key IN ({_CUT_OFF} UNION {_TRIGGERED} UNION {_ON_AGENDA}) "
        f"AND {NOT_STAGED} ORDER BY depth, updated_ms"
    )
    return list(map(ThreadRow.from_row, rows))


def forget(db: sqlite3.Connection, thread_id: ThreadId) -> None:
    """The thread will do nothing more until it is asked to."""
    named = {"id": thread_id}
    db.execute("UPDATE threads SET continuations = NULL WHERE id = :id", named)
    db.execute(f"UPDATE records SET tag = NULL WHERE tag = 'trigger' AND thread = {KEY}", named)
    db.execute(f"UPDATE agendas SET continues = 0 WHERE thread = {KEY}", named)

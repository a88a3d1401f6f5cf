"""Building the search index and keeping it up, behind everything else.

This has a connection of its own, so no turn's commit does any of the work or shares in a failure.
It takes the write lock in short steps, and rests after each for as long as it took.
"""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import attrs
import structlog
import trio

from treadle.store import replay, schema, search_index

log = structlog.get_logger()

# A store that has had fewer records than this is scanned quickly enough.
MIN_RECORDS = 10_000
FIRST_DELAY_SECONDS = 1
DELAY_SECONDS = 10  # so that one pass takes in the messages of many turns
THREADS_PER_STEP = 100
TEXTS_PER_STEP = 200
CHARACTERS_PER_STEP = 100_000


class Indexer:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._wanted = trio.Event()
        self._is_damaged = False

    def note_damage(self) -> None:
        """The next pass makes the index afresh. Any thread may call this."""
        self._is_damaged = True

    def wake(self) -> None:
        """There may be something new to take in."""
        self._wanted.set()

    async def run(self) -> None:
        await trio.sleep(FIRST_DELAY_SECONDS)
        while True:
            self._wanted = trio.Event()
            try:
                await trio.to_thread.run_sync(self._catch_up, abandon_on_cancel=True)
            except sqlite3.Error as error:
                log.warning("search.indexing_failed", error=str(error))
                if search_index.shows_damage(error):
                    self.note_damage()
            await self._wanted.wait()
            await trio.sleep(DELAY_SECONDS)

    def _catch_up(self) -> None:
        with contextlib.closing(schema.connect(self._path, writable=True)) as db:
            # A step that a power cut undoes is undone whole, and is then simply taken again.
            db.execute("PRAGMA synchronous = NORMAL")
            if self._is_damaged:
                with schema.transaction(db, writing=True):
                    search_index.drop(db)
                self._is_damaged = False
            began = time.monotonic()
            for _ in steps(db):
                time.sleep(time.monotonic() - began)
                trio.from_thread.check_cancelled()
                began = time.monotonic()


def steps(db: sqlite3.Connection) -> Iterator[None]:
    """Bring the index up to date, and yield after each transaction.

    Other processes may do the same meanwhile. At worst a text is then indexed twice.
    """
    (records,) = db.execute("SELECT coalesce(max(seq), 0) FROM records").fetchone()
    if not (records >= MIN_RECORDS or search_index.exists(db)) or not search_index.is_supported(db):
        return
    if not search_index.exists(db) or search_index.is_stale(db):
        with schema.transaction(db, writing=True):
            search_index.drop_if_stale(db)
            if not search_index.exists(db):
                search_index.create(db)
        yield
    while True:
        (version,) = db.execute("PRAGMA schema_version").fetchone()
        backlog = db.execute(
            f"SELECT id, thread, seq FROM search_backlog ORDER BY id LIMIT {TEXTS_PER_STEP}"
        ).fetchall()
        for step in _divided(db, backlog):
            with schema.transaction(db, writing=True):
                if db.execute("PRAGMA schema_version").fetchone() != (version,):
                    return  # another process has dropped the index that this backlog was of
                for thread, seq, piece in step.pieces:
                    search_index.add(db, thread, seq, piece)
                db.execute("DELETE FROM search_backlog WHERE id <= ?", (step.done_up_to,))
            yield
        if len(backlog) < TEXTS_PER_STEP:
            if search_index.is_listed(db):
                return
            with schema.transaction(db, writing=True):
                _list_older_threads(db)
            yield


@attrs.define
class _Step:
    pieces: list[tuple[int, int | None, str]] = attrs.field(factory=list)
    characters: int = 0
    done_up_to: int = 0  # the last entry of the backlog whose text is all in by then


def _divided(db: sqlite3.Connection, backlog: list[tuple[int, int, int | None]]) -> Iterator[_Step]:
    step = _Step()
    for entry, thread, seq in backlog:
        for piece in search_index.pieces_of(_text(db, thread, seq)):
            if step.characters >= CHARACTERS_PER_STEP:
                yield step
                step = _Step()
            step.pieces.append((thread, seq, piece))
            step.characters += len(piece)
        step.done_up_to = entry
    if backlog:
        yield step


def _text(db: sqlite3.Connection, thread: int, seq: int | None) -> str:
    """Empty for what has been deleted since, or cannot be read."""
    if seq is None:
        title = "CAST(coalesce(name, '') || ' ' || preview AS BLOB)"
        row = db.execute(f"SELECT {title} FROM threads WHERE key = ?", (thread,)).fetchone()
        return str(row[0], errors="replace") if row else ""
    row = db.execute("SELECT CAST(body AS BLOB) FROM records WHERE seq = ?", (seq,)).fetchone()
    return (row and replay.message_text(row[0])) or ""


def _list_older_threads(db: sqlite3.Connection) -> None:
    some = f"""SELECT key FROM threads WHERE key <= (SELECT unlisted FROM search_state)
        ORDER BY key DESC LIMIT {THREADS_PER_STEP}"""
    db.execute(
        f"INSERT INTO search_backlog (thread, seq) SELECT key, NULL FROM ({some}) UNION ALL "
        f"SELECT thread, seq FROM records WHERE thread IN ({some}) "
        "AND kind = 'item' AND tag = 'message'"
    )
    db.execute(f"UPDATE search_state SET unlisted = (SELECT ifnull(min(key) - 1, 0) FROM ({some}))")

"""A trigram index of titles and messages, which tells a search where it need not look.

It only sifts: the search still tests each row that is left. So the index may hold too much, such as
text that has since been deleted, but never too little. Triggers note each new or changed text in a
backlog, which counts as a match for everything until `indexing` has taken it in.

The index is no part of the store's format. It is made when it is needed, and may be dropped at any
time. The triggers touch plain tables alone, so an SQLite without trigrams can still write.
"""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import structlog

log = structlog.get_logger()

TITLES, MESSAGES = "search_titles", "search_messages"
# A long text is indexed in pieces that overlap by as much of a term as is looked up.
PIECE_CHARACTERS = 4096
TERM_CHARACTERS = 32
# A term with more matches than this is so common that a scan fills its page sooner.
MAX_CANDIDATES = 10_000
# Once this share of its threads has been deleted, the index is made afresh.
STALE_SHARE = 0.2

_FTS = "fts5(text, content='', columnsize=0, detail=none, tokenize='trigram case_sensitive 1')"
_NOTE_TITLE = "INSERT INTO search_backlog (thread) VALUES (new.key)"
_NOTE_MESSAGE = "INSERT INTO search_backlog (thread, seq) VALUES (new.thread, new.seq)"
_TRIGGERS = {
    "search_new_title": f"INSERT ON threads BEGIN {_NOTE_TITLE}",
    "search_changed_title": f"""UPDATE OF name, preview ON threads
        WHEN new.name IS NOT old.name OR new.preview != old.preview BEGIN {_NOTE_TITLE}""",
    "search_new_message": f"INSERT ON records WHEN new.tag = 'message' BEGIN {_NOTE_MESSAGE}",
    "search_changed_message": f"UPDATE ON records WHEN new.tag = 'message' BEGIN {_NOTE_MESSAGE}",
    "search_deletion": "DELETE ON threads BEGIN UPDATE search_state SET deleted = deleted + 1",
}
# In each of these, a `seq` of null stands for the thread's title.
_TABLES = {
    "search_backlog": "(id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER, seq INTEGER)",
    "search_pieces": "(piece INTEGER PRIMARY KEY, thread INTEGER, seq INTEGER)",
    # Threads up to the key `unlisted` are older than the index, and not in the backlog yet.
    "search_state": "(unlisted INTEGER, deleted INTEGER)",
}
_VIRTUAL_TABLES = {
    TITLES: _FTS,
    MESSAGES: _FTS,
    f"{TITLES}_trigrams": f"fts5vocab({TITLES}, instance)",
    f"{MESSAGES}_trigrams": f"fts5vocab({MESSAGES}, instance)",
}
# The tokenizer stops at the first of these, and takes the others for U+FFFD.
_UNREADABLE = "\0\ufffe\uffff"


class Candidates(NamedTuple):
    """Where a term may be, as two JSON arrays: the keys of threads and the `seq` of messages."""

    threads: str
    messages: str


def candidates(db: sqlite3.Connection, term: str, *, in_messages: bool) -> Candidates | None:
    """None if the index cannot narrow the search."""
    if not exists(db):
        return None
    try:
        if not is_listed(db):
            return None
        start = _folded(term)[:TERM_CHARACTERS]
        matches = (_matches(table, start) for table in (TITLES, MESSAGES)[: 1 + in_messages])
        count, threads, messages = db.execute(
            "SELECT count(*), json_group_array(thread), json_group_array(seq) FROM ("
            f"SELECT thread, seq FROM search_backlog UNION ALL {' UNION ALL '.join(matches)} "
            f"LIMIT {MAX_CANDIDATES})",
            {"start": start, "query": _query(start)},
        ).fetchone()
    except sqlite3.DatabaseError as error:
        log.warning("search.index_unusable", error=str(error))
        if shows_damage(error):
            db.execute("SELECT note_damaged_index()")  # see `listing.add_functions`
        return None
    return Candidates(threads, messages) if count < MAX_CANDIDATES else None


def exists(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'search_state'").fetchone())


def is_listed(db: sqlite3.Connection) -> bool:
    """Whether every thread that is older than the index has been put in its backlog."""
    return bool(db.execute("SELECT 1 FROM search_state WHERE NOT unlisted").fetchone())


def shows_damage(error: sqlite3.Error) -> bool:
    """To the index alone. Dropping tables from a file whose pages are damaged could spread that."""
    return getattr(error, "sqlite_errorname", None) == "SQLITE_CORRUPT_VTAB"


def is_supported(db: sqlite3.Connection) -> bool:
    try:
        db.execute(f"CREATE VIRTUAL TABLE temp.probe USING {_FTS}")
    except sqlite3.OperationalError:
        return False
    db.execute("DROP TABLE temp.probe")
    return True


def create(db: sqlite3.Connection) -> None:
    """Inside a transaction, as are `drop` and `add`."""
    for name, columns in _TABLES.items():
        db.execute(f"CREATE TABLE {name} {columns}")
    for name, module in _VIRTUAL_TABLES.items():
        db.execute(f"CREATE VIRTUAL TABLE {name} USING {module}")
    for name, action in _TRIGGERS.items():
        db.execute(f"CREATE TRIGGER {name} AFTER {action}; END")
    db.execute("INSERT INTO search_state SELECT coalesce(max(key), 0), 0 FROM threads")


def is_stale(db: sqlite3.Connection) -> bool:
    """Nothing can be taken out of the index, since it does not keep the texts themselves."""
    (deleted,) = db.execute("SELECT max(deleted) FROM search_state").fetchone()
    if not deleted:
        return deleted is None  # the row has been lost
    (left,) = db.execute("SELECT count(*) FROM threads").fetchone()
    return bool(deleted >= STALE_SHARE * (deleted + left))


def drop_if_stale(db: sqlite3.Connection) -> None:
    if exists(db) and is_stale(db) and is_supported(db):
        drop(db)


def drop(db: sqlite3.Connection) -> None:
    for name in _TRIGGERS:
        db.execute(f"DROP TRIGGER IF EXISTS {name}")
    for name in (*reversed(_VIRTUAL_TABLES), *_TABLES):
        db.execute(f"DROP TABLE IF EXISTS {name}")


def pieces_of(text: str) -> Iterator[str]:
    for start in range(0, len(text), PIECE_CHARACTERS):
        # The padding makes every character begin a trigram, by which a short term is found.
        yield _folded(text[start : start + PIECE_CHARACTERS + TERM_CHARACTERS]) + "  "


def add(db: sqlite3.Connection, thread: int, seq: int | None, piece: str) -> None:
    added = db.execute("INSERT INTO search_pieces (thread, seq) VALUES (?, ?)", (thread, seq))
    table = TITLES if seq is None else MESSAGES
    db.execute(f"INSERT INTO {table} (rowid, text) VALUES (?, ?)", (added.lastrowid, piece))


def _folded(text: str) -> str:
    for character in _UNREADABLE:
        text = text.replace(character, " ")
    return text.casefold()


def _matches(table: str, start: str) -> str:
    if len(start) >= 3:
        return (
            f"SELECT thread, seq FROM {table} CROSS JOIN search_pieces ON piece = {table}.rowid "
            f"WHERE {table} MATCH :query"
        )
    return (
        f"SELECT thread, seq FROM {table}_trigrams CROSS JOIN search_pieces ON piece = doc "
        "WHERE term >= :start AND term <= :start || char(0x10ffff, 0x10ffff)"
    )


def _query(start: str) -> str:
    """Each trigram is quoted, so that nothing in a term is taken for FTS5's syntax."""
    trigrams = dict.fromkeys(start[at : at + 3] for at in range(len(start) - 2))
    return " AND ".join('"' + trigram.replace('"', '""') + '"' for trigram in trigrams)

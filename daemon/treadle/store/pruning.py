"""Deleting old threads, and giving their space back to the file system."""

import contextlib
import sqlite3
from collections.abc import Iterator

import attrs

from treadle.store import catalog, inserting, search_index, staging
from treadle.store.catalog import ThreadRow
from treadle.store.direct import DirectWriter

PAGES_PER_STEP = 1000
# Emptying the log keeps writers out while it waits for readers.
LOG_WAIT_MILLISECONDS = 200


@attrs.frozen(kw_only=True)
class OldTree:
    members: list[ThreadRow]  # the root first
    loaded: bool  # and therefore kept


def prune(writer: DirectWriter, before_ms: int, *, dry_run: bool) -> list[OldTree]:
    """A thread and its sub-agents go together, once none of them has been active since then."""
    db, trees = writer.db, []
    roots = db.execute(
        f"SELECT id FROM threads WHERE updated_ms < ? AND {catalog.NOT_STAGED} "
        "AND (parent_id IS NULL OR parent_id NOT IN (SELECT id FROM threads)) ORDER BY updated_ms",
        (before_ms,),
    ).fetchall()

    def steps() -> Iterator[None]:
        for (root,) in roots:
            # Judged under the write lock, so that no daemon can load it in between.
            members = catalog.family(db, root) if catalog.find(db, root) else []
            if members and all(member.info.updated_ms < before_ms for member in members):
                loaded = any(writer.owners.other_pid(member.owner) for member in members)
                trees.append(OldTree(members=members, loaded=loaded))
                for member in () if loaded or dry_run else members:
                    staging.withdraw(db, member.info.id, writer.owners)
            yield

    writer.in_steps(steps())
    if not dry_run:
        inserting.sweep(writer)
        with writer.transaction():
            search_index.drop_if_stale(db)
        _shrink(writer)
    return trees


def _shrink(writer: DirectWriter) -> None:
    db = writer.db
    (free_pages,) = db.execute("PRAGMA freelist_count").fetchone()
    for _ in range(0, free_pages, PAGES_PER_STEP):
        with writer.holding_lock():
            # A script, since a plain `execute` stops after the first page.
            db.executescript(f"PRAGMA incremental_vacuum({PAGES_PER_STEP})")
    # The file gets shorter only as the log is copied into it. The first pass holds up nobody.
    db.execute("PRAGMA wal_checkpoint(PASSIVE)")
    db.execute(f"PRAGMA busy_timeout = {LOG_WAIT_MILLISECONDS}")
    with writer.holding_lock(), contextlib.suppress(sqlite3.OperationalError):
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

"""The store as a command sees it: blocking, and perhaps beside a running daemon."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from treadle.store import database, schema, staging

# SQLite has no queue for its write lock: whoever waits for it looks again every 100 ms at most.
# A daemon therefore gets in only if the lock is left free between our transactions.
MAX_REST_SECONDS = 0.15
# Work that can be divided commits after this long.
TRANSACTION_SECONDS = 0.05


def existing(folder: Path) -> Path:
    path = folder / schema.DATABASE_NAME
    if not path.exists() or schema.read_format(path) == 0:
        raise schema.UnusableStore(f"there is no store in {folder} yet")
    return path


@contextlib.contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """The store as it is now. A reader holds up no writer, however long it takes."""
    with contextlib.closing(schema.connect(path, writable=False)) as db:
        db.execute("BEGIN")  # never committed, which would fail once damage has been met
        yield db


class DirectWriter:
    """A writer that shares the lock fairly. Creates the store if there is none."""

    def __init__(self, folder: Path) -> None:
        self.owners, self.db = database.open_files(folder)
        self._rested_at = 0.0

    def close(self) -> None:
        self.db.close()
        self.owners.close()

    @contextlib.contextmanager
    def holding_lock(self) -> Iterator[None]:
        """For a statement that is a transaction by itself."""
        time.sleep(max(self._rested_at - time.monotonic(), 0))
        began = time.monotonic()
        try:
            yield
        finally:
            now = time.monotonic()
            self._rested_at = now + min(now - began, MAX_REST_SECONDS)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.holding_lock(), schema.transaction(self.db, writing=True):
            yield self.db

    def in_steps(self, work: Iterator[object]) -> None:
        """Run a generator over as many transactions as it needs. It may commit where it yields."""
        finished = False
        while not finished:
            with self.transaction():
                finished = staging.advance(work, TRANSACTION_SECONDS)

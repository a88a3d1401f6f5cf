"""A copy of the store as it stood at one moment, in a single file."""

import contextlib
import errno
import os
import sqlite3
import tempfile
from pathlib import Path

from treadle.store import checking, schema, unfinished


def back_up(store: Path, target: Path) -> int:
    """How many threads were copied. `target` appears only once it is whole and verified."""
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    with tempfile.TemporaryDirectory(prefix=".treadle-backup-", dir=target.parent) as folder:
        draft = Path(folder, schema.DATABASE_NAME)
        draft.touch(mode=0o600)
        with contextlib.closing(schema.connect(store, writable=False)) as db:
            db.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(draft.absolute()),))
        threads = _finish(draft)
        _sync(draft)
        # Takes the name first, since a rename would replace a file that has appeared meanwhile.
        target.touch(mode=0o600, exist_ok=False)
        draft.replace(target)
    _sync(target.parent)
    return threads


def _finish(draft: Path) -> int:
    with contextlib.closing(schema.connect(draft, writable=True)) as db:
        # By the time this is restored, work that is running now has gone on. To take it up again
        # from here would do it twice.
        for row in unfinished.find(db):
            unfinished.forget(db, row.info.id)
        db.execute("UPDATE threads SET owner = NULL WHERE owner IS NOT NULL")
        for damage in checking.damage_to_file(db):
            raise sqlite3.DatabaseError(f"the copy is not sound: {damage.message}")
        return checking.count_threads(db)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

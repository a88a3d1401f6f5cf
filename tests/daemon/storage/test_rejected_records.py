import sqlite3

import pytest
import trio

from treadle.store.writer import Writer
from treadle_core.values.errors import RecordRejected


async def test_a_thread_is_told_once_of_all_its_rejected_records_and_no_other_thread_is():
    db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    db.execute("CREATE TABLE notes (text)")
    writer = Writer(db)

    def append(thread_id, text):
        writer.append(
            thread_id, lambda db: db.execute("INSERT INTO notes VALUES (?)", [text]), text
        )

    async with trio.open_nursery() as nursery:
        nursery.start_soon(writer.run)
        for unstorable in ("\ud800", "\ud801"):
            append("odd", unstorable)
            append("healthy", "fine")
            await writer.flush("healthy")
        with pytest.raises(RecordRejected) as raised:
            await writer.flush("odd")
        await writer.flush("odd")
        nursery.cancel_scope.cancel()

    assert raised.value.records == ["\ud800", "\ud801"]
    assert db.execute("SELECT text FROM notes").fetchall() == [("fine",), ("fine",)]
    writer.close()

"""Reads that share the store."""

import threading

import trio

from treadle.store.database import READERS, open_database


async def test_scans_hold_up_no_other_read(tmp_path):
    release = threading.Event()
    async with open_database(tmp_path) as database, trio.open_nursery() as nursery:

        async def scan():
            await database.read(lambda db: release.wait(), is_scan=True)

        for _ in range(READERS):
            nursery.start_soon(scan)
        await trio.testing.wait_all_tasks_blocked()
        assert await database.find_child("parent", "unknown") is None
        release.set()

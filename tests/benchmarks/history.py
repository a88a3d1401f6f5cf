"""Cost follows the page or the live context, not the size of the store."""

import asyncio
import contextlib
import uuid
from statistics import median

from bench import fresh_server, run, table
from client import check
from treadle.store import catalog, indexing, recording, schema
from treadle_core.values.items import Reasoning
from treadle_core.values.records import ItemCompleted, TurnEnded, TurnStarted
from treadle_core.values.settings import ThreadInfo, ThreadSettings
from workloads import p99, run_command, timed, warm_client


def fill(home, count):
    """Threads of one turn in ten directories. The newest five hold 50 MB each."""
    db = schema.open_for_writing(home / schema.DATABASE_NAME)
    with contextlib.closing(db), schema.transaction(db, writing=True):
        for number in range(count):
            thread, turn = str(uuid.uuid4()), str(uuid.uuid4())
            info = ThreadInfo(
                id=thread,
                session_id=thread,
                created_ms=number,
                updated_ms=number,
                preview=f"Fix the test number {number}",
            )
            settings = ThreadSettings(model="m", model_provider="p", cwd=f"/p{number % 10}")
            catalog.insert(db, info, settings, None)
            recording.write(db, thread, TurnStarted(turn_id=turn, at_ms=number))
            for index, size in enumerate([10**6] * 50 if count - number <= 5 else [200]):
                item = Reasoning(id=str(index), content=("x" * size,))
                recording.write(db, thread, ItemCompleted(turn_id=turn, item=item, at_ms=number))
            recording.write(db, thread, TurnEnded(turn_id=turn, at_ms=number, status="completed"))
    with contextlib.closing(schema.open_for_writing(home / schema.DATABASE_NAME)) as db:
        list(indexing.steps(db))  # or the daemon would be doing so while it is measured


async def listing(count):
    async with fresh_server() as server:
        fill(server.home, count)
        client, bystander, waits = await warm_client(server), await server.connect(), []
        firsts = [(await timed(client.call("thread/list", limit=50)))[0] for _ in range(30)]

        async def watch():
            while True:
                waits.append((await timed(bystander.call("thread/loaded/list")))[0])
                await asyncio.sleep(0.002)

        watching, seen, times, cursor = asyncio.create_task(watch()), [], [], None
        while cursor or not times:
            params = {"cwd": "/p3", "sortKey": "updated_at", "limit": 50, "cursor": cursor}
            elapsed, page = await timed(client.call("thread/list", **params))
            seen += [thread["id"] for thread in page["data"]]
            times.append(elapsed)
            cursor = page["nextCursor"]
        watching.cancel()
        check(len(seen) == len(set(seen)) == count // 10, "threads were skipped or repeated")
        return median(firsts), median(times), max(times), p99(waits)


async def compacted(count):
    async with fresh_server() as server:
        client = await server.start()
        thread = await client.start_thread()
        for _ in range(count):
            await run_command(client, thread, "head -c 15000 /dev/urandom | base64")
            turn = client.watch(thread)
            await client.call("thread/compact/start", threadId=thread)
            await turn.done.wait()
            check(turn.completed("contextCompaction"), f"no compaction: {turn.result}")
        times, growth = [], []
        for _ in range(7):
            await server.stop()
            client = await warm_client(server)
            before = server.rss()
            resume = client.call("thread/resume", threadId=thread, excludeTurns=True)
            times.append((await timed(resume))[0])
            growth.append(server.rss() - before)
        await server.stop()
        stored = sum(path.stat().st_size for path in server.home.glob("treadle.db*"))
        return median(times), median(growth), stored / 1e3, stored / count / 1e3


async def main():
    sizes = 5_000, 50_000
    labels = (
        "first page of 50, p50 ms",
        "every page of one directory by update, p50 ms",
        "  its slowest page, ms",
        "  another client meanwhile, p99 ms",
    )
    table(("threads stored", *sizes), *zip(labels, *[await listing(n) for n in sizes], strict=True))
    sizes = 1, 50, 500
    labels = ("first resume after a restart, no turns, p50 ms", "  memory added, MiB")
    labels += ("store, kB", "  per cycle, kB")
    figures = [await compacted(count) for count in sizes]
    table(
        ("cycles of 20 kB of output and a compaction", *sizes), *zip(labels, *figures, strict=True)
    )


run(main())

"""What many threads cost, and whether they slow the work on one: growth [loaded|search]"""

import asyncio
import contextlib
import itertools
import random
import string
import sys
import uuid
from statistics import median

from bench import experimental_client, fresh_server, run, table
from client import check, now
from treadle.store import catalog, recording, schema, search_index
from treadle_core.values.items import AgentMessage, TextInput, UserMessage
from treadle_core.values.records import ItemCompleted, TurnEnded, TurnStarted
from treadle_core.values.settings import ThreadInfo, ThreadSettings
from workloads import paced_streams, timed, used_threads, warm_client

SIZES = 1_000, 10_000
ROUNDS = 7
BATCH = 100
# Status changes reach every connection, and unloading here follows at once on unsubscribing.
SETTINGS = "thread_unload_delay_secs = 0\n"
STORED = 5_000, 50_000
# Each planted word is in one answer of every so many.
PLANTED = {"needle": 5_000, "日本": 5_000, "haystack": 20, "everywhere": 1}
SEARCHES = {
    "titles, for a word that none has": ("thread/list", "absent", 0),
    "everything, for a word that none has": ("thread/search", "absent", 0),
    "  a word in one thread of 5,000": ("thread/search", "Needle", 5_000),
    "  two characters in one thread of 5,000": ("thread/search", "日本", 5_000),
    "  a word in one thread of 20": ("thread/search", "haystack", 20),
    "  a word in every thread": ("thread/search", "everywhere", 1),
}


async def cpu_ms(server, work):
    async with server.meter() as cost:
        await work
    return cost.cpu / BATCH * 1e3


async def turns(client, threads):
    for thread in threads:
        await client.say(thread)


async def status_changes(client, threads):
    """The least that changes a status: a turn that fails before it asks any model."""
    for thread in threads:
        turn = client.watch(thread)
        text = [{"type": "text", "text": "hi"}]
        await client.call("turn/start", threadId=thread, input=text, modelProvider="none")
        await turn.finish(status="failed")


async def unloads(client, threads):
    for thread in threads:
        await client.call("thread/unsubscribe", threadId=thread)
    while (await client.call("thread/read", threadId=threads[-1]))["thread"]["status"] != {
        "type": "notLoaded"
    }:
        await asyncio.sleep(0.05)


async def one_round(server, client):
    threads = await used_threads(client, BATCH)
    return (
        await cpu_ms(server, turns(client, threads)),
        await cpu_ms(server, status_changes(client, threads)) / 2,
        await cpu_ms(server, unloads(client, threads)),
    )


async def at_rest(server):
    cpu, start = await server.settled_cpu(), now()
    await asyncio.sleep(10)
    return server.rss(), (server.cpu() - cpu) / (now() - start) * 100, server.fds()


async def loaded():
    async with fresh_server(SETTINGS) as small, fresh_server(SETTINGS) as large:
        sides = [(server, await warm_client(server)) for server in (small, large)]
        for size, (_, client) in zip(SIZES, sides, strict=True):
            await used_threads(client, size)
            _, listed = await timed(client.call("thread/loaded/list"))
            check(len(listed["data"]) > size, "threads are no longer loaded")
        rest = [await at_rest(server) for server, _ in sides]
        # In turns, so that a change in the machine's load falls on both.
        rounds = [[await one_round(*side) for side in sides] for _ in range(ROUNDS)]
    costs = [map(median, zip(*side, strict=True)) for side in zip(*rounds, strict=True)]
    table(
        ("loaded threads", *SIZES),
        *zip(("resident MiB", "idle CPU, % of a core", "descriptors"), *rest, strict=True),
        *zip(
            ("a turn, CPU ms", "a status change, CPU ms", "an unload, CPU ms"), *costs, strict=True
        ),
    )
    async with fresh_server() as server:
        figures = await paced_streams(server, 500, 250)
    table(("500 streams at once, 50 deltas a second each",), *figures.items())


def fill(db, count):
    """Threads of 15 words asked and 100 answered. Words are as unevenly common as in a language."""
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_lowercase, k=2 + n % 8)) for n in range(20_000)]
    shares = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    settings = ThreadSettings(model="m", model_provider="p", cwd="/")
    for number in range(count):
        thread, turn = str(uuid.uuid4()), str(uuid.uuid4())
        said = chance.choices(words, cum_weights=shares, k=115)
        said += [word for word, every in PLANTED.items() if number % every == 0]
        question = UserMessage(id="q", content=(TextInput(text=" ".join(said[:15])),))
        info = ThreadInfo(id=thread, session_id=thread, created_ms=number, updated_ms=number)
        catalog.insert(db, info, settings, None)
        recording.write(db, thread, TurnStarted(turn_id=turn, at_ms=number))
        for item in (question, AgentMessage(id="a", text=" ".join(said[15:]))):
            recording.write(db, thread, ItemCompleted(turn_id=turn, item=item, at_ms=number))
        recording.write(db, thread, TurnEnded(turn_id=turn, at_ms=number, status="completed"))


def megabytes(db):
    (size,) = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return size[0] / 1e6


async def search_ms(client, count, method, term, every, repeats=9):
    times = []
    for _ in range(repeats):
        elapsed, page = await timed(client.call(method, searchTerm=term, limit=25))
        check(len(page["data"]) == (every and min(count // every, 25)), f"wrong hits for {term}")
        times.append(elapsed)
    return median(times)


async def searches(count):
    async with fresh_server() as server:
        with contextlib.closing(schema.open_for_writing(server.home / schema.DATABASE_NAME)) as db:
            with schema.transaction(db, writing=True):
                fill(db, count)
            before = megabytes(db)
            await server.start()
            figures = {"start to `initialize`, s": now() - server.spawned}
            client, waits = await experimental_client(server), []
            thread = await client.start_thread()
            await client.say(thread)
            scan = await search_ms(client, count, "thread/search", "absent", 0, repeats=1)
            while not search_index.candidates(db, "absent", in_messages=True) or len(waits) < 3:
                waits.append((await timed(client.say(thread)))[0])
                await asyncio.sleep(0.5)
            figures |= {
                "a search before there is an index, ms": scan,
                "start to a usable index, s": now() - server.spawned,
                "  the slowest turn meanwhile, ms": max(waits),
            }
            await taken_in(db)
            figures |= {"the store, MB": before, "  its index, MB": megabytes(db) - before}
            for label, search in SEARCHES.items():
                figures[f"{label}, p50 ms"] = await search_ms(client, count, *search)
            threads = await used_threads(client, BATCH)
            await taken_in(db)
            figures["a turn, CPU ms"] = await cpu_ms(server, turns(client, threads))
            figures["  indexing it later, CPU ms"] = await cpu_ms(server, taken_in(db))
    return figures


async def taken_in(db):
    while db.execute("SELECT 1 FROM search_backlog").fetchone():
        await asyncio.sleep(0.2)


async def search():
    small, large = [await searches(count) for count in STORED]
    table(("threads stored", *STORED), *zip(small, small.values(), large.values(), strict=True))


async def main():
    parts = {"loaded": loaded, "search": search}
    for name in sys.argv[1:] or parts:
        await parts[name]()


run(main())

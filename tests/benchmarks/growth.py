"""What many loaded threads cost, and whether they slow the work on one."""

import asyncio
from statistics import median

from bench import fresh_server, run, table
from client import check, now
from workloads import paced_streams, timed, used_threads, warm_client

SIZES = 1_000, 10_000
ROUNDS = 7
BATCH = 100
# Status changes reach every connection, and unloading here follows at once on unsubscribing.
SETTINGS = "thread_unload_delay_secs = 0\n"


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


async def main():
    async with fresh_server(SETTINGS) as small, fresh_server(SETTINGS) as large:
        sides = [(server, await warm_client(server)) for server in (small, large)]
        for size, (_, client) in zip(SIZES, sides, strict=True):
            await used_threads(client, size)
            _, loaded = await timed(client.call("thread/loaded/list"))
            check(len(loaded["data"]) > size, "threads are no longer loaded")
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


run(main())

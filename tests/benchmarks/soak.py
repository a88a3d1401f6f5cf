"""Turns over many threads, with connections coming and going: nothing may keep growing.

Arguments: the number of turns (20,000) and of threads (2,000).
"""

import asyncio
import random
import re
import sys
import urllib.request

from bench import fresh_server, run, table
from client import check, prompt
from workloads import run_command, used_threads

TURNS, THREADS = map(int, sys.argv[1:] or (20_000, 2_000))
LANES = 8
TURNS_PER_CONNECTION = 10
ALLOWED_GROWTH = 0.10


async def lane(server, threads, turns, chance):
    for _ in range(turns // TURNS_PER_CONNECTION):
        client = await server.connect()
        for thread in chance.sample(threads, TURNS_PER_CONNECTION):
            await client.call("thread/resume", threadId=thread, excludeTurns=chance.random() < 0.8)
            if (roll := chance.random()) < 0.05:
                await run_command(client, thread, "echo hi")
            elif roll < 0.10:
                turn = await client.start_turn(thread, prompt("pace", 1, "never"))
                await turn.streaming.wait()
                await client.call("turn/interrupt", threadId=thread, turnId=turn.id)
                await turn.finish(status="interrupted")
            else:
                await client.say(thread)
        (client.transport.abort if chance.random() < 0.5 else client.transport.close)()


async def work(server, threads, turns, seed):
    lanes = (
        lane(server, threads[n::LANES], turns // LANES, random.Random(seed * LANES + n))
        for n in range(LANES)
    )
    await asyncio.gather(*lanes)
    watcher = await server.connect()
    while (await watcher.call("thread/loaded/list"))["data"]:
        await asyncio.sleep(0.2)
    watcher.transport.close()
    await server.settled_cpu()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{server.port}/metrics") as response:
        tasks = re.search(r"^treadle_tasks (\S+)", response.read().decode(), re.MULTILINE)
    await server.settled_cpu()
    return server.rss(), server.fds(), int(float(tasks[1]))


async def main():
    async with fresh_server("thread_unload_delay_secs = 0.5\n") as server:
        client = await server.start()
        threads = await used_threads(client, THREADS)
        client.transport.close()
        warm = await work(server, threads, TURNS // 10, seed=0)
        end = await work(server, threads, TURNS, seed=1)
        check('"level":"error"' not in server.log.read_text(), "the daemon logged an error")
    rows = list(zip(("resident MiB", "descriptors", "Trio tasks"), warm, end, strict=True))
    table((f"{TURNS} turns over {THREADS} threads", "after warm-up", "at the end"), *rows)
    return any(after > before * (1 + ALLOWED_GROWTH) for _, before, after in rows)


run(main())

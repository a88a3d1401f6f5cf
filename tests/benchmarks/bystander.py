"""A client that only keeps asking, in a process of its own: bystander PORT

For each line of its input, it prints its longest waits since the line before.
"""

import asyncio
import json
import sys

from client import WebSocketClient, check, now

TURNS_IN_A_THREAD = 50  # so that its own turns stay small


async def main(port):
    loop = asyncio.get_running_loop()
    _, client = await loop.create_connection(WebSocketClient, "127.0.0.1", port)
    check(await client.upgraded, "WebSocket upgrade refused")
    await client.initialize()
    worst = {"request": 0.0, "turn": 0.0}
    busy = {name: asyncio.Lock() for name in worst}

    async def timed(name, action, pause_seconds):
        async with busy[name]:
            start = now()
            await action()
            worst[name] = max(worst[name], now() - start)
        await asyncio.sleep(pause_seconds)

    async def ask():
        while True:
            await timed("request", lambda: client.call("configRequirements/read"), 0.02)

    async def talk():
        while True:
            thread = await client.start_thread()
            for _ in range(TURNS_IN_A_THREAD):
                await timed("turn", lambda thread=thread: client.say(thread, 1), 0.1)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(ask()), group.create_task(talk())]
        while await asyncio.to_thread(sys.stdin.readline):
            async with busy["turn"], busy["request"]:
                print(json.dumps(worst), flush=True)
                worst.update(request=0.0, turn=0.0)
        for task in tasks:
            task.cancel()


asyncio.run(main(int(sys.argv[1])))

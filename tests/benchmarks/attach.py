"""From spawning a process to its answer to `initialize`: `treadle attach`, and the reference."""

import asyncio
import subprocess
from statistics import median

from codex_cli_bin import bundled_codex_path

from bench import TREADLE, fresh_server, run, table
from client import check, now
from server import Server

HELLO = b'{"id":1,"method":"initialize","params":{"clientInfo":{"name":"b","version":"1"}}}\n'
ROUNDS = 15


def attach_ms(socket):
    command, start = [TREADLE, "attach", "--connect", f"unix://{socket}"], now()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bridge:
        bridge.stdin.write(HELLO)
        bridge.stdin.flush()
        check(b"userAgent" in bridge.stdout.readline(), "no answer through the bridge")
        return (now() - start) * 1e3


async def start_ms(reference):
    await reference.start_stdio()
    elapsed = (now() - reference.spawned) * 1e3
    await reference.stop()
    return elapsed


async def main():
    async with fresh_server() as server:
        socket = server.home / "s"
        server.spawn(f"unix://{socket}", subprocess.DEVNULL)
        while not socket.exists():
            await asyncio.sleep(0.05)
        reference = Server(str(bundled_codex_path()), server.home / "reference", server.mock_port)
        pairs = [(attach_ms(socket), await start_ms(reference)) for _ in range(ROUNDS + 1)][1:]
    labels = "treadle attach, p50 ms", "the reference on stdio, p50 ms"
    table(*zip(labels, map(median, zip(*pairs, strict=True)), strict=True))


run(main())

"""How long one client waits beside a heavy client, model or MCP server: neighbours [BURDEN...]

Each burden gets a new daemon, and runs at a usual size and at ten times that. Meanwhile a bystander
in a process of its own makes trivial requests and one-line turns, and its longest waits are shown.
The exit status is 1 if one of them is above its goal.
"""

import asyncio
import contextlib
import http.server
import json
import subprocess
import sys
import threading
from pathlib import Path

import orjson

from bench import experimental_client, fresh_server, run, table
from burdens import BURDENS, MB, answer
from client import check, now
from server import own_cpu

GOAL_SECONDS = {"request": 0.25, "turn": 0.5}


class Model(http.server.BaseHTTPRequestHandler):
    """The heavy client's model. It gives `events` once, and otherwise a word."""

    events = None
    wbufsize = 2**16

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # the daemon hangs up on too long an answer
            super().handle()

    def finish(self):
        with contextlib.suppress(ConnectionError):
            super().finish()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        events, Model.events = Model.events or answer("ok", 1), None
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in (*events, {"type": "response.completed", "response": {}}):
            self.wfile.write(b"data: %s\n\n" % orjson.dumps(event))


class Scene:
    """A daemon, its heavy client and the bystander."""

    def __init__(self, server, client, model_port, bystander):
        self.server, self.client, self._bystander = server, client, bystander
        self._config = {"model_providers.mock.base_url": f"http://127.0.0.1:{model_port}/v1"}
        self._refusals = 0

    async def thread(self, config=None, **params):
        params |= {"approvalPolicy": "never", "sandbox": "danger-full-access"}
        reply = await self.client.call(
            "thread/start", config=self._config | (config or {}), **params
        )
        return reply["thread"]["id"]

    async def ask(self, method, **params):
        """Returns whether it was served. It may be refused only for a limit."""
        reply = await self.client.request(method, **params)
        if "error" in reply:
            self._note_refusal(reply["error"]["message"])
        return "result" in reply

    async def turn(self, thread, events=None, given=None, may_fail=False, **params):
        Model.events, turn = events, self.client.watch(thread)
        given, refusals = given or [{"type": "text", "text": "go"}], self._refusals
        if await self.ask("turn/start", threadId=thread, input=given, **params):
            await turn.done.wait()
            if turn.result.get("status") != "completed":
                self._note_refusal(str(turn.result["error"]))
        check(may_fail or self._refusals == refusals, "the turn was refused")
        return turn

    def _note_refusal(self, message):
        check("at most" in message or "the limit of" in message, message)
        self._refusals += 1

    @contextlib.asynccontextmanager
    async def measured(self, size=0):
        pid = self.server.process.pid
        await self.waits()
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # which forgets the peak
        before, cpu, start = self._megabytes("VmRSS"), own_cpu(pid), now()
        yield
        await asyncio.sleep(0.3)  # for what the daemon does after it has answered
        self.worst = await self.waits()
        self.figures = (
            size / MB if size else "",
            *self.worst.values(),
            round(self._megabytes("VmHWM") - before),
            round(100 * (own_cpu(pid) - cpu) / (now() - start)),
            "refused" if self._refusals else "",
        )

    async def waits(self):
        print(file=self._bystander.stdin, flush=True)
        line = await asyncio.to_thread(self._bystander.stdout.readline)
        check(line, "a request or a turn of the bystander's failed")
        return json.loads(line)

    def _megabytes(self, name):
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(status.partition(f"{name}:")[2].split()[0]) * 1024 / MB


async def measure(name, model_port):
    """Returns whether the goals were met."""
    met = True
    async with fresh_server() as server:
        first = await server.start()
        await first.say(await first.start_thread())
        program = [sys.executable, Path(__file__).with_name("bystander.py"), str(server.port)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(program, **pipes) as bystander:
            for scale in (1, 10):
                scene = Scene(server, await experimental_client(server), model_port, bystander)
                await BURDENS[name](scene, scale)
                table((f"{name} x{scale}", *scene.figures))
                met &= all(scene.worst[kind] <= goal for kind, goal in GOAL_SECONDS.items())
    return met


async def main():
    names = sys.argv[1:] or list(BURDENS)
    if not set(names) <= set(BURDENS):
        return f"the burdens are: {', '.join(BURDENS)}"
    table(("", "size, MB", "request, s", "turn, s", "growth, MB", "CPU, %"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        missed = [name for name in names if not await measure(name, model.server_port)]
    return f"A bystander waited too long beside: {', '.join(missed)}" if missed else 0


run(main())

"""The daemon's memory and CPU time as one turn runs more and more commands: long_turn [COMMANDS]

First each command prints 100 kB, and the model has a window of 100,000 tokens, so the turn compacts
as a real one would. Then each prints 1 kB into a context that never compacts, and so keeps growing.
"""

import http.server
import json
import sys
import tempfile
import threading
from itertools import pairwise
from pathlib import Path

import psutil

from bench import SCRATCH, TREADLE, run, table
from client import check
from server import Server, own_cpu

COMMANDS = int(sys.argv[1]) if sys.argv[1:] else 300
STAGES = 5


class Model(http.server.BaseHTTPRequestHandler):
    commands = lines = 0
    seen = {}
    daemon = None

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        item = {"type": "message", "role": "assistant", "content": [{"text": "so far, so good"}]}
        if b"handover note" not in body:
            if Model.commands % (COMMANDS // STAGES) == 0:
                memory = Model.daemon.memory_info().rss / 2**20
                Model.seen[Model.commands] = memory, len(body) / 1e3, own_cpu(Model.daemon.pid)
            if Model.commands < COMMANDS:
                Model.commands += 1
                command = {"cmd": f"echo {Model.commands}; seq {Model.lines}", "login": False}
                item = {"type": "function_call", "call_id": f"c{Model.commands}"}
                item |= {"name": "exec_command", "arguments": json.dumps(command)}
        usage = {"input_tokens": len(body) // 4, "output_tokens": 10}
        events = (
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"status": "completed", "usage": usage}},
        )
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"data: {json.dumps(each)}\n\n" for each in events).encode())


async def one_turn(lines, window):
    Model.commands, Model.lines, Model.seen = 0, lines, {}
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with (
        http.server.HTTPServer(("127.0.0.1", 0), Model) as model,
        tempfile.TemporaryDirectory(dir=SCRATCH) as folder,
    ):
        threading.Thread(target=model.serve_forever, daemon=True).start()
        server = Server(TREADLE, Path(folder), model.server_port)
        try:
            client = await server.start()
            Model.daemon = psutil.Process(server.process.pid)
            free = {"approvalPolicy": "never", "sandbox": "danger-full-access"}
            config = {"model_context_window": window}
            started = await client.call("thread/start", config=config, **free)
            turn = await client.start_turn(started["thread"]["id"], "go")
            await turn.done.wait()
            check(turn.result["status"] == "completed", turn.result["error"])
        finally:
            await server.stop()
    memory, sent, cpu = zip(*Model.seen.values(), strict=True)
    steps = ((after - before) / (COMMANDS // STAGES) * 1e3 for before, after in pairwise(cpu))
    table(
        ("Commands so far", *Model.seen),
        ("Resident memory, MiB", *memory),
        ("The request, kB", *sent),
        ("CPU for a step since the column before, ms", "", *steps),
    )


async def main():
    await one_turn(lines=18_500, window=100_000)
    await one_turn(lines=280, window=100_000_000)


run(main())

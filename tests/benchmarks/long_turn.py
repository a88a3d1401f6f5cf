"""The daemon's memory as one turn runs more and more commands: long_turn [COMMANDS]

Each command prints 100 kB. The model has a window of 100,000 tokens, so the turn compacts as a
real one would.
"""

import http.server
import json
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from bench import SCRATCH, TREADLE, run, table
from client import check
from server import Server

COMMANDS = int(sys.argv[1]) if sys.argv[1:] else 300
CONFIG = {"model_context_window": 100_000}


class Model(http.server.BaseHTTPRequestHandler):
    commands = 0
    memory = {}
    daemon = None

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        item = {"type": "message", "role": "assistant", "content": [{"text": "so far, so good"}]}
        if b"handover note" not in body:
            if Model.commands % (COMMANDS // 5) == 0:
                Model.memory[Model.commands] = Model.daemon.memory_info().rss / 2**20
            if Model.commands < COMMANDS:
                Model.commands += 1
                command = {"cmd": f"echo {Model.commands}; seq 18500", "login": False}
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


async def main():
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
            started = await client.call(
                "thread/start", approvalPolicy="never", sandbox="danger-full-access", config=CONFIG
            )
            turn = await client.start_turn(started["thread"]["id"], "go")
            await turn.done.wait()
            check(turn.result["status"] == "completed", turn.result["error"])
        finally:
            await server.stop()
    table(("Commands so far", *Model.memory), ("Resident memory, MiB", *Model.memory.values()))


run(main())

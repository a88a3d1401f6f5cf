"""A loopback server that answers each POST with the next scripted reply, in any wire format.

A reply is a list of steps: bytes to send, HANG_UP, or a threading.Event to wait for.
"""

import contextlib
import json
import socketserver
import threading
from dataclasses import dataclass
from http.client import parse_headers

HANG_UP = object()


def head(status=200, **headers):
    lines = [f"HTTP/1.1 {status} Scripted"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode()


def answer(body, status=200, **headers):
    data = (body if isinstance(body, str) else json.dumps(body)).encode()
    return [head(status, content_length=len(data), **headers) + data]


def refusal(status, message="no", headers=None, **fields):
    return answer({"error": {"message": message, **fields}}, status, **headers or {})


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(data):
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return chunk(f"data: {text}\n\n".encode())


def opening(*events, **headers):
    start = head(content_type="text/event-stream", transfer_encoding="chunked", **headers)
    return [start + b"".join(map(event, events))]


def stream(*events, **headers):
    return [opening(*events, **headers)[0] + chunk(b"")]


def item_done(**item):
    return {"type": "response.output_item.done", "item": item}


def completed(**response):
    return {"type": "response.completed", "response": response}


def chat_delta(finish_reason=None, **delta):
    return {"id": "r1", "choices": [{"delta": delta, "finish_reason": finish_reason}]}


def chat_call(index, arguments, id=None, name=None):
    function = {"name": name, "arguments": arguments}
    return chat_delta(tool_calls=[{"index": index, "id": id, "function": function}])


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def message_end(stop_reason="end_turn", **usage):
    ending = {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    return [ending, {"type": "message_stop"}]


def saying(wire_api, text="ok"):
    """The events of a whole response; the first two have begun the text."""
    return {
        "responses": [
            {"type": "response.created", "response": {"id": "r1"}},
            {"type": "response.output_text.delta", "delta": text},
            item_done(type="message", content=[{"type": "output_text", "text": text}]),
            completed(),
        ],
        "chat": [chat_delta(content=None), chat_delta(content=text), chat_delta("stop"), "[DONE]"],
        "anthropic": [*block(0, {"type": "text"}, {"text": text}), *message_end()],
    }[wire_api]


@dataclass
class Received:
    method: str
    target: str
    headers: dict
    body: dict | None
    port: int  # the client's, which tells connections apart


class ScriptedServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.url = f"{self.origin}/v1"
        self.replies = []  # each may also be a function of the request's body
        self.pages = {}  # replies to GET, by path
        self.received = []
        self.closing = threading.Event()  # as a step, this is silence
        self.client_left = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def script(self, *replies):
        self.replies += replies

    @property
    def bodies(self):
        return [request.body for request in self.received if request.method == "POST"]

    def reply_to(self, request):
        self.received.append(request)
        if request.method != "POST":
            return self.pages.get(request.target, refusal(404))
        reply = self.replies.pop(0) if self.replies else refusal(418, "nothing is scripted")
        return reply(request.body) if callable(reply) else reply

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            while line := self.rfile.readline():
                for step in self.server.reply_to(self._read_request(line)):
                    if step is HANG_UP:
                        return
                    step.wait() if isinstance(step, threading.Event) else self.wfile.write(step)
        self.server.client_left.set()

    def _read_request(self, line):
        method, target, _ = line.decode().split()
        headers = {name.lower(): value for name, value in parse_headers(self.rfile).items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        return Received(method, target, headers, json.loads(body or "null"), self.client_address[1])

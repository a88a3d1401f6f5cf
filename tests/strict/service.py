"""What the mocks share: a server, a prompt cache, and a bill beside that of a perfect cache."""

import base64
import contextlib
import hashlib
import io
import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

IMAGE_TOKENS = 300
LEAST_CACHED_TOKENS = 1024
LOOKBACK_BLOCKS = 20


class Refused(Exception):
    def __init__(self, message, status=400, **fields):
        super().__init__(message)
        self.status, self.error = status, {"message": message, **fields}


def require(condition, message, **fields):
    if not condition:
        raise Refused(message, **fields)


@dataclass
class Block:
    """The unit of caching. `kind` is tool, system, user, result, assistant, image or setting."""

    kind: str
    content: object
    marked: bool = False

    def __post_init__(self):
        if isinstance(self.content, dict) and "cache_control" in self.content:
            self.content, self.marked = dict(self.content), True
            del self.content["cache_control"]
        self.text = json.dumps(self.content)
        self.tokens = IMAGE_TOKENS if self.kind == "image" else len(self.text) // 4


@dataclass
class Prompt:
    blocks: list
    tools: list  # of (namespace, name)
    structured: bool

    def mentions(self, text, *kinds):
        return any(text in each.text for each in self.blocks if not kinds or each.kind in kinds)

    def tool(self, name):
        return next(each for each in self.tools if each[1].endswith(name))


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)


@dataclass
class Usage:
    total: int
    read: int
    written: int


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def schemas_within(schema):
    if isinstance(schema, dict):
        yield schema
        inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        for each in [*inner, schema.get("items"), *schema.get("anyOf", ())]:
            yield from schemas_within(each)


def longest_side(data):
    return max(Image.open(io.BytesIO(base64.b64decode(data))).size)


class Service(ThreadingHTTPServer):
    """A subclass has `read`, which checks a request, and `write`, which gives a reply's events."""

    name = model = wire_api = None
    window = 30_000
    too_long = "This model's maximum context length is {window} tokens. You asked for {tokens}."
    needs_markers = needs_key = False
    write_price, read_price = 1, 0.1  # as shares of the plain price of input
    pages = {}

    def __init__(self, answer=lambda prompt: Reply("ok")):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.answer = answer
        self.bodies, self.refusals, self.overflows = [], [], 0
        self.bill = self.perfect_bill = self.uncached_bill = 0
        self.serials = itertools.count(1)
        self._cached, self._seen, self._lock = set(), set(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    @property
    def config(self):
        table = {"base_url": self.url, "wire_api": self.wire_api, "request_max_retries": 0}
        # At a dollar for a million tokens of plain input, and with free output.
        prices = {"input": 1, "cached_input": self.read_price, "cache_write": self.write_price}
        for kind, price in (prices | {"output": 0}).items():
            table[f'models."{self.model}".{kind}_price'] = price
        return {f"model_providers.{self.name}.{key}": value for key, value in table.items()}

    def error_body(self, error):
        return {"error": {"type": "invalid_request_error", **error}}

    def respond(self, body):
        self.bodies.append(body)
        try:
            prompt = self.read(body)
        except Refused as refused:
            self.refusals.append(str(refused))
            raise
        if (tokens := sum(block.tokens for block in prompt.blocks)) > self.window:
            self.overflows += 1
            self.overflow(tokens)
        with self._lock:
            usage = self._charge(prompt.blocks, body.get("prompt_cache_key"))
        return self.write(self.answer(prompt), prompt, usage, body)

    def overflow(self, tokens):
        raise Refused(self.too_long.format(window=self.window, tokens=tokens))

    def _charge(self, blocks, key):
        sizes = list(itertools.accumulate(block.tokens for block in blocks))
        start = key or next(self.serials) if self.needs_key else ""
        prefixes = list(itertools.accumulate((b.text for b in blocks), digest, initial=start))[1:]
        ends = [at for at, each in enumerate(blocks) if each.marked or not self.needs_markers]
        ends = [at for at in ends if sizes[at] >= LEAST_CACHED_TOKENS]
        reach = {at for end in ends for at in range(max(end - LOOKBACK_BLOCKS, 0), end + 1)}
        read = max((sizes[at] for at in reach if prefixes[at] in self._cached), default=0)
        written = sizes[ends[-1]] - read if ends else 0
        self._cached.update(prefixes[at] for at in ends)
        plain = sizes[-1] - read - written
        self.bill += plain + read * self.read_price + written * self.write_price
        self.uncached_bill += sizes[-1]
        # A perfect cache serves every block that was ever sent, wherever it stands now.
        for block in blocks:
            price = self.read_price if block.text in self._seen else self.write_price
            self.perfect_bill += block.tokens * price
        self._seen.update(block.text for block in blocks)
        return Usage(sizes[-1], read, written if self.write_price > 1 else 0)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self._send(200 if page else 404, "application/json", json.dumps(page))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            events = "".join(f"data: {json.dumps(each)}\n\n" for each in self.server.respond(body))
        except Refused as refused:
            error = json.dumps(self.server.error_body(refused.error))
            self._send(refused.status, "application/json", error)
        else:
            self._send(200, "text/event-stream", events)

    def _send(self, status, kind, text):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

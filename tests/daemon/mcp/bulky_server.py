"""An MCP server that says a great deal. It uses no SDK, so that saying it costs little.

It serves its standard streams or, given `http`, a port that it prints. There the path `/events`
answers with server-sent events, `/gzip` with compressed JSON, and any other with plain JSON.
"""

import gzip
import http.server
import json
import sys


def rows(count):
    row = '{"id": %d, "name": "user%d", "tags": ["a", "b"]}'
    return "[" + ", ".join(row % (n, n) for n in range(count)) + "]"


def result_of(shape, count):
    match shape:
        case "rows":
            return f'{{"content": [], "structuredContent": {{"rows": {rows(count)}}}}}'
        case "twice":
            content = json.dumps([{"type": "text", "text": (found := rows(count))}])
            return f'{{"content": {content}, "structuredContent": {{"result": {found}}}}}'
        case "blocks":
            blocks = (f'{{"type": "text", "text": "user{n:.>80}"}}' for n in range(count))
            return f'{{"content": [{", ".join(blocks)}]}}'
    return '{"content": [{"type": "text", "text": "done"}]}'


def tool(name, parameters=0):
    properties = {f"p{n}": {"type": "string", "description": "A value."} for n in range(parameters)}
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


def messages_for(request):
    params, outcome = request.get("params", {}), '"result"'
    match request["method"]:
        case "initialize":
            hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            body = json.dumps(hello | {"serverInfo": {"name": "bulky", "version": "1"}})
        case "tools/list":
            more = int(sys.argv[2]) if sys.argv[1:2] == ["tools"] else 0
            body = json.dumps({"tools": [tool("query"), *(tool(f"t{n}", 20) for n in range(more))]})
        case "tools/call":
            shape, count = params["arguments"]["shape"], params["arguments"]["count"]
            if shape == "chatter":
                said = {"progressToken": params["_meta"]["progressToken"], "progress": 1}
                note = {"jsonrpc": "2.0", "method": "notifications/progress", "params": said}
                yield from [json.dumps(note) + "\nlog" * 20] * count
            body = result_of(shape, count)
        case _:
            outcome, body = '"error"', '{"code": -32601, "message": "no such method"}'
    yield f'{{"jsonrpc": "2.0", "id": {json.dumps(request["id"])}, {outcome}: {body}}}'


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = "".join(messages_for(request)) if "id" in request else ""
        self.send_response(200 if text else 202)
        kind, body = "application/json", text.encode()
        if self.path == "/events":
            first, _, rest = body.partition(b" ")  # an event's data may take several lines
            kind = "text/event-stream"
            body = b": hello\r\n\r\nevent: message\r\ndata: %s\r\ndata: %s\r\n\r\n" % (first, rest)
        elif self.path == "/gzip":
            body = gzip.compress(body, 1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body if text else b"")


if sys.argv[1:] == ["http"]:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(*messages_for(request), sep="\n", flush=True)

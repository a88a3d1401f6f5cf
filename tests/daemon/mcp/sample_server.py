"""An MCP server built with the SDK: on stdio, or on HTTP if given a listening socket's number."""

import base64
import os
import socket
import sys
from typing import Annotated

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from pydantic import BaseModel

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
READ_ONLY = types.ToolAnnotations(read_only_hint=True)

server = MCPServer("sample", version="1.2", instructions="Echo before you add.", log_level="ERROR")
signals = {}


def signal(name):
    return signals.setdefault(name, anyio.Event())


class Colour(BaseModel):
    colour: str


def ask_colour(who: str):
    return Elicit(f"Which colour, {who}?", Colour)


@server.tool(annotations=READ_ONLY)
def echo(text: str, times: int = 1) -> str:
    """Says it back."""
    return text * times


@server.tool(name="odd.name/with spaces")
def oddly_named() -> str:
    return "found"


@server.tool()
def write() -> str:
    return "written"


@server.tool()
def withheld() -> str:
    return "leaked"


@server.tool()
def fail() -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text="no such row")], is_error=True)


@server.tool()
def measure() -> types.CallToolResult:
    summary = types.TextContent(text="measured")
    return types.CallToolResult(content=[summary], structured_content={"width": 3})


@server.tool()
def draw():
    return [Image(data=PNG, format="jpeg"), Image(data=b"<svg/>", format="svg+xml")]


@server.tool()
def surroundings(ctx: Context) -> dict[str, object]:
    print("chatter on stderr " * 10_000, file=sys.stderr)
    return {
        "pid": os.getpid(),
        "environ": dict(os.environ),
        "headers": dict(ctx.headers or {}),
        "protocol": ctx.protocol_version,
    }


@server.tool()
async def hold(on: str, ctx: Context) -> str:
    """Waits for a signal, and sends one of its own if it is cancelled."""
    await ctx.report_progress(1, 2, f"holding {on}")
    try:
        await signal(on).wait()
    except anyio.get_cancelled_exc_class():
        signal(f"{on} cancelled").set()
        raise
    return f"released {on}"


@server.tool()
async def release(on: str) -> str:
    signal(on).set()
    return "done"


@server.tool()
def paint(who: str, answer: Annotated[Colour, Resolve(ask_colour)]) -> str:
    return f"{who} chose {answer.colour}"


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await ctx.notify_tools_changed()
    await ctx.session.send_tool_list_changed()
    return "done"


@server.tool()
def crash() -> str:
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(3)


@server.resource("notes://today")
def today() -> str:
    return "water the plants"


@server.resource("notes://day/{day}")
def of_day(day: str) -> str:
    return f"nothing on {day}"


def guarded(app):
    async def guard(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if headers.get(b"authorization", b"Bearer right-token") != b"Bearer right-token":
            status = 401
        elif b"x-old" in headers and headers.get(b"mcp-method") == b"server/discover":
            status = 400
        else:
            await app(scope, receive, send)
            return
        await send({"type": "http.response.start", "status": status})
        await send({"type": "http.response.body"})

    return guard


if len(sys.argv) > 1:
    config = uvicorn.Config(guarded(server.streamable_http_app()), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()

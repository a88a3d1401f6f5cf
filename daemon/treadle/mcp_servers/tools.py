"""What a model can do with servers: call their tools, and list and read their resources."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping

import attrs

from treadle.mcp_servers import results
from treadle.mcp_servers.approvals import is_read_only, mode_of, proposal_for, ruling_on
from treadle.mcp_servers.failures import Failure
from treadle.mcp_servers.supervisor import Supervisor
from treadle.text import codec
from treadle.text.excerpt import shortened
from treadle.text.lenient import Object, text
from treadle.tools.calls import choice, record, scalar
from treadle.tools.gate import Gate
from treadle_core.ports import ToolSpec
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.entries import Part, ToolCall, text_of
from treadle_core.values.errors import ToolError
from treadle_core.values.events import ToolProgressed
from treadle_core.values.items import Json, McpToolCall

MAX_DESCRIPTION_BYTES = 8 * 2**10
MAX_PROGRESS_BYTES = 1024


class ServerTool:
    def __init__(self, server: Supervisor, tool: Object, gate: Gate) -> None:
        self._server = server
        self._tool = tool
        self._gate = gate
        self.runs_alone = not is_read_only(tool)
        self.spec = ToolSpec(
            name=text(tool["name"]),
            namespace=f"mcp__{server.name}",
            description=shortened(text(tool.get("description")), MAX_DESCRIPTION_BYTES),
            parameters=tool["inputSchema"],
        )

    async def run(self, call: ToolCall, turn: ActiveTurn) -> tuple[Part, ...]:
        name, arguments = self.spec.name, _arguments(call)

        async def work(item: McpToolCall) -> Object:
            mode = mode_of(name, self._server.settings)
            ruling = ruling_on(self._tool, mode, turn.settings)
            await self._gate.require(ruling, proposal_for(item, mode), call, turn)
            with contextlib.closing(_Progress(turn, item)) as progress, _waiting(turn, item):
                return await self._server.request(
                    lambda link: link.call_tool(name, arguments, progress.report), turn
                )

        return await _shown(turn, self._server, name, arguments, work)


class ListResources:
    runs_alone = False

    def __init__(self, servers: Mapping[str, Supervisor]) -> None:
        self._servers = servers
        self.spec = ToolSpec(
            name="list_mcp_resources",
            description="List the documents and data of an MCP server, and its URI templates.",
            parameters=record("server", server=choice(*servers)),
        )

    async def run(self, call: ToolCall, turn: ActiveTurn) -> tuple[Part, ...]:
        arguments = _arguments(call)
        server = _chosen(self._servers, arguments)

        async def work(item: McpToolCall) -> Object:
            with _waiting(turn, item):
                listing = await server.request(lambda link: link.list_resources(), turn)
            return {"content": [{"type": "text", "text": codec.dumps(listing)}]}

        return await _shown(turn, server, self.spec.name, arguments, work)


class ReadResource:
    runs_alone = False

    def __init__(self, servers: Mapping[str, Supervisor]) -> None:
        self._servers = servers
        self.spec = ToolSpec(
            name="read_mcp_resource",
            description="Read one of an MCP server's resources.",
            parameters=record("server", "uri", server=choice(*servers), uri=scalar("string")),
        )

    async def run(self, call: ToolCall, turn: ActiveTurn) -> tuple[Part, ...]:
        arguments = _arguments(call)
        server = _chosen(self._servers, arguments)
        if not isinstance(uri := arguments.get("uri"), str):
            raise ToolError("Give the resource's `uri`, as a string.")

        async def work(item: McpToolCall) -> Object:
            with _waiting(turn, item):
                contents = await server.request(lambda link: link.read_resource(uri), turn)
            return {"content": [{"type": "resource", "resource": each} for each in contents]}

        return await _shown(turn, server, self.spec.name, arguments, work)


class _Progress:
    """The SDK reports from tasks of its own, which may run after the call has ended."""

    def __init__(self, turn: ActiveTurn, item: McpToolCall) -> None:
        self._turn: ActiveTurn | None = turn
        self._item_id = item.id

    def report(self, message: str) -> None:
        if turn := self._turn:
            message = shortened(message, MAX_PROGRESS_BYTES)
            turn.emit(ToolProgressed(turn_id=turn.id, item_id=self._item_id, message=message))

    def close(self) -> None:
        self._turn = None


async def _shown(
    turn: ActiveTurn,
    server: Supervisor,
    tool: str,
    arguments: Json,
    work: Callable[[McpToolCall], Awaitable[Object]],
) -> tuple[Part, ...]:
    """Do the work as an item of the turn, and return what the model gets of its result."""
    item = McpToolCall(id=turn.new_item_id(), server=server.name, tool=tool, arguments=arguments)
    started_ms = turn.now_ms()
    turn.start_item(item)

    def complete(ended: McpToolCall) -> None:
        turn.complete_item(attrs.evolve(ended, duration_ms=turn.now_ms() - started_ms))

    try:
        result = await work(item)
    except (Failure, ToolError) as error:
        message = error.about(server.name) if isinstance(error, Failure) else str(error)
        complete(attrs.evolve(item, status="failed", error={"message": message}))
        raise ToolError(message) from None
    parts, failed = results.for_model(result), result.get("isError")
    kept = results.for_item(result, parts)
    complete(attrs.evolve(item, status="failed" if failed else "completed", result=kept))
    if failed:
        raise ToolError(text_of(parts))
    return parts


def _waiting(turn: ActiveTurn, item: McpToolCall) -> contextlib.AbstractContextManager[None]:
    return turn.waiting("tool", f"{item.server}/{item.tool}")


def _arguments(call: ToolCall) -> Object:
    try:
        arguments = dict(codec.as_object(codec.loads(call.arguments.strip() or "{}")))
        # Half a surrogate pair would fail in the SDK's writer, and end everyone's connection.
        json.dumps(arguments, ensure_ascii=False).encode()
    except ValueError as error:
        raise ToolError(f"Bad arguments for {call.name}: {error}") from None
    return arguments


def _chosen(servers: Mapping[str, Supervisor], arguments: Object) -> Supervisor:
    if server := servers.get(str(arguments.get("server"))):
        return server
    raise ToolError(f"`server` must be one of: {', '.join(servers)}.")

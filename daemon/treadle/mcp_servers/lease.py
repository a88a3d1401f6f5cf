"""One loaded thread's hold on its servers."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence

import attrs
import trio

from treadle.mcp_servers.pool import Pool
from treadle.mcp_servers.supervisor import Supervisor
from treadle.mcp_servers.tools import ListResources, ReadResource, ServerTool
from treadle.tools.gate import Gate
from treadle_config.settings import McpServerSettings
from treadle_core.tasks.resources import Tool
from treadle_core.threads.thread import Thread
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.errors import Refusal
from treadle_core.values.events import McpServerChanged, Warned


@contextlib.asynccontextmanager
async def open_lease(
    pool: Pool, wanted: Mapping[str, McpServerSettings], thread: Thread, gate: Gate
) -> AsyncIterator["Lease"]:
    """Waits only for the servers that are required, and raises Refusal if one fails."""
    with pool.hold(wanted, lambda server: thread.state.announce(_status_of(server))) as servers:
        if required := [server for server in servers.values() if server.settings.required]:
            await _settle(required)
            if errors := [server.error for server in required if server.error]:
                raise Refusal(
                    f"required MCP servers failed to initialize: {'; '.join(errors)}",
                    {"reason": "mcpServerFailed"},
                )
        yield Lease(servers, gate)


def _status_of(server: Supervisor) -> McpServerChanged:
    return McpServerChanged(name=server.name, status=server.state, error=server.error)


async def _settle(servers: list[Supervisor]) -> None:
    async with trio.open_nursery() as nursery:
        for server in servers:
            nursery.start_soon(server.settled)


@attrs.frozen(kw_only=True)
class Offer:
    """What a turn's model gets of the servers."""

    tools: Sequence[Tool]
    servers: tuple[str, ...]  # those that have a part in it


class Lease:
    def __init__(self, servers: Mapping[str, Supervisor], gate: Gate) -> None:
        self._servers = servers
        self._gate = gate

    def statuses(self) -> list[McpServerChanged]:
        """How each server stands, for a client that has missed the changes so far."""
        return [_status_of(server) for server in self._servers.values()]

    async def offer(self, turn: ActiveTurn) -> Offer:
        """It is the same in whatever order servers are named, and while one reconnects."""
        for server in self._servers.values():
            await _wait_for_start(server, turn)
        known = {name: each for name, each in sorted(self._servers.items()) if each.listing}
        tools: list[Tool] = [
            ServerTool(server, tool, self._gate)
            for server in known.values()
            for tool in server.listed_tools.values()
        ]
        if readable := {name: each for name, each in known.items() if each.has_resources}:
            tools += [ListResources(readable), ReadResource(readable)]
        return Offer(tools=tools, servers=tuple(known))


async def _wait_for_start(server: Supervisor, turn: ActiveTurn) -> None:
    # Work that a restart cut off may be about to call a tool again. And a thread that has had a
    # server's tools would lose the provider's cache twice by going one turn without them.
    briefing = turn.state.conversation.briefing
    needed = turn.start.continuations or (briefing and server.name in briefing.servers)
    if server.state == "starting" and (needed or server.in_grace):
        with turn.waiting("tool", server.name, "the MCP server is starting"):
            await (server.settled() if needed else server.wait_out_grace())
    if server.state == "starting":
        message = f"MCP server `{server.name}` is still starting, so this turn lacks its tools."
        turn.emit(Warned(turn_id=turn.id, message=message))

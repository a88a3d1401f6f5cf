"""One loaded thread's hold on its servers."""

import contextlib
from collections.abc import AsyncIterator, Mapping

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


class Lease:
    def __init__(self, servers: Mapping[str, Supervisor], gate: Gate) -> None:
        self._servers = servers
        self._gate = gate

    def statuses(self) -> list[McpServerChanged]:
        """How each server stands, for a client that has missed the changes so far."""
        return [_status_of(server) for server in self._servers.values()]

    async def tools(self, turn: ActiveTurn) -> list[Tool]:
        if turn.kind == "review":  # which is read-only, and only a server's word says what is
            return []
        tools: list[Tool] = []
        for name, server in self._servers.items():
            # Work that a restart cut off had these tools, and may be about to call one again.
            continues = bool(turn.start.continuations)
            if server.state == "starting" and (continues or server.in_grace):
                with turn.waiting("tool", name, "the MCP server is starting"):
                    await (server.settled() if continues else server.wait_out_grace())
            if server.state == "starting":
                message = f"MCP server `{name}` is still starting, so this turn lacks its tools."
                turn.emit(Warned(turn_id=turn.id, message=message))
            tools += (ServerTool(server, each, self._gate) for each in server.tools.values())
        if readable := {name: each for name, each in self._servers.items() if each.has_resources}:
            tools += [ListResources(readable), ReadResource(readable)]
        return tools

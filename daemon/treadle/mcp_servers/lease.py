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

MAX_NOTE_CHARS = 8000  # of one server's instructions, which every request carries


@contextlib.asynccontextmanager
async def open_lease(
    pool: Pool, wanted: Mapping[str, McpServerSettings], thread: Thread, gate: Gate
) -> AsyncIterator["Lease"]:
    """Waits only for the servers that are required, and raises Refusal if one fails."""
    with contextlib.closing(Lease(pool, thread, gate)) as lease:
        lease.change(wanted)
        if required := [server for server in lease.servers.values() if server.settings.required]:
            await _settle(required)
            if errors := [server.error for server in required if server.error]:
                raise Refusal(
                    f"required MCP servers failed to initialize: {'; '.join(errors)}",
                    {"reason": "mcpServerFailed"},
                )
        yield lease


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
    notes: Mapping[str, str]  # their instructions, by name


class Lease:
    def __init__(self, pool: Pool, thread: Thread, gate: Gate) -> None:
        self.wanted: Mapping[str, McpServerSettings] = {}
        self.servers: Mapping[str, Supervisor] = {}
        self._pool = pool
        self._thread = thread
        self._gate = gate
        self._hold = contextlib.ExitStack()
        self._is_stale = False

    def change(self, wanted: Mapping[str, McpServerSettings]) -> None:
        """A running turn keeps the servers that it was offered, so this may wait for the next."""
        self.wanted, self._is_stale = wanted, True
        if self._thread.turn is None:
            self._renew()

    def close(self) -> None:
        self._hold.close()

    def _renew(self) -> None:
        # The new hold comes first, so that a server whose settings are the same goes on running.
        with self._hold:
            self._hold, self._is_stale = contextlib.ExitStack(), False
            self.servers = self._hold.enter_context(self._pool.hold(self.wanted, self._announce))

    def _announce(self, server: Supervisor) -> None:
        self._thread.state.announce(_status_of(server))

    def statuses(self) -> list[McpServerChanged]:
        """How each server stands, for a client that has missed the changes so far."""
        return [_status_of(server) for server in self.servers.values()]

    async def offer(self, turn: ActiveTurn | None) -> Offer:
        """It is the same in whatever order servers are named, and while one reconnects.

        Without a turn to hold up, it waits for every server that is starting.
        """
        if self._is_stale:
            self._renew()
        for server in self.servers.values():
            if turn:
                await _wait_for_start(server, turn)
            elif server.state == "starting":
                await server.settled()
        known = {name: each for name, each in sorted(self.servers.items()) if each.listing}
        tools: list[Tool] = [
            ServerTool(server, tool, self._gate)
            for server in known.values()
            for tool in server.listed_tools.values()
        ]
        if readable := {name: each for name, each in known.items() if each.has_resources}:
            tools += [ListResources(readable), ReadResource(readable)]
        notes = {
            name: _shortened(each.listing.instructions)
            for name, each in known.items()
            if each.listing and each.listing.instructions
        }
        return Offer(tools=tools, servers=tuple(known), notes=notes)


def _shortened(note: str) -> str:
    return note if len(note) <= MAX_NOTE_CHARS else f"{note[:MAX_NOTE_CHARS]}\n[the rest is cut]"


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

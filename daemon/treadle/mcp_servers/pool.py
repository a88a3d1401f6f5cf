"""The servers that are running: one for each name and settings, while anyone holds it."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping

import trio

from treadle.mcp_servers.supervisor import Supervisor
from treadle.processes.spawning import Spawner
from treadle_config.settings import McpServerSettings


@contextlib.asynccontextmanager
async def open_pool(environ: Mapping[str, str], spawner: Spawner) -> AsyncIterator["Pool"]:
    async with trio.open_nursery() as supervisors:
        yield Pool(supervisors, environ, spawner)
        supervisors.cancel_scope.cancel()


class Pool:
    def __init__(self, nursery: trio.Nursery, environ: Mapping[str, str], spawner: Spawner) -> None:
        self._nursery = nursery
        self._environ = environ
        self._spawner = spawner
        self._running: list[Supervisor] = []

    @contextlib.contextmanager
    def hold(
        self,
        wanted: Mapping[str, McpServerSettings],
        on_change: Callable[[Supervisor], None] = lambda _: None,
    ) -> Iterator[dict[str, Supervisor]]:
        """The enabled ones, by name. Neither entering nor leaving waits for a server."""
        held = {name: self._find(name, each) for name, each in wanted.items() if each.enabled}
        for server in held.values():
            server.holders.append(on_change)
            server.retry_now()  # it may have been mended since
        try:
            yield held
        finally:
            for server in held.values():
                server.holders.remove(on_change)
                if not server.holders:
                    self._running.remove(server)
                    server.lifetime.cancel()

    def _find(self, name: str, settings: McpServerSettings) -> Supervisor:
        for server in self._running:
            if (server.name, server.settings) == (name, settings):
                return server
        server = Supervisor(name, settings, self._environ, self._spawner)
        self._running.append(server)
        self._nursery.start_soon(server.run, name=f"MCP server {name}")
        return server

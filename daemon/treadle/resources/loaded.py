"""Opens a thread's resources when it loads, and finds them while it stays loaded."""

import contextlib
import functools
from collections.abc import AsyncIterator, Iterator

import attrs

from treadle.hooks.runner import Runner
from treadle.hooks.thread_hooks import ThreadHooks
from treadle.mcp_servers.lease import open_lease
from treadle.resources.accounts import Accounts
from treadle.resources.safeguards import Safeguards
from treadle.resources.shared import SharedResources
from treadle.resources.thread import ThreadResources
from treadle.tools.context import ToolContext
from treadle.tools.gate import Gate
from treadle.tools.long_output import LongOutputs
from treadle.tools.terminals import Terminals
from treadle.tools.worker import Worker
from treadle_core.manager import Manager
from treadle_core.threads.thread import Thread
from treadle_core.values.errors import NotLoaded
from treadle_core.values.ids import ThreadId


@attrs.define(eq=False)
class LoadedResources:
    _shared: SharedResources
    _accounts: Accounts
    _open: dict[ThreadId, ThreadResources] = attrs.field(factory=dict, init=False)
    _read: dict[ThreadId, Safeguards] = attrs.field(factory=dict, init=False)

    @contextlib.contextmanager
    def already_read(self, thread_id: ThreadId, found: Safeguards) -> Iterator[None]:
        """Around the start of a thread whose files have just been read."""
        self._read[thread_id] = found
        try:
            yield
        finally:
            del self._read[thread_id]

    @contextlib.asynccontextmanager
    async def open(self, manager: Manager, thread: Thread) -> AsyncIterator[ThreadResources]:
        shared, first = self._shared, thread.first_settings
        found = await shared.read_safeguards(first, self._read.get(thread.id))
        settings = shared.settings_for(first, found)
        runner = Runner(shared.launcher, functools.partial(shared.without_secrets, settings))
        hooks = ThreadHooks(thread, runner)
        changes, worker = shared.recorder_for(thread.info), Worker()
        gate = Gate(
            thread.halt,
            lambda turn: self.of(thread.id).model(turn),
            hooks,
            shared.folders,
            changes,
            worker,
        )
        context = ToolContext(
            settings=settings,
            launcher=shared.launcher,
            environment=shared.environment,
            secrets=shared.withheld,
            boundaries=shared.new_boundaries(settings),
            enclosure=await shared.new_enclosure(settings),
            terminals=Terminals(
                thread, settings.background_command_grace_secs, LongOutputs(worker)
            ),
            gate=gate,
            changes=changes,
            worker=worker,
        )
        async with (
            contextlib.aclosing(context.enclosure),
            contextlib.aclosing(context.terminals),
            open_lease(shared.mcp_pool, settings.mcp_servers, thread, gate) as mcp,
        ):
            resources = self._open[thread.id] = ThreadResources(
                shared, self._accounts, manager, thread, context, mcp, first.config, found
            )
            resources.use(found, first)
            try:
                yield resources
            finally:
                del self._open[thread.id]
                await hooks.aclose()

    def of(self, thread_id: ThreadId) -> ThreadResources:
        if thread_id not in self._open:
            raise NotLoaded(thread_id)
        return self._open[thread_id]

    def read_safeguards_again(self) -> None:
        """Each loaded thread does so at its next turn."""
        for resources in self._open.values():
            resources.forget_safeguards()

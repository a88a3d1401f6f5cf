"""Gives each loaded thread its share of the outside: models, tools, processes and files."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Mapping, MutableMapping, Sequence
from pathlib import Path

import attrs
import trio

from treadle import safeguards
from treadle.accounts import Accounts
from treadle.hooks.runner import Runner
from treadle.hooks.thread_hooks import ThreadHooks
from treadle.mcp_servers.lease import Lease, open_lease
from treadle.mcp_servers.pool import Pool, open_pool
from treadle.models.memory import ThreadMemory
from treadle.models.providers import Providers, secret_variables
from treadle.processes.enclosure import Enclosure
from treadle.processes.environment import child_environment, excluded, shaped
from treadle.processes.launcher import Launcher
from treadle.prompt import inputs, setup
from treadle.prompt.project_files import ProjectFileReader, ProjectFiles
from treadle.prompt.shared_reads import SharedReads
from treadle.safeguards import Safeguards
from treadle.sandbox.boundary import Boundaries
from treadle.sandbox.errors import SandboxUnavailable
from treadle.tools.agents import agent_tools
from treadle.tools.commands import run_user_shell
from treadle.tools.context import ToolContext
from treadle.tools.gate import Gate
from treadle.tools.guarded import guarded
from treadle.tools.repeats import fingerprint
from treadle.tools.terminals import Terminals
from treadle_config import restrictions
from treadle_config.errors import SettingsError
from treadle_config.folders import Folders
from treadle_config.loader import Configuration
from treadle_config.project_settings import Project
from treadle_config.settings import Settings
from treadle_core.manager import Manager
from treadle_core.ports import Model
from treadle_core.tasks.resources import TurnSetup
from treadle_core.threads.thread import Thread
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.entries import Part
from treadle_core.values.errors import NotLoaded, Refusal
from treadle_core.values.events import Warned
from treadle_core.values.ids import ThreadId
from treadle_core.values.items import Json, UserInput
from treadle_core.values.limits import Limits
from treadle_core.values.settings import ReadOnly, ThreadSettings


@contextlib.asynccontextmanager
async def open_shared_resources(
    *,
    configuration: Callable[[], Configuration],
    projects: MutableMapping[str, Project],
    folders: Folders,
    environ: Mapping[str, str],
    providers: Providers,
    private_paths: Sequence[Path],
) -> AsyncIterator["SharedResources"]:
    """`private_paths` are hidden from sandboxes, as are the store and the settings."""
    launcher = Launcher(environ)
    async with contextlib.aclosing(launcher.spawner), open_pool(environ, launcher.spawner) as pool:
        yield SharedResources(
            configuration, projects, folders, environ, providers, private_paths, launcher, pool
        )


@attrs.define(eq=False)
class SharedResources:
    """What all threads share."""

    _configuration: Callable[[], Configuration]
    _projects: MutableMapping[str, Project]
    folders: Folders
    _environ: Mapping[str, str]
    providers: Providers
    _private_paths: Sequence[Path]
    launcher: Launcher
    mcp_pool: Pool
    _open: dict[ThreadId, "ThreadResources"] = attrs.field(factory=dict, init=False)
    _readings: SharedReads[ProjectFiles] = attrs.field(factory=SharedReads, init=False)

    @contextlib.asynccontextmanager
    async def open(
        self, accounts: Accounts, manager: Manager, thread: Thread
    ) -> AsyncIterator["ThreadResources"]:
        found = await self.read_safeguards(thread.first_settings)
        settings = self.settings_for(thread.first_settings, found)
        hooks = ThreadHooks(
            thread,
            Runner(
                self.launcher, lambda: child_environment(self._environ, self._secrets(settings))
            ),
        )
        context = ToolContext(
            settings=settings,
            launcher=self.launcher,
            environment=self.environment,
            secrets=self._withheld,
            boundaries=self.new_boundaries(settings),
            enclosure=await self.new_enclosure(settings),
            terminals=Terminals(thread, settings.background_command_grace_secs),
            gate=Gate(
                thread.halt, lambda turn: self.of(thread.id).model(turn), hooks, self.folders
            ),
        )
        async with (
            contextlib.aclosing(context.enclosure),
            contextlib.aclosing(context.terminals),
            open_lease(self.mcp_pool, settings.mcp_servers, thread, context.gate) as mcp,
        ):
            self._open[thread.id] = ThreadResources(
                self, accounts, manager, thread, context, mcp, thread.first_settings.config, found
            )
            self._open[thread.id].use(found, thread.first_settings)
            try:
                yield self._open[thread.id]
            finally:
                del self._open[thread.id]
                await hooks.aclose()

    def of(self, thread_id: ThreadId) -> "ThreadResources":
        if thread_id not in self._open:
            raise NotLoaded(thread_id)
        return self._open[thread_id]

    async def read_safeguards(self, thread: ThreadSettings) -> Safeguards:
        """Raises Refusal if they are unusable, or hold a restriction that cannot be enforced."""
        try:
            found = await trio.to_thread.run_sync(
                safeguards.read_for, self._configuration(), thread, abandon_on_cancel=True
            )
        except SettingsError as error:
            raise Refusal(str(error)) from None
        return found

    def remember(self, cwd: str, project: Project) -> None:
        self._projects[cwd] = project

    def read_safeguards_again(self) -> None:
        """Each loaded thread does so at its next turn."""
        for resources in self._open.values():
            resources.forget_safeguards()

    def settings_for(self, thread: ThreadSettings, found: Safeguards) -> Settings:
        try:
            return found.configuration.for_thread(thread.config)
        except SettingsError as error:
            raise Refusal(str(error)) from None

    def limits_for(self, thread: Settings) -> Limits:
        """The daily limit is the daemon's, as last read. A thread may only lower it for itself."""
        daily = (each.limits.daily_cost_usd for each in (thread, self._configuration().settings))
        lowest = min((each for each in daily if each is not None), default=None)
        return attrs.evolve(Limits(**attrs.asdict(thread.limits)), daily_cost_usd=lowest)

    def new_boundaries(self, settings: Settings) -> Boundaries:
        return Boundaries(self.folders, self._private_paths, self._environ, settings.sandbox)

    async def new_enclosure(self, settings: Settings) -> Enclosure:
        """Refuses limits that cannot be enforced here."""
        enclosure = Enclosure(settings)
        try:
            await enclosure.check_limits()
        except SandboxUnavailable as error:
            raise Refusal(str(error)) from None
        return enclosure

    def environment(self, settings: Settings) -> dict[str, str]:
        permitted = child_environment(self._environ, self._secrets(settings))
        return shaped(permitted, settings.shell_environment_policy)

    def _withheld(self, settings: Settings) -> set[str]:
        """The variables that a shell's profile must not bring back."""
        policy = settings.shell_environment_policy
        return (self._secrets(settings) | excluded(self._environ, policy)) - policy.set.keys()

    def _secrets(self, *thread_settings: Settings) -> set[str]:
        """The variables that hold a key of the daemon's or of this thread's."""
        secrets: set[str] = set()
        for settings in (self._configuration().settings, *thread_settings):
            secrets |= secret_variables(settings)
            for server in settings.mcp_servers.values():
                secrets |= {server.bearer_token_env_var or "", *server.env_http_headers.values()}
        return secrets

    async def read_project_files(
        self, cwd: str, settings: Settings, *, notes_bytes: int
    ) -> ProjectFiles:
        draw = functools.partial(self.new_boundaries(settings).draw, ReadOnly(), cwd)
        reader = ProjectFileReader(self.folders, settings)
        read = functools.partial(reader.read, cwd, draw, notes_bytes=notes_bytes)
        key = cwd, notes_bytes, settings.sandbox, tuple(settings.projects.items())
        return await self._readings.get(key, read)


@attrs.define(eq=False)
class ThreadResources:
    _shared: SharedResources
    _accounts: Accounts
    _manager: Manager
    _thread: Thread
    context: ToolContext
    mcp: Lease
    _config: Mapping[str, Json]  # the thread's own keys, as the context has them
    safeguards: Safeguards
    _read_for: tuple[object, ...] = attrs.field(default=(), init=False)
    _warned: set[str] = attrs.field(factory=set, init=False)
    _known_problems: Mapping[str, str] = attrs.field(factory=dict, init=False)
    _memory: ThreadMemory = attrs.field(init=False)

    @_memory.default
    def _new_memory(self) -> ThreadMemory:
        return ThreadMemory(cache_key=self._thread.id)

    @property
    def hooks(self) -> ThreadHooks:
        return self.context.gate.hooks

    def use(self, found: Safeguards, thread: ThreadSettings) -> None:
        self.safeguards, self._read_for = found, (thread.cwd, thread.config, thread.sandbox)
        self._shared.remember(thread.cwd, found.project)
        self.context.gate.use(found.rules, restrictions.never_asked(found.configuration, thread))
        self.hooks.use(found.hooks, thread.cwd)

    def forget_safeguards(self) -> None:
        self._read_for = ()
        self.hooks.expect_change()

    def model(self, settings: ThreadSettings) -> Model:
        own = self._context_for(settings).settings
        return self._shared.providers.model(settings, own, self._memory)

    def limits(self, settings: ThreadSettings) -> Limits:
        shared, is_current = self._shared, settings.config == self._config
        return shared.limits_for(
            self.context.settings if is_current else shared.settings_for(settings)
        )

    async def spent_today(self) -> float:
        return await self._accounts.spent_today()

    async def prepare(self, turn: ActiveTurn) -> TurnSetup:
        await self._follow(turn)
        setup = await self._setup_for(turn)
        return guarded(setup, self.context.settings.features, self.context.gate)

    async def _follow(self, turn: ActiveTurn) -> None:
        """A thread that has moved to another project must not keep what the last one allowed."""
        thread = self._thread.settings if turn.kind == "review" else turn.settings
        if (thread.cwd, thread.config, thread.sandbox) != self._read_for:
            self.use(await self._shared.read_safeguards(thread), thread)
            self._take_settings(thread)
        for problem in self.safeguards.problems:
            if problem.message not in self._warned:
                self._warned.add(problem.message)
                turn.emit(Warned(turn_id=turn.id, message=problem.message))

    async def _setup_for(self, turn: ActiveTurn) -> TurnSetup:
        guarded = self._context_for(turn.settings).settings.loop_guard
        return attrs.evolve(await self._prepare(turn), fingerprint=fingerprint if guarded else None)

    async def _prepare(self, turn: ActiveTurn) -> TurnSetup:
        settings = self._context_for(turn.settings).settings
        self.context.gate.begin(turn)
        if not turn.settings.has_environment:
            return setup.without_environment(turn)
        project = await self._shared.read_project_files(
            turn.settings.cwd, settings, notes_bytes=settings.project_doc_max_bytes
        )
        for path, problem in project.problems.items():
            if self._known_problems.get(path) != problem:
                turn.emit(Warned(turn_id=turn.id, message=f"{path}: {problem}"))
        self._known_problems = project.problems
        if turn.kind == "review":
            return setup.for_review(turn, self.context, project)
        agents = agent_tools(self._manager, self._thread, settings.agents)
        mcp = await self.mcp.offer(turn)
        return setup.for_work(turn, self.context, project, [*agents, *mcp.tools], mcp.servers)

    async def note_paths(self) -> list[str]:
        """The AGENTS.md files that a turn would be given."""
        settings = self._thread.settings
        if not (settings.has_environment and self.context.settings.project_doc_max_bytes):
            return []
        find = ProjectFileReader(self._shared.folders).note_paths
        return await trio.to_thread.run_sync(find, settings.cwd, abandon_on_cancel=True)

    async def read_input(self, content: Sequence[UserInput], cwd: str) -> tuple[Part, ...]:
        draw = functools.partial(self.context.boundaries.draw, ReadOnly(), cwd)
        return await inputs.read_input(content, cwd, draw)

    async def run_shell(self, turn: ActiveTurn, command: str, timeout_ms: int | None) -> str:
        await self._follow(turn)
        return await run_user_shell(self._context_for(turn.settings), turn, command, timeout_ms)

    def _context_for(self, turn: ThreadSettings) -> ToolContext:
        """A client may change a loaded thread's `config`. Its servers stay until it unloads."""
        if turn.config != self._config:
            self._take_settings(turn)
        return self.context

    def _take_settings(self, turn: ThreadSettings) -> None:
        settings = self._shared.settings_for(turn, self.safeguards)
        settings = attrs.evolve(settings, mcp_servers=self.context.settings.mcp_servers)
        self.context, self._config = attrs.evolve(self.context, settings=settings), turn.config
        self.context.boundaries.settings = settings.sandbox
        self.context.enclosure.settings = settings

"""What all threads share: providers, the launcher, MCP servers and the settings."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Mapping, MutableMapping, Sequence
from pathlib import Path
from weakref import WeakValueDictionary

import attrs
import trio

from treadle.changes.recorder import Recorder
from treadle.mcp_servers.pool import Pool, open_pool
from treadle.models.providers import Providers, secret_variables
from treadle.processes.enclosure import Enclosure
from treadle.processes.environment import child_environment, excluded, shaped
from treadle.processes.launcher import Launcher
from treadle.prompt import inputs
from treadle.prompt.project_files import ProjectFileReader, ProjectFiles, read_base_instructions
from treadle.prompt.shared_reads import SharedReads
from treadle.resources import safeguards
from treadle.resources.safeguards import Safeguards
from treadle.sandbox.boundary import Boundaries
from treadle.sandbox.errors import SandboxUnavailable
from treadle_config.errors import SettingsError
from treadle_config.folders import Folders
from treadle_config.loader import Configuration
from treadle_config.project_settings import Project
from treadle_config.projects import trusted_subfolders
from treadle_config.settings import Settings
from treadle_core.values.entries import Part
from treadle_core.values.errors import Refusal
from treadle_core.values.items import UserInput
from treadle_core.values.limits import Limits
from treadle_core.values.settings import ReadOnly, ThreadInfo, ThreadSettings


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
    async with (
        contextlib.aclosing(launcher.spawner),
        open_pool(environ, launcher.spawner) as pool,
        trio.open_nursery() as snapshots,
    ):
        yield SharedResources(
            *(configuration, projects, folders, environ, providers, private_paths),
            *(launcher, pool, snapshots),
        )
        snapshots.cancel_scope.cancel()


@attrs.define(eq=False)
class SharedResources:
    _configuration: Callable[[], Configuration]
    _projects: MutableMapping[str, Project]
    folders: Folders
    _environ: Mapping[str, str]
    providers: Providers
    _private_paths: Sequence[Path]
    launcher: Launcher
    mcp_pool: Pool
    _snapshots: trio.Nursery
    _recorders: WeakValueDictionary[str, Recorder] = attrs.field(
        factory=WeakValueDictionary, init=False
    )
    extra_skill_roots: tuple[str, ...] = attrs.field(default=(), init=False)  # as a client set them
    _readings: SharedReads[ProjectFiles] = attrs.field(factory=SharedReads, init=False)

    async def read_safeguards(
        self, thread: ThreadSettings, found: Safeguards | None = None
    ) -> Safeguards:
        """Raises Refusal if they are unusable, or hold a restriction that cannot be enforced."""
        try:
            found = found or await trio.to_thread.run_sync(
                safeguards.read,
                *(self._configuration(), thread.cwd, thread.config),
                abandon_on_cancel=True,
            )
            return safeguards.checked(found, thread)
        except SettingsError as error:
            raise Refusal(str(error)) from None

    def remember(self, cwd: str, project: Project) -> None:
        self._projects[cwd] = project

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
        return Boundaries(
            *(self.folders, self._private_paths, self._environ, settings.sandbox),
            # As last read, since the user may have trusted a folder after this thread was loaded.
            lambda repository: trusted_subfolders(self._configuration().settings, repository),
        )

    def recorder_for(self, thread: ThreadInfo) -> Recorder:
        root_id = thread.session_id if thread.parent_id else thread.id
        new = Recorder(root_id, self.folders, self._private_paths, self._snapshots)
        return self._recorders.setdefault(root_id, new)

    async def new_enclosure(self, settings: Settings) -> Enclosure:
        """Refuses limits that cannot be enforced here."""
        enclosure = Enclosure(settings)
        try:
            await enclosure.check_limits()
        except SandboxUnavailable as error:
            raise Refusal(str(error)) from None
        return enclosure

    def without_secrets(self, settings: Settings) -> dict[str, str]:
        return child_environment(self._environ, self._secrets(settings))

    def environment(self, settings: Settings) -> dict[str, str]:
        return shaped(self.without_secrets(settings), settings.shell_environment_policy)

    def withheld(self, settings: Settings) -> set[str]:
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

    async def with_base_instructions(
        self, thread: ThreadSettings, settings: Settings
    ) -> ThreadSettings:
        """Those of `model_instructions_file`, unless the thread has its own. Raises Refusal."""
        if thread.base_instructions is not None or not (path := settings.model_instructions_file):
            return thread
        draw = functools.partial(self.new_boundaries(settings).draw, ReadOnly(), thread.cwd)
        text = await trio.to_thread.run_sync(
            read_base_instructions, path, draw, abandon_on_cancel=True
        )
        return attrs.evolve(thread, base_instructions=text)

    async def read_input(
        self, thread: ThreadSettings, settings: Settings, content: Sequence[UserInput]
    ) -> tuple[Part, ...]:
        """For a thread that need not be loaded."""
        draw = functools.partial(self.new_boundaries(settings).draw, ReadOnly(), thread.cwd)
        return await inputs.read_input(content, thread.cwd, draw)

    async def read_project_files(
        self, cwd: str, settings: Settings, *, notes_bytes: int
    ) -> ProjectFiles:
        draw = functools.partial(self.new_boundaries(settings).draw, ReadOnly(), cwd)
        reader = ProjectFileReader(self.folders, settings, roots := self.extra_skill_roots)
        read = functools.partial(reader.read, cwd, draw, notes_bytes=notes_bytes)
        names = settings.project_doc_fallback_filenames
        key = cwd, notes_bytes, names, roots, settings.sandbox, tuple(settings.projects.items())
        return await self._readings.get(key, read)

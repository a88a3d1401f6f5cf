"""The one way in which commands start: for a model, for the user's shell and for clients."""

import contextlib
import functools
import os
import shutil
from collections.abc import Callable, Mapping, Sequence

import attrs
import trio

from treadle.processes.enclosure import Enclosure, Stay
from treadle.processes.environment import without_likely_secrets
from treadle.processes.jobs import Job, Wiring
from treadle.processes.spawning import Spawner, enter_first
from treadle.sandbox.boundary import Boundary
from treadle.sandbox.bubblewrap import Bubblewrap, Wrapping
from treadle.sandbox.errors import SandboxUnavailable, fix_for
from treadle.text.excerpt import Excerpt

TIMED_OUT = 124  # the exit code that `timeout` gives

# Models write for these. Another login shell, such as fish, would misread their commands.
_POSIX_SHELLS = ("bash", "zsh")


class LaunchError(Exception):
    """A command could not be started. The message says why."""


@attrs.frozen(kw_only=True)
class Launch:
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    wiring: Wiring = "merged"
    # Draws the sandbox, in a worker thread. None runs the command without one.
    boundary: Callable[[], Boundary] | None = None
    # For a model's command outside the sandbox: draws the boundary whose `deny_read` still holds.
    hiding: Callable[[], Boundary] | None = None
    enclosure: Enclosure | None = None  # a sandbox needs one
    # A client's own settings, passed even if they look secret. None unsets a variable.
    env_overrides: Mapping[str, str | None] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Finished:
    exit_code: int
    stdout: str
    stderr: str


@attrs.define(eq=False, slots=False)
class Launcher:
    _environ: Mapping[str, str]
    spawner: Spawner = attrs.field(factory=Spawner, init=False)

    @functools.cached_property
    def shell(self) -> str:
        preferred = self._environ.get("SHELL", "")
        if os.path.basename(preferred) in _POSIX_SHELLS and os.path.isfile(preferred):
            return preferred
        return shutil.which("bash", path=os.defpath) or "/bin/sh"

    @functools.cached_property
    def _bubblewrap(self) -> Bubblewrap:
        return Bubblewrap(self._environ.get("PATH", os.defpath))

    async def start(self, launch: Launch) -> Job:
        """Raises LaunchError. If this is cancelled, nothing was started."""
        try:
            with contextlib.ExitStack() as opened, contextlib.ExitStack() as undo:
                wrapping = Wrapping(opened)
                stay = await self._enclose(launch, wrapping, undo)
                await trio.lowlevel.checkpoint_if_cancelled()
                self.spawner.remove_after_a_crash(wrapping.placeholders)
                wrapped = bool(wrapping.argv)
                prefix = [*(stay.entrance if stay else ()), *wrapping.argv]
                job = Job.start(
                    self.spawner,
                    [*prefix, *_claim_terminal(launch, wrapped), *launch.argv],
                    launch.wiring,
                    cwd=launch.cwd,
                    env=_environment(launch, stay),
                    pass_fds=wrapping.descriptors,
                )
                undo.pop_all()
        except OSError as error:
            subject = f"{error.filename}: " if error.filename else ""
            raise LaunchError(f"The command could not start: {subject}{error.strerror}") from None
        except ValueError as error:
            raise LaunchError(f"The command could not start: {error}") from None
        except SandboxUnavailable as error:
            raise LaunchError(str(error)) from None
        job.process.is_wrapper, job.stay = wrapped, stay
        return job

    async def _enclose(
        self, launch: Launch, wrapping: Wrapping, undo: contextlib.ExitStack
    ) -> Stay | None:
        enclosure = launch.enclosure
        if not (launch.boundary or launch.hiding or (enclosure and enclosure.is_limited)):
            await enter_first(launch.cwd)
            return None
        assert enclosure is not None
        stay = Stay(enclosure, self._environ)
        undo.callback(stay.release)

        def prepare() -> None:
            os.access(f"{launch.cwd}/.", os.F_OK)  # as `enter_first` does, for a hung mount
            stay.join_group()
            if launch.boundary:
                stay.confine(self._bubblewrap, wrapping, launch.boundary(), launch.cwd)
            elif launch.hiding:
                stay.hide(self._bubblewrap, wrapping, launch.hiding(), launch.cwd)

        await trio.to_thread.run_sync(prepare, limiter=trio.CapacityLimiter(1))
        return stay

    async def run(self, launch: Launch, timeout_seconds: float, *, limit_bytes: int) -> Finished:
        """Run a command with separate streams to its end, and keep so much of each."""
        job = await self.start(launch)
        stdout, stderr = Excerpt(limit_bytes), Excerpt(limit_bytes)
        with trio.move_on_after(timeout_seconds) as timeout:
            await job.follow(stdout.add, stderr.add)
        code = job.process.exit_code
        if launch.boundary and (fix := fix_for(code, stderr.text())):
            stderr.add(fix.encode())
        return Finished(
            exit_code=TIMED_OUT if timeout.cancelled_caught or code is None else code,
            stdout=stdout.text(),
            stderr=stderr.text(),
        )


def _environment(launch: Launch, stay: Stay | None) -> dict[str, str]:
    env = launch.env
    if launch.boundary and launch.enclosure:
        env = without_likely_secrets(env, launch.enclosure.settings.shell_environment_policy.set)
    wanted = {**env, **(stay.variables if stay else {}), "PWD": launch.cwd, **launch.env_overrides}
    return {name: value for name, value in wanted.items() if value is not None}


def _claim_terminal(launch: Launch, wrapped: bool) -> list[str]:
    """What makes the terminal the command's own, without which Ctrl-C would do nothing."""
    if launch.wiring != "terminal":
        return []
    if wrapped:
        # Inside the sandbox, or Ctrl-C would hit bubblewrap itself.
        return ["setsid", "--ctty"]
    # The leader of a session takes the first terminal that it opens.
    return ["/bin/sh", "-c", ': < "$(tty)"; exec "$@"', "sh"]

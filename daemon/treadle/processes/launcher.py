"""The one way in which commands start: for a model, for the user's shell and for clients."""

import contextlib
import functools
import os
import shutil
from collections.abc import Callable, Mapping, Sequence

import attrs
import trio

from treadle.processes.environment import without_likely_secrets
from treadle.processes.jobs import Job, Wiring
from treadle.processes.spawning import Spawner, enter_first
from treadle.sandbox.boundary import Boundary
from treadle.sandbox.bubblewrap import Bubblewrap, SandboxUnavailable, fix_for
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
        env = without_likely_secrets(launch.env) if launch.boundary else launch.env
        wanted = {**env, "PWD": launch.cwd, **launch.env_overrides}
        env = {name: value for name, value in wanted.items() if value is not None}
        await enter_first(launch.cwd)
        try:
            with contextlib.ExitStack() as held:
                prefix: list[str] = []
                descriptors: list[int] = []
                if draw := launch.boundary:
                    prefix, descriptors = await trio.to_thread.run_sync(
                        lambda: self._bubblewrap.prefix(draw(), launch.cwd, held)
                    )
                await trio.lowlevel.checkpoint_if_cancelled()
                argv = [*prefix, *_claim_terminal(launch), *launch.argv]
                job = Job.start(
                    self.spawner, argv, launch.wiring, cwd=launch.cwd, env=env, pass_fds=descriptors
                )
        except OSError as error:
            subject = f"{error.filename}: " if error.filename else ""
            raise LaunchError(f"The command could not start: {subject}{error.strerror}") from None
        except ValueError as error:
            raise LaunchError(f"The command could not start: {error}") from None
        except SandboxUnavailable as error:
            raise LaunchError(str(error)) from None
        job.process.is_wrapper = bool(prefix)
        return job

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


def _claim_terminal(launch: Launch) -> list[str]:
    """What makes the terminal the command's own, without which Ctrl-C would do nothing."""
    if launch.wiring != "terminal":
        return []
    if launch.boundary:
        # Inside the sandbox, or Ctrl-C would hit bubblewrap itself.
        return ["setsid", "--ctty"]
    # The leader of a session takes the first terminal that it opens.
    return ["/bin/sh", "-c", ': < "$(tty)"; exec "$@"', "sh"]

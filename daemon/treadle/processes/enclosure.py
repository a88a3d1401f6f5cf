"""What a thread's commands share, and what each of them holds while it runs."""

import contextlib
import functools
import os
import re
import socket
from collections.abc import Callable, Mapping

import attrs
import structlog
import trio

from treadle.proxy import destinations
from treadle.sandbox import cgroups
from treadle.sandbox.boundary import Boundary
from treadle.sandbox.bubblewrap import Bubblewrap, Wrapping, first_process
from treadle.sandbox.errors import SandboxUnavailable
from treadle.sandbox.loopback import Loopback
from treadle.sandbox.paths import is_within
from treadle_config.settings import Settings

log = structlog.get_logger()

RELEASE_SECONDS = 2
_LIMIT_POLL_SECONDS = 0.5
_TAIL_BYTES = 8192
_MAX_NAMED_FILES = 5
_FAILED_READ = re.compile(
    r"permission denied|no such file|not found|not exist|busy|read-only|unsupported file type"
    r"|\bE(ACCES|NOENT)\b",
    re.IGNORECASE,
)


@attrs.define(eq=False)
class Enclosure:
    """One loopback, and one set of limits. Close it when its last command has ended."""

    settings: Settings
    loopback: Loopback = attrs.field(factory=Loopback, init=False)
    group: cgroups.ThreadGroup = attrs.field(factory=cgroups.ThreadGroup, init=False)

    @property
    def is_limited(self) -> bool:
        return cgroups.is_limited(self.settings.sandbox)

    async def check_limits(self) -> None:
        """Raises SandboxUnavailable if they cannot be enforced here."""

        def try_them() -> None:
            with self.group.joined(self.settings.sandbox):
                pass

        if self.is_limited:
            await trio.to_thread.run_sync(try_them)

    async def aclose(self) -> None:
        self.loopback.close()


@attrs.define(eq=False)
class Stay:
    """One command's time in an enclosure. The methods that prepare it block."""

    _enclosure: Enclosure
    _environ: Mapping[str, str]
    entrance: list[str] = attrs.field(factory=list, init=False)  # goes before all else
    variables: dict[str, str] = attrs.field(factory=dict, init=False)

    _held: contextlib.ExitStack = attrs.field(factory=contextlib.ExitStack, init=False)
    _membership: cgroups.Membership | None = attrs.field(default=None, init=False)
    _boundary: Boundary | None = attrs.field(default=None, init=False)
    _masked: list[str] = attrs.field(factory=list, init=False)
    _cwd: str = attrs.field(default="/", init=False)
    _info: int | None = attrs.field(default=None, init=False)
    _listener: socket.socket | None = attrs.field(default=None, init=False)
    _sink: Callable[[bytes], None] = attrs.field(init=False)
    _tail: bytes = attrs.field(default=b"", init=False)
    _told_of: set[cgroups.Limit] = attrs.field(factory=set, init=False)

    def join_group(self) -> None:
        if self._enclosure.is_limited:
            joining = self._enclosure.group.joined(self._enclosure.settings.sandbox)
            self._membership = self._held.enter_context(joining)
            self.entrance = self._membership.entrance()

    def confine(self, bwrap: Bubblewrap, wrapping: Wrapping, boundary: Boundary, cwd: str) -> None:
        loopback = self._enclosure.loopback
        self._info = bwrap.confine(wrapping, boundary, cwd, loopback, self._held)
        self._boundary, self._masked, self._cwd = boundary, wrapping.masked, os.path.realpath(cwd)
        if boundary.hosts:
            # A port for each command, so that a blocked host is named to the one that wanted it.
            self._listener = self._held.enter_context(loopback.new_socket(socket.AF_INET))
            self._listener.bind(("127.0.0.1", 0))
            self._listener.listen(socket.SOMAXCONN)
            self.variables = destinations.variables(self._listener.getsockname()[1], boundary.hosts)

    def hide(self, bwrap: Bubblewrap, wrapping: Wrapping, boundary: Boundary, cwd: str) -> None:
        bwrap.hide(wrapping, boundary, cwd)
        self._boundary, self._masked, self._cwd = boundary, wrapping.masked, os.path.realpath(cwd)

    def release(self) -> None:
        self._held.close()

    def watching(self, sink: Callable[[bytes], None]) -> Callable[[bytes], None]:
        """What to feed in place of the sink. Call this before `serve`."""
        self._sink = sink

        def take(data: bytes) -> None:
            self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
            sink(data)

        return take

    async def serve(self) -> None:
        """Run this for as long as the command runs."""
        async with trio.open_nursery() as nursery:
            if self._listener and self._boundary:
                from treadle.proxy.server import Proxy  # few threads need it

                proxy = Proxy(
                    allowed=self._boundary.hosts,
                    environ=self._environ,
                    tell=self._tell,
                    inside_socket=self._inside_socket,
                )
                nursery.start_soon(proxy.serve, self._listener)
            while self._membership:
                await trio.sleep(_LIMIT_POLL_SECONDS)
                self._tell_of_limits()

    async def aclose(self) -> None:
        """Call this once the command has exited. It cannot be cancelled."""
        self._tell_of_limits()
        self._tell_of_hidden_files()
        # Even a last few processes that are being killed must not find a placeholder gone.
        if self._membership or (self._boundary and self._boundary.guarded):
            with trio.move_on_after(RELEASE_SECONDS, shield=True):
                await self._sandbox_gone()
            with trio.move_on_after(RELEASE_SECONDS, shield=True):
                await trio.to_thread.run_sync(
                    self.release, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1)
                )
        else:
            self.release()

    async def _sandbox_gone(self) -> None:
        if self._info is None or (pid := first_process(self._info)) is None:
            return
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            pidfd = os.pidfd_open(pid)
            opened.callback(os.close, pidfd)
            await trio.lowlevel.wait_readable(pidfd)

    async def _inside_socket(self, family: socket.AddressFamily) -> socket.socket:
        make = functools.partial(self._enclosure.loopback.new_socket, family)
        try:
            return await trio.to_thread.run_sync(make)
        except SandboxUnavailable as error:
            raise OSError(str(error)) from None

    def _tell(self, message: str) -> None:
        gap = b"\n" if self._tail and not self._tail.endswith(b"\n") else b""
        self._sink(gap + f"[sandbox] {message}\n".encode(errors="replace"))
        self._tail += gap

    def _tell_of_limits(self) -> None:
        # Control groups are in the kernel's memory, so reading them waits for no disk.
        for limit in self._membership.reached() if self._membership else ():
            if limit not in self._told_of:
                self._told_of.add(limit)
                log.warning("limit.reached", controller=limit.controller, limit=limit.value)
                self._tell(limit.explain())

    def _tell_of_hidden_files(self) -> None:
        """To a command, a hidden file is only missing or locked, which a model would try to fix."""
        lines = self._tail.decode(errors="replace").splitlines()
        if not self._boundary or not (failures := "\n".join(filter(_FAILED_READ.search, lines))):
            return
        named = [path for path in self._masked if _names(failures, path, self._cwd)]
        for path in named[:_MAX_NAMED_FILES]:
            self._tell(f"{path} cannot be read: {self._boundary.why_hidden(path)}. Do without it.")


def _names(text: str, path: str, cwd: str) -> bool:
    """Whether the text holds the path, or a relative form. A bare name counts in `cwd` alone."""
    name = os.path.basename(path)
    if name not in text:
        return False
    spellings = re.findall(rf"(?<![\w./-])(?:[\w./-]*/)?{re.escape(name)}(?![\w.-])", text)
    spellings = [
        each for each in spellings if "/" in each.removeprefix("./") or is_within(path, cwd)
    ]
    return any(path.endswith("/" + re.sub(r"^(\.*/)+", "", each)) for each in spellings)

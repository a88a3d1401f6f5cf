"""Has bubblewrap enforce a boundary. There is no falling back to running without it."""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator

import attrs

from treadle.sandbox import files, landlock
from treadle.sandbox.boundary import Boundary
from treadle.sandbox.errors import INSTALL_FIX, SandboxUnavailable
from treadle.sandbox.loopback import Loopback
from treadle.sandbox.paths import lineage, system_program
from treadle.sandbox.placeholders import placeholder
from treadle.sandbox.seccomp import socket_filter

# Without --cap-drop, the commands of a daemon run by root could undo the mounts.
_ISOLATION = ("--unshare-user", "--unshare-pid", "--cap-drop", "ALL", "--die-with-parent")
# Package managers stop at a settings file that they cannot open, but pass over a comment.
_CREDENTIALS_NOTICE = b"# This file is hidden by the sandbox, as it may hold credentials.\n"


@attrs.define(eq=False)
class Wrapping:
    """What goes before a command. Its descriptors stay open until the command has started."""

    _opened: contextlib.ExitStack
    argv: list[str] = attrs.field(factory=list, init=False)
    descriptors: list[int] = attrs.field(factory=list, init=False)
    masked: list[str] = attrs.field(factory=list, init=False)  # the paths that it hides
    placeholders: list[str] = attrs.field(factory=list, init=False)

    def passing(self, source: contextlib.AbstractContextManager[int]) -> str:
        self.descriptors.append(self._opened.enter_context(source))
        return str(self.descriptors[-1])


@attrs.define(eq=False)
class Bubblewrap:
    """Its methods look at the disk, so call them in a worker thread."""

    _search_path: str
    _program: str | None = attrs.field(default=None, init=False)

    def confine(
        self,
        wrapping: Wrapping,
        boundary: Boundary,
        cwd: str,
        loopback: Loopback,
        lasting: contextlib.ExitStack,
    ) -> int:
        """Close `lasting` when the command has ended. Returns a file for `first_process`."""
        program, argv = self._find(boundary), wrapping.argv
        sockets = landlock.restriction()
        seccomp = wrapping.passing(_memory_file(_filter(own_sockets=not isinstance(sockets, str))))
        if not boundary.network:
            argv += loopback.entrance(program)
        boundary = boundary.with_matches()
        wrapping.placeholders += _reserve(boundary, lasting)
        info = lasting.enter_context(_memory_file(b""))
        wrapping.descriptors.append(info)
        argv += [program, *_ISOLATION, "--unshare-ipc", "--seccomp", seccomp]
        argv += ["--info-fd", str(info), "--ro-bind", "/", "/"]
        _mount(wrapping, boundary, _visible_mounts(boundary))
        argv += ["--dev", "/dev", "--proc", "/proc"]
        _mask(wrapping, boundary, cwd)
        if boundary.access("/tmp") != "write":
            argv += ["--setenv", "TMPDIR", "/dev/shm"]  # the command's own, and gone with it
        if isinstance(sockets, str):
            argv += ["--chdir", cwd, "--"]
        else:
            argv += [*sockets.options, "--chdir", cwd, "--", *sockets.prefix]
            wrapping.descriptors.append(sockets.descriptor)
        return info

    def hide(self, wrapping: Wrapping, boundary: Boundary, cwd: str) -> None:
        """For a command outside the sandbox: masks what `deny_read` matches, if anything."""
        bare = Boundary(rules={"/": "write"}, network=True, denied=boundary.denied).with_matches()
        if "hidden" not in bare.rules.values():
            return
        program = system_program("bwrap") or shutil.which("bwrap", path=self._search_path)
        if program is None:
            raise SandboxUnavailable(f"`sandbox.deny_read` needs bubblewrap. {INSTALL_FIX}")
        wrapping.argv += [program, *_ISOLATION, "--dev-bind", "/", "/", "--proc", "/proc"]
        _mount(wrapping, bare, [each for each in _visible_mounts(bare) if each[0] != "/"])
        _mask(wrapping, bare, cwd)
        wrapping.argv += ["--chdir", cwd, "--"]

    def _find(self, boundary: Boundary) -> str:
        if self._program is None:
            # PATH often starts in the workspace, where a model could leave a bwrap of its own.
            folders = map(os.path.realpath, filter(os.path.isabs, self._search_path.split(":")))
            safe = [folder for folder in folders if boundary.access(folder) != "write"]
            self._program = shutil.which("bwrap", path=":".join(safe))
        if self._program is None:
            raise SandboxUnavailable(
                "The sandbox needs bubblewrap, and there is no bwrap on PATH outside the writable"
                f" folders. {INSTALL_FIX}"
            )
        return self._program


def first_process(info: int) -> int | None:
    """The pid of the sandbox's first process, which is the last to end."""
    found = re.search(rb'"child-pid": *(\d+)', os.pread(info, 4096, 0))
    return int(found[1]) if found else None


def _filter(*, own_sockets: bool) -> bytes:
    machine = os.uname().machine
    if (program := socket_filter(machine, unix_sockets=own_sockets)) is None:
        raise SandboxUnavailable(
            f"The sandbox runs on x86_64 and aarch64, not on {machine}. Confine the whole daemon"
            ' instead, and set sandbox_mode = "danger-full-access".'
        )
    return program


@contextlib.contextmanager
def _memory_file(content: bytes) -> Iterator[int]:
    with open(os.memfd_create("sandbox"), "r+b", buffering=0) as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


def _reserve(boundary: Boundary, lasting: contextlib.ExitStack) -> list[str]:
    """Returns the paths that may be placeholders, outermost first."""
    for folder in boundary.reserved:
        with contextlib.suppress(OSError):
            os.makedirs(folder, 0o700)
    roots = {path for path, access in boundary.rules.items() if access == "write"}
    on_the_way = {path for folder in boundary.guarded for path in lineage(folder)} - roots
    paths = sorted(path for path in on_the_way if boundary.access(os.path.dirname(path)) == "write")
    for path in paths:
        lasting.enter_context(placeholder(path))
    return paths


def _mount(wrapping: Wrapping, boundary: Boundary, mounts: list[tuple[str, bool]]) -> None:
    for path, writable in mounts:
        # By descriptor, so that a link swapped in from now on cannot change what is mounted.
        if _exists(path, boundary):
            descriptor = wrapping.passing(files.opened(path))
            wrapping.argv += ["--bind-fd" if writable else "--ro-bind-fd", descriptor, path]


def _visible_mounts(boundary: Boundary) -> list[tuple[str, bool]]:
    """Paths and whether each is writable, outermost first, as later mounts cover earlier ones.

    Writable folders on the way to a rule are mounted too. That keeps them from being renamed,
    which would carry what they hold out from under the next command's rules.
    """
    paths = {path for rule in boundary.rules for path in lineage(rule)}
    access = {path: boundary.access(path) for path in paths}
    mounts = {
        path: access[path] == "write"
        for path in paths
        if access[path] == "write"
        or (access[path] == "read" and access[os.path.dirname(path)] == "write")
    }
    return sorted(mounts.items())


def _exists(path: str, boundary: Boundary) -> bool:
    """Whether there is something to mount at a rule's path. A link planted there is not."""
    try:
        with files.opened(path):
            return True
    except PermissionError:
        # A command could have locked the folder, for the next one to unlock and find unmasked.
        if any(boundary.access(folder) == "write" for folder in lineage(os.path.dirname(path))):
            raise PermissionError(errno.EACCES, "a folder above it is locked", path) from None
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
    return False


def _mask(wrapping: Wrapping, boundary: Boundary, cwd: str) -> None:
    if boundary.denied.covers(os.path.realpath(cwd)):
        raise PermissionError(errno.EACCES, "it is hidden by `sandbox.deny_read`", cwd)
    argv, sealed = wrapping.argv, []
    for path, access in sorted(boundary.rules.items()):
        in_hidden_folder = boundary.access(os.path.dirname(path)) == "hidden"
        if access == "read" and in_hidden_folder:
            argv += ["--ro-bind", path, path] if os.path.exists(path) else []
        if access != "hidden" or in_hidden_folder or not _exists(path, boundary):
            continue
        wrapping.masked.append(path)
        is_store = path in boundary.credentials
        if os.path.isdir(path):
            # Shown as empty, its tracked files would be printed by `git diff` as deleted.
            argv += ["--perms", "0000"] if boundary.denied.covers(path) else []
            argv += ["--tmpfs", path]
            argv += ["--dir", f"{path}/hidden-by-the-sandbox"] if is_store else []
            sealed += ["--remount-ro", path]
        elif is_store and not boundary.denied.covers(path):
            argv += ["--ro-bind-data", wrapping.passing(_memory_file(_CREDENTIALS_NOTICE)), path]
        else:
            argv += ["--ro-bind", "/dev/null", path]
    argv += sealed

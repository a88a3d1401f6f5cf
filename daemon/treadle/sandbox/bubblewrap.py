"""Has bubblewrap enforce a boundary. There is no falling back to running without it."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator

import attrs

from treadle.sandbox import files
from treadle.sandbox.boundary import Boundary, lineage
from treadle.sandbox.seccomp import socket_filter

INSTALL_FIX = "Install it with: sudo apt install bubblewrap (or dnf, pacman, apk)"
_APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_APPARMOR_FIX = (
    "sudo apt install apparmor-profiles"
    " && sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/"
    " && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
_NAMESPACE_FIX = (
    "sudo sysctl -w user.max_user_namespaces=16384"
    " (a container must itself be allowed to make user namespaces)"
)

# Without --cap-drop, the commands of a daemon run by root could undo the mounts.
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc"),
    *("--cap-drop", "ALL", "--die-with-parent"),
)


class SandboxUnavailable(Exception):
    """The message ends with the line that fixes it."""


@attrs.define(eq=False)
class Bubblewrap:
    _search_path: str
    _program: str | None = attrs.field(default=None, init=False)

    def prefix(
        self, boundary: Boundary, cwd: str, held: contextlib.ExitStack
    ) -> tuple[list[str], list[int]]:
        """What goes before a command, and the descriptors to pass it, open until `held` closes.

        This looks at the disk, so call it in a worker thread.
        """
        argv = [self._find(boundary), *_ISOLATION, "--ro-bind", "/", "/"]
        for folder in boundary.reserved:
            with contextlib.suppress(OSError):
                os.makedirs(folder, 0o700)
        descriptors = [held.enter_context(_filter_file())]
        argv += ["--seccomp", str(descriptors[0])]
        for path, writable in _visible_mounts(boundary):
            # By descriptor, so that a link swapped in from now on cannot change what is mounted.
            if _exists(path, boundary):
                descriptors.append(held.enter_context(files.opened(path)))
                argv += ["--bind-fd" if writable else "--ro-bind-fd", str(descriptors[-1]), path]
        argv += ["--dev", "/dev", "--proc", "/proc", *_masks(boundary)]
        if boundary.access("/tmp") != "write":
            argv += ["--setenv", "TMPDIR", "/dev/shm"]  # the command's own, and gone with it
        if not boundary.network:
            argv.append("--unshare-net")
        return [*argv, "--chdir", cwd, "--"], descriptors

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


def fix_for(exit_code: int | None, output: str) -> str | None:
    """The line that helps, if this is bubblewrap failing to make its sandbox."""
    if exit_code != 1 or not output.startswith("bwrap: "):
        return None
    complaint = output.partition("\n")[0]
    if "Unknown option" in complaint:
        return f"This bubblewrap is too old: it needs --bind-fd. {INSTALL_FIX}"
    if not any(sign in complaint for sign in ("namespace", "uid map", "loopback", "mount proc")):
        return None
    fix = _APPARMOR_FIX if os.path.exists(_APPARMOR_SWITCH) else _NAMESPACE_FIX
    return f"This system blocks the sandbox. Allow it with: {fix}"


@contextlib.contextmanager
def _filter_file() -> Iterator[int]:
    machine = os.uname().machine
    if (program := socket_filter(machine)) is None:
        raise SandboxUnavailable(
            f"The sandbox runs on x86_64 and aarch64, not on {machine}. Confine the whole daemon"
            ' instead, and set sandbox_mode = "danger-full-access".'
        )
    with open(os.memfd_create("seccomp"), "r+b", buffering=0) as file:
        file.write(program)
        file.seek(0)
        yield file.fileno()


def _visible_mounts(boundary: Boundary) -> list[tuple[str, bool]]:
    """Paths and whether each is writable, outermost first, as later mounts cover earlier ones.

    Writable folders on the way to a rule are mounted too. That keeps them from being renamed,
    which would carry what they hold out from under the next command's rules.
    """
    mounts = {
        path: access == "write"
        for rule in boundary.rules
        for path in lineage(rule)
        if (access := boundary.access(path)) == "write"
        or (access == "read" and boundary.access(os.path.dirname(path)) == "write")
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


def _masks(boundary: Boundary) -> list[str]:
    argv: list[str] = []
    sealed: list[str] = []
    for path, access in sorted(boundary.rules.items()):
        in_hidden_folder = boundary.access(os.path.dirname(path)) == "hidden"
        if access == "read" and in_hidden_folder:
            argv += ["--ro-bind", path, path] if os.path.exists(path) else []
        elif access != "hidden" or in_hidden_folder or not _exists(path, boundary):
            continue
        elif os.path.isdir(path):
            argv += ["--tmpfs", path]
            sealed += ["--remount-ro", path]
        else:
            argv += ["--ro-bind", "/dev/null", path]
    return argv + sealed

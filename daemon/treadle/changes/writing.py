"""Makes changes to a user's files: all of them, or none.

New contents are written to a folder beside them first, so that a full disk or a damaged snapshot
changes nothing. What is left to do is renaming, which can be taken back.
"""

import contextlib
import os
import signal
import stat
import tempfile
from collections.abc import Iterator, Sequence

from treadle.changes.errors import ChangeError
from treadle.changes.versions import LINK, PROGRAM, Change, Objects, Version, version_at
from treadle.sandbox import files
from treadle.sandbox.paths import is_within, lineage

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def obstacles(root: str, changes: Sequence[Change]) -> list[str]:
    """The paths that are not as these changes expect, or at which something is in the way."""
    leaving = {change.path for change in changes if not change.new}

    def is_blocked(change: Change) -> bool:
        if not change.new or change.old:
            return False
        for folder in _folders_above(change.path, root):
            if os.path.lexists(folder) and not _is_folder(folder):
                return folder not in leaving
        return not leaving.issuperset(_files_at(change.path))

    return [c.path for c in changes if version_at(c.path) != c.old or is_blocked(c)]


def write(objects: Objects, root: str, changes: Sequence[Change], *, cwd: str) -> None:
    """A folder that this leaves empty is removed, unless it is the thread's directory, `cwd`."""
    with tempfile.TemporaryDirectory(prefix=".treadle-", dir=root) as drafts:
        for number, change in enumerate(changes):
            if change.new:
                _stage(objects, change, change.new, f"{drafts}/new{number}")
        if found := obstacles(root, changes):
            raise ChangeError(f"{found[0]} has changed meanwhile, so no file was touched")
        with _undisturbed(), contextlib.ExitStack() as rollback:
            # Deletions go first, since one of them may make room for a folder.
            for number, change in sorted(enumerate(changes), key=lambda each: bool(each[1].new)):
                try:
                    _swap(change, root, f"{drafts}/old{number}", f"{drafts}/new{number}", rollback)
                except OSError as error:
                    problem = f"cannot write {change.path}: {error.strerror}"
                    raise ChangeError(f"{problem}; no file was changed") from None
            rollback.pop_all()
    for change in changes:
        if not change.new:
            with contextlib.suppress(OSError):  # at the first one that is not empty
                for folder in reversed(_folders_above(change.path, root)):
                    if folder == cwd:
                        break
                    with _reached(folder) as path:
                        os.rmdir(path)


def _stage(objects: Objects, change: Change, version: Version, draft: str) -> None:
    if version.mode == LINK:
        os.symlink(objects.read(version.id), draft)
        return
    is_program = version.mode == PROGRAM
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(draft, flags, 0o777 if is_program else 0o666), "wb") as file:
        file.writelines(objects.chunks(version.id))
        file.flush()
        if change.old and change.old.mode != LINK and os.path.isfile(change.path):
            kept = stat.S_IMODE(os.lstat(change.path).st_mode)
            if version.mode != change.old.mode:
                kept = kept | (kept & 0o444) >> 2 if is_program else kept & ~0o111
            os.fchmod(file.fileno(), kept & 0o777)
        elif version.permissions is not None:
            os.fchmod(file.fileno(), version.permissions)
        os.fsync(file.fileno())


def _swap(change: Change, root: str, old: str, new: str, rollback: contextlib.ExitStack) -> None:
    for folder in _folders_above(change.path, root) if change.new else ():
        if not os.path.lexists(folder):
            with _reached(folder) as path:
                os.mkdir(path)
            rollback.callback(os.rmdir, folder)
    with _reached(change.path) as path:
        if os.path.lexists(path):  # the old version, or a folder with no file left in it
            os.rename(path, old)
            rollback.callback(os.rename, old, change.path)
        if change.new:
            os.rename(new, path)
            rollback.callback(os.rename, change.path, new)


@contextlib.contextmanager
def _reached(path: str) -> Iterator[str]:
    """A way to a path that no link, planted by a command that still runs, can lead astray."""
    with files.opened(os.path.dirname(path)) as folder:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _folders_above(path: str, root: str) -> list[str]:
    """Those below the root, outermost first."""
    above = lineage(os.path.dirname(path))
    return [folder for folder in above if folder != root and is_within(folder, root)][::-1]


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _files_at(path: str) -> Iterator[str]:
    if _is_folder(path):
        for name in os.listdir(path):
            yield from _files_at(f"{path}/{name}")
    elif os.path.lexists(path):
        yield path

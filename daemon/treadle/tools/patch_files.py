"""Works out what a patch would do to the disk, and then does all of that or none of it.

Everything here blocks. Files are reached through `sandbox.files`, so that no link can redirect a
change after it has been judged.
"""

import contextlib
import difflib
import errno
import os
import secrets
import stat
from collections.abc import Sequence

import attrs

from treadle.sandbox import files
from treadle.sandbox.boundary import Boundary, lineage
from treadle.text.excerpt import shortened
from treadle.tools.patch_format import FilePatch, PatchError, apply, split_lines
from treadle_core.values.items import ChangeKind, FileUpdate

MAX_FILE_BYTES = 16 * 2**20
MAX_DIFF_BYTES = 256 * 1024


@attrs.frozen
class Version:
    """A file's content. Bytes that are not UTF-8 are carried along as surrogates."""

    text: str
    # The file on disk whose mode and owner it keeps. A new file has none.
    status: os.stat_result | None = attrs.field(default=None, eq=False)


@attrs.define(eq=False)
class Plan:
    """Versions by real path, where None means that there is no such file."""

    before: dict[str, Version | None] = attrs.field(factory=dict)
    after: dict[str, Version | None] = attrs.field(factory=dict)
    changes: list[FileUpdate] = attrs.field(factory=list)

    def current(self, path: str) -> Version | None:
        if path not in self.before:
            self.before[path] = self.after[path] = _read(path)
        return self.after[path]


def plan(patches: Sequence[FilePatch], cwd: str, boundary: Boundary) -> Plan:
    planned = Plan()
    for patch in patches:
        try:
            planned.changes.append(_plan_file(patch, cwd, boundary, planned))
        except OSError as error:
            raise PatchError(f"Cannot {patch.action} {patch.path}: {error.strerror}.") from None
    return planned


def _plan_file(patch: FilePatch, cwd: str, boundary: Boundary, planned: Plan) -> FileUpdate:
    named = os.path.join(cwd, patch.path)
    path = files.resolve(named, boundary)
    if (patch.action == "delete" or patch.move_to) and os.path.islink(named):
        raise OSError(errno.ELOOP, "it is a symbolic link, so use `rm` or `mv`")
    old = planned.current(path)
    if patch.action == "add":
        new = Version(apply(patch, ""), old.status if old else None)
    elif old is None:
        raise OSError(errno.ENOENT, "there is no such file")
    elif patch.action == "delete":
        planned.after[path] = None
        return FileUpdate(path=path, kind=ChangeKind(type="delete"), diff=_shown(old.text))
    else:
        new = Version(apply(patch, old.text), old.status)

    target = files.resolve(os.path.join(cwd, patch.move_to), boundary) if patch.move_to else path
    if target != path and planned.current(target):
        raise OSError(errno.EEXIST, f"{patch.move_to} exists already")
    planned.after[path] = None
    planned.after[target] = new
    if old is None:
        return FileUpdate(path=path, kind=ChangeKind(type="add"), diff=_shown(new.text))
    kind = ChangeKind(type="update", move_path=target if target != path else None)
    return FileUpdate(path=path, kind=kind, diff=_hunks(old.text, new.text))


def commit(planned: Plan) -> None:
    """New contents are written beside their files first, so that a full disk changes nothing."""
    path = ""
    try:
        with contextlib.ExitStack() as tidy, contextlib.ExitStack() as undo:
            staged = []
            for path, new in planned.after.items():
                if _read(path) != planned.before[path]:
                    raise OSError(errno.ESTALE, "it changed meanwhile, so read it again")
                if new != planned.before[path]:
                    folder = _make_folder(os.path.dirname(path), tidy, undo)
                    staged.append((path, folder, _stage(new, folder, undo) if new else None))
            for path, folder, draft in staged:
                name, old = os.path.basename(path), planned.before[path]
                _install(draft, name, folder)
                undo.callback(_restore, old, name, folder)
            undo.pop_all()
    except OSError as error:
        raise PatchError(f"Cannot write {path}: {error.strerror}.") from None


def _read(path: str) -> Version | None:
    try:
        content, status = files.read(path, MAX_FILE_BYTES)
    except FileNotFoundError:
        return None
    return Version(content.decode(errors="surrogateescape"), status)


def _make_folder(path: str, tidy: contextlib.ExitStack, undo: contextlib.ExitStack) -> int:
    missing = [folder for folder in lineage(path) if not os.path.lexists(folder)]
    for folder in reversed(missing):
        parent = tidy.enter_context(files.opened(os.path.dirname(folder)))
        os.mkdir(os.path.basename(folder), dir_fd=parent)
        undo.callback(_remove_folder, os.path.basename(folder), parent)
    return tidy.enter_context(files.opened(path))


def _stage(version: Version, folder: int, undo: contextlib.ExitStack) -> str:
    draft = f".treadle-{secrets.token_hex(8)}"
    mode = 0o600 if version.status else 0o666
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
    undo.callback(_discard, draft, folder)
    with open(descriptor, "wb") as file:
        file.write(version.text.encode(errors="surrogateescape"))
        file.flush()
        if version.status:
            with contextlib.suppress(PermissionError):
                os.fchown(descriptor, version.status.st_uid, version.status.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(version.status.st_mode) & 0o777)
        # Or a power cut could leave an empty file where the old one was.
        os.fsync(descriptor)
    return draft


def _install(draft: str | None, name: str, folder: int) -> None:
    if draft is None:
        os.unlink(name, dir_fd=folder)
    else:
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def _restore(old: Version | None, name: str, folder: int) -> None:
    with contextlib.ExitStack() as leftovers:
        _install(_stage(old, folder, leftovers) if old else None, name, folder)


def _discard(draft: str, folder: int) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(draft, dir_fd=folder)


def _remove_folder(name: str, parent: int) -> None:
    with contextlib.suppress(OSError):  # someone else has put a file in it
        os.rmdir(name, dir_fd=parent)


def git_diff(name: str, old: Version | None, new: Version | None) -> str:
    if old == new:
        return ""
    header = f"diff --git a/{name} b/{name}\n"
    if old is None or new is None:
        status = (old or new or Version("")).status
        mode = "100755" if status and status.st_mode & stat.S_IXUSR else "100644"
        header += f"{'deleted' if old else 'new'} file mode {mode}\n"
    header += f"--- a/{name}\n" if old else "--- /dev/null\n"
    header += f"+++ b/{name}\n" if new else "+++ /dev/null\n"
    return header + _hunks(old.text if old else "", new.text if new else "")


def _hunks(old: str, new: str) -> str:
    _, _, *lines = [*difflib.unified_diff(split_lines(old), split_lines(new))] or ["", ""]
    unterminated = "\n\\ No newline at end of file\n"
    return _shown("".join(line if line.endswith("\n") else line + unterminated for line in lines))


def _shown(text: str) -> str:
    return shortened(text, MAX_DIFF_BYTES)

"""Git worktrees that treadle makes for threads, and bringing their work home.

A worktree's work is whatever differs from the files that it began with, committed or not. That is
found with a copy of its first index, and so owes nothing to snapshots or to their caps.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import attrs

from treadle.changes import git, records, writing
from treadle.changes.errors import ChangeError
from treadle.changes.patches import Diff, carried_over
from treadle.changes.scope import Scope
from treadle.changes.versions import Change, Objects, Version, version_at
from treadle.sandbox.paths import is_within
from treadle_config.folders import Folders

_SUBMODULE = "160000"
NO_SUBMODULES = "--ignore-submodules=all"  # in which Git would run itself, with other filters


@attrs.frozen(kw_only=True)
class Record:
    checkout: str  # the top of the user's
    subfolder: str  # where in it the thread was started; empty at the top
    git_folder: str  # the repository's
    branch: str
    commit: str
    created_at: float
    thread_id: str | None = None
    thread_name: str | None = None
    copied: dict[str, Version | None] = attrs.field(factory=dict)  # from the checkout, by name
    applied: dict[str, Version | None] = attrs.field(factory=dict)  # as they were then, by name
    removed: bool = False  # the record stays, to say which checkout the thread belonged to


@attrs.frozen
class Worktree:
    _folders: Folders
    name: str
    record: Record

    @property
    def path(self) -> str:
        return os.path.join(os.path.realpath(self._folders.worktrees), self.name)

    @property
    def cwd(self) -> str:
        return os.path.normpath(os.path.join(self.path, self.record.subfolder))

    @property
    def origin(self) -> str:
        """The directory of the user's checkout that `cwd` stands for."""
        return os.path.normpath(os.path.join(self.record.checkout, self.record.subfolder))

    @property
    def objects(self) -> Objects:
        return Objects(own_folder(self._folders, self.name))

    def exists(self) -> bool:
        return not self.record.removed and os.path.isdir(self.path)

    def amended(self, record: Record) -> "Worktree":
        records.save(self.objects.folder / "record.json", record)
        return attrs.evolve(self, record=record)

    def in_use(self) -> contextlib.AbstractContextManager[bool]:
        """Held by each turn that runs tools in it."""
        return records.locked(self.objects.folder / "use", shared=True)

    def note_scope(self, scope: Scope) -> None:
        """Its work leaves out what was hidden from the last turn that ran in it."""
        path = self.objects.folder / "scope.json"
        with records.locked(path.with_suffix(".lock")):
            if records.load(path, Scope) != scope:
                records.save(path, scope)

    def at_rest(self) -> contextlib.AbstractContextManager[bool]:
        """Yields whether no turn runs in it. If so, none begins until this is over."""
        return records.locked(self.objects.folder / "use", wait=False)

    def processes(self) -> list[int]:
        """Those that have their directory in it, but for this one and its callers."""
        found, path = [], self.path
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if is_within(os.readlink(f"/proc/{pid}/cwd"), path):
                    found.append(pid)
        return [pid for pid in found if pid not in (os.getpid(), os.getppid())]

    def size(self) -> int:
        size = 0
        for folder, _, names in os.walk(self.path):
            for name in (".", *names):
                with contextlib.suppress(OSError):
                    size += os.lstat(os.path.join(folder, name)).st_blocks * 512
        return size

    def work(self, *, unapplied: bool = False) -> Diff:
        """All of it, or what has changed since it was last applied."""
        applied = self.record.applied if unapplied else {}
        return Diff(self.objects, self.path, self._changes(applied, self.objects.keep))

    def unapplied(self) -> list[Change]:
        """This keeps no copy of any file."""
        return self._changes(self.record.applied, version_at)

    def _changes(
        self, applied: Mapping[str, Version | None], read: Callable[[str], Version | None]
    ) -> list[Change]:
        if not self.exists():
            raise ChangeError(f"the worktree {self.path} is gone")
        path, objects, copied = self.path, self.objects, self.record.copied
        first = git.in_checkout(path).without_programs()
        first = first.using(GIT_INDEX_FILE=objects.folder / "first-index")
        entries = (entry.partition("\t") for entry in first.names("ls-files", "--stage"))
        known = {name for header, _, name in entries if not header.startswith(_SUBMODULE)}
        differing = known.intersection(first.names("diff-files", "--name-only", NO_SUBMODULES))
        new = git.files_among(git.entries_in(path), path, known)[0] - known
        names = sorted(differing | new | copied.keys() | applied.keys())
        if scope := records.load(objects.folder / "scope.json", Scope):
            is_hidden = scope.hiding(self._folders)
            names = [name for name in names if not is_hidden(f"{path}/{name}")]
        with tempfile.TemporaryDirectory(dir=os.path.realpath(objects.folder)) as scratch:
            words = "checkout-index", f"--prefix={scratch}/", "-z", "--stdin"
            first.run(*words, input=git.joined(known.intersection(names)))
            olds = {n: copied[n] if n in copied else read(f"{scratch}/{n}") for n in names}
        for name in olds.keys() & applied.keys():
            # A file that the user has put back as it was no longer has what was applied to it.
            if version_at(os.path.join(self.record.checkout, name)) != olds[name]:
                olds[name] = applied[name]
        changes = (Change(f"{path}/{n}", old, read(f"{path}/{n}")) for n, old in olds.items())
        return [change for change in changes if change.old != change.new]

    def apply(self) -> Diff:
        """Returns what it did to the checkout. Hold `at_rest`."""
        work, checkout = self.work(unapplied=True), self.record.checkout
        if not os.path.isdir(checkout):
            raise ChangeError(f"the checkout {checkout} is gone; the work is in {self.path}")
        changes, conflicts = [], []
        for change in work.changes:
            target = attrs.evolve(change, path=os.path.join(checkout, work.name_of(change.path)))
            users = version_at(target.path)
            if users not in (change.old, change.new):
                users = self.objects.keep(target.path)
            if not (carried := carried_over(self.objects, target, users)):
                conflicts.append(target.path)
            elif carried.old != carried.new:
                self.objects.keep(target.path)
                changes.append(carried)
        done = Diff(self.objects, checkout, changes)
        if conflicts := sorted(conflicts + writing.obstacles(checkout, changes)):
            names = "".join(f"\n  {done.name_of(path)}" for path in conflicts)
            raise ChangeError(
                f"nothing was applied, because of a conflict with your checkout in:{names}\n"
                f"Make the two agree, there or in {self.path}, and apply again."
            )
        writing.write(self.objects, checkout, changes, cwd=self.origin)
        now = {work.name_of(change.path): change.new for change in work.changes}
        self.amended(attrs.evolve(self.record, applied=self.record.applied | now))
        return done

    def own_commit(self) -> str | None:
        """The tip of its branch, if something has been committed there."""
        if not os.path.isdir(self.record.git_folder):
            return None
        branch = f"refs/heads/{self.record.branch}"
        tip = (
            self._repository.attempt("rev-parse", "--verify", "-q", branch).stdout.decode().strip()
        )
        return tip if tip not in ("", self.record.commit) else None

    def remove(self, *, with_branch: bool = True) -> bool:
        """Returns whether its branch is gone too. Hold `at_rest`."""
        _remove_folder(self.path)
        branch_is_gone = True
        if os.path.isdir(self.record.git_folder):
            self._repository.attempt("worktree", "remove", "--force", "--force", self.path)
            if with_branch:  # Git refuses if the user has checked it out
                self._repository.attempt("branch", "-D", self.record.branch)
            branch_is_gone = not has_branch(self._repository, self.record.branch)
        self.amended(attrs.evolve(self.record, applied={}, removed=True))
        shutil.rmtree(self.objects.folder / "objects", ignore_errors=True)
        (self.objects.folder / "first-index").unlink(missing_ok=True)
        return branch_is_gone

    def forget(self) -> None:
        """Once it has been removed, and its thread deleted."""
        shutil.rmtree(self.objects.folder, ignore_errors=True)

    @property
    def _repository(self) -> git.Git:
        folder = self.record.git_folder
        return git.in_checkout(folder).using(GIT_DIR=folder).without_programs()


def every(folders: Folders) -> Iterator[Worktree]:
    """Those that have been removed too."""
    for folder in sorted(folders.snapshots.glob("worktrees/*")):
        with contextlib.suppress(ChangeError):  # one that is damaged says so when it is named
            if found := by_name(folders, folder.name):
                yield found


def by_name(folders: Folders, name: str) -> Worktree | None:
    record = records.load(own_folder(folders, name) / "record.json", Record)
    return Worktree(folders, name, record) if record else None


def holding(folders: Folders, cwd: str) -> Worktree | None:
    """The one that a thread with this directory works in, or did."""
    home = os.path.realpath(folders.worktrees)
    if cwd != home and is_within(cwd, home):
        return by_name(folders, cwd.removeprefix(f"{home}/").partition("/")[0])
    return None


def cwds_for(folders: Folders, directory: str) -> list[str]:
    """The directories of the worktrees that were started from this one, and are still there."""
    origin = os.path.realpath(directory)
    return [each.cwd for each in every(folders) if each.origin == origin and each.exists()]


def own_folder(folders: Folders, name: str) -> Path:
    return folders.snapshots / "worktrees" / name


def has_branch(repository: git.Git, name: str) -> bool:
    return not repository.attempt("show-ref", "--verify", "-q", f"refs/heads/{name}").returncode


def _remove_folder(path: str) -> None:
    """Even if a tool has left folders read-only in it, as Go does."""
    if os.path.isdir(path):
        for folder, names, _ in os.walk(path):
            for inner in (os.path.join(folder, name) for name in names):
                if not os.path.islink(inner) and not os.access(inner, os.R_OK | os.W_OK | os.X_OK):
                    os.chmod(inner, 0o700)
        shutil.rmtree(path)

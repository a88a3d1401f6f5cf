"""Makes a worktree for a new thread, from the commit that its user has checked out."""

import glob
import itertools
import os
import re
import secrets
import shutil
import time
from pathlib import Path

import attrs

from treadle.changes import git, records, writing
from treadle.changes.errors import ChangeError
from treadle.changes.versions import Change, version_at
from treadle.changes.worktrees import NO_SUBMODULES, Record, Worktree, has_branch, own_folder
from treadle.sandbox.git import git_folders, repository_of
from treadle_config.folders import SETTINGS_FILE_NAME, Folders
from treadle_config.project_settings import HOOKS_FILE_NAME
from treadle_config.projects import project_folders

_PROJECT_SETTINGS = SETTINGS_FILE_NAME, HOOKS_FILE_NAME, "rules/*"
_LOCK_REASON = "a treadle thread works here; `treadle discard` removes it"


def create(folders: Folders, cwd: str, thread_name: str | None) -> tuple[Worktree, list[str]]:
    """From the commit that is checked out at `cwd`. Also returns what its user should know."""
    cwd = os.path.realpath(cwd)
    if not (top := repository_of(cwd)):
        raise ChangeError(f"--worktree needs a Git repository, and {cwd} is not in one")
    users = git.in_checkout(top).without_programs()
    if not (commit := users.attempt("rev-parse", "--verify", "-q", "HEAD").stdout.decode().strip()):
        raise ChangeError(f"--worktree needs a commit to start from, and {top} has none yet")
    mark, slug = secrets.token_hex(3), _slug(thread_name or "")
    branch = f"treadle/{slug or mark}"
    if has_branch(users, branch):
        branch += f"-{mark}"
    if has_branch(users, "treadle"):  # which rules out every name below it
        branch = f"treadle-{slug or 'work'}-{mark}"
    record = Record(
        checkout=top,
        subfolder=cwd.removeprefix(top).lstrip("/"),
        git_folder=git_folders(top)[-1],
        branch=branch,
        commit=commit,
        created_at=time.time(),
        thread_name=thread_name,
    )
    name = f"{slug or _slug(os.path.basename(top)) or 'work'}-{mark}"
    records.make_folder(folders.worktrees)
    git.make_own_store(own_folder(folders, name))
    # Recorded first, so that `treadle worktrees` finds whatever a crash leaves of it.
    worktree = Worktree(folders, name, record).amended(record)
    try:
        notes = _check_out(worktree, users)
        return _with_project_settings(folders, worktree), notes
    except BaseException:
        worktree.remove()
        worktree.forget()
        raise


def _check_out(worktree: Worktree, users: git.Git) -> list[str]:
    path, record = worktree.path, worktree.record
    users.run("worktree", "add", "--no-checkout", "-b", record.branch, path, record.commit)
    users.run("worktree", "lock", "--reason", _LOCK_REASON, path)
    # Asked for only now, since settings can depend on the worktree and on its branch.
    inside = git.in_checkout(path).without_programs()
    inside.run("read-tree", "-u", "--reset", "HEAD")
    # With its time, by which Git tells a file that was changed in the same instant.
    shutil.copy2(Path(git_folders(path)[1], "index"), worktree.objects.folder / "first-index")
    os.makedirs(worktree.cwd, exist_ok=True)
    notes = []
    status = "--no-optional-locks", "status", "--porcelain", NO_SUBMODULES
    if users.attempt(*status).stdout:
        notes.append("it starts from your last commit, without your uncommitted changes")
    if inside.sections("filter") and _has_filtered_files(inside):
        notes.append("no filter, such as Git LFS, was run, so those files are as Git stores them")
    if os.path.exists(f"{path}/.gitmodules"):
        notes.append("its submodules are not checked out")
    return notes


def _has_filtered_files(checkout: git.Git) -> bool:
    return checkout.names("ls-files", ":(attr:!filter)") != checkout.names("ls-files")


def _with_project_settings(folders: Folders, worktree: Worktree) -> Worktree:
    """As the checkout has them, committed or not, since they may hold restrictions."""
    top, path, keep = worktree.record.checkout, worktree.path, worktree.objects.keep
    users_own = {os.path.realpath(folder) for folder in (folders.codex_home, folders.config)}
    names: set[str] = set()
    for folder in project_folders(worktree.origin):
        if os.path.realpath(codex := os.path.join(folder, ".codex")) not in users_own:
            start = os.path.relpath(codex, top)
            for root, pattern in itertools.product((top, path), _PROJECT_SETTINGS):
                found = glob.glob(pattern, root_dir=f"{root}/{start}")
                names.update(f"{start}/{each}" for each in found)
    # A link would lead elsewhere from here, so its content is copied.
    copied = {name: keep(os.path.realpath(f"{top}/{name}")) for name in sorted(names)}
    changes = (Change(f"{path}/{n}", version_at(f"{path}/{n}"), new) for n, new in copied.items())
    differing = [
        change for change in changes if version_at(os.path.realpath(change.path)) != change.new
    ]
    if not differing:
        return worktree
    writing.write(worktree.objects, path, differing, cwd=worktree.cwd)
    copied = {os.path.relpath(change.path, path): change.new for change in differing}
    return worktree.amended(attrs.evolve(worktree.record, copied=copied))


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")

"""Which folders make up a project, and whether the user trusts them. All of this blocks."""

import os
from pathlib import Path

from treadle_config.settings import ProjectSettings, Settings

_MAX_POINTER_BYTES = 4096


def project_folders(cwd: str) -> list[str]:
    """From the repository's root down to `cwd`; outside a repository, just `cwd`."""
    folders = [os.path.normpath(cwd)]
    while not os.access(f"{folders[0]}/.git", os.F_OK):
        if folders[0] == "/":
            return folders[-1:]
        folders.insert(0, folders[0].rpartition("/")[0] or "/")
    return folders


def is_trusted(settings: Settings, folder: str) -> bool:
    """Whether the user has said yes to this folder's files.

    The nearest `[projects]` entry decides, from the folder up to its repository's root. An entry
    above that root does not count, or every clone into a trusted folder would be trusted unasked.
    """
    if not settings.projects:
        return False
    folders = project_folders(folder)
    for each in (*reversed(folders), *_main_checkout(folders[0])):
        for entry in _entries(settings, each):
            if entry.trust_level:
                return entry.trust_level == "trusted"
    return False


def trusted_subfolders(settings: Settings, root: str) -> tuple[str, ...] | None:
    """Those whose `.codex` the user has been shown, relative to the root. None stands for all."""
    for each in (root, *_main_checkout(root)) if settings.projects else ():
        for entry in _entries(settings, each):
            if entry.subfolders is not None:
                return tuple(map(os.path.normpath, entry.subfolders))
    return None


def is_codex_folder_trusted(settings: Settings, folder: str) -> bool:
    """A sandboxed command can make a `.codex` in any subfolder that the project does not list."""
    root = project_folders(folder)[0]
    listed = trusted_subfolders(settings, root)
    is_covered = listed is None or os.path.relpath(folder, root) in (".", *listed)
    return is_covered and is_trusted(settings, folder)


def in_main_checkout(path: str) -> str:
    """For a file of a linked worktree, the same file of the main checkout; else the path itself."""
    root = project_folders(os.path.dirname(path))[0]
    return next((main + path.removeprefix(root) for main in _main_checkout(root)), path)


def _entries(settings: Settings, folder: str) -> list[ProjectSettings]:
    """Those of `[projects]` that name this folder."""
    names = (name + end for name in (folder, os.path.realpath(folder)) for end in ("", "/"))
    return [settings.projects[name] for name in names if name in settings.projects]


def _main_checkout(root: str) -> list[str]:
    """That of a linked worktree. Any folder can point at one, so it has to point back."""
    try:
        entry = _pointed_at(Path(root, ".git"))
        if _pointed_at(entry / "gitdir") == Path(root, ".git").parent.resolve() / ".git":
            return [str(entry.parents[2])] if entry.parent.match(".git/worktrees") else []
    except (OSError, ValueError, RuntimeError):
        pass
    return []


def _pointed_at(pointer: Path) -> Path:
    if not pointer.is_file():
        raise FileNotFoundError(pointer)
    with pointer.open("rb") as file:
        target = os.fsdecode(file.read(_MAX_POINTER_BYTES)).removeprefix("gitdir:").strip()
    return (pointer.parent / target).resolve()

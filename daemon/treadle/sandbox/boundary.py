"""Turns a sandbox policy into rules about paths. Commands and patches obey the same rules.

Every path in a rule is real: absolute, with no symbolic link in it. The deepest rule above a path
decides, and a path under no rule can be read but not written.
"""

import contextlib
import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

import attrs

from treadle_config.folders import Folders
from treadle_core.values.questions import Permissions
from treadle_core.values.settings import ReadOnly, SandboxPolicy, WorkspaceWrite

Access: TypeAlias = Literal["write", "read", "hidden"]

# What users keep beside their settings for the model to read.
_SHARED_WITH_MODELS = ("skills", "AGENTS.md")
_MAX_POINTER_BYTES = 4096


def is_sandboxed(policy: SandboxPolicy) -> bool:
    return isinstance(policy, ReadOnly | WorkspaceWrite)


def lineage(path: str) -> Iterator[str]:
    """An absolute path, and then each folder above it."""
    yield path
    while path != (path := os.path.dirname(path)):
        yield path


def _access(rules: Mapping[str, Access], path: str) -> Access:
    return next((rules[each] for each in lineage(path) if each in rules), "read")


@attrs.frozen(kw_only=True)
class Boundary:
    rules: Mapping[str, Access]
    network: bool
    # Folders that must exist before a command runs, or it could make them and fill them.
    reserved: Sequence[str] = ()

    def access(self, real_path: str) -> Access:
        return _access(self.rules, real_path)


@attrs.define(eq=False)
class Boundaries:
    """Draws boundaries for one thread."""

    _folders: Folders
    _private_paths: Sequence[os.PathLike[str]]
    _environ: Mapping[str, str]
    # A root keeps the meaning it first had, or a command could move it by planting a link.
    _real_roots: dict[str, str] = attrs.field(factory=dict, init=False)

    def draw(self, policy: SandboxPolicy, cwd: str, grants: Sequence[Permissions] = ()) -> Boundary:
        """This looks at the disk, so call it in a worker thread."""
        roots = [self._real_root(root) for root in self._roots(policy, cwd, grants)]
        rules: dict[str, Access] = dict.fromkeys(roots, "write")
        private_folders = [os.path.realpath(folder) for folder in self._private_folders()]
        codex_home = os.path.realpath(self._folders.codex_home)
        reserved = [
            path for path in (*private_folders, codex_home) if _access(rules, path) == "write"
        ]
        if is_sandboxed(policy):
            for path in (*reserved, *(path for root in roots for path in _git_folders(root))):
                if _access(rules, path) == "write":
                    rules.setdefault(path, "read")

        in_use = (self._real_root(cwd), self._real_root(str(self._folders.home)), *roots)
        needed = {folder for path in in_use for folder in lineage(path)}
        for folder in private_folders:
            if folder not in needed:
                rules[folder] = "hidden"
                rules |= {os.path.join(folder, name): "read" for name in _SHARED_WITH_MODELS}
        rules |= {os.path.realpath(path): "hidden" for path in self._private_files()}
        return Boundary(rules=rules, network=_has_network(policy, grants), reserved=reserved)

    def _real_root(self, path: str) -> str:
        if path not in self._real_roots:
            self._real_roots[path] = os.path.realpath(path)
        return self._real_roots[path]

    def _roots(self, policy: SandboxPolicy, cwd: str, grants: Sequence[Permissions]) -> list[str]:
        if not is_sandboxed(policy):
            return ["/"]
        roots = [
            path for grant in grants if grant.file_system for path in grant.file_system.write or ()
        ]
        if isinstance(policy, WorkspaceWrite):
            roots += [cwd, *policy.writable_roots]
            if not policy.exclude_slash_tmp:
                roots.append("/tmp")
            if not policy.exclude_tmpdir_env_var and os.path.isabs(self._environ.get("TMPDIR", "")):
                roots.append(self._environ["TMPDIR"])
        return [os.path.join(cwd, root) for root in roots]

    def _private_folders(self) -> set[str]:
        folders = {str(self._folders.config), str(self._folders.data), str(self._folders.runtime)}
        return folders | {self._environ.get("CREDENTIALS_DIRECTORY", "")} - {""}

    def _private_files(self) -> list[os.PathLike[str] | str]:
        """Named one by one, for when their folder holds the workspace and cannot be hidden."""
        folders = self._folders
        # The plain names count whether or not they exist yet.
        places = (
            (folders.data, "treadle.db*", "treadle.db", "treadle.db-wal", "owners.lock"),
            (folders.config, "*.config.toml", folders.settings_file.name, "env"),
            (folders.codex_home, "*.config.toml", "config.toml", "auth.json", ".env"),
        )
        files: list[os.PathLike[str] | str] = [
            *self._private_paths,
            folders.socket,
            folders.key_file,
        ]
        for folder, pattern, *names in places:
            files += [folder / name for name in {*names, *glob.glob(pattern, root_dir=folder)}]
        return files


def _has_network(policy: SandboxPolicy, grants: Sequence[Permissions]) -> bool:
    if isinstance(policy, ReadOnly | WorkspaceWrite) and not policy.network_access:
        return any(grant.network and grant.network.enabled for grant in grants)
    return True


def _git_folders(root: str) -> list[str]:
    """Where hooks and settings lie that git would later run outside the sandbox."""
    found = [os.path.realpath(os.path.join(root, ".git"))]
    # In a worktree or submodule, .git is a file that names the real folder.
    if named := _read_pointer(found[0]).removeprefix("gitdir:").strip():
        found.append(os.path.realpath(os.path.join(root, named)))
        if common := _read_pointer(os.path.join(found[1], "commondir")).strip():
            found.append(os.path.realpath(os.path.join(found[1], common)))
    return found


def _read_pointer(path: str) -> str:
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return os.fsdecode(file.readline(_MAX_POINTER_BYTES).partition(b"\0")[0])
    return ""

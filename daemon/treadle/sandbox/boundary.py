"""Turns a sandbox policy into rules about paths. Commands and patches obey the same rules.

Every path in a rule is real: absolute, with no symbolic link in it. The deepest rule above a path
decides, and a path under no rule can be read but not written. `deny_read` overrides every rule.
"""

import glob
import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Literal, TypeAlias

import attrs

from treadle.sandbox import credentials, git
from treadle.sandbox.deny_list import DenyList, deny_list
from treadle.sandbox.paths import is_within, lineage, real_paths
from treadle_config.folders import Folders
from treadle_config.hosts import Host
from treadle_config.settings import SandboxSettings
from treadle_core.values.questions import Permissions
from treadle_core.values.settings import ReadOnly, SandboxPolicy, WorkspaceWrite

Access: TypeAlias = Literal["write", "read", "hidden"]

# What users keep beside their settings for the model to read.
_SHARED_WITH_MODELS = ("skills", "AGENTS.md")


def is_sandboxed(policy: SandboxPolicy) -> bool:
    return isinstance(policy, ReadOnly | WorkspaceWrite)


def _access(rules: Mapping[str, Access], path: str) -> Access:
    for each in lineage(path):
        if each in rules:
            return rules[each]
    return "read"


@attrs.frozen(kw_only=True)
class Boundary:
    rules: Mapping[str, Access]
    network: bool  # the whole of it
    hosts: Sequence[Host] = ()  # or else these
    denied: DenyList = attrs.field(factory=DenyList)
    credentials: Set[str] = frozenset()  # which of the hidden paths are credential stores
    # Folders that must exist before a command runs, or it could make them and fill them.
    reserved: Sequence[str] = ()
    # The same, but in the user's project, where nothing may be left behind.
    guarded: Sequence[str] = ()

    def access(self, real_path: str) -> Access:
        return "hidden" if self.denied.covers(real_path) else _access(self.rules, real_path)

    def is_hidden(self, real_path: str) -> bool:
        """Whether a file or folder is kept from the model. This does not look at the disk."""
        return self.access(real_path) == "hidden"

    def why_hidden(self, real_path: str) -> str:
        if self.denied.covers(real_path):
            return "it is hidden by `sandbox.deny_read`"
        if any(folder in self.credentials for folder in lineage(real_path)):
            return "it is hidden as a private credential store that `sandbox.allow_read` leaves out"
        return "it is hidden, as private to treadle"

    def with_matches(self) -> "Boundary":
        """With a rule for each file that `deny_read` matches now. This searches the disk."""
        if not self.denied:
            return self
        matches: dict[str, Access] = dict.fromkeys(self.denied.find(), "hidden")
        others = {path: rule for path, rule in self.rules.items() if not self.denied.covers(path)}
        return attrs.evolve(self, rules=others | matches)


@attrs.define(eq=False)
class Boundaries:
    """Draws boundaries for one thread."""

    _folders: Folders
    _private_paths: Sequence[os.PathLike[str]]
    _environ: Mapping[str, str]
    settings: SandboxSettings = SandboxSettings()
    # Of a repository, the folders below its top whose `.codex` a later thread would obey.
    _trusted_subfolders: Callable[[str], Sequence[str] | None] = lambda repository: None
    # A root keeps the meaning it first had, or a command could move it by planting a link.
    _real_roots: dict[str, str] = attrs.field(factory=dict, init=False)
    _git: git.GitSettingsReader = attrs.field(init=False)

    @_git.default
    def _git_reader(self) -> git.GitSettingsReader:
        return git.GitSettingsReader(str(self._folders.home), self._environ)

    def draw(self, policy: SandboxPolicy, cwd: str, grants: Sequence[Permissions] = ()) -> Boundary:
        """This looks at the disk, so call it in a worker thread. Raises OSError."""
        chosen = [self._real_root(os.path.join(cwd, root)) for root in _roots(policy, grants)]
        roots = [*chosen, *map(self._real_root, self._temporary_roots(policy))]
        cwd = self._real_root(cwd)
        rules: dict[str, Access] = dict.fromkeys(roots if is_sandboxed(policy) else ["/"], "write")
        private_folders = [os.path.realpath(folder) for folder in self._private_folders()]
        codex_home = os.path.realpath(self._folders.codex_home)
        reserved = [
            path for path in (*private_folders, codex_home) if _access(rules, path) == "write"
        ]
        guarded: list[str] = []
        if is_sandboxed(policy) and roots:
            folders, files = self._run_later(cwd, chosen, rules)
            guarded = [path for path in folders if _access(rules, path) == "write"]
            git_folders = [path for root in roots for path in git.git_folders(root)]
            for path in (*reserved, *guarded, *files, *git_folders):
                if _access(rules, path) == "write":
                    rules.setdefault(path, "read")

        in_use = (cwd, self._real_root(str(self._folders.home)), *roots)
        needed = {folder for path in in_use for folder in lineage(path)}
        for folder in private_folders:
            if folder not in needed:
                rules[folder] = "hidden"
                rules |= {os.path.join(folder, name): "read" for name in _SHARED_WITH_MODELS}
        network, hosts = _network(policy, grants, self.settings.allowed_hosts)
        # With the whole network they are needed, by Git over SSH for one.
        stores = set() if network else self._hide_credentials(rules, needed)
        rules |= dict.fromkeys(real_paths(self._private_files()), "hidden")
        return Boundary(
            rules=rules,
            network=network,
            hosts=hosts,
            denied=self._denied(cwd, chosen),
            credentials=stores,
            reserved=reserved,
            guarded=guarded,
        )

    def _real_root(self, path: str) -> str:
        if path not in self._real_roots:
            self._real_roots[path] = os.path.realpath(path)
        return self._real_roots[path]

    def _temporary_roots(self, policy: SandboxPolicy) -> Iterator[str]:
        if isinstance(policy, WorkspaceWrite):
            if not policy.exclude_slash_tmp:
                yield "/tmp"
            if not policy.exclude_tmpdir_env_var and os.path.isabs(self._environ.get("TMPDIR", "")):
                yield self._environ["TMPDIR"]

    def _run_later(
        self, cwd: str, roots: Sequence[str], rules: Mapping[str, Access]
    ) -> tuple[set[str], set[str]]:
        """The folders and files of hooks, rules and settings that act outside the sandbox."""
        projects, folders, files = set(roots), set[str](), set[str]()
        for start in {cwd, *roots}:
            if repository := git.repository_of(start):
                projects.update(each for each in lineage(start) if is_within(each, repository))
                listed = self._trusted_subfolders(repository) or ()
                projects.update(os.path.join(repository, each) for each in listed)
                settings = self._git.read(repository)
                folders.update(settings.hook_folders)
                files.update(settings.files, git.git_folders(repository))
        folders.update(os.path.join(project, ".codex") for project in projects)
        for home in map(
            self._real_root, map(str, (self._folders.config, self._folders.codex_home))
        ):
            if home in rules:  # or else it is protected whole
                folders.add(f"{home}/rules")
                files.update((f"{home}/hooks.json", f"{home}/requirements.toml"))
        return real_paths(folders), real_paths(files)

    def _hide_credentials(self, rules: dict[str, Access], needed: Set[str]) -> set[str]:
        exceptions = [self._real_root(path) for path in self.settings.allow_read]
        stores = {
            store
            for store in credentials.stores(str(self._folders.home), self._environ)
            if store not in needed and not any(is_within(store, path) for path in exceptions)
        }
        inside = [path for path in exceptions if any(is_within(path, store) for store in stores)]
        rules |= {path: "read" for path in inside if _access(rules, path) != "hidden"}
        rules |= dict.fromkeys(stores, "hidden")
        return stores

    def _denied(self, cwd: str, roots: Sequence[str]) -> DenyList:
        if not (patterns := self.settings.deny_read):
            return DenyList()
        top = git.repository_of(cwd) or cwd
        workspaces = {cwd, top, *roots}
        # Or working in a worktree would uncover the same files in the checkout that it came from.
        if main := git.main_checkout_of(top):
            workspaces |= {main, main + cwd.removeprefix(top)}
        return deny_list(patterns, tuple(sorted(workspaces)))

    def _private_folders(self) -> set[str]:
        folders = {str(self._folders.config), str(self._folders.data), str(self._folders.runtime)}
        folders.add(str(self._folders.snapshots))  # for when the data's folder holds a worktree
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
            files += [f"{folder}/{name}" for name in {*names, *glob.glob(pattern, root_dir=folder)}]
        return files


def _roots(policy: SandboxPolicy, grants: Sequence[Permissions]) -> list[str]:
    roots = [
        path for grant in grants if grant.file_system for path in grant.file_system.write or ()
    ]
    return [*roots, ".", *policy.writable_roots] if isinstance(policy, WorkspaceWrite) else roots


def has_whole_network(policy: SandboxPolicy, allowed_hosts: Sequence[str]) -> bool:
    """Before any grant. A list of hosts narrows `network_access`, as it could mean nothing else."""
    if isinstance(policy, ReadOnly | WorkspaceWrite):
        return policy.network_access and not allowed_hosts
    return True


def _network(
    policy: SandboxPolicy, grants: Sequence[Permissions], allowed_hosts: Sequence[str]
) -> tuple[bool, list[Host]]:
    """Whether the whole network is open, and if not, which hosts are."""
    granted = [grant.network for grant in grants if grant.network and grant.network.enabled]
    if has_whole_network(policy, allowed_hosts) or any(not each.hosts for each in granted):
        return True, []
    hosts = [*allowed_hosts, *(host for each in granted for host in each.hosts or ())]
    return False, [Host.parse(host) for host in hosts]

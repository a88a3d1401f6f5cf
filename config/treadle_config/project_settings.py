"""A project's `.codex` folders, and the settings in those that are trusted. All of this blocks."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import attrs

from treadle_config import layers
from treadle_config.errors import Problem
from treadle_config.folders import SETTINGS_FILE_NAME, Folders
from treadle_config.layers import DAEMON_WIDE, Layer
from treadle_config.projects import is_codex_folder_trusted, project_folders
from treadle_config.settings import Settings
from treadle_config.tables import Key, Table, as_table

HOOKS_FILE_NAME = "hooks.json"

# Even a trusted project may not choose where conversations and keys go, nor vouch for anything.
_USERS_OWN = frozenset(
    """chatgpt_base_url model_provider model_providers notify openai_base_url otel profile profiles
    projects waived_restrictions""".split()  # noqa: SIM905
) | frozenset(DAEMON_WIDE)


class CodexFolder(NamedTuple):
    path: Path
    trusted: bool

    @property
    def disabled_reason(self) -> str:
        return (
            f"{self.path}: its settings, rules and hooks are not used, as they are not "
            f"trusted; run `treadle trust` in {self.path.parent} to see and accept them"
        )


@attrs.frozen(eq=False)
class Project:
    folders: tuple[CodexFolder, ...] = ()  # from the root down
    layers: tuple[Layer, ...] = ()
    problems: tuple[Problem, ...] = ()
    skipped: frozenset[Path] = frozenset()  # links to hidden files


def read_project(
    folders: Folders, settings: Settings, cwd: str, hidden: Callable[[Path], Mapping[Path, str]]
) -> Project:
    """Raises SettingsError. No file of an untrusted folder is opened.

    `hidden` finds the files of a folder that must not be read, each with the reason.
    """
    found = codex_folders(folders, settings, cwd)
    stack, problems, skipped = [], [], dict[Path, str]()
    for folder in found:
        if not folder.trusted:
            problems.append(Problem(folder.disabled_reason, str(folder.path)))
            continue
        skipped |= hidden(folder.path)
        if folder.path / SETTINGS_FILE_NAME in skipped:
            continue
        if read := read_layer(folder.path, folders.home):
            layer, ignored = read
            stack.append(layer)
            problems += (Problem(each, layer.source.name) for each in (*ignored, *layer.warnings()))
    problems += (Problem(f"{path}: is not read: {why}", str(path)) for path, why in skipped.items())
    return Project(tuple(found), tuple(stack), tuple(problems), frozenset(skipped))


def codex_folders(folders: Folders, settings: Settings, cwd: str) -> list[CodexFolder]:
    """Those that hold settings, rules or hooks. The user's own `~/.codex` is no project's."""
    found = []
    for folder in project_folders(cwd):
        path = os.path.join(folder, ".codex")
        names = (SETTINGS_FILE_NAME, HOOKS_FILE_NAME, "rules") if os.path.isdir(path) else ()
        if any(os.path.lexists(os.path.join(path, name)) for name in names):
            own = map(os.path.realpath, (folders.codex_home, folders.config))
            if os.path.realpath(path) not in own:
                found.append(CodexFolder(Path(path), is_codex_folder_trusted(settings, folder)))
    return found


def read_layer(folder: Path, home: Path) -> tuple[Layer, list[str]] | None:
    """A folder's settings, and a warning for each that no project may set. Raises SettingsError."""
    path = folder / SETTINGS_FILE_NAME
    if (text := layers.read_text(path)) is None:
        return None
    whole = layers.file_layer("project", path, text, home)
    kept: Table = {name: value for name, value in whole.written.items() if name not in _USERS_OWN}
    keys: list[Key] = [(name,) for name in whole.written if name not in kept]
    if "state" in (hooks := as_table(kept.get("hooks"))):
        kept["hooks"] = {name: value for name, value in hooks.items() if name != "state"}
        keys.append(("hooks", "state"))
    cause = "is ignored in a project; it belongs in your own settings"
    return Layer(whole.source, kept), [whole.source.complaint(key, cause) for key in keys]

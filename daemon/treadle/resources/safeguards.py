"""All that the user's files say about threads in one directory: settings, rules and hooks.

Reading blocks. With none of those files it costs a few failed look-ups, and loads no parser.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from treadle.hooks import definitions
from treadle.hooks.definitions import Found, Hook
from treadle.rules import files as rule_files
from treadle.rules.matching import Rules
from treadle_config import restrictions
from treadle_config.errors import Problem
from treadle_config.loader import SYSTEM_FOLDERS, Configuration
from treadle_config.project_settings import HOOKS_FILE_NAME, Project, read_project
from treadle_core.values.settings import ThreadSettings

UNTRUSTED = "has hooks that do not run, as they are new or changed; `treadle trust` shows them"


@attrs.frozen(kw_only=True, eq=False)
class Safeguards:
    project: Project
    configuration: Configuration  # with the project's layers
    rules: Rules
    hooks: Sequence[Hook]
    problems: Sequence[Problem]  # in the project, the rules and the hooks


def read(configuration: Configuration, cwd: str, own_keys: Mapping[str, object]) -> Safeguards:
    """Raises SettingsError if a trusted project's settings are unusable."""
    project = read_project(configuration.folders, configuration.for_thread(own_keys), cwd)
    scoped = configuration.with_project(project)
    folders = [folder for folder, _ in _folders(configuration, project)]
    rules, problems = rule_files.read(p for each in folders for p in rule_files.paths_in(each))
    hooks = find_hooks(scoped, project, own_keys)
    skipped = [Problem(w) for w in scoped.warnings if w not in configuration.warnings]
    return Safeguards(
        project=project,
        configuration=scoped,
        rules=rules + rule_files.required(configuration.requirements),
        hooks=hooks.hooks,
        problems=(
            *project.problems,
            *skipped,
            *problems,
            *hooks.problems,
            *_untrusted(hooks.hooks),
        ),
    )


def read_for(configuration: Configuration, thread: ThreadSettings) -> Safeguards:
    """Also raises SettingsError if the thread would escape a restriction."""
    found = read(configuration, thread.cwd, thread.config)
    restrictions.check_thread(configuration, thread)
    problems = [*found.problems, *restrictions.problems_for(found.configuration, thread)]
    restrictions.refuse_unenforced(found.configuration, thread, problems)
    return attrs.evolve(found, problems=problems)


def find_hooks(scoped: Configuration, project: Project, own_keys: Mapping[str, object]) -> Found:
    """Whether or not they are trusted. Those that are switched off as a whole are left out."""
    files = [(folder / HOOKS_FILE_NAME, source) for folder, source in _folders(scoped, project)]
    required = [each.layer for each in scoped.requirements]
    found = definitions.find(files, [*required, *scoped.stack_for(own_keys)])
    if found.hooks and (
        any(each.managed_hooks_only for each in scoped.requirements)
        or not scoped.for_thread(own_keys).features.hooks
    ):
        return found._replace(hooks=[hook for hook in found.hooks if hook.trust == "managed"])
    return found


def _folders(configuration: Configuration, project: Project) -> list[tuple[Path, str]]:
    """Where rules and hooks are looked for, each with its kind of source."""
    codex, ours = configuration.folders.codex_home, configuration.folders.config
    users = [ours] if os.path.realpath(codex) == os.path.realpath(ours) else [codex, ours]
    return [
        (SYSTEM_FOLDERS[0], "system"),
        *((folder, "user") for folder in users),
        *((folder.path, "project") for folder in project.folders if folder.trusted),
    ]


def _untrusted(hooks: Sequence[Hook]) -> list[Problem]:
    paths = dict.fromkeys(hook.path for hook in hooks if hook.enabled and not hook.runs)
    return [Problem(f"{path}: {UNTRUSTED}", path) for path in paths]

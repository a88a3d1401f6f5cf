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
from treadle.sandbox.boundary import Boundaries
from treadle.sandbox.paths import is_within
from treadle_config import restrictions
from treadle_config.errors import Problem
from treadle_config.folders import SETTINGS_FILE_NAME
from treadle_config.loader import SYSTEM_FOLDERS, Configuration
from treadle_config.project_settings import HOOKS_FILE_NAME, Project, read_project
from treadle_core.values.settings import ReadOnly, ThreadSettings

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
    project = project_at(configuration, cwd, own_keys)
    scoped = configuration.with_project(project)
    rules, problems = rule_files.read(
        path
        for folder, source in _folders(configuration, project)
        if source == "system" or not configuration.folders.ignore_rules
        for path in rule_files.paths_in(folder)
        if path not in project.skipped
    )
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


def checked(found: Safeguards, thread: ThreadSettings) -> Safeguards:
    """Raises SettingsError if the thread would escape a restriction. This does not block."""
    restrictions.check_thread(found.configuration, thread)
    problems = [*found.problems, *restrictions.problems_for(found.configuration, thread)]
    restrictions.refuse_unenforced(found.configuration, thread, problems)
    return attrs.evolve(found, problems=problems)


def project_at(configuration: Configuration, cwd: str, own_keys: Mapping[str, object]) -> Project:
    """Raises SettingsError."""
    settings = configuration.for_thread(own_keys)

    def links_to_hidden_files(folder: Path) -> dict[Path, str]:
        own = os.path.join(os.path.realpath(folder.parent), folder.name)
        paths = folder / SETTINGS_FILE_NAME, folder / HOOKS_FILE_NAME, *rule_files.paths_in(folder)
        links = {p: real for p in paths if not is_within(real := os.path.realpath(p), own)}
        if not links:
            return {}
        boundaries = Boundaries(configuration.folders, (), configuration.environ, settings.sandbox)
        boundary = boundaries.draw(ReadOnly(), cwd)
        return {p: boundary.why_hidden(to) for p, to in links.items() if boundary.is_hidden(to)}

    return read_project(configuration.folders, settings, cwd, links_to_hidden_files)


def find_hooks(scoped: Configuration, project: Project, own_keys: Mapping[str, object]) -> Found:
    """Whether or not they are trusted. Those that are switched off as a whole are left out."""
    files = [
        (path, source)
        for folder, source in _folders(scoped, project)
        if (path := folder / HOOKS_FILE_NAME) not in project.skipped
    ]
    required = [each.layer for each in scoped.requirements]
    found = definitions.find(files, [*required, *scoped.stack_for(own_keys)])
    hooks = found.hooks
    if hooks and (
        any(each.managed_hooks_only for each in scoped.requirements)
        or not scoped.for_thread(own_keys).features.hooks
    ):
        hooks = [hook for hook in hooks if hook.trust == "managed"]
    if scoped.folders.bypass_hook_trust:
        hooks = [hook if hook.runs else attrs.evolve(hook, trust="trusted") for hook in hooks]
    return found._replace(hooks=hooks)


def _folders(configuration: Configuration, project: Project) -> list[tuple[Path, str]]:
    """Where rules and hooks are looked for, each with its kind of source."""
    present = (each for each in configuration.places if os.access(each, os.F_OK))
    return [
        *((each, "system" if each in SYSTEM_FOLDERS else "user") for each in present),
        *((folder.path, "project") for folder in project.folders if folder.trusted),
    ]


def _untrusted(hooks: Sequence[Hook]) -> list[Problem]:
    paths = dict.fromkeys(hook.path for hook in hooks if hook.enabled and not hook.runs)
    return [Problem(f"{path}: {UNTRUSTED}", path) for path in paths]

"""`treadle trust`: show what a project's files would do, and record the user's answer."""

import argparse
import json
import os
from collections.abc import Iterator, Mapping, Sequence

import attrs

from treadle.cli.terminal import Failure, Styled, ask_yes_or_no, say, say_json
from treadle.hooks.definitions import Hook
from treadle.resources import safeguards
from treadle.rules import files as rule_files
from treadle.rules.matching import Rule
from treadle_config import editing, loader
from treadle_config.errors import SettingsError
from treadle_config.folders import Folders
from treadle_config.loader import Configuration
from treadle_config.project_settings import codex_folders
from treadle_config.projects import is_trusted, project_folders, trusted_subfolders
from treadle_config.tables import Table, leaves, lookup, spell_key

_EFFECTS = {
    "allow": ("runs unasked, outside the sandbox", "yellow"),
    "prompt": ("needs approval", ""),
    "forbidden": ("is forbidden", ""),
}


@attrs.frozen(kw_only=True)
class _Review:
    root: str
    entries: Sequence[str]  # of `[projects]`, that have to say "trusted"
    subfolders: Sequence[str] | None  # what the root's entry has to list. None stands for all.
    settings: Mapping[str, Table]  # by file
    rules: Mapping[str, Sequence[Rule]]
    hooks: Sequence[Hook]  # the project's, and any others that wait for a yes
    warnings: Sequence[str]


def trust(arguments: argparse.Namespace) -> int:
    folder = os.path.abspath(arguments.folder)
    if not os.path.isdir(folder):
        raise Failure(f"{folder} is not a directory")
    try:
        configuration = loader.load(Folders.locate(os.environ), os.environ, arguments.config)
        if arguments.revoke:
            return _revoke(configuration, folder, as_json=arguments.json)
        review = _review(configuration, folder)
        edits = _edits(configuration, review)
        if not arguments.json:
            _show(review)
        agreed = bool(edits) and (arguments.yes or (not arguments.json and _asked(review)))
        if agreed:
            editing.write(configuration, edits)
    except SettingsError as error:
        raise Failure(str(error)) from None
    if arguments.json:
        say_json(_as_json(review) | {"trusted": agreed or not edits})
        return 0
    if agreed:
        say(
            f"Trusted, in {configuration.folders.settings_file}.",
            " It holds for threads loaded from now on.",
        )
    else:
        say("Nothing was trusted." if edits else "All of this is trusted already.")
    return 0 if agreed or not edits else 1


def _review(configuration: Configuration, folder: str) -> _Review:
    """The files are read just as they would be once the answer is yes."""
    root, entries = project_folders(folder)[0], _entries(configuration, folder)
    subfolders = _subfolders(configuration, root, folder)
    entry = {"trust_level": "trusted", "subfolders": None if subfolders is None else [*subfolders]}
    found = safeguards.read(configuration, folder, {"projects": dict.fromkeys(entries, entry)})
    paths = [path for each in found.project.folders for path in rule_files.paths_in(each.path)]
    paths = [path for path in paths if path not in found.project.skipped]
    return _Review(
        root=root,
        entries=entries,
        subfolders=subfolders,
        settings={
            layer.source.name: {name: v for name, v in layer.values.items() if name != "hooks"}
            for layer in found.project.layers
        },
        rules={str(path): rule_files.read([path])[0].rules for path in paths},
        hooks=[h for h in found.hooks if h.source == "project" or (h.enabled and not h.runs)],
        warnings=[
            p.message for p in found.problems if not p.message.endswith(safeguards.UNTRUSTED)
        ],
    )


def _entries(configuration: Configuration, folder: str) -> list[str]:
    """The root, and any folder below it whose own entry would override the root's."""
    root, *below = project_folders(folder)
    return [root, *(each for each in below if each in configuration.settings.projects)]


def _subfolders(configuration: Configuration, root: str, folder: str) -> tuple[str, ...] | None:
    """Those that are trusted already, and those on the way to the folder that have a `.codex`."""
    settings = configuration.settings
    before = trusted_subfolders(settings, root) if is_trusted(settings, root) else ()
    if before is None:
        return None
    found = codex_folders(configuration.folders, settings, folder)
    shown = {os.path.relpath(each.path.parent, root) for each in found}
    return (*before, *sorted(shown - {".", *before}))


def _edits(configuration: Configuration, review: _Review) -> list[editing.Edit]:
    keys: dict[tuple[str, ...], object] = {
        ("projects", name, "trust_level"): "trusted"
        for name in review.entries
        if not is_trusted(configuration.settings, name)
    }
    if review.subfolders != trusted_subfolders(configuration.settings, review.root):
        # The sandbox, which protects these folders, knows a project by its real path alone.
        for name in {review.root, os.path.realpath(review.root)}:
            keys["projects", name, "subfolders"] = list(review.subfolders or ())
    for hook in review.hooks:
        if hook.trust != "trusted":
            keys["hooks", "state", hook.key, "trusted_hash"] = hook.digest
    return [editing.Edit(spell_key(key), value, merge=False) for key, value in keys.items()]


def _revoke(configuration: Configuration, folder: str, *, as_json: bool) -> int:
    """Said outright, since an entry in Codex's file may still say "trusted"."""
    entries = _entries(configuration, folder)
    below = (name for name in configuration.settings.projects if name.startswith(f"{entries[0]}/"))
    entries += (name for name in below if project_folders(name)[0] == entries[0])
    keys = [spell_key(("projects", name, "trust_level")) for name in entries]
    editing.write(configuration, [editing.Edit(key, "untrusted", merge=False) for key in keys])
    if as_json:
        say_json({"project": entries[0], "trusted": False})
    else:
        say(f"{entries[0]} is not trusted. That holds for threads loaded from now on.")
    return 0


def _show(review: _Review) -> None:
    say(Styled(f"Project {review.root}", "bold"))
    for path, values in review.settings.items():
        say("\nSettings of ", Styled(path, "cyan"))
        for line in _lines(values):
            say(f"  {line}")
    for path, rules in review.rules.items():
        say("\nRules of ", Styled(path, "cyan"))
        for rule in rules:
            say(f"  {_one_line(str(rule))}  ", Styled(*_EFFECTS[rule.decision]))
    for path in dict.fromkeys(hook.path for hook in review.hooks):
        say(
            "\nHooks of ",
            Styled(path, "cyan"),
            ", which ",
            Styled("run outside the sandbox", "yellow"),
        )
        for hook in (each for each in review.hooks if each.path == path):
            when = f"{hook.event} of {hook.matcher}" if hook.matcher else hook.event
            state = hook.trust if hook.enabled else "switched off"
            say(f"  {_one_line(when)}: {_one_line(hook.command)}  ", Styled(f"({state})", "dim"))
    if not (review.settings or review.rules or any(h.source == "project" for h in review.hooks)):
        say("\nIt has no settings, rules or hooks now.")
    for warning in review.warnings:
        say("\n", Styled("Warning: ", "yellow"), warning)
    say(
        "\nTrust also covers later changes to the project's settings and rules, and its links to"
        " files outside it.\nA new or changed hook needs another yes."
    )
    if review.subfolders is None:
        say("The `.codex` of every subfolder is trusted too, even one that a command makes.")
    else:
        say("For the `.codex` of any other subfolder, run `treadle trust` in that subfolder.")


def _lines(values: Table) -> Iterator[str]:
    for key in leaves(values):
        line = f"{spell_key(key)} = {json.dumps(lookup(values, key), ensure_ascii=False)}"
        is_program = key[0] == "mcp_servers" and key[2:] == ("command",)
        yield f"{line}  (runs outside the sandbox)" if is_program else line


def _one_line(text: str) -> str:
    """A line break could push the rest of a command off the screen, or pose as another entry."""
    return text.replace("\n", "\\n")


def _asked(review: _Review) -> bool:
    hooks = " and these hooks" if review.hooks else ""
    return bool(ask_yes_or_no(f"\nTrust {review.root}{hooks}?"))


def _as_json(review: _Review) -> Table:
    return {
        "project": review.root,
        "settings": review.settings,
        "rules": [
            {"path": path, **attrs.asdict(rule)}
            for path, rules in review.rules.items()
            for rule in rules
        ],
        "hooks": [
            {"path": h.path, "event": h.event, "matcher": h.matcher, "command": h.command}
            for h in review.hooks
        ],
        "warnings": review.warnings,
    }

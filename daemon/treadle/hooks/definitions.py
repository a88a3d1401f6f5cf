"""Hooks as their files define them, and whether the user has trusted each. Reading blocks."""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import attrs

from treadle.text import codec
from treadle_config import layers
from treadle_config.errors import Problem, SettingsError
from treadle_config.layers import Layer
from treadle_config.projects import in_main_checkout
from treadle_config.tables import Table, as_list, as_table, lookup, merge

EVENTS = (
    *("PreToolUse", "PermissionRequest", "PostToolUse", "PreCompact", "PostCompact"),
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "SubagentStart", "SubagentStop"),
    *("Stop", "Interrupt"),
)
TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse")
DEFAULT_SECONDS = 600
# These hold up an interrupt or a shutdown.
PARTING_EVENTS = ("SessionEnd", "Interrupt")
DEFAULT_PARTING_SECONDS = 1
MAX_PARTING_SECONDS = 3

_COMMON_TOOLS = ("Bash", "Edit", "Write", "Read", "Agent", "apply_patch")
_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop", "Interrupt")
_HANDLER_KEYS = ("type", "command", "commandWindows", "timeout", "async", "statusMessage")
_SOURCES = {"project": "project", "process": "sessionFlags", "managed": "system"}
_FLAGS_PATH = "/<session-flags>/config.toml"  # part of the key under which trust is stored


@attrs.frozen(kw_only=True)
class Hook:
    event: str
    matcher: str | None
    command: str
    timeout_seconds: int
    is_async: bool
    status_message: str | None
    source: str
    path: str
    place: str = ""  # its group's index and its own
    order: int = 0
    enabled: bool = True
    trust: Literal["managed", "untrusted", "trusted", "modified"] = "untrusted"

    @property
    def runs(self) -> bool:
        return self.enabled and self.trust in ("managed", "trusted")

    @property
    def wire_event(self) -> str:
        return self.event[0].lower() + self.event[1:]

    @property
    def snake_event(self) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "_", self.event).lower()

    @property
    def key(self) -> str:
        return f"{self.path}:{self.snake_event}:{self.place}"

    @property
    def digest(self) -> str:
        """As Codex computes it, so that trust which was given there holds here."""
        handler: Table = {
            "type": "command",
            "command": self.command,
            "timeout": self.timeout_seconds,
            "async": self.is_async,
        }
        if self.status_message is not None:
            handler["statusMessage"] = self.status_message
        identity: Table = {"event_name": self.snake_event, "hooks": [handler]}
        if self.matcher is not None:
            identity["matcher"] = self.matcher
        text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"

    def matches(self, names: Sequence[str]) -> bool:
        if not self.matcher or self.matcher == "*":
            return True
        if re.fullmatch(r"[\w|]+", self.matcher):
            return any(name in self.matcher.split("|") for name in names)
        return any(re.search(self.matcher, name) for name in names)


class Found(NamedTuple):
    hooks: list[Hook]
    problems: list[Problem]


def find(files: Sequence[tuple[Path, str]], stack: Sequence[Layer]) -> Found:
    """Those of these `hooks.json` files, each with its kind of source, and of these settings."""
    found = Found([], [])
    for path, source in files:
        try:
            if (text := layers.read_text(path)) is not None:
                _read_json(text, str(path), source, found)
        except SettingsError as error:
            found.problems.append(_lost(str(error), str(path), source))
    stack = [layer for layer in stack if "hooks" in layer.values]
    for layer in stack:
        owner, name = layer.source.owner, layer.source.name
        path_name = name if os.path.isabs(name) else _FLAGS_PATH
        _read(as_table(layer.values.get("hooks")), path_name, _SOURCES.get(owner, "user"), found)
    states = merge(*(as_table(lookup(layer.values, ("hooks", "state"))) for layer in stack))
    ordered = sorted(found.hooks, key=lambda hook: _rank(hook.source))
    hooks = [_judged(hook, order, states) for order, hook in enumerate(ordered)]
    return Found(hooks, found.problems)


def _lost(message: str, path: str, source: str) -> Problem:
    """Hooks that are skipped. An administrator's are restrictions, so no thread goes without."""
    return Problem(message, path, waiver="hooks" if source == "system" else None)


def _read_json(text: str, path: str, source: str, found: Found) -> None:
    try:
        document = codec.as_object(codec.loads(text if text.strip() else "{}"))
        events = codec.as_object(document.get("hooks", {}))
    except codec.DecodeError as error:
        found.problems.append(_lost(f"{path}: its hooks are skipped: {error}", path, source))
        return
    for name in sorted(document.keys() - {"hooks", "description", "$schema"}):
        message = f'{path}: `{name:.60}` is ignored; events belong in {{"hooks": {{...}}}}'
        found.problems.append(_lost(message, path, source))
    _read(events, path, source, found)


def _read(events: Mapping[str, object], path: str, source: str, found: Found) -> None:
    def complain(cause: str) -> None:
        found.problems.append(_lost(f"{path}: {cause}", path, source))

    def mention(cause: str) -> None:
        found.problems.append(Problem(f"{path}: {cause}", path))

    for name in sorted(events.keys() - {*EVENTS, "state", "managed_dir", "windows_managed_dir"}):
        hint = layers.suggestion(name, EVENTS)
        complain(f"`{name:.60}` is not an event, so its hooks are skipped{hint}")
    for event in EVENTS:
        if not isinstance(groups := events.get(event, []), list):
            complain(f"the {event} hooks are skipped, as they are not a list")
        for number, group in enumerate(map(as_table, as_list(groups))):
            if not isinstance(handlers := group.get("hooks"), list):
                complain(f"entry {number + 1} of {event} is skipped, as it has no list `hooks`")
            for key in _unknown(group, ("matcher", "hooks", "description")):
                mention(f"`{key:.60}` in entry {number + 1} of {event} is ignored")
            for index, handler in enumerate(map(as_table, as_list(handlers))):
                try:
                    hook = _hook(event, group.get("matcher"), handler, source, path)
                except ValueError as error:
                    complain(f"a {event} hook is skipped: {error}")
                    continue
                found.hooks.append(attrs.evolve(hook, place=f"{number}:{index}"))
                for name in _missed_tools(hook):
                    mention(f"the matcher {hook.matcher!r:.60} does not match `{name}`, as spelled")
                for key in _unknown(handler, _HANDLER_KEYS):
                    mention(f"`{key:.60}` of a {event} hook is ignored")


def _missed_tools(hook: Hook) -> list[str]:
    """Those that a matcher such as `bash` or `Edit | Write` names, and yet lets pass."""
    typed = unicodedata.normalize("NFKC", hook.matcher or "").lower()
    if hook.event not in TOOL_EVENTS or not re.fullmatch(r"[\w\s|,.]+", typed):
        return []
    words = re.findall(r"\w+", typed)
    return [name for name in _COMMON_TOOLS if name.lower() in words and not hook.matches((name,))]


def _unknown(table: Table, known: Sequence[str]) -> Iterator[str]:
    return (key for key in table if key not in known)


@attrs.frozen(kw_only=True)
class _Handler:
    type: Literal["command"]
    command: str
    timeout: int | None = None
    status_message: str | None = None


def _hook(event: str, matcher: object, given: Table, source: str, path: str) -> Hook:
    """Raises ValueError."""
    handler = codec.structure(given, _Handler)
    if not handler.command.strip() or "\0" in handler.command:
        raise ValueError("its command is empty, or holds a NUL")
    pattern = (
        None if matcher is None or event in _WITHOUT_MATCHER else codec.structure(matcher, str)
    )
    try:
        re.compile("" if pattern in (None, "*") else str(pattern))
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"its matcher is not a regular expression: {error}") from None
    is_parting = event in PARTING_EVENTS
    default = DEFAULT_PARTING_SECONDS if is_parting else DEFAULT_SECONDS
    seconds = default if handler.timeout is None else max(handler.timeout, 1)
    return Hook(
        event=event,
        matcher=pattern,
        command=handler.command,
        timeout_seconds=min(seconds, MAX_PARTING_SECONDS) if is_parting else seconds,
        is_async=codec.structure(given.get("async", False), bool),
        status_message=handler.status_message,
        source=source,
        path=path,
    )


def _rank(source: str) -> int:
    return ("system", "user", "project", "sessionFlags").index(source)


def _judged(hook: Hook, order: int, states: Table) -> Hook:
    hook = attrs.evolve(hook, order=order)
    if hook.source == "system":
        return attrs.evolve(hook, trust="managed")
    key = hook.key
    if hook.source == "project" and key not in states:  # or each new worktree would go unguarded
        key = attrs.evolve(hook, path=in_main_checkout(hook.path)).key
    state = as_table(states.get(key))
    if trusted := state.get("trusted_hash"):
        hook = attrs.evolve(hook, trust="trusted" if trusted == hook.digest else "modified")
    return attrs.evolve(hook, enabled=state.get("enabled") is not False)

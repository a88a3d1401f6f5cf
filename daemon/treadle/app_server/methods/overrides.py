"""The params by which a client changes a thread's settings. Five methods share them."""

import os
from collections.abc import Mapping
from typing import Any, Literal

import attrs
import trio

from treadle.app_server.methods.registry import Call
from treadle_config.errors import SettingsError
from treadle_config.policies import sandbox_policy
from treadle_config.settings import Settings
from treadle_config.tables import merge
from treadle_core.threads.ops import Adjustment
from treadle_core.values.errors import Refusal
from treadle_core.values.items import WIRE_NAME, Json
from treadle_core.values.settings import (
    ApprovalPolicy,
    Mode,
    ReasoningSummary,
    Reviewer,
    SandboxMode,
    SandboxPolicy,
    ThreadSettings,
    WorkspaceWrite,
)

PERMISSION_PROFILES: Mapping[str, SandboxMode] = {
    ":read-only": "read-only",
    ":workspace": "workspace-write",
    ":danger-full-access": "danger-full-access",
}
# Keys of config.toml that are a thread's defaults, and the field of its settings that each sets.
_DEFAULTS = {
    "model": "model",
    "model_provider": "model_provider",
    "model_reasoning_effort": "effort",
    "model_reasoning_summary": "summary",
    "approval_policy": "approval_policy",
    "approvals_reviewer": "approvals_reviewer",
    "sandbox_mode": "sandbox",
}
_OPENING_METHODS = ("thread/start", "thread/resume", "thread/fork")
_AS_GIVEN = (
    *("model", "model_provider", "approval_policy", "approvals_reviewer", "effort", "summary"),
    *("base_instructions", "developer_instructions"),
)


@attrs.frozen(kw_only=True)
class ModeSettings:
    model: str
    effort: str | None = attrs.field(default=None, metadata={WIRE_NAME: "reasoning_effort"})
    instructions: str | None = attrs.field(
        default=None, metadata={WIRE_NAME: "developer_instructions"}
    )


@attrs.frozen(kw_only=True)
class CollaborationMode:
    mode: Mode
    settings: ModeSettings


@attrs.frozen(kw_only=True)
class Environment:
    """Where tools act. Any other is refused, or work meant for it would be done here."""

    environment_id: Literal["local"]
    cwd: str


@attrs.frozen(kw_only=True)
class Overrides:
    """Null leaves a setting as it is."""

    model: str | None = None
    model_provider: str | None = None
    effort: str | None = None
    summary: ReasoningSummary | None = None
    collaboration_mode: CollaborationMode | None = None
    base_instructions: str | None = None
    developer_instructions: str | None = None
    cwd: str | None = None
    environments: tuple[Environment, ...] | None = None
    approval_policy: ApprovalPolicy | None = None
    approvals_reviewer: Reviewer | None = None
    sandbox: SandboxMode | None = None
    sandbox_policy: SandboxPolicy | None = None
    permissions: str | None = None
    runtime_workspace_roots: tuple[str, ...] | None = None
    config: Mapping[str, Json] | None = None


async def for_new_thread(call: Call) -> ThreadSettings:
    given = _given(call)
    defaults = ThreadSettings(cwd=call.cwd, **_defaults(_settings(call, given.config or {})))
    settings = _apply(call, given, defaults)
    if not await trio.to_thread.run_sync(os.path.isdir, settings.cwd):
        raise Refusal(f"Invalid request: `cwd`: {settings.cwd} is not a directory")
    return settings


def adjustment(call: Call) -> Adjustment:
    given = _given(call)
    return lambda settings: _apply(call, given, settings)


def _given(call: Call) -> Overrides:
    """Where a thread is opened, what its client was launched with lies under the request's own."""
    given, client = call.decode(Overrides), call.connection.client
    if client and client.config and call.request.method in _OPENING_METHODS:
        return attrs.evolve(given, config=merge(dict(client.config), dict(given.config or {})))
    return given


def _apply(call: Call, given: Overrides, current: ThreadSettings) -> ThreadSettings:
    changes = _configured(call, given.config or {}, current)
    config = changes.get("config", current.config)
    changes |= {name: value for name in _AS_GIVEN if (value := getattr(given, name)) is not None}
    if mode := given.collaboration_mode:
        changes |= {"mode": mode.mode, "mode_instructions": mode.settings.instructions}
        changes |= {"model": mode.settings.model or current.model, "effort": mode.settings.effort}
    if given.environments is not None:
        changes["has_environment"] = bool(given.environments)
    if given.environments:
        changes["cwd"] = call.absolute(given.environments[0].cwd)
    elif given.cwd is not None:
        changes["cwd"] = call.absolute(given.cwd)
    if sandbox_mode := given.sandbox or _profile(given.permissions):
        changes["sandbox"] = sandbox_policy(sandbox_mode, _settings(call, config))
    if given.sandbox_policy:
        changes["sandbox"] = given.sandbox_policy
    if "sandbox" in changes:
        spelt_out = given.sandbox or given.sandbox_policy
        changes["permission_profile"] = None if spelt_out else given.permissions
    settings = attrs.evolve(current, **changes) if changes else current
    return _with_roots(settings, [call.absolute(r) for r in given.runtime_workspace_roots or ()])


def _configured(call: Call, given: Mapping[str, Json], current: ThreadSettings) -> dict[str, Any]:
    """What a `config` changes. No default that it does not name may loosen a stored thread."""
    unset = [key for key in ("model", "model_provider") if not getattr(current, key)]
    if not (given or unset):
        return {}
    config = {**current.config, **given}
    _settings(call, given)  # for its complaint about a bad value
    chosen = call.daemon.configuration.chosen_by(given)
    named = {key: value for key, value in chosen.items() if value and key in _DEFAULTS}
    defaults = _defaults(_settings(call, config | named))
    changes = {_DEFAULTS[key]: defaults[_DEFAULTS[key]] for key in (*named, *unset)}
    sandbox = changes.get("sandbox", current.sandbox)
    if isinstance(sandbox, WorkspaceWrite) and (options := chosen.get("sandbox_workspace_write")):
        changes["sandbox"] = attrs.evolve(sandbox, **options)
    return changes | {"config": config}


def _with_roots(settings: ThreadSettings, roots: list[str]) -> ThreadSettings:
    sandbox = settings.sandbox
    if not isinstance(sandbox, WorkspaceWrite):
        return settings
    if relative := [root for root in sandbox.writable_roots if not os.path.isabs(root)]:
        raise Refusal(f"Invalid request: `writableRoots`: {relative[0]!r} is not an absolute path")
    new = [root for root in roots if root not in (settings.cwd, *sandbox.writable_roots)]
    sandbox = attrs.evolve(sandbox, writable_roots=(*sandbox.writable_roots, *new))
    return attrs.evolve(settings, sandbox=sandbox)


def _profile(name: str | None) -> SandboxMode | None:
    if name is not None and name not in PERMISSION_PROFILES:
        known = ", ".join(PERMISSION_PROFILES)
        raise Refusal(f"Invalid request: `permissions`: expected one of {known}, not {name!r:.60}")
    return PERMISSION_PROFILES[name] if name else None


def _settings(call: Call, config: Mapping[str, Json]) -> Settings:
    try:
        return call.daemon.configuration.for_thread(config)
    except SettingsError as error:
        raise Refusal(f"Invalid request: {error}") from None


def _defaults(settings: Settings) -> dict[str, Any]:
    values = {field: getattr(settings, key) for key, field in _DEFAULTS.items()}
    return values | {
        "model": settings.model or "",
        "model_provider": settings.model_provider or "",
        "sandbox": sandbox_policy(settings.sandbox_mode, settings),
    }

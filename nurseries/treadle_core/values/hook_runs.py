"""One run of a hook, as clients are shown it. Runs are not stored."""

from typing import Literal, TypeAlias

import attrs

from treadle_core.values.ids import TurnId

RunStatus: TypeAlias = Literal["running", "completed", "failed", "blocked", "stopped"]


@attrs.frozen
class RunEntry:
    kind: Literal["warning", "stop", "feedback", "context", "error"]
    text: str


@attrs.frozen(kw_only=True)
class HookRun:
    id: str
    event_name: str
    handler_type: Literal["command"] = "command"
    execution_mode: Literal["sync"] = "sync"
    scope: Literal["thread", "turn"]
    source: str
    source_path: str
    display_order: int
    status_message: str | None
    status: RunStatus = "running"
    entries: tuple[RunEntry, ...] = ()
    started_at: int  # Unix seconds
    completed_at: int | None = None
    duration_ms: int | None = None


@attrs.frozen(kw_only=True)
class HookStarted:
    turn_id: TurnId
    run: HookRun


@attrs.frozen(kw_only=True)
class HookCompleted:
    turn_id: TurnId
    run: HookRun

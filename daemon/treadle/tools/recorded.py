"""A turn's tools, such that what they do to files is recorded for `diff` and `undo`."""

from collections.abc import Sequence

import attrs

from treadle.tools.context import ToolContext
from treadle_core.ports import ToolSpec
from treadle_core.tasks.resources import Tool, TurnSetup
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.entries import Part, ToolCall

_CHANGE_NO_FILE = frozenset(
    (
        *("read_file", "view_image", "list_mcp_resources", "read_mcp_resource"),
        *("update_plan", "propose_plan", "request_user_input", "request_permissions"),
        *("spawn_agent", "send_input", "wait_agent", "close_agent", "resume_agent"),
        *("create_goal", "get_goal", "update_goal"),
    )
)


def recorded(setup: TurnSetup, context: ToolContext) -> TurnSetup:
    def wrapped(tools: Sequence[Tool]) -> list[Tool]:
        return [_Recorded(tool, context) if _may_write(tool.spec) else tool for tool in tools]

    return attrs.evolve(
        setup, tools=wrapped(setup.tools), unlisted_tools=wrapped(setup.unlisted_tools)
    )


def _may_write(spec: ToolSpec) -> bool:
    return (spec.namespace or "").startswith("mcp__") or spec.name not in _CHANGE_NO_FILE


@attrs.frozen
class _Recorded:
    _tool: Tool
    _context: ToolContext

    @property
    def spec(self) -> ToolSpec:
        return self._tool.spec

    @property
    def runs_alone(self) -> bool:
        return self._tool.runs_alone

    async def run(self, call: ToolCall, turn: ActiveTurn) -> str | tuple[Part, ...]:
        async with self._context.changing_files(turn, call.call_id):
            return await self._tool.run(call, turn)

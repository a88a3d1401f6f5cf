"""When a server's tool needs approval, and getting it. No sandbox holds a server back."""

from collections.abc import Callable, Mapping
from typing import Any

from treadle.sandbox.boundary import is_sandboxed
from treadle.tools import auto_review
from treadle.tools.approvals import BY_THE_USER, Declined
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values import outcomes
from treadle_core.values.entries import ToolCall
from treadle_core.values.items import McpToolCall
from treadle_core.values.outcomes import Outcome
from treadle_core.values.questions import Elicitation
from treadle_core.values.settings import ThreadSettings


def is_read_only(tool: Mapping[str, Any]) -> bool:
    return bool(tool.get("annotations", {}).get("readOnlyHint"))


def needs_approval(tool: Mapping[str, Any], settings: ThreadSettings) -> bool:
    if is_read_only(tool) or settings.approval_policy == "never":
        return False
    return settings.approval_policy == "untrusted" or is_sandboxed(settings.sandbox)


class McpApprovals:
    """Remembers the tools that are allowed for as long as one thread stays loaded."""

    def __init__(self, halt: Callable[[Outcome], None]) -> None:
        self._halt = halt
        self._standing: set[tuple[str, str]] = set()

    async def require(self, item: McpToolCall, call: ToolCall, turn: ActiveTurn) -> None:
        """Return if the call may go ahead, or raise Declined."""
        if (item.server, item.tool) in self._standing:
            return
        if turn.settings.approvals_reviewer != "user":
            action = {"type": "mcpToolCall", "server": item.server, "toolName": item.tool}
            if objection := await auto_review.objection(action, item.id, call, turn):
                raise Declined(objection)
            return
        reply = await turn.ask(_question(item), holding=call)
        if reply.action == "cancel":
            self._halt(outcomes.CANCELLED)
        if reply.action != "accept":
            raise Declined(BY_THE_USER)
        if isinstance(reply.meta, dict) and reply.meta.get("persist") == "session":
            self._standing.add((item.server, item.tool))


def _question(item: McpToolCall) -> Elicitation:
    """The wire has no request for this approval. Clients know it as a marked, empty form."""
    return Elicitation(
        server_name=item.server,
        message=f"Run `{item.tool}` of the MCP server `{item.server}`, outside the sandbox?",
        requested_schema={"type": "object", "properties": {}},
        meta={
            "codex_approval_kind": "mcp_tool_call",
            "persist": "session",
            "tool_params": item.arguments,
        },
    )

"""When a server's tool needs approval, and how that is asked. No sandbox holds a server back."""

from collections.abc import Mapping
from typing import Any

from treadle.sandbox.boundary import is_sandboxed
from treadle.tools.gate import Proposal
from treadle.tools.policy import Ruling
from treadle_core.values.items import McpToolCall
from treadle_core.values.questions import Elicitation
from treadle_core.values.settings import ThreadSettings


def is_read_only(tool: Mapping[str, Any]) -> bool:
    return bool(tool.get("annotations", {}).get("readOnlyHint"))


def ruling_on(tool: Mapping[str, Any], settings: ThreadSettings) -> Ruling:
    if is_read_only(tool) or settings.approval_policy == "never":
        return "run"
    asks = settings.approval_policy == "untrusted" or is_sandboxed(settings.sandbox)
    return "ask" if asks else "run"


def proposal_for(item: McpToolCall) -> Proposal:
    return Proposal(
        item_id=item.id,
        question=_question(item),
        action={"type": "mcpToolCall", "server": item.server, "toolName": item.tool},
        covers={(item.type, item.server, item.tool)},
    )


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

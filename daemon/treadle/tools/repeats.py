"""When two calls and their results count as the same, for the loop guard."""

import contextlib
import json
import re

from treadle.text import codec
from treadle_core.values.entries import Text, ToolCall, ToolResult

# What differs between two runs that did the same: a command's session id, the file in which its
# long output was saved, and how long it took.
_INCIDENTAL = re.compile(
    r"session_id \d+|bytes left out\. [^\n]*"
    r"|\b\d+\.\d+ ?(?:s|secs?|seconds)\b|\b\d+(?:\.\d+)? ?ms\b"
)
_SLEEPS = re.compile(r"(?<![\w-])sleep +(?:\$|[\d.]*[1-9])")


def fingerprint(call: ToolCall, result: ToolResult) -> str | None:
    """None for a call that waited on purpose, as honest polling does."""
    arguments: object = call.arguments
    with contextlib.suppress(codec.DecodeError):
        arguments = codec.loads(call.arguments)
    output = "".join(
        _INCIDENTAL.sub("", part.text) if isinstance(part, Text) else part.url
        for part in result.content
    )
    if isinstance(arguments, dict) and not result.failed and _waited(call.name, arguments, output):
        return None
    return f"{call.namespace} {call.name} {json.dumps(arguments, sort_keys=True)} {output}"


def _waited(tool: str, arguments: dict[str, object], output: str) -> bool:
    match tool:
        case "write_stdin":
            return not arguments.get("chars") and output.startswith("Still running")
        case "wait_agent":
            return '"timed_out":true' in output
        case "exec_command":
            return bool(_SLEEPS.search(str(arguments.get("cmd"))))
    return False

"""The wire's items and questions, as lines for a person to read."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterator, Sequence

from treadle.cli.client import Object
from treadle.cli.layout import one_line
from treadle.cli.terminal import Styled

_SYSTEM_SHELL = re.compile(r"(/usr)?/bin/(ba|da|z)?sh")
_REASON_CHARACTERS = 300
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_STATUS_STYLES = {"active": "green", "systemError": "red", "notLoaded": "dim"}


def short(full_id: str) -> str:
    """The end of an id, since ids made at about the same time begin alike."""
    return full_id[-8:]


def as_typed(command: str) -> str:
    """Without the system's shell around it. Any other program is shown as it will be run."""
    with contextlib.suppress(ValueError):
        shell, option, script = shlex.split(command)
        if _SYSTEM_SHELL.fullmatch(shell) and option in ("-c", "-lc"):
            return script
    return command


def activity(item: Object) -> str | None:
    """What an item of work does, in a few words."""
    match item["type"]:
        case "commandExecution":
            return f"$ {as_typed(item['command'])}"
        case "fileChange":
            return "edit " + ", ".join(change["path"] for change in item["changes"])
        case "mcpToolCall":
            return f"call {item['server']}.{item['tool']}"
        case "dynamicToolCall":
            return f"call {item['tool']}"
        case "collabAgentToolCall":
            return " ".join([item["tool"], *map(short, item["receiverThreadIds"])])
        case "imageView":
            return f"view {item['path']}"
        case "hookPrompt":
            return f"go on, as a hook says: {one_line(item['fragments'][0]['text'])}"
        case "contextCompaction":
            return "compact the context"
    return None


def mishap(item: Object) -> str | None:
    if item.get("exitCode"):
        return f"exit status {item['exitCode']}"
    if item.get("status") not in ("failed", "declined"):
        return None
    said = " ".join(part.get("text", "") for part in item.get("contentItems") or ())
    reason = one_line(said.partition("\n")[0][:_REASON_CHARACTERS])
    return f"{item['status']}: {reason}" if reason else str(item["status"])


def request_lines(question: Object, changes: Sequence[Object] = ()) -> Iterator[Styled]:
    """All that an approval would allow, uncut. `changes` are those of the item it is about."""
    if "command" in question:
        yield Styled(f"run in {one_line(question['cwd'])}:")
        script = as_typed(question["command"])
        yield from (Styled(f"  {line}", "bold") for line in script.split("\n"))
    elif "permissions" in question:
        yield Styled("grant for this turn:")
        yield Styled(f"  {json.dumps(question['permissions'])}", "bold")
    elif "serverName" in question:
        yield Styled(f"answer the MCP server {question['serverName']}:")
        said = "\n".join(filter(None, [question["message"], question.get("url")]))
        yield from (Styled(f"  {line}", "bold") for line in said.split("\n"))
    yield from diff_lines(changes)
    if reason := question.get("reason"):
        yield Styled(f"because: {' '.join(reason.split())}", "dim")


def diff_lines(changes: Sequence[Object]) -> Iterator[Styled]:
    for change in changes:
        moved = f" -> {to}" if (to := change["kind"].get("move_path")) else ""
        yield Styled(one_line(f"{change['kind']['type']} {change['path']}{moved}:"), "bold")
        # A new or a deleted file is given whole, rather than as a diff.
        sign = {"add": "+", "delete": "-"}.get(change["kind"]["type"], "")
        for line in change["diff"].removesuffix("\n").split("\n"):
            yield Styled(f"  {sign}{line}", diff_style(sign or line))


def diff_style(line: str) -> str:
    return _DIFF_STYLES.get(line[:1], "")


def said_in(user_message: Object) -> str:
    return "\n".join(part.get("text", f"[{part['type']}]") for part in user_message["content"])


def gist(question: Object) -> str:
    """What an open request is about, in a few words."""
    if "changes" in question:
        return "edit " + ", ".join(change["path"] for change in question["changes"])
    if "questions" in question:
        return " ".join(prompt["question"] for prompt in question["questions"])
    if "command" in question:
        return f"$ {as_typed(question['command'])}"
    return str(question.get("message") or question.get("tool") or "more permissions")


def status_of(status: Object) -> Styled:
    if flags := status.get("activeFlags"):
        return Styled(", ".join(flags), "yellow")
    return Styled(status["type"], _STATUS_STYLES.get(status["type"], ""))

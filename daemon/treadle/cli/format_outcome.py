"""Where a thread stands, and what it has done and spent, in the few words of a table's cell."""

from treadle.cli import endings, format_items
from treadle.cli.client import Object
from treadle.cli.format_items import short
from treadle.cli.layout import counted
from treadle.cli.terminal import Styled


def word_for(outcome: Object) -> str:
    """`waiting` is for a person; a thread that waits for anything else is `running`."""
    if not outcome["working"]:
        return endings.of_thread(outcome).word
    return "waiting" if (outcome["waitingOn"] or {}).get("request") else "running"


def state_of(outcome: Object) -> Styled:
    if not outcome["working"]:
        return endings.of_thread(outcome).shown
    wait = outcome["waitingOn"] or {}
    if wait.get("request"):
        return Styled(f"needs {'approval' if wait['kind'] == 'approval' else 'answer'}", "yellow")
    return (
        Styled("retrying", "yellow") if wait.get("kind") == "retry" else Styled("running", "blue")
    )


def trouble_of(outcome: Object) -> Styled | None:
    """Why it needs a person, or why it did not succeed."""
    if not outcome["working"]:
        problem = endings.of_thread(outcome).problem
        return Styled(problem, "red") if problem else None
    if request := (outcome["waitingOn"] or {}).get("request"):
        about = format_items.gist(request)
        return Styled(f"request {short(request['id'])} is open: {about}", "yellow")
    return None


def changes_of(summary: Object | None) -> str:
    if not (summary and summary["files"]):
        return "-"
    return f"{counted(summary['files'], 'file')} +{summary['added']:,} -{summary['removed']:,}"


def rounded(count: int) -> str:
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size * 0.9995:
            return f"{count / size:.{1 if count < size * 99.95 else 0}f}{unit}"
    return str(count)

"""How the end of a turn becomes the exit status of `run`, `follow` and `wait`."""

from treadle.cli.client import Object
from treadle.cli.terminal import Failure, Styled, remark

FAILED = 1
LIMIT_MET = 3
INTERRUPTED = 130


def of_turn(turn: Object | None, shell_command: Object | None = None) -> int:
    """`shell_command` is the item of a turn that only ran one."""
    if turn and (error := turn["error"]):
        return LIMIT_MET if is_limit(error) else FAILED
    if turn and turn["status"] == "interrupted":
        return INTERRUPTED
    if shell_command is None or shell_command.get("status") == "completed":
        return 0
    code: int = shell_command.get("exitCode") or FAILED
    return code if 0 < code < 256 else FAILED


def is_limit(error: Object) -> bool:
    return str(error.get("additionalDetails")).startswith("limits.")


def report(turn: Object | None, shell_command: Object | None = None) -> int:
    """The status, once any trouble has been put into words. Raises Failure for an error."""
    status = of_turn(turn, shell_command)
    if turn and turn["error"]:
        raise Failure(turn["error"]["message"], status)
    if turn and turn["status"] == "interrupted":
        remark(Styled("interrupted", "yellow"))
    return status

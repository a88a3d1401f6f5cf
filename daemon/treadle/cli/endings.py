"""How work has ended: in a word, in a sentence, and as the command's exit status."""

from typing import NamedTuple

from treadle.cli.client import Object
from treadle.cli.format_items import short
from treadle.cli.terminal import Failure, Styled, remark

FAILED = 1
LIMIT_MET = 3
INTERRUPTED = 130
_OF_GOAL = {"complete": 0, "budgetLimited": LIMIT_MET, "paused": INTERRUPTED}


class Ending(NamedTuple):
    word: str
    status: int = 0
    problem: str | None = None

    @property
    def shown(self) -> Styled:
        return Styled(self.word, {0: "green", INTERRUPTED: "yellow"}.get(self.status, "red"))

    def report(self) -> int:
        """The status, once any trouble has been put into words. Raises Failure for a problem."""
        if self.problem:
            raise Failure(self.problem, self.status)
        if self.status == INTERRUPTED:
            remark(self.shown)
        return self.status


def of_turn(turn: Object | None, shell_command: Object | None = None) -> Ending:
    """`shell_command` is the item of a turn that only ran one."""
    if turn and (error := turn["error"]):
        cause = error.get("additionalDetails") or ""
        if cause.startswith("limits."):
            return Ending("limited", LIMIT_MET, error["message"])
        word = "looped" if cause == "loop_guard" else turn["status"]
        return Ending(word, FAILED, error["message"])
    if turn and turn["status"] == "interrupted":
        return Ending("interrupted", INTERRUPTED)
    if shell_command and shell_command.get("status") != "completed":
        code: int = shell_command.get("exitCode") or FAILED
        return Ending("failed", code if 0 < code < 256 else FAILED)
    return Ending("completed" if turn or shell_command else "empty")


def of_thread(outcome: Object) -> Ending:
    """Of one that is not at work. A goal decides, unless a turn has been run since its end."""
    last, goal = of_turn(outcome["turn"], outcome["shellCommand"]), outcome.get("goal")
    if goal and goal["status"] != "active":
        word, reason = goal["status"], goal["treadleReason"]
        status = _OF_GOAL.get(word, FAILED)
        if status in (0, INTERRUPTED):
            return Ending(word, status)
        again = how_to_resume_goal(outcome["threadId"])
        why = f": {reason.rstrip('.')}" if reason else ""
        return Ending(word, status, f"the goal is {word}{why}. {again}")
    if last.status == 0 and (goal or outcome.get("queued")):
        return Ending("unfinished", INTERRUPTED)
    return last


def how_to_resume_goal(thread_id: str) -> str:
    return f"`treadle run --thread {short(thread_id)} --goal` sets it going again."

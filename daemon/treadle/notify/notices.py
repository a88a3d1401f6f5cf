"""What the `notify` program is told. Each notice is one JSON object, in Codex's spelling.

`agent-turn-complete` has Codex's members, and one more for a goal's turn. Our own kinds all have a
`title` and a `message`, so that a program can show one without knowing its kind.
"""

import json
from typing import TypeAlias

from treadle_core.threads.thread import Thread
from treadle_core.values import questions
from treadle_core.values.events import Asked
from treadle_core.values.goal import Goal
from treadle_core.values.ids import TurnId
from treadle_core.values.items import CommandExecution, FileChange, Turn, TurnError, UserMessage

Notice: TypeAlias = dict[str, str | list[str] | None]

MAX_BYTES = 120_000  # Linux starts no program with an argument of more than 128 KiB
LABEL_CHARACTERS = 40
_GOAL_ENDINGS = {
    "complete": "has reached its goal",
    "budgetLimited": "met a limit",
    "usageLimited": "met its provider's limit",
    "blocked": "is blocked",
    "paused": "has paused its goal",
}


def turn_complete(thread: Thread, turn: Turn, client: str | None, goal: Goal | None) -> Notice:
    return {
        "type": "agent-turn-complete",
        "thread-id": thread.id,
        "turn-id": turn.id,
        "cwd": thread.settings.cwd,
        **({"client": client} if client else {}),
        "input-messages": [item.text for item in turn.items if isinstance(item, UserMessage)],
        "last-assistant-message": turn.answer.text if turn.answer else None,
        **({"goal-status": goal.status} if goal else {}),
    }


def is_models_turn(turn: Turn) -> bool:
    """Rather than one that only ran a command of the user's."""
    return not turn.items or not all(
        isinstance(item, CommandExecution) and item.source == "userShell" for item in turn.items
    )


def failure(thread: Thread, turn_id: TurnId, error: TurnError) -> Notice:
    cause = error.additional_details or ""
    if cause.startswith("limits."):
        notice = _own("limit-reached", thread, turn_id, "met a limit", error.message)
        return notice | {"limit": cause}
    is_loop = cause == "loop_guard"
    what = "was stopped in a loop" if is_loop else "failed"
    notice = _own("agent-turn-failed", thread, turn_id, what, error.message)
    return notice | {"reason": "loop" if is_loop else "error"}


def goal_ended(thread: Thread, goal: Goal, turn: Turn | None) -> Notice:
    message = goal.reason or (turn.answer.text if turn and turn.answer else goal.objective)
    what = _GOAL_ENDINGS[goal.status]
    notice = _own("goal-ended", thread, turn.id if turn else None, what, message)
    return notice | {"goal-status": goal.status, "objective": goal.objective}


def question(thread: Thread, asked: Asked) -> Notice:
    kind, what = "approval-requested", "waits for approval"
    if asked.question.kind == "userInput":
        kind, what = "input-requested", "has a question"
    notice = _own(kind, thread, asked.turn_id, what, _gist(thread, asked))
    return notice | {"request-id": asked.request_id}


def encoded(notice: Notice) -> str:
    """With its texts cut as far as it takes for it to fit into one argument."""
    characters = MAX_BYTES
    while len(text := json.dumps(_cut(notice, characters))) > MAX_BYTES:
        characters //= 2
    return text


def _cut(notice: Notice, characters: int) -> Notice:
    def cut(text: str) -> str:
        return text if len(text) <= characters else f"{text[:characters]}…"

    return {
        name: list(map(cut, value[-characters:]))
        if isinstance(value, list)
        else value and cut(value)
        for name, value in notice.items()
    }


def _own(kind: str, thread: Thread, turn_id: TurnId | None, what: str, message: str) -> Notice:
    # A person knows a sub-agent by the thread that they gave the work to.
    *_, root = thread.lineage()
    label = " ".join((root.info.name or root.info.preview).split())[:LABEL_CHARACTERS]
    return {
        "type": kind,
        "thread-id": thread.id,
        "thread-name": root.info.name,
        "turn-id": turn_id,
        "cwd": thread.settings.cwd,
        "title": f"{label or root.id[-8:]} {what}",
        "message": message,
    }


def _gist(thread: Thread, asked: Asked) -> str:
    match asked.question:
        case questions.CommandApproval(command=command):
            return f"run {command}"
        case questions.PatchApproval(item_id=item_id):
            items = thread.pump.live.turn(asked.turn_id).items
            edits = (each for each in items if isinstance(each, FileChange) and each.id == item_id)
            return "edit " + ", ".join(change.path for each in edits for change in each.changes)
        case questions.UserInputRequest(questions=prompts):
            return " ".join(prompt.question for prompt in prompts)
        case questions.Elicitation(server_name=server, message=message):
            return f"{server}: {message}"
    return getattr(asked.question, "reason", None) or "grant more permissions"

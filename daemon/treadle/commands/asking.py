"""Putting a turn's questions to the person at the terminal."""

import sys
from collections.abc import Generator, Sequence

from treadle.commands.client import Object
from treadle.commands.terminal import Styled, remark, write
from treadle.commands.wording import request_lines

# Is sent each line that is typed, and returns the reply. None is a denial, whatever was asked.
Interview = Generator[None, str, Object | None]

_DECISIONS = {"y": "accept", "yes": "accept", "a": "acceptForSession", "always": "acceptForSession"}


def interview(question: Object, changes: Sequence[Object]) -> Interview:
    if "questions" in question:
        answers = {}
        for prompt in question["questions"]:
            answers[prompt["id"]] = {"answers": (yield from _choose(prompt))}
        return {"answers": answers}

    remark(Styled("The agent asks to", "yellow"))
    for line in request_lines(question, changes):
        remark("  ", line)
    if (question.get("requestedSchema") or {}).get("required"):
        remark("This form needs a client that can fill it in, so it is declined.")
        return None
    _prompt("Allow? [y]es, [a]lways in this thread, [N]o: ")
    if (decision := _DECISIONS.get((yield).strip().lower())) is None:
        return None
    if "permissions" in question:
        scope = "turn" if decision == "accept" else "session"
        return {"permissions": question["permissions"], "scope": scope}
    if "serverName" in question:
        return {"action": "accept", "content": {}}
    return {"decision": decision}


def _choose(prompt: Object) -> Generator[None, str, list[str]]:
    remark(Styled(prompt["question"], "yellow"))
    options = {str(number): each for number, each in enumerate(prompt["options"] or (), 1)}
    for number, option in options.items():
        remark(f"  {number}. {option['label']}  ", Styled(option["description"], "dim"))
    _prompt("A number, or your own answer: " if options else "Your answer: ")
    typed = (yield).strip()
    return [options[typed]["label"] if typed in options else typed] if typed else []


def _prompt(text: str) -> None:
    write(Styled(text, "bold"), to=sys.stderr)

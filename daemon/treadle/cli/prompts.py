"""Putting a turn's questions to the person at the terminal."""

import os
import sys
import termios
from collections.abc import Generator, Sequence

from treadle.cli.client import Client, Object
from treadle.cli.format_items import request_lines
from treadle.cli.terminal import Styled, remark, write

STDIN = 0
MAX_TYPED_BYTES = 4096  # all that a terminal lets into one line

# Is sent each line that is typed, and returns the reply. None is a denial, whatever was asked.
Interview = Generator[None, str, Object | None]

_DECISIONS = {"y": "accept", "yes": "accept", "a": "acceptForSession", "always": "acceptForSession"}


class Questions:
    """Those that reach the client while it follows a turn, asked one at a time."""

    def __init__(self, client: Client, turn_id: str) -> None:
        self._client = client
        self._turn_id = turn_id
        self._began_turn = False  # rather than joined one that another client is attending to
        self._patches: dict[str, list[Object]] = {}
        self._open: dict[str, Object] = {}  # the first is on the screen
        self._interview: Interview | None = None

    @property
    def awaits_typing(self) -> bool:
        return self._interview is not None

    def take(self, request: Object) -> None:
        if request["method"] == "item/tool/call":
            return  # for the client that brought the tool
        if os.isatty(STDIN) and sys.stderr.isatty():
            self._open[request["id"]] = request["params"]
            self._ask_next()
        elif self._began_turn:
            remark(Styled("declined a request: there is no terminal to ask on", "yellow"))
            self._reply(request["id"], None)
        else:
            remark(Styled("the turn waits for an answer; see `treadle approvals`", "yellow"))

    def notice(self, method: str, params: Object) -> None:
        if method == "turn/started" and params["turn"]["id"] == self._turn_id:
            self._began_turn = True
        elif method == "item/started" and params["item"]["type"] == "fileChange":
            self._patches[params["item"]["id"]] = params["item"]["changes"]
        elif method == "serverRequest/resolved":
            self._withdraw(params["requestId"])

    def read_answer(self) -> None:
        self._advance(os.read(STDIN, MAX_TYPED_BYTES).decode(errors="replace"))

    def _ask_next(self) -> None:
        if self._open and not self._interview:
            question = next(iter(self._open.values()))
            # What was typed before the question showed cannot be an answer to it.
            termios.tcflush(STDIN, termios.TCIFLUSH)
            changes = self._patches.get(question.get("itemId", ""), ())
            self._interview = _interview(question, changes)
            self._advance(None)

    def _advance(self, typed: str | None) -> None:
        assert self._interview
        try:
            next(self._interview) if typed is None else self._interview.send(typed)
        except StopIteration as done:
            del self._open[request_id := next(iter(self._open))]
            self._interview = None
            self._reply(request_id, done.value)
            self._ask_next()

    def _withdraw(self, request_id: str) -> None:
        if request_id == next(iter(self._open), None):
            remark(Styled("(no longer open)", "dim"))
            self._interview = None
        self._open.pop(request_id, None)
        self._ask_next()

    def _reply(self, request_id: str, result: Object | None) -> None:
        if result is None:
            self._client.call("treadle/answer", request=request_id, approve=False)
        else:
            self._client.send(id=request_id, result=result)


def _interview(question: Object, changes: Sequence[Object]) -> Interview:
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

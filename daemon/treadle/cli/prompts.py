"""Putting a turn's questions to the person at the terminal."""

import contextlib
import errno
import os
import sys
import termios
from collections.abc import Callable, Generator, Sequence

from treadle.cli import terminal
from treadle.cli.client import Client, Object
from treadle.cli.format_items import gist, request_lines
from treadle.cli.terminal import Failure, Styled, remark, write

STDIN = 0
MAX_TYPED_BYTES = 4096  # all that a terminal lets into one line
# Settled at the start, so that a terminal which is closed later is not taken for none at all.
HAD_TERMINAL = os.isatty(STDIN) and sys.stderr.isatty()

# Is sent each line that is typed, and returns the reply. None is a denial, whatever was asked.
Interview = Generator[None, str, Object | None]

_DECISIONS = {"y": "accept", "yes": "accept", "a": "acceptForSession", "always": "acceptForSession"}


class Questions:
    """Those that reach the client while it follows a thread, asked one at a time.

    With no terminal, those of the client's own turn are denied, and any others are left open.
    """

    def __init__(
        self,
        client: Client,
        end_line: Callable[[], None],
        own_turn_id: str | None = None,
        *,
        may_ask: bool = True,
    ) -> None:
        self._client = client
        self._end_line = end_line
        self._turn_id = own_turn_id
        self._has_terminal = may_ask and HAD_TERMINAL
        self._attends = False  # rather than has joined work that another client is attending to
        self._open: dict[str, Object] = {}  # the first is on the screen
        self._interview: Interview | None = None

    @property
    def awaits_typing(self) -> bool:
        return self._interview is not None

    def attend(self) -> None:
        """From here on, the work is the client's own."""
        self._attends = True

    def take(self, request: Object) -> None:
        if request["method"] == "item/tool/call":
            return  # for the client that brought the tool
        self._end_line()
        question = request["params"]
        if request["method"] == "item/fileChange/requestApproval":
            # The patch is in an item, which may have started before this client came.
            waiting = self._client.call("treadle/approvals")["approvals"]
            question = next((each for each in waiting if each["id"] == request["id"]), None)
            if question is None:
                return
        if self._has_terminal:
            self._open[request["id"]] = question
            self._ask_next()
        elif self._attends:
            remark(Styled(f"declined, as there is nobody to ask: {gist(question)}", "yellow"))
            self._deny(request["id"], unattended=True)
        else:
            remark(Styled("the turn waits for an answer; see `treadle approvals`", "yellow"))

    def notice(self, method: str, params: Object) -> None:
        if method == "turn/started" and params["turn"]["id"] == self._turn_id:
            self.attend()
        elif method == "serverRequest/resolved":
            self._withdraw(params["requestId"])

    def read_answer(self) -> None:
        typed = os.read(STDIN, MAX_TYPED_BYTES)
        _require_terminal()  # closing it ends the input too, and that is not a No
        # A line's end was echoed, but not that of Ctrl-D.
        terminal.note_line_ended() if typed.endswith(b"\n") else remark()
        self._advance(typed.decode(errors="replace"))

    def _ask_next(self) -> None:
        if self._open and not self._interview:
            question = next(iter(self._open.values()))
            _require_terminal()
            # What was typed before the question showed cannot be an answer to it.
            termios.tcflush(STDIN, termios.TCIFLUSH)
            self._interview = _interview(question, question.get("changes", ()))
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
            self._deny(request_id, unattended=False)
        else:
            self._client.send(id=request_id, result=result)

    def _deny(self, request_id: str, *, unattended: bool) -> None:
        with contextlib.suppress(Failure):  # it was answered elsewhere a moment ago
            self._client.call(
                "treadle/answer", request=request_id, approve=False, unattended=unattended
            )


def _require_terminal() -> None:
    if not os.isatty(STDIN):
        raise OSError(errno.EIO, "the terminal was closed")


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

"""`treadle run`: one turn, with its answer on standard output and all else on standard error."""

import argparse
import contextlib
import os
import signal
import socket
import sys
import termios
from collections.abc import Iterator

from treadle.commands import asking, wording
from treadle.commands.client import Client, Object, own_surroundings
from treadle.commands.dialling import NoDaemon, dial
from treadle.commands.terminal import Failure, Styled, remark, say_json, write

INTERRUPTED_STATUS = 130
STDIN = 0
MAX_TYPED_BYTES = 4096  # all that a terminal lets into one line


def run(arguments: argparse.Namespace) -> int:
    if (arguments.prompt is None) == (arguments.shell is None):
        raise Failure("give either a PROMPT or --shell CMD")
    if not (arguments.prompt or arguments.shell or "").strip():
        raise Failure("there is nothing to run: the text is empty")
    surroundings = own_surroundings(arguments.config)
    with _some_daemon(arguments) as daemon:
        client = Client(daemon, **surroundings)
        if arguments.thread is None:
            opened = client.call("thread/start")
        else:
            found = client.call("treadle/resolve", thread=arguments.thread)
            opened = client.call("thread/resume", threadId=found["threadId"], excludeTurns=True)
        remark(Styled(f"thread {opened['thread']['id']}", "dim"))
        turn = _Turn(client, opened["thread"]["id"], as_json=arguments.json)
        with _interrupts() as interrupts:
            turn.start(arguments.prompt, arguments.shell)
            return turn.follow(interrupts)


@contextlib.contextmanager
def _some_daemon(arguments: argparse.Namespace) -> Iterator[socket.socket]:
    with contextlib.ExitStack() as stack:
        try:
            daemon = stack.enter_context(dial(arguments.connect, arguments.ws_token_file))
        except NoDaemon:
            if arguments.connect:
                raise
            from treadle.commands.embedded import embedded_daemon  # slow to import

            daemon = stack.enter_context(embedded_daemon(arguments.config))
        yield daemon


@contextlib.contextmanager
def _interrupts() -> Iterator[int]:
    """A descriptor that the first Ctrl-C makes readable. A second one ends the command at once."""
    reading, writing = os.pipe()

    def note(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.write(writing, b"!")

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield reading
    finally:
        signal.signal(signal.SIGINT, previous)
        os.close(reading)
        os.close(writing)


class _Turn:
    def __init__(self, client: Client, thread_id: str, *, as_json: bool) -> None:
        self._client = client
        self._thread_id = thread_id
        self._as_json = as_json
        self._turn_id: str | None = None  # a shell command's is learnt from its events
        self._is_shell = False
        self._shell_item: Object | None = None
        self._patches: dict[str, list[Object]] = {}
        self._streamed: set[str] = set()
        self._mid_line = False
        self._questions: dict[str, Object] = {}  # the first is on the screen
        self._interview: asking.Interview | None = None

    def start(self, prompt: str | None, shell: str | None) -> None:
        self._is_shell = shell is not None
        if self._is_shell:
            self._client.call("thread/shellCommand", threadId=self._thread_id, command=shell)
        else:
            said = [{"type": "text", "text": prompt}]
            started = self._client.call("turn/start", threadId=self._thread_id, input=said)
            self._turn_id = started["turn"]["id"]

    def follow(self, interrupts: int) -> int:
        """Returns the exit status."""
        try:
            while True:
                others = [interrupts, STDIN] if self._interview else [interrupts]
                message = self._client.next_message(unless_readable=others)
                if message == interrupts:
                    os.read(interrupts, 1)
                    self._interrupt()
                elif isinstance(message, int):
                    self._advance(os.read(STDIN, MAX_TYPED_BYTES).decode(errors="replace"))
                elif "id" in message:
                    self._take_question(message)
                elif (status := self._take_notification(message)) is not None:
                    return status
        except BrokenPipeError:
            self._interrupt()  # as in `treadle run --shell yes | head`, which must come to an end
            raise
        finally:
            self._end_line()

    def _interrupt(self) -> None:
        with contextlib.suppress(Failure):  # it has just ended by itself
            self._client.call("treadle/interrupt", thread=self._thread_id)

    # Notifications

    def _take_notification(self, message: Object) -> int | None:
        method, params = message["method"], message["params"]
        about = params.get("threadId") or params.get("thread", {}).get("id")
        is_ours = about == self._thread_id
        if method.startswith("thread/") and not is_ours:
            return None  # sent to every client
        if self._as_json:
            say_json(message)
        else:
            self._show(method, params, "" if is_ours else f"[{wording.short(about or '')}] ")
        item = params.get("item") or {}
        if method == "item/started" and item["type"] == "fileChange":
            self._patches[item["id"]] = item["changes"]
        elif method == "serverRequest/resolved":
            self._withdraw(params["requestId"])
        elif self._is_shell and is_ours and item.get("source") == "userShell":
            if self._shell_item is None or self._shell_item["id"] == item["id"]:
                self._shell_item, self._turn_id = item, params["turnId"]
        elif method == "turn/completed" and is_ours:
            turn = params["turn"]
            return self._exit_status(turn) if turn["id"] == self._turn_id else None
        elif method == "turn/started" and is_ours and self._is_shell and not self._shell_item:
            self._turn_id = params["turn"]["id"]
        return None

    def _show(self, method: str, params: Object, speaker: str) -> None:
        item = params.get("item") or {}
        wanted = (
            "item/commandExecution/outputDelta" if self._is_shell else "item/agentMessage/delta"
        )
        if method == wanted and not speaker:
            self._streamed.add(params["itemId"])
            self._put(params["delta"])
        elif (
            method == "item/completed" and item["type"] in ("agentMessage", "plan") and not speaker
        ):
            self._put("" if item["id"] in self._streamed else item["text"])
            self._end_line()
        elif item.get("source") == "userShell" and self._is_shell:
            if method == "item/completed" and item["id"] not in self._streamed:
                self._put(item["aggregatedOutput"] or "")
        elif method == "item/started" and (doing := wording.activity(item)):
            self._remark(Styled(speaker + doing, "cyan"))
        elif method == "item/completed" and (mishap := wording.mishap(item)):
            self._remark(Styled(f"{speaker}  {mishap}", "red"))
        elif method == "warning":
            self._remark(Styled(speaker + params["message"], "yellow"))
        elif method == "error" and params["willRetry"]:
            self._remark(Styled(speaker + params["error"]["message"], "yellow"))

    def _exit_status(self, turn: Object) -> int:
        if turn["error"]:
            raise Failure(turn["error"]["message"])
        if turn["status"] == "interrupted":
            self._remark(Styled("interrupted", "yellow"))
            return INTERRUPTED_STATUS
        if self._shell_item and self._shell_item["status"] != "completed":
            code = self._shell_item["exitCode"] or 1
            return code if 0 < code < 256 else 1
        return 0

    def _put(self, text: str) -> None:
        if text:
            write(text)
            self._mid_line = not text.endswith("\n")

    def _end_line(self) -> None:
        if self._mid_line and (sys.stdout.isatty() or not self._is_shell):
            self._put("\n")

    def _remark(self, line: Styled) -> None:
        self._end_line()
        remark(line)

    # Questions

    def _take_question(self, message: Object) -> None:
        if message["method"] == "item/tool/call":
            return  # for the client that brought the tool
        if os.isatty(STDIN) and sys.stderr.isatty():
            self._questions[message["id"]] = message["params"]
            self._ask_next()
        else:
            self._remark(Styled("declined a request: there is no terminal to ask on", "yellow"))
            self._reply(message["id"], None)

    def _ask_next(self) -> None:
        if self._questions and not self._interview:
            question = next(iter(self._questions.values()))
            self._end_line()
            # What was typed before the question showed cannot be an answer to it.
            termios.tcflush(STDIN, termios.TCIFLUSH)
            changes = self._patches.get(question.get("itemId", ""), ())
            self._interview = asking.interview(question, changes)
            self._advance(None)

    def _advance(self, typed: str | None) -> None:
        assert self._interview
        try:
            next(self._interview) if typed is None else self._interview.send(typed)
        except StopIteration as done:
            del self._questions[request_id := next(iter(self._questions))]
            self._interview = None
            self._reply(request_id, done.value)
            self._ask_next()

    def _withdraw(self, request_id: str) -> None:
        if request_id == next(iter(self._questions), None):
            remark(Styled("(no longer open)", "dim"))
            self._interview = None
        self._questions.pop(request_id, None)
        self._ask_next()

    def _reply(self, request_id: str, result: Object | None) -> None:
        if result is None:
            self._client.call("treadle/answer", request=request_id, approve=False)
        else:
            self._client.send(id=request_id, result=result)

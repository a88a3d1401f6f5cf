"""`treadle run`: one turn, with its answer on standard output and all else on standard error."""

import argparse
import contextlib
import os
import signal
import socket
import sys
from collections.abc import Iterator

from treadle.cli import format_items
from treadle.cli.client import Client, Object, own_surroundings
from treadle.cli.connect import NoDaemon, dial
from treadle.cli.prompts import STDIN, Questions
from treadle.cli.terminal import Failure, Styled, remark, say_json, write

INTERRUPTED_STATUS = 130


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
            opened = client.call(
                "thread/resume", threadId=found["threadId"], excludeTurns=True, treadleInsist=True
            )
        remark(Styled(f"thread {opened['thread']['id']}", "dim"))
        with _interrupts() as interrupts:
            watch = _Watch(client, opened["thread"]["id"], interrupts, as_json=arguments.json)
            try:
                if arguments.shell is None:
                    return _run_prompt(watch, arguments.prompt)
                return _run_shell(watch, arguments.shell)
            except BrokenPipeError:
                watch.interrupt()  # as in `treadle run --shell yes | head`, which must end
                raise


@contextlib.contextmanager
def _some_daemon(arguments: argparse.Namespace) -> Iterator[socket.socket]:
    with contextlib.ExitStack() as stack:
        try:
            daemon = stack.enter_context(dial(arguments.connect, arguments.ws_token_file))
        except NoDaemon:
            if arguments.connect:
                raise
            from treadle.cli.embedded import embedded_daemon  # slow to import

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


class _Watch:
    """One thread's notifications, and the screen on which they are shown."""

    def __init__(self, client: Client, thread_id: str, interrupts: int, *, as_json: bool) -> None:
        self.client = client
        self.thread_id = thread_id
        self.was_interrupted = False
        self._interrupts = interrupts
        self._as_json = as_json
        self._mid_line = False

    def notifications(self, questions: Questions | None = None) -> Iterator[tuple[str, Object]]:
        """Its sub-agents' too. Meanwhile Ctrl-C is obeyed, and any `questions` are attended to."""
        while True:
            keyboard = [STDIN] if questions and questions.awaits_typing else []
            message = self.client.next_message(unless_readable=[self._interrupts, *keyboard])
            if message == self._interrupts:
                os.read(self._interrupts, 1)
                self.interrupt()
            elif isinstance(message, int):
                assert questions
                questions.read_answer()
            elif "id" in message:
                if questions:
                    self.end_line()
                    questions.take(message)
            # Notifications of the first kind are sent to every client.
            elif not message["method"].startswith("thread/") or not self.speaker(message["params"]):
                if self._as_json:
                    say_json(message)
                yield message["method"], message["params"]

    def speaker(self, params: Object) -> str:
        """What marks a line as another thread's. Empty for this one."""
        about = params.get("threadId") or params.get("thread", {}).get("id") or ""
        return "" if about == self.thread_id else f"[{format_items.short(about)}] "

    def interrupt(self) -> None:
        with contextlib.suppress(Failure):  # it has just ended by itself
            self.client.call("treadle/interrupt", thread=self.thread_id)
            self.was_interrupted = True

    def put(self, text: str) -> None:
        if text and not self._as_json:
            write(text)
            self._mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._mid_line:
            self.put("\n")

    def remark(self, text: str, style: str) -> None:
        if not self._as_json:
            self.end_line()
            remark(Styled(text, style))


def _run_prompt(watch: _Watch, prompt: str) -> int:
    said = [{"type": "text", "text": prompt}]
    turn_id = watch.client.call("turn/start", threadId=watch.thread_id, input=said)["turn"]["id"]
    questions, streamed = Questions(watch.client, turn_id), set[str]()
    notifications = watch.notifications(questions)
    try:
        while True:
            method, params = next(notifications)
            # The prompt may have waited behind a review, whose report is not its answer.
            if watch.speaker(params) or params.get("turnId") in (None, turn_id):
                _show(watch, method, params, streamed)
            questions.notice(method, params)
            if method == "turn/completed" and params["turn"]["id"] == turn_id:
                return _exit_status(watch, params["turn"])
    finally:
        watch.end_line()


def _show(watch: _Watch, method: str, params: Object, streamed: set[str]) -> None:
    item, speaker = params.get("item") or {}, watch.speaker(params)
    if method == "item/agentMessage/delta" and not speaker:
        streamed.add(params["itemId"])
        watch.put(params["delta"])
    elif method == "item/completed" and item["type"] in ("agentMessage", "plan") and not speaker:
        watch.put("" if item["id"] in streamed else item["text"])
        watch.end_line()
    elif method == "item/started" and (doing := format_items.activity(item)):
        watch.remark(speaker + doing, "cyan")
    elif method == "item/completed" and (mishap := format_items.mishap(item)):
        watch.remark(f"{speaker}  {mishap}", "red")
    elif method == "warning":
        watch.remark(speaker + params["message"], "yellow")
    elif method == "error" and params["willRetry"]:
        watch.remark(speaker + params["error"]["message"], "yellow")


def _run_shell(watch: _Watch, command: str) -> int:
    """On a busy thread the command runs beside the turn, whose doings are not its business."""
    watch.client.call("thread/shellCommand", threadId=watch.thread_id, command=command)
    own_turn_id, ours, streamed = None, Object(), False
    notifications = (each for each in watch.notifications() if not watch.speaker(each[1]))
    try:
        while True:
            method, params = next(notifications)
            item = params.get("item") or {}
            if method == "turn/started":
                own_turn_id = params["turn"]["id"]
            elif method == "item/started" and item.get("source") == "userShell":
                ours = ours or item
            elif method == "item/commandExecution/outputDelta":
                if params["itemId"] == ours.get("id"):
                    streamed = True
                    watch.put(params["delta"])
            elif method == "item/completed" and item["id"] == ours.get("id"):
                ours = item
                watch.put("" if streamed else item["aggregatedOutput"] or "")
                # A turn of its own is seen to its end, which is when all of it is stored.
                if params["turnId"] != own_turn_id and not watch.was_interrupted:
                    return _command_status(ours)
            elif method == "turn/completed" and (ours or params["turn"]["id"] == own_turn_id):
                return _exit_status(watch, params["turn"]) or _command_status(ours)
    finally:
        if sys.stdout.isatty():
            watch.end_line()


def _exit_status(watch: _Watch, turn: Object) -> int:
    if turn["error"]:
        raise Failure(turn["error"]["message"])
    if turn["status"] == "interrupted":
        watch.remark("interrupted", "yellow")
        return INTERRUPTED_STATUS
    return 0


def _command_status(item: Object) -> int:
    if item.get("status") == "completed":
        return 0
    code: int = item.get("exitCode") or 1
    return code if 0 < code < 256 else 1

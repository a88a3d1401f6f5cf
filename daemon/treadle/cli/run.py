"""`treadle run`: gives a thread work. Answers go to standard output, and all else to stderr."""

import argparse
import contextlib
import signal
import sys
import time
from collections.abc import Callable, Iterator

from treadle.cli import endings, inputs, streaming, task, terminal, turns
from treadle.cli.client import Client, Object
from treadle.cli.format_items import short
from treadle.cli.prompts import Questions
from treadle.cli.screen import Screen
from treadle.cli.task import Task
from treadle.cli.terminal import Failure, Styled, remark, say, say_json
from treadle.cli.watch import TICK, Watch


def run(arguments: argparse.Namespace) -> int:
    if arguments.detach:
        with _warning_of_unread_input(arguments):
            thread_id = detach(arguments)
        say_json({"threadId": thread_id}) if arguments.json else say(thread_id)
        return 0
    work = task.read(arguments)
    attend = _ATTEND[work.kind]
    if arguments.output_schema is not None:
        from treadle.cli.structured import Asking  # slow to import

        attend = Asking(arguments.output_schema, prints=not arguments.json).attend
    with _opened(arguments) as (client, thread_id):
        remark(Styled(f"thread {thread_id}", "dim"))
        watch = Watch(client, thread_id)
        screen = Screen(watch, as_json=arguments.json, answers=not arguments.output_schema)
        with _warning_of_unread_input(arguments):
            if work.kind == "queue":
                return attend(watch, screen, work)
            with watch.interrupting_on(signal.SIGINT):
                return attend(watch, screen, work)


def detach(
    arguments: argparse.Namespace, claim: Callable[[str], None] = lambda thread_id: None
) -> str:
    """Returns the thread's id once the work is on disk. `claim` is given it before work begins."""
    work = task.read(arguments)
    with _opened(arguments) as (client, thread_id):
        claim(thread_id)
        task.submit(client, thread_id, work)
    return thread_id


@contextlib.contextmanager
def _opened(arguments: argparse.Namespace) -> Iterator[tuple[Client, str]]:
    turns.set_flags(arguments, model=arguments.model, sandbox_mode=arguments.sandbox)
    leaves = arguments.detach
    with turns.connected(arguments, may_ask=not leaves, must_outlive=leaves) as client:
        thread = arguments.thread
        if arguments.last:
            thread = turns.latest_thread(client, arguments.cd or ".")
        thread_id = turns.open_thread(client, arguments, thread)["thread"]["id"]
        with turns.undone_if_refused(client, arguments, thread_id):
            if arguments.name is not None:
                turns.name_thread(client, thread_id, arguments.name)
            yield client, thread_id


def _run_prompt(watch: Watch, screen: Screen, work: Task) -> int:
    turn_id = task.submit(watch.client, watch.thread_id, work)
    assert turn_id is not None
    if status := endings.of_turn(turns.see_through(watch, turn_id, screen).turn).report():
        return status
    return _stay(watch, screen) if watch.has_goal or watch.has_queue else 0


def _run_goal(watch: Watch, screen: Screen, work: Task) -> int:
    task.submit(watch.client, watch.thread_id, work)
    return _stay(watch, screen, attends=True)


def _stay(watch: Watch, screen: Screen, *, attends: bool = False) -> int:
    leftovers = turns.Leftovers(watch)
    questions = Questions(watch.client, screen.end_line)
    if attends:
        questions.attend()
    ending = endings.of_thread(streaming.to_the_end(watch, screen, questions, leftovers.observe))
    if ending.status == endings.LIMIT_MET:
        leftovers.stop()
    return ending.report()


def _run_queued(watch: Watch, screen: Screen, work: Task) -> int:
    """Until its own turn begins, the thread's work is others', and Ctrl-C leaves that alone."""
    client, thread_id = watch.client, watch.thread_id
    mark = task.submit(client, thread_id, work)
    try:
        turn_id = _turn_of_queued(watch, screen, mark)
    except KeyboardInterrupt:
        remark(f"The prompt stays queued; see `treadle follow {short(thread_id)}`.")
        raise
    with watch.interrupting_on(signal.SIGINT):
        ended = turns.see_through(watch, turn_id, screen, has_begun=True)
        if status := endings.of_turn(ended.turn).report():
            return status
        return _stay(watch, screen) if watch.has_goal else 0


def _turn_of_queued(watch: Watch, screen: Screen, mark: str | None) -> str:
    if watch.outcome()["queued"]:
        screen.remark("queued, behind the work that the thread has", "dim")
    notifications = watch.notifications(Questions(watch.client, screen.end_line))
    while True:
        method, params = next(notifications)
        screen.hear(method, params)
        if method == "item/started" and params["item"].get("clientId") == mark:
            return str(params["turnId"])
        if method == TICK and not (watch.outcome()["working"] or watch.client.has_unread):
            problem = "the thread stopped before this prompt's turn came"
            raise Failure(f"{problem}; see `treadle explain {short(watch.thread_id)}`")


def _run_shell(watch: Watch, screen: Screen, work: Task) -> int:
    """On a busy thread the command runs beside the turn, whose doings are not its business."""
    began = time.monotonic()
    task.submit(watch.client, watch.thread_id, work)
    own_turn_id, turn, ours, streamed = None, None, Object(), False
    for method, params in watch.notifications():
        screen.hear(method, params)
        item = params.get("item") or {}
        if watch.speaker(params):
            continue
        if method == "turn/started":
            own_turn_id = params["turn"]["id"]
        elif method == "item/started" and item.get("source") == "userShell":
            ours = ours or item
        elif method == "item/commandExecution/outputDelta" and params["itemId"] == ours.get("id"):
            streamed = True
            screen.put(params["delta"])
        elif method == "item/completed" and item["id"] == ours.get("id"):
            ours = item
            screen.put("" if streamed else item["aggregatedOutput"] or "")
            # A turn of its own is seen to its end, which is when all of it is stored.
            if params["turnId"] != own_turn_id and not watch.was_interrupted:
                break
        elif method == "turn/completed" and (ours or params["turn"]["id"] == own_turn_id):
            turn = params["turn"]
            break
    if sys.stdout.isatty():
        screen.end_line()
    status, seconds = endings.of_turn(turn, ours).report(), work.limits.get("timeout")
    if status and seconds and time.monotonic() - began >= seconds:
        raise Failure("the run has met its limit, --timeout", endings.LIMIT_MET)
    return status


_ATTEND: dict[str, Callable[[Watch, Screen, Task], int]] = {
    "prompt": _run_prompt,
    "goal": _run_goal,
    "queue": _run_queued,
    "shell": _run_shell,
}


@contextlib.contextmanager
def _warning_of_unread_input(arguments: argparse.Namespace) -> Iterator[None]:
    def warn() -> None:
        if inputs.has_unread_input():
            hint = "" if arguments.shell else "; give --stdin to add it to the prompt"
            terminal.warn_once(f"standard input has data, which is not read{hint}")

    warn()
    yield
    warn()  # whatever writes to the pipe may have been slow to start

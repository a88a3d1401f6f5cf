"""`treadle run`: one turn, with its answer on standard output and all else on standard error."""

import argparse
import contextlib
import json
import signal
import sys
import time
from collections.abc import Callable, Iterator

from treadle.cli import exit_status, inputs, terminal, turns
from treadle.cli.client import Object
from treadle.cli.screen import Screen
from treadle.cli.terminal import Failure, Styled, remark, say
from treadle.cli.watch import Watch

SCHEMA_ATTEMPTS = 3
_LIMITS = {
    "timeout": "turnSecs",
    "max_steps": "turnSteps",
    "max_tokens": "turnTokens",
    "max_cost": "turnCostUsd",
}
_NEED_A_MODEL = ("stdin", "image", "output_schema", "max_steps", "max_tokens", "max_cost")


def run(arguments: argparse.Namespace) -> int:
    work = _work_for(arguments)
    if arguments.name is not None and not arguments.name.strip():
        raise Failure("--name needs a name that is not blank")
    turns.set_flags(arguments, model=arguments.model, sandbox_mode=arguments.sandbox)
    with turns.connected(arguments) as client:
        thread = arguments.thread
        if arguments.last:
            thread = turns.latest_thread(client, arguments.cd or ".")
        thread_id = turns.open_thread(client, arguments, thread)["thread"]["id"]
        if arguments.name is not None:
            client.call("thread/name/set", threadId=thread_id, name=arguments.name)
        remark(Styled(f"thread {thread_id}", "dim"))
        watch = Watch(client, thread_id)
        screen = Screen(watch, as_json=arguments.json, answers=not arguments.output_schema)
        with _warning_of_unread_input(arguments), watch.interrupting_on(signal.SIGINT):
            return work(watch, screen)


def _work_for(arguments: argparse.Namespace) -> Callable[[Watch, Screen], int]:
    """All that can be wrong with the input is found here, before there is a thread."""
    prompt, command = arguments.prompt, arguments.shell
    if (prompt is None and not arguments.stdin) == (command is None):
        raise Failure("give either a PROMPT or --shell CMD")
    if command is not None:
        if not command.strip():
            raise Failure("there is nothing to run: the text is empty")
        if needless := [name for name in _NEED_A_MODEL if getattr(arguments, name)]:
            raise Failure(f"{_option(needless[0])} is for a PROMPT, and cannot go with --shell")
        return lambda watch, screen: _run_shell(watch, screen, command, arguments.timeout)
    if prompt == "-" or arguments.stdin:
        prompt = inputs.prompt_with_input(prompt)
    said = inputs.turn_input(prompt, arguments.image)
    limits = {name: value for name in _LIMITS if (value := getattr(arguments, name))}
    if arguments.output_schema is not None:
        return _asking_for_json(arguments, said, limits)
    return lambda watch, screen: exit_status.report(_take_turn(watch, screen, said, limits).turn)


def _take_turn(
    watch: Watch, screen: Screen, said: list[Object], limits: dict[str, float], **params: object
) -> turns.Ended:
    if limits:
        params["treadleLimits"] = {_LIMITS[name]: value for name, value in limits.items()}
    started = watch.client.call("turn/start", threadId=watch.thread_id, input=said, **params)
    return turns.see_through(watch, started["turn"]["id"], screen)


def _asking_for_json(
    arguments: argparse.Namespace, first_said: list[Object], first_limits: dict[str, float]
) -> Callable[[Watch, Screen], int]:
    from treadle.cli.structured import Checker, Misfit  # slow to import

    schema = inputs.read_schema(arguments.output_schema)
    checker = Checker(schema, arguments.output_schema)

    def ask(watch: Watch, screen: Screen) -> int:
        said, limits, attempts = first_said, first_limits, 0
        while True:
            began, attempts = time.monotonic(), attempts + 1
            turn, answer = _take_turn(watch, screen, said, limits, outputSchema=schema)
            if status := exit_status.report(turn):
                return status
            try:
                text = checker.fitting(answer)
            except Misfit as misfit:
                problem = f"does not fit the schema: {misfit}"
            else:
                if not arguments.json:
                    say(terminal.harmless_json(text))
                return 0
            if attempts == SCHEMA_ATTEMPTS:
                raise Failure(f"after {attempts} attempts, the answer still {problem}")
            screen.remark(f"the answer {problem}; asking again", "yellow")
            limits = _left_after(watch, turn["id"], time.monotonic() - began, limits)
            again = f"Your answer {problem}\nAnswer again, with only JSON that fits this schema:"
            said = [{"type": "text", "text": f"{again}\n{json.dumps(schema)}"}]

    return ask


def _left_after(
    watch: Watch, turn_id: str, seconds: float, limits: dict[str, float]
) -> dict[str, float]:
    """The limits are the run's, however many turns it takes."""
    if not limits:
        return {}
    spent = watch.client.call("treadle/turnCost", threadId=watch.thread_id, turnId=turn_id)
    used = {
        "timeout": seconds,
        "max_steps": spent["responses"],
        "max_tokens": spent["tokens"]["totalTokens"],
        "max_cost": spent["pricedCostUsd"],
    }
    left = {name: limit - used[name] for name, limit in limits.items()}
    if met := [name for name in left if left[name] <= 0]:
        raise Failure(f"the run has met its limit, {_option(met[0])}", exit_status.LIMIT_MET)
    return left


def _run_shell(watch: Watch, screen: Screen, command: str, seconds: float | None) -> int:
    """On a busy thread the command runs beside the turn, whose doings are not its business."""
    timeout_ms = seconds and max(round(seconds * 1000), 1)
    began = time.monotonic()
    watch.client.call(
        "thread/shellCommand", threadId=watch.thread_id, command=command, timeoutMs=timeout_ms
    )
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
    status = exit_status.report(turn, ours)
    if status and seconds and time.monotonic() - began >= seconds:
        raise Failure("the run has met its limit, --timeout", exit_status.LIMIT_MET)
    return status


@contextlib.contextmanager
def _warning_of_unread_input(arguments: argparse.Namespace) -> Iterator[None]:
    def warn() -> None:
        if inputs.has_unread_input():
            hint = "" if arguments.shell else "; give --stdin to add it to the prompt"
            terminal.warn_once(f"standard input has data, which is not read{hint}")

    warn()
    yield
    warn()  # whatever writes to the pipe may have been slow to start


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"

"""What `run` hands to a thread: read from the command line, checked, and submitted."""

import argparse
import os
from collections.abc import Mapping
from typing import Literal, NamedTuple

from treadle.cli import inputs
from treadle.cli.client import Client, Object
from treadle.cli.terminal import Failure, remark

_LIMITS = {
    "timeout": "turnSecs",
    "max_steps": "turnSteps",
    "max_tokens": "turnTokens",
    "max_cost": "turnCostUsd",
}
_CANNOT_GO_WITH = {
    "shell": (
        *("stdin", "image", "output_schema", "goal", "queue"),
        *("max_steps", "max_tokens", "max_cost"),
    ),
    "goal": ("image", "output_schema", "queue"),
    "queue": ("output_schema", *_LIMITS),
    "worktree": ("thread", "last"),
    "detach": ("output_schema",),  # the command itself checks the answer
}


class Task(NamedTuple):
    kind: Literal["prompt", "goal", "queue", "shell"]
    text: str | None  # None only to go on with the goal that a thread has
    said: list[Object]
    limits: Mapping[str, float]  # by the names of their options


def read(arguments: argparse.Namespace) -> Task:
    """All that can be wrong with the input is found here, before there is a thread."""
    _check_options(arguments)
    prompt, has_thread = arguments.prompt, arguments.thread or arguments.last
    limits = {name: value for name in _LIMITS if (value := getattr(arguments, name))}
    has_prompt = prompt is not None or arguments.stdin
    if arguments.goal and has_thread and not has_prompt:
        return Task("goal", None, [], limits)
    if has_prompt == (arguments.shell is not None):
        raise Failure("give either a PROMPT or --shell CMD")
    if arguments.shell is not None:
        if not arguments.shell.strip():
            raise Failure("there is nothing to run: the text is empty")
        return Task("shell", arguments.shell, [], limits)
    if prompt == "-" or arguments.stdin:
        prompt = inputs.prompt_with_input(prompt)
    said = inputs.turn_input(prompt, arguments.image)
    if arguments.goal:
        _check_objective(prompt)
        return Task("goal", prompt, said, limits)
    return Task("queue" if arguments.queue else "prompt", prompt, said, limits)


def _check_options(arguments: argparse.Namespace) -> None:
    for chosen, others in _CANNOT_GO_WITH.items():
        if getattr(arguments, chosen) and (clash := [n for n in others if getattr(arguments, n)]):
            raise Failure(f"{option(clash[0])} cannot go with {option(chosen)}")
    if arguments.queue and not (arguments.thread or arguments.last):
        raise Failure("--queue needs a thread; name one with --thread THREAD, or give --last")
    if arguments.name is not None and not arguments.name.strip():
        raise Failure("--name needs a name that is not blank")


def _check_objective(text: str) -> None:
    from treadle_core.values.agenda import MAX_OBJECTIVE_CHARACTERS  # slow to import

    if (length := len(text.strip())) > MAX_OBJECTIVE_CHARACTERS:
        raise Failure(
            f"the goal has {length} characters, and the limit is {MAX_OBJECTIVE_CHARACTERS}; "
            "put the details in a file, and name that in the goal"
        )


def option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def submit(client: Client, thread_id: str, task: Task, **params: object) -> str | None:
    """Returns once it is on disk: with a prompt's turn id, or the client id of queued input."""
    params["threadId"] = thread_id
    if task.limits and task.kind != "shell":
        params["treadleLimits"] = {_LIMITS[name]: value for name, value in task.limits.items()}
    match task.kind:
        case "prompt":
            return str(client.call("turn/start", input=task.said, **params)["turn"]["id"])
        case "queue":
            return _enqueue(client, thread_id, task)
        case "goal":
            if task.text is not None:  # a new objective alone would keep the old goal's usage
                params["treadleReplace"] = True
            elif client.call("thread/goal/get", threadId=thread_id)["goal"] is None:
                raise Failure("the thread has no goal to go on with; give one as the PROMPT")
            client.call("thread/goal/set", objective=task.text, status="active", **params)
        case "shell":
            seconds = task.limits.get("timeout")
            timeout_ms = seconds and max(round(seconds * 1000), 1)
            client.call("thread/shellCommand", command=task.text, timeoutMs=timeout_ms, **params)
    return None


def _enqueue(client: Client, thread_id: str, task: Task) -> str:
    mark = os.urandom(16).hex()
    client.call("thread/queue/add", threadId=thread_id, input=task.said, clientUserMessageId=mark)
    outcome = client.call("treadle/outcome", thread=thread_id)
    if outcome["queued"] and not outcome["working"]:
        remark("The queue was held, and now goes on.")
        client.call("thread/queue/start", threadId=thread_id)
    return mark

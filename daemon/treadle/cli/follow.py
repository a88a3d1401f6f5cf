"""`treadle follow` and `treadle wait`: staying with work that was started elsewhere."""

import argparse
import time
from collections.abc import Sequence

from treadle.cli import exit_status, format_items, terminal
from treadle.cli.client import Client, Object
from treadle.cli.daemons import connect_or_embed
from treadle.cli.format_items import short
from treadle.cli.layout import one_line
from treadle.cli.prompts import Questions
from treadle.cli.screen import Screen
from treadle.cli.terminal import Styled, remark, say, say_json
from treadle.cli.watch import TICK, TICK_SECONDS, Watch, show_wait

_STATUS_CHANGED = "thread/status/changed"


def follow(arguments: argparse.Namespace) -> int:
    with connect_or_embed(arguments, only_reads=True) as client:
        outcome = _outcome(client, arguments.thread)
        watch = Watch(client, outcome["threadId"])
        screen = Screen(watch, as_json=arguments.json)
        shown: set[str] = set()

        def catch_up(method: str, **params: object) -> None:
            thread = client.call(method, threadId=watch.thread_id, **params)["thread"]
            if arguments.json:
                say_json({"thread": thread})
            _replay(thread["turns"], screen, shown)

        try:
            # Only a thread at work is resumed, since resuming another can set it going.
            if outcome["working"] and not outcome["ownerPid"]:
                catch_up("thread/resume")
                outcome = _stream(watch, screen)
            else:
                catch_up("thread/read", includeTurns=True)
                if outcome["working"]:
                    process = f"the treadle process with id {outcome['ownerPid']}"
                    screen.remark(f"It runs in {process}; the rest follows at its end.", "dim")
                    (outcome,) = _until_done(client, [outcome])
                    catch_up("thread/read", includeTurns=True)
        finally:
            screen.end_line()
    return exit_status.report(outcome["turn"], outcome["shellCommand"])


def wait(arguments: argparse.Namespace) -> int:
    with connect_or_embed(arguments, only_reads=True) as client:
        outcomes = _until_done(client, [_outcome(client, each) for each in arguments.threads])
    endings = [
        {
            "id": each["threadId"],
            "status": each["turn"] and each["turn"]["status"],
            "error": each["turn"] and each["turn"]["error"],
            "exitStatus": exit_status.of_turn(each["turn"], each["shellCommand"]),
        }
        for each in outcomes
    ]
    if arguments.json:
        say_json({"threads": endings})
    else:
        for ending in endings:
            style = "red" if ending["exitStatus"] else "green"
            status = Styled(ending["status"] or "has no turn", style)
            say(Styled(short(ending["id"]), "cyan"), " ", status)
            if ending["error"]:
                remark(f"treadle: {ending['error']['message']}")
    return next((int(ending["exitStatus"]) for ending in endings if ending["exitStatus"]), 0)


def _outcome(client: Client, thread: str) -> Object:
    return client.call("treadle/outcome", thread=thread)


def _replay(turns: Sequence[Object], screen: Screen, shown: set[str]) -> None:
    for turn in turns:
        for item in turn["items"]:
            is_running = turn["status"] == "inProgress"
            if item["id"] in shown:
                continue
            shown.add(item["id"])
            screen.begin(item)
            if item["type"] == "userMessage":
                _show_prompt(item, screen)
            elif item["type"] == "agentMessage" and is_running:
                screen.stream(item["id"], item["text"])  # more of it may follow
            elif item.get("status") != "inProgress":
                screen.end(item)
                _show_shell_output(item, screen)


def _stream(watch: Watch, screen: Screen) -> Object:
    """Returns the thread's outcome."""
    client = watch.client
    notifications = watch.notifications(Questions(client, screen.end_line))
    outcome = _outcome(client, watch.thread_id)
    while outcome["working"] or client.has_unread:
        method, params = next(notifications)
        screen.hear(method, params)
        screen.show(method, params)
        if method == "item/completed" and not watch.speaker(params):
            if params["item"]["type"] == "userMessage":
                _show_prompt(params["item"], screen)
            _show_shell_output(params["item"], screen)
        if method in (TICK, "turn/started", "turn/completed"):
            outcome = _outcome(client, watch.thread_id)
    return outcome


def _show_prompt(item: Object, screen: Screen) -> None:
    for line in format_items.said_in(item).split("\n"):
        screen.remark(f"> {line}", "bold")


def _show_shell_output(item: Object, screen: Screen) -> None:
    if item.get("source") == "userShell":
        screen.put(item["aggregatedOutput"] or "")


def _until_done(client: Client, outcomes: list[Object]) -> list[Object]:
    told: set[str] = set()
    try:
        while busy := [each for each in outcomes if each["working"]]:
            for each in busy:
                request = each["waitingOn"] and each["waitingOn"]["request"]
                if request and request["id"] not in told:
                    told.add(request["id"])
                    thread, about = short(each["threadId"]), one_line(format_items.gist(request))
                    remark(Styled(f"{thread} waits for an answer to: {about}", "yellow"))
                    remark(f"Give it with `treadle follow {thread}`, or see `treadle approvals`.")
            show_wait(busy[0], f"{short(busy[0]['threadId'])} is ")
            _await_change(client, {each["threadId"] for each in busy})
            outcomes = [_outcome(client, each["threadId"]) for each in outcomes]
    finally:
        terminal.show_passing("")
    return outcomes


def _await_change(client: Client, thread_ids: set[str]) -> None:
    """Or a second, since no notification tells of a thread in another process."""
    deadline = time.monotonic() + TICK_SECONDS
    while isinstance(message := client.next_message(until=deadline), dict):
        if message["method"] == _STATUS_CHANGED and message["params"]["threadId"] in thread_ids:
            return

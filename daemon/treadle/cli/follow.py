"""`treadle follow` and `treadle wait`: staying with work that was started elsewhere."""

import argparse
import time
from collections.abc import Sequence

from treadle.cli import endings, format_items, streaming, terminal
from treadle.cli.client import Client, Object
from treadle.cli.connect import Lost
from treadle.cli.daemons import connect_or_embed, reconnect
from treadle.cli.format_items import short
from treadle.cli.layout import one_line
from treadle.cli.prompts import Questions
from treadle.cli.screen import Screen
from treadle.cli.terminal import Styled, remark, say, say_json
from treadle.cli.watch import TICK_SECONDS, Watch, show_wait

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
                outcome = streaming.to_the_end(watch, screen, Questions(client, screen.end_line))
            else:
                catch_up("thread/read", includeTurns=True)
                if outcome["working"]:
                    process = f"the treadle process with id {outcome['ownerPid']}"
                    screen.remark(f"It runs in {process}; the rest follows at its end.", "dim")
                    (outcome,) = _until_done(client, [outcome])
                    catch_up("thread/read", includeTurns=True)
        finally:
            screen.end_line()
    return endings.of_thread(outcome).report()


def wait(arguments: argparse.Namespace) -> int:
    outcomes = _outcomes_across_restarts(arguments)
    ended = [(each, endings.of_thread(each)) for each in outcomes]
    if arguments.json:
        say_json({"threads": [_as_json(outcome, ending) for outcome, ending in ended]})
    else:
        for outcome, ending in ended:
            say(Styled(short(outcome["threadId"]), "cyan"), " ", ending.shown)
            if ending.problem:
                remark(f"treadle: {ending.problem}")
    return next((ending.status for _, ending in ended if ending.status), 0)


def _outcomes_across_restarts(arguments: argparse.Namespace) -> list[Object]:
    """The work may go on in the next daemon, so the end of this one is not the end of the wait."""
    threads = arguments.threads
    connecting = connect_or_embed(arguments, only_reads=True)
    while True:
        outcomes = None
        try:
            with connecting as client:
                outcomes = [_outcome(client, each) for each in threads]
                threads = [each["threadId"] for each in outcomes]
                return _until_done(client, outcomes)
        except Lost:
            if outcomes is None:
                raise
            remark(Styled("The daemon has gone; waiting for the next one.", "yellow"))
            connecting = reconnect(arguments)


def _as_json(outcome: Object, ending: endings.Ending) -> Object:
    turn = outcome["turn"]
    return {
        "id": outcome["threadId"],
        "outcome": ending.word,
        "status": turn and turn["status"],
        "error": turn and turn["error"],
        "exitStatus": ending.status,
    }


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
            if item["type"] == "agentMessage" and is_running:
                screen.stream(item["id"], item["text"])  # more of it may follow
            elif item.get("status") != "inProgress":
                screen.end(item)
                streaming.show_users_part(item, screen)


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

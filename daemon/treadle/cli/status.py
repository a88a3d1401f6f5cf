"""`treadle status`: the loaded threads, what each waits for, and why it is loaded."""

import argparse
import collections
import shutil
import sys
import time

from treadle.cli import format_items
from treadle.cli.client import Object, connect
from treadle.cli.format_items import short
from treadle.cli.layout import counted, duration, paragraph, screen_width, table, tree
from treadle.cli.terminal import Piece, Styled, clear_screen, say, say_json

WATCH_INTERVAL_SECONDS = 1
HEADING_LINES = 6  # above the rows, at most
WIDTH_FOR_TITLES = 100  # on a narrower screen they would crowd out the answers
_HEADINGS = ("THREAD", "STATUS", "WAITING FOR", "SINCE", "LOADED BECAUSE", "TITLE")


def status(arguments: argparse.Namespace) -> None:
    with connect(arguments) as client:
        while True:
            report = client.call("treadle/status")
            if arguments.json:
                say_json(report)
            elif arguments.watch and sys.stdout.isatty():
                clear_screen()
                _draw(report, max_rows=max(shutil.get_terminal_size().lines - HEADING_LINES, 1))
            else:
                _draw(report)
            if not arguments.watch:
                return
            client.forget_unread()
            time.sleep(WATCH_INTERVAL_SECONDS)


def _draw(report: Object, max_rows: int | None = None) -> None:
    threads = report["threads"]
    running = sum(thread["status"]["type"] == "active" for thread in threads)
    waiting = sum(bool(thread["status"].get("activeFlags")) for thread in threads)
    say(
        Styled(f"treadle {report['version']}", "bold"),
        f", pid {report['pid']}: {len(threads)} loaded, {running} running, {waiting} waiting "
        f"for you, {counted(report['clients'], 'client')}",
    )
    if report["drain"]:
        paragraph(Styled(drain_sentence(report["drain"]), "yellow"), indent="")
    if report["storeFailure"]:
        paragraph(Styled(f"History cannot be saved: {report['storeFailure']}", "red"), indent="")
    if not threads:
        return
    children = collections.defaultdict(list)
    loaded = {thread["id"] for thread in threads}
    # Those at work come first, where a long list cannot push them out of sight.
    for thread in sorted(threads, key=lambda thread: thread["status"]["type"] == "idle"):
        children[thread["parentId"] if thread["parentId"] in loaded else None].append(thread)
    say()
    columns = len(_HEADINGS) if screen_width() >= WIDTH_FOR_TITLES else -1
    table(
        _HEADINGS[:columns],
        [
            _row(branch, thread, report["now"])[:columns]
            for branch, thread in tree(children[None], lambda thread: children[thread["id"]])
        ][:max_rows],
    )
    commands: list[list[Piece]] = [
        [
            Styled(short(thread["id"]), "cyan"),
            duration(report["now"] - each["since"]),
            f"$ {format_items.as_typed(each['command'])}",
        ]
        for thread in threads
        for each in thread.get("backgroundCommands", ())  # a daemon may be older than this command
    ]
    agendas = [_agenda_row(each) for each in threads if each.get("goal") or each.get("queued")]
    room = None if max_rows is None else max_rows - len(threads)
    for headings, rows in (
        (("THREAD", "QUEUED", "GOAL", "OBJECTIVE"), agendas),
        (("THREAD", "SINCE", "BACKGROUND COMMAND"), commands),
    ):
        if shown := rows[: None if room is None else max(room - 2, 0)]:
            say()
            table(headings, shown)
            room = room and room - len(shown) - 2


def _agenda_row(thread: Object) -> list[Piece]:
    goal = thread["goal"] or {"status": "-", "objective": "-"}
    queued = f"{thread['queued']}, held" if thread["queueHeld"] else str(thread["queued"])
    return [Styled(short(thread["id"]), "cyan"), queued, goal["status"], goal["objective"]]


def _row(branch: str, thread: Object, now: float) -> list[Piece]:
    wait, because = thread["waitingOn"], thread["loadedBecause"]
    if thread["unloadAt"] and because.startswith("the unload delay"):
        because = f"unloads in {duration(thread['unloadAt'] - now)}"
    return [
        Styled(branch + short(thread["id"]), "cyan"),
        format_items.status_of(thread["status"]),
        awaited(wait) if wait else "-",
        duration(now - wait["since"]) if wait else "-",
        because,
        Styled(thread["title"] or "-", "dim"),
    ]


def awaited(wait: Object) -> str:
    if request := wait["request"]:
        return f"{wait['kind']} {short(request['id'])}: {format_items.gist(request)}"
    if wait["kind"] == "agents":
        return "agents " + ", ".join(map(short, wait["subject"].split(", ")))
    if wait["kind"] == "command":
        return f"command $ {format_items.as_typed(wait['detail'])}"
    return f"{wait['kind']} {wait['detail'] or wait['subject']}"


def drain_sentence(drain: Object) -> str:
    holders = ", ".join(
        f"turn {short(turn['turnId'] or 'to come')} of thread {short(turn['threadId'])}"
        for turn in drain["turns"]
    )
    return (
        f"Draining, with {duration(drain['secondsLeft'])} left. Held by: {holders or 'nothing'}. "
        "To stop sooner, answer or interrupt them, or send a second SIGTERM."
    )

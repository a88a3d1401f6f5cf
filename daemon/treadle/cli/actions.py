"""The commands that answer requests, stop threads and reload the settings."""

import argparse
import time

from treadle.cli import format_items
from treadle.cli.client import Object, connect
from treadle.cli.format_items import short
from treadle.cli.layout import counted, duration
from treadle.cli.terminal import Styled, say, say_json, warn_once


def approvals(arguments: argparse.Namespace) -> None:
    with connect(arguments) as client:
        report = client.call("treadle/approvals")
    if arguments.json:
        say_json(report)
        return
    # No table: what is to be approved must be shown whole.
    for question in report["approvals"]:
        waited = duration(time.time() - question["startedAtMs"] / 1000)
        origin = f"  thread {short(question['threadId'])} has waited {waited} to"
        say(Styled(short(question["id"]), "yellow"), origin)
        for line in format_items.request_lines(question, question.get("changes", ())):
            say("  ", line)
        say()
    if report["approvals"]:
        say("Answer with `treadle approve ID` or `treadle deny ID`.")
    else:
        say("Nothing is waiting for approval.")


def approve(arguments: argparse.Namespace) -> None:
    if done := _call(arguments, "treadle/answer", request=arguments.request, approve=True):
        say(f"Approved {short(done['id'])} in thread {short(done['threadId'])}.")


def deny(arguments: argparse.Namespace) -> None:
    if done := _call(arguments, "treadle/answer", request=arguments.request, approve=False):
        say(f"Denied {short(done['id'])} in thread {short(done['threadId'])}.")


def interrupt(arguments: argparse.Namespace) -> None:
    if done := _call(arguments, "treadle/interrupt", thread=arguments.thread):
        turns = counted(len(done["turnIds"]), "turn")
        paused = ", and paused its goal" if done.get("goalPaused") else ""
        say(f"Interrupted {turns} in thread {short(done['threadId'])}{paused}.")


def unload(arguments: argparse.Namespace) -> None:
    if done := _call(arguments, "treadle/unload", thread=arguments.thread):
        say(f"Unloaded thread {short(done['threadId'])}.")


def reload(arguments: argparse.Namespace) -> None:
    if done := _call(arguments, "treadle/reload"):
        for warning in done["warnings"]:
            warn_once(warning)
        say("The daemon has read its settings again.")


def _call(arguments: argparse.Namespace, method: str, **params: object) -> Object | None:
    """The result, unless it has been printed as JSON."""
    with connect(arguments) as client:
        result = client.call(method, **params)
    if arguments.json:
        say_json(result)
    return None if arguments.json else result

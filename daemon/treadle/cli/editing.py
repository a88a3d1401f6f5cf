"""The commands that rename, fork and archive a thread. None needs a running daemon."""

import argparse

from treadle.cli.client import Object
from treadle.cli.daemons import connect_or_embed
from treadle.cli.format_items import short
from treadle.cli.terminal import say, say_json


def rename(arguments: argparse.Namespace) -> None:
    name = arguments.name.strip()
    thread_id, _ = _call(arguments, "thread/name/set", name=name)
    if arguments.json:
        say_json({"threadId": thread_id, "name": name})
    else:
        say(f"Thread {short(thread_id)} is now called {name}.")


def fork(arguments: argparse.Namespace) -> None:
    """Prints the new id alone, for a script to keep."""
    _, opened = _call(arguments, "thread/fork", excludeTurns=True)
    if arguments.json:
        say_json({"threadId": opened["thread"]["id"], "thread": opened["thread"]})
    else:
        say(opened["thread"]["id"])


def archive(arguments: argparse.Namespace) -> None:
    thread_id, _ = _call(arguments, "thread/archive")
    if arguments.json:
        say_json({"threadId": thread_id})
    else:
        say(f"Archived thread {short(thread_id)}; `treadle unarchive` brings it back.")


def unarchive(arguments: argparse.Namespace) -> None:
    thread_id, _ = _call(arguments, "thread/unarchive")
    if arguments.json:
        say_json({"threadId": thread_id})
    else:
        say(f"Thread {short(thread_id)} is back among the others.")


def _call(arguments: argparse.Namespace, method: str, **params: object) -> tuple[str, Object]:
    with connect_or_embed(arguments) as client:
        thread_id = client.call("treadle/resolve", thread=arguments.thread)["threadId"]
        return thread_id, client.call(method, threadId=thread_id, **params)

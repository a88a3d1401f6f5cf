"""`treadle threads`: how each thread stands, and what it has changed and spent."""

import argparse
import os
import time

from treadle.cli import format_items, format_outcome, inputs, quantities
from treadle.cli.client import Object
from treadle.cli.daemons import connect_or_embed
from treadle.cli.format_cost import cost_of
from treadle.cli.format_items import short
from treadle.cli.layout import duration, screen_width, table
from treadle.cli.terminal import Failure, Piece, Styled, say, say_json

WIDTH_FOR_PLACES = 130  # on a narrower screen, a status and a directory would crowd out the rest
WIDTH_FOR_TIMES = 100


def threads(arguments: argparse.Namespace) -> None:
    found, more = pages(
        arguments,
        "treadle/threads",
        within=inputs.absolute(".") if arguments.here else None,
        sinceMs=quantities.ms_before_now(arguments.since),
    )
    is_narrowed = arguments.here or arguments.since is not None
    if any("standing" not in thread for thread in found):
        raise Failure("the daemon is older than this command; restart it")
    if arguments.json:
        outcomes = (format_outcome.word_for(thread["standing"]) for thread in found)
        listed = [each | {"outcome": word} for each, word in zip(found, outcomes, strict=True)]
        say_json({"threads": listed, "more": more})
    elif found or more:
        _draw(arguments, found, is_narrowed)
        if more:
            say(Styled("There are older ones; -n lists more.", "dim"))
    elif is_narrowed:
        here, since = " here" * arguments.here, " in that time" * (arguments.since is not None)
        say(f"No thread has been at work{here}{since}.")
    else:
        say('No thread is stored yet. Start one with `treadle run "PROMPT"`.')


def _draw(arguments: argparse.Namespace, found: list[Object], is_narrowed: bool) -> None:
    if not found:
        return
    rows, width = [_cells(thread) for thread in found], screen_width()
    hidden = {
        "STATUS": is_narrowed or width < WIDTH_FOR_PLACES,
        "NAME": not any(thread["name"] for thread in found),
        "UPDATED": width < WIDTH_FOR_TIMES,
        "DIRECTORY": arguments.here or width < WIDTH_FOR_PLACES,
    }
    headings = [heading for heading in rows[0] if not hidden.get(heading)]
    table(headings, [[row[heading] for heading in headings] for row in rows])
    troubles: list[list[Piece]] = [
        [Styled(thread["name"] or short(thread["id"]), "cyan"), trouble]
        for thread in found
        if (is_narrowed or thread["standing"]["working"]) and not thread["parentThreadId"]
        if (trouble := format_outcome.trouble_of(thread["standing"]))
    ]
    if troubles:
        say()
        table((), troubles)


def _cells(thread: Object) -> dict[str, Piece]:
    spent = thread["spent"]
    return {
        "THREAD": Styled(short(thread["id"]), "cyan"),
        "STATUS": format_items.status_of(thread["status"]),
        "NAME": Styled(thread["name"] or "-", "bold"),
        "OUTCOME": format_outcome.state_of(thread["standing"]),
        "CHANGES": format_outcome.changes_of(thread["changes"]),
        "TOKENS": format_outcome.rounded(spent["tokens"]["totalTokens"]),
        "COST": cost_of(spent) if spent["responses"] else "-",
        "UPDATED": _age(thread),
        "DIRECTORY": _directory(thread),
        "TITLE": _origin(thread) + thread["preview"],
    }


def heading_of(thread: Object) -> None:
    title = _origin(thread) + (thread["name"] or thread["preview"])
    named, status = Styled(short(thread["id"]), "cyan"), format_items.status_of(thread["status"])
    table((), [[named, status, _age(thread), _directory(thread), title]])


def _age(thread: Object) -> str:
    return f"{duration(time.time() - thread['updatedAt'])} ago"


def _directory(thread: Object) -> str:
    cwd, home = str(thread["cwd"]), os.path.expanduser("~").rstrip("/")
    return f"~{cwd.removeprefix(home)}" if home and f"{cwd}/".startswith(f"{home}/") else cwd


def _origin(thread: Object) -> str:
    return f"(agent of {short(parent)}) " if (parent := thread["parentThreadId"]) else ""


def pages(
    arguments: argparse.Namespace, method: str, **params: object
) -> tuple[list[Object], bool]:
    """As many threads as were asked for, and whether there are more."""
    found: list[Object] = []
    cursor, more = None, True
    with connect_or_embed(arguments, only_reads=True) as client:
        while more and len(found) < arguments.limit:
            page = client.call(method, limit=arguments.limit - len(found), cursor=cursor, **params)
            found += page["threads"]
            more = (cursor := page["nextCursor"]) is not None
    return found, more

"""`treadle search` and `show`: what was said and done. Neither needs a running daemon."""

import argparse
import collections
import math
import re
import sys

from treadle.cli import format_cost, format_items, overview
from treadle.cli.client import Object
from treadle.cli.daemons import connect_or_embed
from treadle.cli.format_items import short
from treadle.cli.layout import clock, counted, duration, paragraph, table
from treadle.cli.terminal import Piece, Styled, remark, say, say_json

OUTPUT_LINES_SHOWN = 5
TIMELINE_COLUMNS = 40
_TURN_STYLES = {"completed": "green", "failed": "red"}


def search(arguments: argparse.Namespace) -> None:
    words = arguments.terms
    found, more = overview.pages(
        arguments, "treadle/search", words=words, archived=arguments.archived
    )
    if arguments.json:
        say_json({"threads": found, "more": more})
        return
    pattern = re.compile(f"({'|'.join(re.escape(word.strip()) for word in words)})", re.IGNORECASE)
    for thread in found:
        overview.heading_of(thread)
        for line in thread["matches"]:
            # Splitting on a group leaves the hits at the odd places.
            parts = enumerate(pattern.split(line["text"]))
            marked = (Styled(part, "yellow" if place % 2 else "") for place, part in parts)
            say(Styled(f"  {line['speaker']:5}  ", "dim"), *marked)
        say()
    if more:
        say(Styled("There are older ones; -n lists more.", "dim"))
    elif not found:
        remark("No thread has all of those words.")


def show(arguments: argparse.Namespace) -> None:
    with connect_or_embed(arguments, only_reads=True) as client:
        report = client.call("treadle/show", thread=arguments.thread)
    if arguments.json:
        say_json(report)
        return
    thread = report["thread"]
    say("Thread ", Styled(thread["id"], "cyan"), " is ", format_items.status_of(thread["status"]))
    facts = [thread["name"], thread["cwd"], thread["model"]]
    paragraph(Styled(", ".join(filter(None, facts)), "dim"), indent="")
    ledger = report.get("ledger") or {"turns": {}}  # an older daemon keeps none
    if ledger["turns"]:
        paragraph(Styled(f"In all: {format_cost.summary_of(ledger['total'])}", "dim"), indent="")
    for turn in thread["turns"]:
        _show_turn(turn, report["timelines"].get(turn["id"], {}), ledger["turns"].get(turn["id"]))


def _show_turn(turn: Object, timeline: Object, spent: Object | None) -> None:
    facts = [f" at {clock(turn['startedAt'])}" if turn["startedAt"] else ""]
    total_ms = timeline["endedAtMs"] - timeline["startedAtMs"] if timeline.get("endedAtMs") else 0
    facts += [duration(total_ms / 1000)] if total_ms else []
    if (tokens := (spent or timeline).get("tokens")) and tokens["totalTokens"]:
        facts.append(
            f"{counted(tokens['inputTokens'], 'token')} in, {tokens['outputTokens']:,} out"
        )
    facts += [f"cost {format_cost.cost_of(spent)}"] if spent else []
    status = Styled(turn["status"], _TURN_STYLES.get(turn["status"], "yellow"))
    say("\n", Styled(f"Turn {short(turn['id'])}", "bold"), ", ".join(facts), ": ", status)
    for item in turn["items"]:
        _show_item(item)
    if turn["error"]:
        paragraph(Styled(turn["error"]["message"], "red"))
    if total_ms > 0 and timeline["spans"]:
        say()
        table((), _bars(timeline["spans"], timeline["startedAtMs"], total_ms), indent="  ")


def _show_item(item: Object) -> None:
    if item["type"] == "userMessage":
        paragraph(Styled(format_items.said_in(item), "bold"), indent="  > ")
    elif item["type"] in ("agentMessage", "plan"):
        paragraph(item["text"])
    elif doing := format_items.activity(item):
        paragraph(Styled(doing, "cyan"))
        lines = (item.get("aggregatedOutput") or "").splitlines()
        if (hidden := len(lines) - OUTPUT_LINES_SHOWN) > 0:
            lines = [f"… {counted(hidden, 'earlier line')}", *lines[hidden:]]
        for line in lines:
            say("    ", Styled(line, "dim"))
        if item["type"] == "fileChange" and sys.stdout.isatty():
            for changed in format_items.diff_lines(item["changes"]):
                say("    ", changed)
        if mishap := format_items.mishap(item):
            say("    ", Styled(mishap, "red"))


def _bars(spans: list[Object], start_ms: int, total_ms: int) -> list[list[Piece]]:
    """A row for each kind of wait, marked where in the turn it was open."""
    marked = collections.defaultdict[str, set[int]](set)
    spent_ms = collections.Counter[str]()
    for span in spans:
        begin = (span["startMs"] - start_ms) / total_ms * TIMELINE_COLUMNS
        end = begin + span["durationMs"] / total_ms * TIMELINE_COLUMNS
        first = min(int(begin), TIMELINE_COLUMNS - 1)
        marked[span["kind"]].update([first], range(first, math.ceil(end)))
        spent_ms[span["kind"]] += span["durationMs"]
    return [
        [
            kind,
            Styled(
                "".join("█" if n in marked[kind] else "·" for n in range(TIMELINE_COLUMNS)), "blue"
            ),
            duration(milliseconds / 1000).rjust(6),
        ]
        for kind, milliseconds in spent_ms.most_common()
    ]

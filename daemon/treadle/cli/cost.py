"""`treadle cost`: the ledger, by day, model and thread."""

import argparse

from treadle.cli import quantities
from treadle.cli.client import Object
from treadle.cli.daemons import connect_or_embed
from treadle.cli.format_cost import cost_of
from treadle.cli.format_items import short
from treadle.cli.layout import counted, paragraph, table
from treadle.cli.terminal import Piece, Styled, say, say_json

_HEADINGS = ("COST", "RESPONSES", "INPUT", "CACHED", "OUTPUT")


def cost(arguments: argparse.Namespace) -> None:
    since_ms = quantities.ms_before_now(arguments.since)
    with connect_or_embed(arguments, only_reads=True) as client:
        report = client.call("treadle/cost", sinceMs=since_ms)
    total = report["total"]
    if arguments.json:
        say_json(report)
        return
    if not total["responses"]:
        say(f"No model has been used{' in that time' if arguments.since else ' yet'}.")
        return
    days: list[list[Piece]] = [[each["day"], *_figures(each)] for each in report["days"]]
    table(("DAY", *_HEADINGS), [*days, [Styled("total", "bold"), *_figures(total)]])
    say()
    table(("MODEL", *_HEADINGS), [[each["model"], *_figures(each)] for each in report["models"]])
    say()
    table(("THREAD", *_HEADINGS, "TITLE"), [_thread_row(each) for each in report["threads"]])
    if unpriced := total["unpricedResponses"]:
        say()
        paragraph(f"The price of {counted(unpriced, 'response')} is unknown.", indent="")
    if estimated := total["estimatedResponses"]:
        paragraph(f"The tokens of {counted(estimated, 'response')} are estimates.", indent="")


def _thread_row(thread: Object) -> list[Piece]:
    name = Styled(short(thread["id"]), "cyan") if thread["id"] else "ephemeral"
    return [name, *_figures(thread), thread["title"] or "-"]


def _figures(total: Object) -> list[Piece]:
    tokens = total["tokens"]
    counts = (tokens[name] for name in ("inputTokens", "cachedInputTokens", "outputTokens"))
    return [cost_of(total), *(f"{count:,}" for count in (total["responses"], *counts))]

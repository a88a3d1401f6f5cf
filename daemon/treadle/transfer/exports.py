"""Treadle's own file of threads. Every version that was ever written must stay readable.

    {"format": "treadle-export", "version": 1}
    {"thread": {...}, "settings": {...}, "archived": false,     for each thread, parents first
     "ledger": [...], "goal": {...}, "queue": [...]}
    {"of": "thread id", "record": {...}}                        its records, in order
    {"end": true}

Threads, settings and records are the store's, so its rule on fields holds for this file too.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeAlias

import attrs

from treadle.store import agenda, catalog, ledger, replay, schema
from treadle.store.inserting import WholeThread
from treadle.text import codec
from treadle.text.lenient import text
from treadle.transfer.lines import Line, Problem, reporting
from treadle.transfer.repair import coherent
from treadle_core.values.agenda import Agenda
from treadle_core.values.goal import Goal
from treadle_core.values.records import (
    CallHeld,
    Input,
    InputQueued,
    ItemCompleted,
    ItemStarted,
    Record,
    Remembered,
    Spent,
    TurnEnded,
    TurnStarted,
)
from treadle_core.values.settings import ThreadInfo, ThreadSettings

FORMAT = "treadle-export"
VERSION = 1

_Record: TypeAlias = (
    TurnStarted | ItemStarted | ItemCompleted | TurnEnded | Remembered | InputQueued | CallHeld
)


@attrs.frozen(kw_only=True)
class _Heading:
    thread: ThreadInfo
    settings: ThreadSettings
    archived: bool = False
    ledger: tuple[Spent, ...] = ()
    goal: Goal | None = None
    queue: tuple[Input, ...] = ()


def write(db: schema.Connection, family: Iterable[catalog.ThreadRow]) -> Iterator[str]:
    yield codec.dumps({"format": FORMAT, "version": VERSION})
    for entry in family:
        planned = agenda.read(db, entry.info.id)
        heading = _Heading(
            thread=entry.info,
            settings=catalog.settings_of(db, entry),
            archived=entry.archived,
            ledger=tuple(ledger.of_thread(db, entry.info.id)),
            goal=planned.goal,
            queue=planned.queue,
        )
        yield codec.dumps(heading)
        for record in replay.everything(db, entry.info.id):
            yield codec.dumps({"of": entry.info.id, "record": record})
    yield codec.dumps({"end": True})


def read(first: Line, rest: Iterable[Line], problems: list[Problem]) -> Iterator[WholeThread]:
    """Exports that were joined end to end read as one."""
    heading: _Heading | None = None
    records: list[Record] = []
    headless = {""}  # threads whose records have been reported, once for all
    line = first
    for line in chain([first], rest):
        fields = line.fields
        if "format" in fields and (version := fields.get("version")) != VERSION:
            cause = f"this export has version {version!r:.20}, and this treadle reads {VERSION}"
            problems.append(line.problem(f"{cause}; upgrade treadle"))
            return
        if heading and ("thread" in fields or "end" in fields):
            yield _whole(heading, records)
            heading = None
        with reporting(line, problems):
            if "thread" in fields:
                heading, records = codec.structure(fields, _Heading), []
            elif heading and fields.get("of") == heading.thread.id:
                records.append(codec.structure(fields.get("record"), _Record))
            elif (of := text(fields.get("of"))) not in headless:
                headless.add(of)
                raise codec.DecodeError(f"the records of {of:.60}, as that thread is not described")
            elif not (of or line.broken or "format" in fields or "end" in fields):
                raise codec.DecodeError("neither a thread nor a record")
    if "end" not in line.fields:
        problems.append(line.problem("the export stops here, before its end"))
    if heading:
        yield _whole(heading, records)


def _whole(heading: _Heading, records: list[Record]) -> WholeThread:
    return WholeThread(
        info=heading.thread,
        settings=heading.settings,
        archived=heading.archived,
        records=tuple(coherent(records)),
        ledger=heading.ledger,
        agenda=Agenda(goal=heading.goal, queue=heading.queue),
    )

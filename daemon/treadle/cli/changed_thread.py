"""What the commands on changes share. They work on files beside the store, and need no daemon."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treadle.changes import worktrees
from treadle.changes.errors import ChangeError
from treadle.changes.journal import Journal
from treadle.changes.patches import Diff, FileCount, Summary
from treadle.changes.worktrees import Worktree
from treadle.cli import storage
from treadle.cli.client import Object
from treadle.cli.format_items import short
from treadle.cli.layout import one_line
from treadle.cli.terminal import Failure, Styled, ask_yes_or_no, remark
from treadle.store import activity, catalog, direct, replay, unfinished
from treadle_config.folders import Folders
from treadle_core.values.records import TurnStarted

MAX_FILES_PREVIEWED = 50


class ChangedThread(NamedTuple):
    id: str
    cwd: str
    turns: Sequence[TurnStarted]
    is_at_work: bool
    is_unfinished: bool  # so that the next daemon would go on with it
    journal: Journal
    worktree: Worktree | None

    @property
    def turn_ids(self) -> list[str]:
        return [turn.turn_id for turn in self.turns]

    def number_of(self, typed: str) -> int:
        """Of the turn that is named by its number, or by its id as `show` prints it."""
        for number, turn_id in enumerate(self.turn_ids, 1):
            if typed.strip().lower() in (str(number), short(turn_id), turn_id):
                return number
        has = f"turns 1 to {len(self.turns)}" if self.turns else "none"
        raise Failure(f"there is no turn {typed!r:.60}; the thread has {has}")


def find(typed: str) -> ChangedThread:
    with storage.using_store() as folders, direct.snapshot(direct.existing(folders.data)) as db:
        row = catalog.get(db, storage.thread_meant(db, typed))
        if row.info.parent_id:
            root = short(row.info.session_id)
            raise Failure(f"that is a sub-agent, whose changes count as those of the thread {root}")
        marks = replay.starts_and_endings(db, row.info.id)
        return ChangedThread(
            id=row.info.id,
            cwd=row.cwd,
            turns=[each for each in marks if isinstance(each, TurnStarted)],
            is_at_work=activity.is_at_work(db, folders.data, row.info.id),
            is_unfinished=any(each.info.id == row.info.id for each in unfinished.find(db)),
            journal=Journal(folders, row.info.id),
            worktree=worktrees.holding(folders, row.cwd),
        )


@contextlib.contextmanager
def explained() -> Iterator[Folders]:
    try:
        yield Folders.locate(os.environ)
    except ChangeError as error:
        raise Failure(str(error)) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise Failure(f"{place}{error.strerror or error}") from None


def stat_lines(counts: Sequence[FileCount], most: int | None = None) -> Iterator[list[Styled]]:
    shown = counts[:most]
    width = min(max((len(one_line(each.name)) for each in shown), default=0), 60)
    for each in shown:
        lines = [Styled(f"+{each.added:,}", "green"), Styled(f" -{each.removed:,}", "red")]
        kind = Styled("" if each.kind == "changed" else f"  {each.kind}", "dim")
        name = Styled(f"  {one_line(each.name):{width}}  ")
        yield [name, *([Styled("binary")] if each.binary else lines), kind]
    if left := len(counts) - len(shown):
        yield [Styled(f"  and {left:,} more", "dim")]
    yield [Styled(str(Summary.of(counts)))]


def as_json(diff: Diff, counts: Sequence[FileCount]) -> Object:
    files = [
        {"path": c.name, "kind": c.kind, "added": c.added, "removed": c.removed, "binary": c.binary}
        for c in counts
    ]
    return {"root": diff.root, "files": files, "notes": list(diff.notes)}


def remark_on(notes: Sequence[str]) -> None:
    for note in notes:
        remark(Styled(f"treadle: {note}", "yellow"))


def preview(heading: str, counts: Sequence[FileCount]) -> None:
    remark(heading)
    for line in stat_lines(counts, MAX_FILES_PREVIEWED) if counts else ():
        remark(*line)


def require_consent(arguments: argparse.Namespace, question: str) -> None:
    if not (agreed := arguments.yes or ask_yes_or_no(question, to=sys.stderr)):
        raise Failure("nothing was done" + ("; --yes skips the question" if agreed is None else ""))

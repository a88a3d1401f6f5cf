"""`treadle diff` and `treadle undo`."""

import argparse
import os
import sys

import attrs

from treadle.changes import journal
from treadle.changes import undo as undoing
from treadle.changes.errors import AT_WORK
from treadle.changes.patches import Diff, FileCount, Summary
from treadle.cli import changed_thread, format_items
from treadle.cli.changed_thread import ChangedThread
from treadle.cli.terminal import Failure, Styled, remark, say, say_json
from treadle.sandbox.git import repository_of

_NOT_RECORDED = "either no tool has changed a file, or `snapshots.enabled` was off"


def diff(arguments: argparse.Namespace) -> None:
    with changed_thread.explained():
        thread = changed_thread.find(arguments.thread)
        number = None if arguments.turn is None else thread.number_of(arguments.turn)
        found, counts, patch = _read(thread, number, with_patch=not arguments.stat)
    if arguments.json:
        text = {} if arguments.stat else {"patch": os.fsdecode(patch)}
        say_json({"threadId": thread.id, **changed_thread.as_json(found, counts), **text})
        return
    if not counts:
        remark("No file has changed." if number is None else f"Turn {number} changed no file.")
    elif arguments.stat:
        for line in changed_thread.stat_lines(counts):
            say(*line)
    elif sys.stdout.isatty():
        for text_line in patch.decode(errors="backslashreplace").removesuffix("\n").split("\n"):
            say(Styled(text_line.removesuffix("\r"), format_items.diff_style(text_line)))
    else:  # byte for byte, or it would not apply
        sys.stdout.buffer.write(patch)
        sys.stdout.buffer.flush()
    changed_thread.remark_on(found.notes)


def _read(
    thread: ChangedThread, number: int | None, *, with_patch: bool
) -> tuple[Diff, list[FileCount], bytes]:
    def whole(found: Diff) -> tuple[Diff, list[FileCount], bytes]:
        notes = tuple(dict.fromkeys((*found.notes, *_limits_of(thread))))
        return (
            attrs.evolve(found, notes=notes),
            found.counts(),
            found.patch() if with_patch else b"",
        )

    if number is None and thread.worktree and thread.worktree.exists():
        return whole(thread.worktree.work())
    if not thread.journal.exists():
        notes = _limits_of(thread) or [f"nothing is recorded: {_NOT_RECORDED}"]
        return whole(Diff(thread.journal.objects, thread.cwd, (), notes))
    with thread.journal.held():
        turn_id = None if number is None else thread.turn_ids[number - 1]
        return whole(undoing.diff_of(thread.journal, turn_id))


def _limits_of(thread: ChangedThread) -> list[str]:
    """Commands outside a repository leave no record, not even of this."""
    is_outside = os.path.isdir(thread.cwd) and not repository_of(os.path.realpath(thread.cwd))
    return [journal.patches_only(journal.NO_REPOSITORY)] if is_outside else []


def undo(arguments: argparse.Namespace) -> None:
    with changed_thread.explained():
        thread = _at_rest(arguments.thread)
        plan = _plan(thread, arguments.turn)
        counts = plan.diff.counts()
        what = f"the changes of turn {plan.number} in {plan.diff.root}"
        verb = "bring back" if plan.is_redo else "take back"
        changed_thread.preview(f"This will {verb} {what}:", counts)
        changed_thread.remark_on(plan.diff.notes)
        changed_thread.require_consent(arguments, "Go ahead?")
        _at_rest(thread.id)  # the question may have waited for long
        undoing.carry_out(thread.journal, plan)
    if arguments.json:
        done = {"threadId": thread.id, "turn": plan.number, "redone": plan.is_redo}
        say_json(done | changed_thread.as_json(plan.diff, counts))
    elif plan.is_redo:
        say(f"Brought back turn {plan.number}: {Summary.of(counts)}.")
    else:
        say(f"Took back turn {plan.number}: {Summary.of(counts)}. To reverse that, undo again.")


def _at_rest(typed: str) -> ChangedThread:
    if (thread := changed_thread.find(typed)).is_at_work:
        raise Failure(AT_WORK)
    return thread


def _plan(thread: ChangedThread, typed: str | None) -> undoing.Undo:
    number = None if typed is None else thread.number_of(typed)
    # A review or a compaction after the work is not what anyone means by the last turn.
    working = [number for number, turn in enumerate(thread.turns, 1) if turn.kind == "regular"]
    if not (working and thread.journal.exists()):
        raise Failure(f"nothing to undo: {''.join(_limits_of(thread)) or _NOT_RECORDED}")
    number = number or undoing.latest_number(thread.journal, thread.turn_ids, working[-1])
    return undoing.plan(thread.journal, thread.turn_ids, number, _limits_of(thread))

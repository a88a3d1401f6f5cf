"""A thread's changes by turn, and taking one turn's back."""

import os
from collections.abc import Sequence

import attrs

from treadle.changes import messages, writing
from treadle.changes.errors import AT_WORK, ChangeError
from treadle.changes.journal import Entry, History, Journal, named
from treadle.changes.patches import Diff

MAX_NAMES_FOR_MODEL = 100


@attrs.frozen(kw_only=True)
class Undo:
    diff: Diff  # what it will do
    number: int  # of the turn, from 1
    turn_id: str
    last_turn_id: str
    is_redo: bool
    history: History  # that it was planned on


def diff_of(journal: Journal, turn_id: str | None = None) -> Diff:
    """Of one turn or of all, up to this moment even if a tool is running. Hold the journal."""
    history = journal.read()
    if span := journal.span():
        history = journal.with_entry(history, journal.entry_for(span)[0])
    return _of_turn(journal, history, turn_id) if turn_id else journal.total_of(history)


def plan(journal: Journal, turn_ids: Sequence[str], number: int, limits: Sequence[str]) -> Undo:
    """For the turn of that number. If it has been undone, the plan is to undo that."""
    history = _at_rest(journal)
    turn_id = turn_ids[number - 1]
    diff = _of_turn(journal, history, turn_id)
    diff = attrs.evolve(diff, notes=tuple(dict.fromkeys((*diff.notes, *limits))))
    if not diff.changes:
        changed = {entry.turn_id for entry in history.entries if entry.changes}
        others = [n for n, each in enumerate(turn_ids, 1) if each in changed - {turn_id}]
        hint = f"; the last that did is turn {others[-1]}, which --turn can name" if others else ""
        notes = "".join(f"\nNote that {note}." for note in diff.notes)
        raise ChangeError(f"nothing to undo: turn {number} changed no file{hint}{notes}")
    if not os.path.isdir(diff.root):
        raise ChangeError(f"nothing was undone, because {diff.root} no longer exists")
    undos = [each for each in history.entries if each.turn_id == turn_id and each.undone_after]
    if not (is_redo := len(undos) % 2 == 1):
        diff = attrs.evolve(diff, changes=[change.reversed() for change in diff.changes])
    if found := writing.obstacles(diff.root, diff.changes):
        names = "".join(f"\n  {diff.name_of(path)}" for path in found)
        raise ChangeError(f"nothing was undone, because these files have changed since:{names}")
    return Undo(
        diff=diff,
        number=number,
        turn_id=turn_id,
        last_turn_id=turn_ids[-1],
        is_redo=is_redo,
        history=history,
    )


def latest_number(journal: Journal, turn_ids: Sequence[str], last: int) -> int:
    """The number of the turn that was just undone, or else `last`."""
    with journal.held():
        latest = journal.read().entries[-1:]
    if latest and latest[0].undone_after == turn_ids[-1] and latest[0].turn_id in turn_ids:
        return turn_ids.index(latest[0].turn_id) + 1
    return last


def carry_out(journal: Journal, undo: Undo) -> None:
    diff = undo.diff
    with journal.held(), journal.recording() as is_at_rest:
        history = journal.read()
        if not is_at_rest or history.entries != undo.history.entries:
            raise ChangeError("nothing was undone, because the thread has gone on meanwhile")
        cwd = history.scope.cwd if history.scope else diff.root
        writing.write(journal.objects, diff.root, diff.changes, cwd=cwd)
        entry = Entry(
            turn_id=undo.turn_id,
            root=diff.root,
            changes=tuple(diff.changes),
            undone_after=undo.last_turn_id,
        )
        messages.leave(journal.folders, journal.thread_id, _message(undo))
        journal.append(history, entry)


def _at_rest(journal: Journal) -> History:
    with journal.held(), journal.recording() as is_at_rest:
        if not is_at_rest:
            raise ChangeError(AT_WORK)
        return journal.read()


def _of_turn(journal: Journal, history: History, turn_id: str) -> Diff:
    entries = [e for e in history.entries if e.turn_id == turn_id and not e.undone_after]
    if any(entry.pruned for entry in entries):
        raise ChangeError("that turn's snapshots have been pruned, as too old or past the cap")
    own = History()
    for entry in entries:
        own = journal.with_entry(own, entry)
    return journal.total_of(own)


def _message(undo: Undo) -> str:
    turn = "your last turn" if undo.turn_id == undo.last_turn_id else f"your turn {undo.number}"
    if undo.is_redo:
        what = f"The user has undone the undo: the changes that {turn} made to files are back."
    else:
        what = (
            f"The user has undone the changes that {turn} made to files. Those files are as they"
            " were before it. Do not make the same changes again unless you are asked to."
        )
    paths = [change.path for change in undo.diff.changes]
    return f"<undo>\n{what}\nThe files: {named(paths, MAX_NAMES_FOR_MODEL)}\n</undo>"

"""`treadle apply`, `discard` and `worktrees`."""

import argparse
import contextlib
import time
from collections.abc import Iterator

from treadle.changes import worktrees
from treadle.changes.errors import AT_WORK, ChangeError
from treadle.changes.journal import named
from treadle.changes.worktrees import Worktree
from treadle.cli import changed_thread
from treadle.cli.changed_thread import ChangedThread
from treadle.cli.client import Object
from treadle.cli.format_items import short
from treadle.cli.layout import counted, duration, table
from treadle.cli.terminal import Failure, Styled, remark, say, say_json
from treadle_config.folders import Folders

_STATE_STYLES = {"in use": "green", "unapplied": "yellow", "missing": "red", "damaged": "red"}


def apply(arguments: argparse.Namespace) -> None:
    with (
        changed_thread.explained() as folders,
        _at_rest(folders, arguments.thread) as (worktree, _),
    ):
        done = worktree.apply()
        counts = done.counts()
    if arguments.json:
        say_json({"worktree": worktree.name, **changed_thread.as_json(done, counts)})
    elif counts:
        say(f"Applied to {done.root}, and neither staged nor committed:")
        for line in changed_thread.stat_lines(counts):
            say(*line)
        say(Styled("The worktree stays until `treadle discard` removes it.", "dim"))
    else:
        say(f"There is nothing to apply: {done.root} has all of the worktree's changes.")


def discard(arguments: argparse.Namespace) -> None:
    with changed_thread.explained() as folders:
        with _at_rest(folders, arguments.thread) as (worktree, thread):
            _require_unused(arguments, worktree, thread)
            seen = _show_loss(worktree)
        changed_thread.require_consent(arguments, "Discard it?")
        # No lock is held during the question, where it would hold up a turn.
        with _at_rest(folders, worktree.name) as (worktree, thread):
            if not arguments.yes and _contents(worktree) != seen:
                raise Failure("nothing was discarded, because the worktree has changed meanwhile")
            commit, branch = worktree.own_commit(), worktree.record.branch
            branch_is_gone = worktree.remove()
            if not thread:
                worktree.forget()
    if arguments.json:
        say_json({"worktree": worktree.name, "branchKept": not branch_is_gone, "commit": commit})
        return
    say(f"Discarded the worktree {worktree.path}.")
    if not branch_is_gone:
        say(f"The branch {branch} stays, since Git would not delete it. Is it checked out?")
    elif commit:
        say(f"To get its commits back, run: git branch {branch} {commit}")


def _require_unused(
    arguments: argparse.Namespace, worktree: Worktree, thread: ChangedThread | None
) -> None:
    if arguments.force:
        return
    if thread and thread.is_unfinished:
        raise Failure("the next daemon will go on with this thread; --force discards it regardless")
    if pids := worktree.processes():
        raise Failure(
            f"the worktree is the directory of a running process: {named([*map(str, pids)])}; "
            "end that, or give --force"
        )


def _show_loss(worktree: Worktree) -> object:
    record = worktree.record
    remark(f"This will remove {worktree.path}, ignored files too, and the branch {record.branch}.")
    if worktree.own_commit():
        remark("The branch has commits of its own.")
    try:
        counts = worktree.work(unapplied=True).counts() if worktree.exists() else []
    except (ChangeError, OSError) as error:
        remark(Styled(f"It may hold work that has not been applied: {error}", "yellow"))
    else:
        lost = "This work has not been applied, and will be lost:"
        changed_thread.preview(lost if counts else "It has no unapplied work.", counts)
    return _contents(worktree)


def _contents(worktree: Worktree) -> object:
    with contextlib.suppress(ChangeError, OSError):
        return worktree.unapplied()
    return None


@contextlib.contextmanager
def _at_rest(folders: Folders, typed: str) -> Iterator[tuple[Worktree, ChangedThread | None]]:
    """A worktree may also be named itself, since it can outlive its thread."""
    if worktree := next((each for each in worktrees.every(folders) if each.name == typed), None):
        thread = _thread_of(worktree)
    elif not (worktree := (thread := changed_thread.find(typed)).worktree):
        raise Failure(f"the thread has no worktree: it works in {thread.cwd} itself")
    with worktree.at_rest() as is_at_rest:
        if not is_at_rest or (thread and thread.is_at_work):
            raise Failure(AT_WORK)
        worktree = worktrees.by_name(folders, worktree.name)  # as it is under the lock
        if not worktree or worktree.record.removed:
            raise Failure("that worktree has been discarded")
        yield worktree, thread


def _thread_of(worktree: Worktree) -> ChangedThread | None:
    with contextlib.suppress(Failure):
        return changed_thread.find(thread_id) if (thread_id := worktree.record.thread_id) else None
    return None


def list_(arguments: argparse.Namespace) -> None:
    with changed_thread.explained() as folders:
        kept = (each for each in worktrees.every(folders) if not each.record.removed)
        found = [_described(each) for each in sorted(kept, key=lambda w: -w.record.created_at)]
    if arguments.json:
        say_json({"worktrees": found})
    elif found:
        table(("WORKTREE", "THREAD", "STATE", "SIZE", "AGE", "CHECKOUT"), [*map(_row, found)])
    else:
        say('There is no worktree. `treadle run --worktree "PROMPT"` makes one.')


def _described(worktree: Worktree) -> Object:
    record, thread, files = worktree.record, _thread_of(worktree), None
    if not worktree.exists():
        state = "missing"
    else:
        with worktree.at_rest() as is_at_rest:
            in_use = not is_at_rest or (thread and thread.is_at_work)
        try:
            files = len(worktree.unapplied())
            state = "unapplied" if files else "applied" if record.applied else "unchanged"
        except (ChangeError, OSError):
            state = "damaged"
        state = "in use" if in_use else state
    return {
        "name": worktree.name,
        "path": worktree.path,
        "branch": record.branch,
        "checkout": record.checkout,
        "threadId": thread and thread.id,
        "state": state,
        "unappliedFiles": files,
        "sizeBytes": worktree.size(),
        "createdAt": int(record.created_at),
    }


def _row(worktree: Object) -> list[Styled | str]:
    state = worktree["state"]
    files = f": {counted(worktree['unappliedFiles'], 'file')}" if state == "unapplied" else ""
    return [
        worktree["name"],
        Styled(short(worktree["threadId"]), "cyan") if worktree["threadId"] else "none",
        Styled(state + files, _STATE_STYLES.get(state, "")),
        f"{worktree['sizeBytes'] / 1e6:,.1f} MB",
        duration(time.time() - worktree["createdAt"]),
        worktree["checkout"],
    ]

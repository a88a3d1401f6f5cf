"""Frees what deleted threads leave behind, but never work that has not been applied."""

import contextlib
from collections.abc import Collection

from treadle.changes import journal, worktrees
from treadle.changes.errors import ChangeError
from treadle.changes.journal import Journal
from treadle.changes.worktrees import Worktree
from treadle_config.folders import Folders


def forget(folders: Folders, thread_ids: Collection[str]) -> list[Worktree]:
    """Returns the worktrees of these threads that had to be kept."""
    for thread_id in thread_ids:
        Journal(folders, thread_id).remove()
    if not journal.stored_ids(folders):
        journal.prune_caches(folders, max_bytes=-1)
    theirs = (each for each in worktrees.every(folders) if each.record.thread_id in thread_ids)
    return [each for each in theirs if not _remove_if_spent(each)]


def _remove_if_spent(worktree: Worktree) -> bool:
    with contextlib.suppress(ChangeError, OSError), worktree.at_rest() as is_at_rest:
        if not is_at_rest or worktree.processes():
            return False
        if worktree.exists() and worktree.work(unapplied=True).changes:
            return False
        if not worktree.record.removed:
            worktree.remove(with_branch=not worktree.own_commit())
        worktree.forget()
        return True
    return False

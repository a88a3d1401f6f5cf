"""Writes a thread's journal, from the first tool of a turn to that turn's end."""

import contextlib
import threading
import time
from collections.abc import Iterable

import attrs

from treadle.changes import journal, pruning, records, worktrees
from treadle.changes.errors import ChangeError
from treadle.changes.journal import Journal, Span
from treadle.changes.scope import Scope
from treadle.changes.snapshots import Snapshot
from treadle_config.folders import Folders

# A span begins where the last one ended, unless the pause between them was this many times as long
# as a snapshot takes. That bounds what telling a user's edits from the model's may cost a turn.
PAUSE_WORTH_A_SNAPSHOT = 50


@attrs.define(eq=False)
class Recording:
    """Each method blocks, may be called from any thread, and raises ChangeError or OSError."""

    _folders: Folders
    _thread_id: str
    # A call that was cancelled still runs to its end, and may do so after `finish`.
    _one_at_a_time: threading.Lock = attrs.field(factory=threading.Lock, init=False)
    _is_finished: bool = attrs.field(default=False, init=False)
    _locks: contextlib.ExitStack = attrs.field(factory=contextlib.ExitStack, init=False)
    _roots: set[str] = attrs.field(factory=set, init=False)  # for which those have been taken
    _span: Span | None = attrs.field(default=None, init=False)
    _last: Span | None = attrs.field(default=None, init=False)
    _ended_with: Snapshot | None = attrs.field(default=None, init=False)
    _reusable_until: float = attrs.field(default=0, init=False)
    _expects_others: bool = attrs.field(default=False, init=False)
    _has_kept_files: bool = attrs.field(default=False, init=False)
    problem: str | None = attrs.field(default=None, init=False)  # why it takes no more snapshots

    @property
    def _journal(self) -> Journal:
        return Journal(self._folders, self._thread_id)

    def begin(self, turn_id: str, top: str | None, scope: Scope, patched: Iterable[str]) -> None:
        """Make sure that a span is open. `patched` are the files that a patch is about to write."""
        with self._one_at_a_time:
            if self._is_finished:
                return
            if (root := top or scope.cwd) not in self._roots:
                self._lock(root, scope)
            with self._journal.held():
                if self._span and (self._span.turn_id, self._span.root) != (turn_id, root):
                    self._end_span()
                span = self._span or self._begun(Span(turn_id=turn_id, root=root, scope=scope), top)
                keep = self._journal.objects.keep
                originals = {path: keep(path) for path in patched if path not in span.patched}
                if originals:
                    span = attrs.evolve(span, patched=span.patched | originals)
                    self._has_kept_files = True
                if span is not self._span:
                    self._journal.write_span(span)
                    self._span = span

    def expect_others(self) -> None:
        """The next span gets a new snapshot, however short the pause. This does not block."""
        self._expects_others = True

    def pause(self) -> None:
        """Whatever happens to files from now on is somebody else's doing."""
        with self._one_at_a_time:
            if self._span:
                with self._journal.held():
                    self._end_span()

    def finish(self) -> None:
        with self._one_at_a_time, self._locks:
            self._is_finished = True
            if self._span or self._has_kept_files:
                with self._journal.held():
                    self._end_span()
                    if self._has_kept_files:
                        self._journal.drop_unused()

    def _lock(self, root: str, scope: Scope) -> None:
        if not self._roots:
            journal.recover_all(self._folders)
            records.make_folder(self._journal.folder)
            pruning.expire_old(self._folders)
            self._locks.enter_context(self._journal.recording(wait=True))
            with self._journal.held():
                self._journal.end_abandoned_span()
        self._roots.add(root)
        if (worktree := worktrees.holding(self._folders, root)) and worktree.exists():
            self._locks.enter_context(worktree.in_use())
            worktree.note_scope(scope)

    def _begun(self, span: Span, top: str | None) -> Span:
        if top and not self.problem:
            is_recent = time.monotonic() < self._reusable_until and not self._expects_others
            last, self._expects_others = self._last, False
            goes_on = last and is_recent and (last.turn_id, last.root) == (span.turn_id, span.root)
            try:
                return self._journal.with_snapshot(span, self._ended_with if goes_on else None)
            except (ChangeError, OSError) as error:
                self.problem = str(error)
        cause = self.problem if top else journal.NO_REPOSITORY
        return attrs.evolve(span, notes=(journal.patches_only(cause),))

    def _end_span(self) -> None:
        if span := self._span:
            began = time.monotonic()
            entry, self._ended_with = self._journal.entry_for(span)
            now = time.monotonic()
            self._last, self._reusable_until = span, now + (now - began) * PAUSE_WORTH_A_SNAPSHOT
            self._has_kept_files |= bool(entry.changes)
            self._journal.end_span(span, entry)
            self._span = None

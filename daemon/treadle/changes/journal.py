"""What one thread and its sub-agents have changed, turn by turn.

A *span* is a time in which a turn's tools are at work. It is written down as it begins, with the
files as they were, and joins that turn's entry as it ends. Whoever finds a span whose recorder has
died ends it, and so a crash loses no change.
"""

import contextlib
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from treadle.changes import records, snapshots
from treadle.changes.errors import ChangeError
from treadle.changes.patches import Diff, Summary, combined
from treadle.changes.scope import Scope
from treadle.changes.snapshots import Cache, Snapshot
from treadle.changes.versions import Change, Objects, Version, version_at
from treadle.sandbox.paths import is_within
from treadle_config.folders import Folders

MAX_ENTRIES = 100  # whose versions are kept
KEPT_DAYS = 30  # after a thread's last change
CACHE_SECONDS = 14 * 86400
MAX_NAMED = 10

NO_REPOSITORY = "it worked outside a Git repository"
_CRASHED = "treadle stopped while a tool ran, so changes made soon after may count as the tool's"
_EXPIRED = f"earlier changes have been pruned, after {KEPT_DAYS} days without a new one"
_SHARED = "another thread worked in the same checkout meanwhile, so some changes may be its"


@attrs.frozen(kw_only=True)
class Span:
    id: str = attrs.field(factory=lambda: secrets.token_hex(8))
    turn_id: str
    root: str
    scope: Scope
    cache: str | None = None  # the name of the one that it needs
    before: Snapshot | None = None
    patched: dict[str, Version | None] = attrs.field(factory=dict)  # as they were, by path
    notes: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Entry:
    id: str = attrs.field(factory=lambda: secrets.token_hex(8))
    turn_id: str
    root: str
    changes: tuple[Change, ...]
    notes: tuple[str, ...] = ()
    mixed: tuple[str, ...] = ()  # paths whose change includes what someone else did
    # For an undo, or the undoing of one: which turn was then the thread's last.
    undone_after: str | None = None
    pruned: bool = False


@attrs.frozen(kw_only=True)
class History:
    entries: tuple[Entry, ...] = ()
    total: tuple[Change, ...] = ()
    mixed: tuple[str, ...] = ()  # paths whose total includes what someone else did
    scope: Scope | None = None  # the latest


def patches_only(cause: object) -> str:
    return f"only patches are covered, and not what commands changed: {cause}"


def named(names: Sequence[str], most: int = MAX_NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@attrs.frozen
class Journal:
    folders: Folders
    thread_id: str

    @property
    def folder(self) -> Path:
        return self.folders.snapshots / "threads" / self.thread_id

    @property
    def objects(self) -> Objects:
        return Objects(self.folder)

    @property
    def _span_file(self) -> Path:
        return self.folders.snapshots / "open" / f"{self.thread_id}.json"

    def exists(self) -> bool:
        return self.folder.exists()

    def summary(self) -> Summary | None:
        """As of the last span's end. This reads one small file."""
        if self._span_file.exists():
            with records.locked(self.folder / "lock", wait=False) as is_ours:
                if is_ours:
                    self._recover()
        return records.load(self.folder / "summary.json", Summary)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """All methods below need this. Afterwards, any span that is open is being recorded."""
        records.make_folder(self.folder)
        with records.locked(self.folder / "lock"):
            self._recover()
            yield

    def read(self) -> History:
        return records.load(self.folder / "history.json", History) or History()

    def write(self, history: History) -> None:
        records.save(self.folder / "history.json", history)

    def span(self) -> Span | None:
        return records.load(self._span_file, Span)

    def recording(self, *, wait: bool = False) -> contextlib.AbstractContextManager[bool]:
        """Held from before a turn's first span until the turn has ended."""
        return records.locked(self.folder / "recording", wait=wait)

    def write_span(self, span: Span) -> None:
        records.make_folder(self._span_file.parent)
        records.save(self._span_file, span)

    def with_snapshot(self, span: Span, recent: Snapshot | None) -> Span:
        """A `recent` one is used again, unless another thread has begun work there since."""
        cache = Cache.of(self.folders.snapshots / "caches", span.root)
        prune_caches(self.folders, max_bytes=2 * span.scope.max_bytes)
        others = (each for each in _open_spans(self.folders) if each.root == span.root)
        notes = (_SHARED,) if any(others) else ()
        span = attrs.evolve(span, cache=cache.folder.name, notes=notes)
        with records.locked(self.folders.snapshots / "lock", shared=True):
            self.write_span(span)  # which keeps the cache from being pruned
        if not (recent and cache.last_user() == self.thread_id and cache.has(recent)):
            recent = cache.take(span.scope, span.scope.hiding(self.folders))
        cache.note_user(self.thread_id)
        return attrs.evolve(span, before=recent)

    def entry_for(self, span: Span) -> tuple[Entry, Snapshot | None]:
        """What has changed since a span began, and the files as they are now."""
        notes, changes, after = list(span.notes), None, None
        if span.before:
            try:
                changes, after = self._by_snapshot(span, span.before, notes)
            except (ChangeError, OSError) as error:
                notes.append(patches_only(error))
        if changes is None:
            patched = sorted(span.patched.items())
            now = (Change(path, old, self.objects.keep(path)) for path, old in patched)
            changes = [each for each in now if each.old != each.new]
            changes = [each for each in changes if is_within(each.path, span.root)]
        unseen = span.patched.keys() - {change.path for change in changes}
        if left_out := sorted(path for path in unseen if version_at(path) != span.patched[path]):
            notes.append(f"left out, as ignored or outside {span.root}: {named(left_out)}")
        entry = Entry(
            id=span.id, turn_id=span.turn_id, root=span.root, changes=(*changes,), notes=(*notes,)
        )
        return entry, after

    def end_span(self, span: Span, entry: Entry) -> None:
        if entry.changes or set(entry.notes) - {_SHARED, _CRASHED}:
            self.append(attrs.evolve(self.read(), scope=span.scope), entry)
        self._span_file.unlink(missing_ok=True)

    def end_abandoned_span(self) -> None:
        """Hold `recording` too."""
        if span := self.span():
            if any(entry.id == span.id for entry in self.read().entries):
                self._span_file.unlink()
            else:
                span = attrs.evolve(span, notes=(*span.notes, _CRASHED))
                self.end_span(span, self.entry_for(span)[0])

    def with_entry(self, history: History, entry: Entry) -> History:
        total, mixed = combined(self.objects, history.total, entry.changes)
        entries = list(history.entries)
        if entries and _go_together(last := entries[-1], entry):
            changes, mixed_in_turn = combined(self.objects, last.changes, entry.changes)
            entries[-1] = attrs.evolve(
                entry,
                changes=tuple(changes),
                notes=tuple(dict.fromkeys((*last.notes, *entry.notes))),
                mixed=tuple(sorted({*last.mixed, *mixed_in_turn})),
            )
        else:
            entries.append(entry)
        mixed = sorted({*history.mixed, *entry.mixed, *mixed})
        return attrs.evolve(history, entries=(*entries,), total=(*total,), mixed=(*mixed,))

    def append(self, history: History, entry: Entry) -> None:
        history = self.with_entry(history, entry)
        if entry.changes:  # first, since a crash before the next step has both done again
            summary = Summary.of(self.total_of(history).counts())
            records.save(self.folder / "summary.json", summary)
        self.write(self._within_caps(history))

    def drop_unused(self) -> None:
        history = self.read()
        changes = (change for entry in history.entries for change in entry.changes)
        self.objects.drop_all_but(_ids_in([*history.total, *changes]))

    def total_of(self, history: History) -> Diff:
        root = history.entries[-1].root if history.entries else "/"
        inside = [change for change in history.total if is_within(change.path, root)]
        notes = list(dict.fromkeys(note for entry in history.entries for note in entry.notes))
        if outside := [c.path for c in history.total if not is_within(c.path, root)]:
            notes.append(f"left out, as the thread has moved to {root}: {named(outside)}")
        if mixed := sorted({change.path for change in inside}.intersection(history.mixed)):
            notes.append(f"these include others' edits, which the thread built on: {named(mixed)}")
        return Diff(self.objects, root, inside, notes)

    def expire(self) -> None:
        """Give up every version, unless a turn is at work. This takes its own locks."""
        with self.held(), self.recording() as is_at_rest:
            if is_at_rest and any(entry.changes for entry in self.read().entries):
                gone = (
                    attrs.evolve(entry, changes=(), notes=(_EXPIRED,), pruned=True)
                    for entry in self.read().entries
                )
                self.write(History(entries=tuple(gone)))
                self.drop_unused()

    def remove(self) -> None:
        self._span_file.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _recover(self) -> None:
        if self._span_file.exists():
            with self.recording() as is_abandoned:
                if is_abandoned:
                    self.end_abandoned_span()

    def _by_snapshot(
        self, span: Span, before: Snapshot, notes: list[str]
    ) -> tuple[list[Change], Snapshot]:
        cache = Cache(self.folders.snapshots / "caches" / str(span.cache), span.root)
        changes, after = cache.changes_since(before, span.scope, span.scope.hiding(self.folders))
        self.objects.take(cache.objects, _ids_in(changes))
        if changes and cache.last_user() != self.thread_id:
            notes.append(_SHARED)
        if missed := sorted({name for name, _ in before.unread.items() ^ after.unread.items()}):
            limit = snapshots.MAX_FILE_BYTES // 2**20
            notes.append(f"left out, as unreadable or past the cap of {limit} MiB: {named(missed)}")
        gone = sorted(name for name in before.ignored if not os.path.lexists(f"{span.root}/{name}"))
        if gone and any(not change.old for change in changes):  # which may be they, moved
            notes.append(f"ignored files are gone, which undo cannot bring back: {named(gone)}")
        return changes, after

    def _within_caps(self, history: History) -> History:
        """The oldest entries give up their versions. The last one and the total never do."""
        room, seen = history.scope.max_bytes if history.scope else 0, set[str]()
        entries = list(history.entries)
        kept = [number for number, entry in enumerate(entries) if entry.changes]
        for age, number in enumerate(reversed(kept)):
            new = _ids_in(entries[number].changes) - seen
            seen |= new
            room -= sum(map(self.objects.size_of, new))
            if age and (room < 0 or age >= MAX_ENTRIES):
                entries[number] = attrs.evolve(entries[number], changes=(), pruned=True)
        return attrs.evolve(history, entries=tuple(entries))


def recover_all(folders: Folders) -> None:
    """End the spans that a crash left open, before others' changes can be taken for theirs."""
    for path in folders.snapshots.glob("open/*.json"):
        with contextlib.suppress(ChangeError, OSError):  # whoever asks for that diff is told
            Journal(folders, path.stem).summary()


def prune_caches(folders: Folders, *, max_bytes: int) -> None:
    """Remove those that are large or long unused, unless a span needs them."""
    uses = {cache: snapshots.use_of(cache) for cache in folders.snapshots.glob("caches/*")}
    since = time.time() - CACHE_SECONDS
    if due := [cache for cache, (size, used) in uses.items() if size > max_bytes or used < since]:
        with records.locked(folders.snapshots / "lock"):
            needed = {span.cache for span in _open_spans(folders)}
            for cache in due:
                if cache.name not in needed and cache.exists():
                    # Half a cache, with an index that names lost objects, would be worse than none.
                    os.rename(cache, gone := cache.with_name(f"gone-{secrets.token_hex(8)}"))
                    shutil.rmtree(gone, ignore_errors=True)


def _open_spans(folders: Folders) -> Iterator[Span]:
    for path in folders.snapshots.glob("open/*.json"):
        with contextlib.suppress(ChangeError):
            if span := records.load(path, Span):
                yield span


def _go_together(earlier: Entry, later: Entry) -> bool:
    is_undo = earlier.undone_after or later.undone_after
    return not is_undo and (earlier.turn_id, earlier.root) == (later.turn_id, later.root)


def _ids_in(changes: Iterable[Change]) -> set[str]:
    return {version.id for change in changes for version in (change.old, change.new) if version}

"""`check`, `backup`, `prune`, `import` and `export`: these work on the store's own file."""

import argparse
import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import structlog
from structlog.typing import EventDict

from treadle.changes.pruning import forget as forget_changes
from treadle.cli import quantities
from treadle.cli.layout import counted
from treadle.cli.terminal import Failure, remark, say, write
from treadle.store import backup as backups
from treadle.store import catalog, checking, direct, inserting, lookup, pruning, replay, schema
from treadle.text import codec
from treadle.transfer import codex_home, exports, importing, markdown
from treadle.transfer.lines import Problem
from treadle_config.folders import Folders, expand_home
from treadle_core.values.errors import Refusal
from treadle_core.values.ids import ThreadId

PROGRESS_SECONDS = 2  # between lines of progress, where stderr is not a terminal


def check(arguments: argparse.Namespace) -> int:
    with using_store() as folders, direct.snapshot(path := direct.existing(folders.data)) as db:
        damage = list(checking.damage(db))
        threads = None if damage else checking.count_threads(db)
    if arguments.json:
        say(codec.dumps({"store": str(path), "sound": not damage, "damage": damage}))
    elif threads is not None:
        say(f"{path} is sound: {counted(threads, 'thread')}")
    else:
        for each in damage:
            place = f"thread {each.thread_id}" if each.thread_id else "the file"
            say(f"{place}{f', row {each.seq}' if each.seq else ''}: {each.message}")
        say(f"{path} is damaged: {counted(len(damage), 'finding')}")
    return 1 if damage else 0


def backup(arguments: argparse.Namespace) -> None:
    with using_store() as folders:
        store, target = direct.existing(folders.data), _path(arguments.path, folders)
        if target.is_dir() or arguments.path.endswith("/"):
            raise Failure(f"{target} names a folder; name a new file, such as {target}/copy.db")
        try:
            threads = backups.back_up(store, target)
        except FileExistsError:
            raise Failure(f"{target} exists already, and a backup never overwrites") from None
        except (OSError, schema.StoreError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Failure(f"cannot back up to {target}: {cause}") from None
    size = target.stat().st_size
    if arguments.json:
        say(codec.dumps({"path": str(target), "threads": threads, "bytes": size}))
    else:
        say(f"copied {counted(threads, 'thread')} to {target} ({_megabytes(size)}), and verified")


def prune(arguments: argparse.Namespace) -> None:
    before_ms = round((time.time() - _seconds(arguments.older_than)) * 1000)
    with using_store() as folders:
        size = _size(store := direct.existing(folders.data))
        with contextlib.closing(direct.DirectWriter(folders.data)) as writer:
            trees = pruning.prune(writer, before_ms, dry_run=arguments.dry_run)
        freed = 0 if arguments.dry_run else max(size - _size(store), 0)
    pruned = [entry.info for tree in trees if not tree.loaded for entry in tree.members]
    kept = [entry.info for tree in trees if tree.loaded for entry in tree.members]
    for worktree in () if arguments.dry_run else forget_changes(folders, {i.id for i in pruned}):
        remark(f"kept a worktree; `treadle discard {worktree.name}` removes it")
    if arguments.json:
        result = {"pruned": [info.id for info in pruned], "loaded": [info.id for info in kept]}
        return say(codec.dumps({**result, "freedBytes": freed, "dryRun": arguments.dry_run}))
    for info in pruned:
        say(f"{info.id}  {' '.join((info.name or info.preview).split())[:60]}")
    if arguments.dry_run:
        say(f"would delete {counted(len(pruned), 'thread')}")
    else:
        say(f"deleted {counted(len(pruned), 'thread')}, and freed {_megabytes(freed)}")
    if kept:
        say(f"kept {counted(len(kept), 'old thread')} that a daemon is using")
    return None


def import_(arguments: argparse.Namespace) -> int:
    report = importing.Report()
    with using_store() as folders:
        source = _path(arguments.path, folders) if arguments.path else folders.codex_home
        files = _files_to_import(source, is_default=not arguments.path)
        home = codex_home.Home(source if source.is_dir() else source.parent)
        with contextlib.closing(direct.DirectWriter(folders.data)) as writer:
            inserting.sweep(writer)
            for path in _with_progress(files):
                importing.import_file(writer, path, home, report)
    problems = list(dict.fromkeys(report.problems))  # forks read their source's file again
    if arguments.json:
        say(codec.dumps({**codec.fields_of(report), "problems": problems}))
    else:
        for problem in problems:
            remark(_located(problem))
        say(
            f"imported {counted(len(report.imported), 'thread')}; "
            f"{len(report.already_there)} already there; {counted(len(problems), 'problem')}"
        )
    return 1 if problems else 0


def export(arguments: argparse.Namespace) -> None:
    unreadable: list[EventDict] = []
    with using_store(unreadable) as folders, direct.snapshot(direct.existing(folders.data)) as db:
        family = catalog.family(db, thread_meant(db, arguments.thread))
        if arguments.markdown:
            for entry in family:
                for block in markdown.blocks(entry, replay.turns(db, entry.info.id)):
                    say(block, "\n")
        else:
            for line in exports.write(db, family):
                say(line)
    if unreadable:
        rows = counted(len(unreadable), "unreadable row")
        raise Failure(f"the export lacks {rows}; `treadle check` says which")


@contextlib.contextmanager
def using_store(logged: list[EventDict] | None = None) -> Iterator[Folders]:
    """The store logs each row that it cannot read. Such lines go to `logged`, not to stdout."""

    def collect(_logger: object, _level: str, fields: EventDict) -> EventDict:
        if logged is not None:
            logged.append(fields)
        raise structlog.DropEvent

    structlog.configure(processors=[collect])
    folders = Folders.locate(os.environ)
    try:
        yield folders
    except schema.UnusableStore as error:
        raise Failure(str(error)) from None
    except (schema.StoreError, PermissionError) as error:
        raise Failure(f"cannot use the store in {folders.data}: {error}") from None


def _seconds(age: str) -> float:
    try:
        return quantities.age(age)
    except argparse.ArgumentTypeError as error:
        raise Failure(f"--older-than {error}") from None


def id_of_stored(thread: str) -> ThreadId:
    with using_store() as folders, direct.snapshot(direct.existing(folders.data)) as db:
        return thread_meant(db, thread)


def thread_meant(db: schema.Connection, thread: str) -> ThreadId:
    try:
        return lookup.thread_meant(db, thread, {})
    except Refusal as refusal:
        raise Failure(str(refusal)) from None


def _files_to_import(source: Path, *, is_default: bool) -> list[Path]:
    if not source.exists():
        hint = "; name a file or folder, or set CODEX_HOME" if is_default else ""
        raise Failure(f"{source} does not exist{hint}")
    if not source.is_dir():
        return [source]
    has_sessions = any((source / name).is_dir() for name in codex_home.SESSION_FOLDERS)
    if (has_sessions or not is_default) and (found := codex_home.files_under(source)):
        return codex_home.current(found)
    raise Failure(f"there are no rollouts or exports in {source}")


def _with_progress(files: list[Path]) -> Iterator[Path]:
    on_terminal, shown_at = sys.stderr.isatty(), time.monotonic()
    line = ""
    for done, path in enumerate(files):
        line = f"{done} of {len(files)} files read"
        if on_terminal:
            write(line, to=sys.stderr)
            sys.stderr.write("\r")
        elif time.monotonic() - shown_at > PROGRESS_SECONDS:
            remark(line)
            shown_at = time.monotonic()
        yield path
    if on_terminal:
        print(" " * len(line), end="\r", file=sys.stderr, flush=True)


def _path(given: str, folders: Folders) -> Path:
    return Path(os.path.abspath(expand_home(given, folders.home)))


def _size(store: Path) -> int:
    files = (store, store.with_name(f"{store.name}-wal"))
    return sum(file.stat().st_size for file in files if file.exists())


def _located(problem: Problem) -> str:
    return f"{problem.file}{f':{problem.line}' if problem.line else ''}: {problem.message}"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"

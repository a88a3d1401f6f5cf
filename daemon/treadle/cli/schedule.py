"""`treadle schedule`: detached runs that systemd's timers start.

A timer runs `treadle schedule fire`, which starts the work and exits. It is the thread of the last
run, and not a unit, that tells whether that run is over, since a thread outlives even a reboot.
"""

import argparse
import json
import os
import pwd
import re
import sys
import time
from pathlib import Path

from treadle.cli import inputs, options, run, run_options, task, timers, turns
from treadle.cli.client import THREAD_VARIABLES, Client, Object, connect
from treadle.cli.connect import Lost
from treadle.cli.daemons import connect_or_embed
from treadle.cli.format_items import short
from treadle.cli.format_outcome import state_of
from treadle.cli.layout import clock, paragraph, table
from treadle.cli.terminal import BAD_USAGE, Failure, Piece, Styled, remark, say, say_json
from treadle_config.folders import Folders

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_KEPT_VARIABLES = (
    *("PATH", "TREADLE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *THREAD_VARIABLES.values(),
)
_USAGE = "give `add NAME --calendar WHEN PROMPT`, `list` or `remove NAME`"


def schedule(arguments: argparse.Namespace) -> None:
    match [*arguments.words, *arguments.literal_words]:
        case [("add" | "fire") as action, name, *prompt] if len(prompt) <= 1:
            if not _NAME.fullmatch(name):
                raise Failure(
                    "a schedule's name is 1 to 64 letters, digits, dots, hyphens and underscores, "
                    f"and begins with a letter or digit; {name[:80]!r} is not",
                    BAD_USAGE,
                )
            arguments.prompt, arguments.detach = next(iter(prompt), None), True
            _add(arguments, name) if action == "add" else _fire(arguments, name)
        case ["add", _, _, extra, *_]:
            raise Failure(f"unexpected {extra!r}; put the prompt in quotes", BAD_USAGE)
        case ["list" | "remove", *_] if arguments.calendar or _run_words(arguments):
            raise Failure("--calendar and the options of `run` go with `add`", BAD_USAGE)
        case ["list"]:
            _list(arguments)
        case ["remove", name]:
            _remove(arguments, name)
        case _:
            raise Failure(_USAGE, BAD_USAGE)


def _add(arguments: argparse.Namespace, name: str) -> None:
    if arguments.calendar is None:
        raise Failure('give the times with --calendar, such as "Mon..Fri 02:00"', BAD_USAGE)
    if name in timers.names():
        raise Failure(f"there is a schedule {name} already; remove it first")
    calendar, work = timers.normal_calendar(arguments.calendar), task.read(arguments)
    arguments.stdin = False  # it has been read into the prompt
    # What would fail in the night is to fail now: no daemon, a bad setting, an unknown thread.
    with turns.connected(arguments, must_outlive=True) as client:
        if arguments.thread:
            arguments.thread = client.call("treadle/resolve", thread=arguments.thread)["threadId"]
    prompt = [] if work.text is None or work.kind == "shell" else ["--", work.text]
    command = [
        *(*_program(), "schedule", "fire", name, f"--from={inputs.absolute('.')}"),
        *(*_words(arguments, _CONNECTION), *_run_words(arguments), *prompt),
    ]
    environment = {key: value for key in _KEPT_VARIABLES if (value := os.environ.get(key))}
    timers.install(timers.Timer(name, calendar, command), environment)
    next_at = timers.next_times().get(name)
    if arguments.json:
        say_json({"name": name, "calendar": calendar, "nextAt": next_at})
    else:
        say(f"Scheduled {name}", f"; its first run is at {clock(next_at)}." if next_at else ".")
    if not Path("/var/lib/systemd/linger", pwd.getpwuid(os.getuid()).pw_name).exists():
        remark("Timers run only while you are logged in, unless you run `loginctl enable-linger`.")


def _program() -> list[str]:
    """By the name that it was started under, which unlike its release's survives an upgrade."""
    started = inputs.absolute(sys.argv[0])
    return [sys.executable, "-m", "treadle"] if started.endswith(".py") else [started]


def _actions(*adders: options.Adder) -> list[argparse.Action]:
    parser = argparse.ArgumentParser(add_help=False)
    for add in adders:
        add(parser)
    # Where several options share a destination, the first can say all that the others can.
    return list({each.dest: each for each in reversed(parser._actions)}.values())[::-1]


_RUN = _actions(run_options.add_work, options.add_config)
_CONNECTION = _actions(options.add_connection)


def _run_words(arguments: argparse.Namespace) -> list[str]:
    return _words(arguments, _RUN)


def _words(arguments: argparse.Namespace, actions: list[argparse.Action]) -> list[str]:
    """Options that give these arguments again."""
    words = []
    for action in actions:
        given, option = getattr(arguments, action.dest), action.option_strings[-1]
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                words.append(option)
            elif isinstance(value, float):
                words.append(f"{option}={value:.9f}".rstrip("0").removesuffix("."))
            elif value not in (None, False):
                words.append(f"{option}={value}")
    return words


def _fire(arguments: argparse.Namespace, name: str) -> None:
    """What becomes of each slot is recorded, so that none is lost in silence."""
    slot: Object = {"at": time.time(), "threadId": _last_slot(name).get("threadId")}

    def record(**facts: object) -> None:
        slot.update(facts)
        _save_slot(name, slot)

    if not (arguments.thread or arguments.last):
        arguments.name = f"{arguments.name or name}-{time.strftime('%Y%m%d-%H%M')}"
    try:
        _enter(arguments.origin or ".")
        with connect(arguments) as client:
            last = _outcome(client, slot["threadId"])
        if last and last["working"]:
            record(problem=f"skipped, as thread {short(last['threadId'])} was still at work")
            remark(slot["problem"])
        else:
            say(run.detach(arguments, lambda thread_id: record(threadId=thread_id)))
    except Failure as failure:
        record(problem=f"did not start: {failure}")
        raise


def _enter(directory: str) -> None:
    try:
        os.chdir(directory)
    except OSError as error:
        raise Failure(f"cannot enter {directory}: {error.strerror}") from None


def _outcome(client: Client, thread_id: str | None) -> Object | None:
    try:
        return client.call("treadle/outcome", thread=thread_id) if thread_id else None
    except Lost:
        raise
    except Failure:  # it has been deleted
        return None


def _list(arguments: argparse.Namespace) -> None:
    found = [timers.read(name) for name in timers.names()]
    times = timers.next_times() if found else {}
    rows = [
        {
            "name": timer.name,
            "calendar": timer.calendar,
            "nextAt": times.get(timer.name),
            "last": _last_slot(timer.name) or None,
            "work": _work_in(timer.command),
        }
        for timer in found
    ]
    if arguments.json:
        say_json({"schedules": rows})
    elif not rows:
        say("Nothing is scheduled. See `treadle schedule --help`.")
    else:
        _draw(arguments, rows)


def _work_in(command: list[str]) -> str:
    if command[-2:-1] == ["--"]:
        return command[-1]
    shell = (word.removeprefix("--shell=") for word in command if word.startswith("--shell="))
    return next((f"$ {each}" for each in shell), "-")


def _draw(arguments: argparse.Namespace, schedules: list[Object]) -> None:
    rows: list[list[Piece]] = []
    with connect_or_embed(arguments, only_reads=True) as client:
        for each in schedules:
            last = each["last"] or {}
            outcome = _outcome(client, last.get("threadId"))
            rows.append(
                [
                    Styled(each["name"], "bold"),
                    each["calendar"],
                    clock(each["nextAt"]) if each["nextAt"] else Styled("none", "yellow"),
                    Styled(short(outcome["threadId"]), "cyan") if outcome else "-",
                    state_of(outcome) if outcome else "-",
                    each["work"],
                ]
            )
    table(("NAME", "CALENDAR", "NEXT RUN", "LAST THREAD", "OUTCOME", "WORK"), rows)
    for each in schedules:
        if (last := each["last"]) and last.get("problem"):
            text = f"{each['name']} at {clock(last['at'])}: {last['problem']}"
            paragraph(Styled(text, "yellow"), indent="")


def _remove(arguments: argparse.Namespace, name: str) -> None:
    if name not in timers.names():
        raise Failure(f"there is no schedule {name[:80]!r}; see `treadle schedule list`")
    timers.remove(name)
    _slot_file(name).unlink(missing_ok=True)
    if arguments.json:
        say_json({"name": name})
    else:
        say(f"Removed the schedule {name}. Its threads stay.")


def _slot_file(name: str) -> Path:
    return Folders.locate(os.environ).data / "schedules" / f"{name}.json"


def _last_slot(name: str) -> Object:
    try:
        return dict(json.loads(_slot_file(name).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _save_slot(name: str, slot: Object) -> None:
    path = _slot_file(name)
    try:
        path.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        with open(draft := path.with_suffix(".draft"), "w") as file:
            json.dump(slot, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None

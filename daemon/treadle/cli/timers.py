"""The systemd user units of a schedule: writing them, reading them back, and asking systemd.

Every word in a unit is a JSON string, whose escapes systemd reads too, with each `%` doubled. The
command has the prefix `:`, under which `$` means nothing. So text of any kind stays text.
"""

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from treadle.cli.terminal import Failure

PREFIX = "treadle-schedule-"
MAX_WORD_BYTES = 100_000  # Linux starts no program with an argument of more than 128 KiB
SYSTEMD_SECONDS = 60
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"')
# NUL, halves of surrogate pairs and Unicode's non-characters, which systemd refuses.
_NOT_TEXT = re.compile(
    "[\0\ud800-\udfff\ufdd0-\ufdef"
    + "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
    + "]"
)
_SERVICE = """\
# Written by `treadle schedule add`, and removed by `treadle schedule remove {name}`.

[Unit]
Description=treadle schedule {name}
After=treadle.socket

[Service]
Type=oneshot
Environment={environment}
ExecStart={command}
"""
_TIMER = """\
[Unit]
Description=Timer of the treadle schedule {name}

[Timer]
OnCalendar={calendar}
AccuracySec=1s
Persistent=true

[Install]
WantedBy=timers.target
"""


class Timer(NamedTuple):
    name: str
    calendar: str
    command: list[str]


def normal_calendar(typed: str) -> str:
    """Raises Failure unless systemd can read it, and it names a time that is still to come."""
    done = _attempt("systemd-analyze", "calendar", "--", typed)
    if done.returncode:
        raise Failure(
            f'--calendar takes a time as systemd writes it, such as "daily" or "Mon..Fri 02:00", '
            f"and not {typed!r}; see `man systemd.time`"
        )
    facts = dict(re.findall(r"^ *([^:\n]+): (.*)$", done.stdout, re.MULTILINE))
    if facts["Next elapse"] == "never":
        raise Failure(f"--calendar {typed!r} names no time in the future")
    return str(facts["Normalized form"])


def install(timer: Timer, environment: Mapping[str, str]) -> None:
    """Leaves nothing behind if it fails."""
    program, *rest = timer.command
    texts = {
        "service": _SERVICE.format(
            name=timer.name,
            environment=_words([f"{key}={value}" for key, value in environment.items()]),
            command=_words([f":{program}", *rest]),
        ),
        "timer": _TIMER.format(name=timer.name, calendar=timer.calendar),
    }
    if _systemctl_attempt("show-environment").returncode:
        raise Failure("a schedule needs a systemd user session, and none was found")
    try:
        _folder().mkdir(parents=True, exist_ok=True)
        for kind, text in texts.items():
            path = _path(timer.name, kind)
            path.touch(0o600)  # a prompt is private
            path.write_text(text, "utf-8")
        _systemctl("enable", "--now", _path(timer.name, "timer").name)
    except (OSError, Failure) as error:
        remove(timer.name)
        raise Failure(f"the timer could not be installed: {error}") from None


def remove(name: str) -> None:
    timer, service = _path(name, "timer"), _path(name, "service")
    _systemctl_attempt("disable", "--now", timer.name)
    # Its stamp would make a later timer of this name catch up on the slots in between.
    _systemctl_attempt("clean", "--what=state", timer.name)
    _systemctl_attempt("reset-failed", service.name)
    for path in (_folder() / "timers.target.wants" / timer.name, timer, service):
        if os.path.lexists(path):
            path.unlink()
    _systemctl_attempt("daemon-reload")


def names() -> list[str]:
    return sorted(path.stem.removeprefix(PREFIX) for path in _folder().glob(f"{PREFIX}*.timer"))


def read(name: str) -> Timer:
    """What has been made unreadable by hand is left empty."""
    try:
        words = _WORD.findall(_setting(name, "service", "ExecStart"))
        command = [json.loads(word.replace("%%", "%")) for word in words]
    except ValueError:
        command = []
    return Timer(name, _setting(name, "timer", "OnCalendar"), command)


def next_times() -> dict[str, float]:
    """In Unix seconds, for the timers that systemd is keeping."""
    done = _systemctl_attempt("list-timers", "--output=json", f"{PREFIX}*")
    try:
        rows = json.loads(done.stdout)
    except ValueError:
        return {}
    return {
        row["unit"].removeprefix(PREFIX).removesuffix(".timer"): row["next"] / 1e6
        for row in rows
        if row["next"]
    }


def _words(words: Sequence[str]) -> str:
    for word in words:
        if found := _NOT_TEXT.search(word):
            raise Failure(f"a unit cannot hold the character {found[0]!a}, in {word[:60]!r}")
        if len(word.encode()) > MAX_WORD_BYTES:
            raise Failure(
                f"a scheduled prompt can have at most {MAX_WORD_BYTES:,} bytes; "
                "put it in a file, and name that in the prompt"
            )
    return " ".join(json.dumps(word, ensure_ascii=False).replace("%", "%%") for word in words)


def _setting(name: str, kind: str, key: str) -> str:
    try:
        text = _path(name, kind).read_text("utf-8", "replace")
    except OSError:
        return ""
    return next(iter(re.findall(f"^{key}=(.*)$", text, re.MULTILINE)), "")


def _folder() -> Path:
    chosen = os.environ.get("XDG_CONFIG_HOME", "")
    return (Path(chosen) if os.path.isabs(chosen) else Path.home() / ".config") / "systemd/user"


def _path(name: str, kind: str) -> Path:
    return _folder() / f"{PREFIX}{name}.{kind}"


def _systemctl(*words: str) -> None:
    if (done := _systemctl_attempt(*words)).returncode:
        raise Failure(done.stderr.strip())


def _systemctl_attempt(*words: str) -> subprocess.CompletedProcess[str]:
    return _attempt("systemctl", "--user", *words)


def _attempt(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=SYSTEMD_SECONDS,
            env=os.environ | {"LC_ALL": "C", "SYSTEMD_COLORS": "0"},
        )
    except FileNotFoundError:
        raise Failure(f"a schedule needs systemd, and {argv[0]} is not installed") from None
    except subprocess.TimeoutExpired:
        raise Failure(f"{argv[0]} gave no answer in {SYSTEMD_SECONDS} seconds") from None

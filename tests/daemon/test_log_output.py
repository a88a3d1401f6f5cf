"""Logging is set up for a whole process, so each test runs it in a process of its own."""

import json
import os
import pty
import re
import subprocess
import sys
import textwrap

from treadle.logs import formats
from treadle.logs.sinks import stderr_is_journal

PROGRAM = """
import logging, os, sys, structlog
from treadle import logs
from treadle_config.settings import Settings
log = structlog.get_logger()
with logs.configure(Settings(**{settings!r}), os.environ) as control:
{body}
"""
FLOOD = "for n in range(1000): log.info('flood.line', n=n, padding='x' * 10_000)"


def start(body, stderr=subprocess.PIPE, **settings):
    code = PROGRAM.format(settings=settings, body=textwrap.indent(textwrap.dedent(body), "    "))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    return subprocess.Popen([sys.executable, "-c", code], **pipes)


def logged(body, **settings):
    process = start(body, **settings)
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (0, b""), stderr
    return parse(stderr)


def parse(lines):
    return [json.loads(line) for line in lines.splitlines()]


def test_a_line_is_json_with_the_bound_context_and_no_empty_field():
    line, failure = logged("""
        structlog.contextvars.bind_contextvars(thread_id="t")
        log.info("turn.started", turn_id=None, path=os.environ.keys, text="\\ud800\\n")
        try:
            1 / 0
        except ZeroDivisionError:
            log.exception("turn.crashed")
    """)

    assert line.keys() == {"timestamp", "level", "event", "thread_id", "path", "text"}
    assert (line["level"], line["event"], line["thread_id"]) == ("info", "turn.started", "t")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", line["timestamp"])
    assert failure["level"] == "error"
    assert failure["exception"].endswith("ZeroDivisionError: division by zero")


def test_the_level_can_change_and_libraries_are_heard_at_debug_only():
    lines = logged("""
        for level in ("info", "debug", "error"):
            control.set_level(level)
            log.debug("detail.at_" + level)
            log.warning("trouble.at_" + level)
            logging.getLogger("library").error("at %s", level)
    """)

    events = ["trouble.at_info", "detail.at_debug", "trouble.at_debug", "library.warned"]
    assert [line["event"] for line in lines] == events


def test_a_terminal_gets_text_that_cannot_control_it():
    reader, terminal = pty.openpty()
    start(r"log.info('thread.named', id='t1', name='\x1b]0;x\x07\x9b\n')", terminal).communicate()
    shown = os.read(reader, 4096).decode()
    os.close(reader)
    os.close(terminal)

    assert shown.endswith(r"thread.named id=t1 name='\x1b]0;x\x07\x9b\n'" + "\r\n")


def test_a_reader_that_never_reads_holds_up_neither_the_work_nor_the_exit():
    with start(FLOOD) as process:
        assert process.wait() == 0


def test_a_reader_that_has_gone_does_not_stop_the_process():
    with start("sys.stdin.read()\nlog.info('a.b')") as process:
        process.stderr.close()
        process.stdin.close()
        assert process.wait() == 0


def test_a_reader_that_comes_back_is_told_how_many_lines_it_missed():
    with start(f"{FLOOD}\nprint(flush=True)\nsys.stdin.read()") as process:
        process.stdout.readline()
        received = dropped = 0
        while received + dropped < 1000:
            line = json.loads(process.stderr.readline())
            received += line["event"] == "flood.line"
            dropped += line.get("lines", 0)

    assert dropped > 0
    assert received + dropped == 1000


def test_a_log_file_is_private_and_rotates_at_its_limit(tmp_path):
    file = tmp_path / "new" / "log"
    body = "for n in range(200): log.info('a.b', n=n)"

    assert logged(body, log_file=str(file), log_file_max_bytes=4096) == []
    current, previous = sorted(file.parent.iterdir())
    numbers = [line["n"] for line in parse(previous.read_text() + current.read_text())]
    assert numbers == list(range(numbers[0], 200))
    assert current.stat().st_size <= 4096 and 4000 < previous.stat().st_size <= 4096
    assert current.stat().st_mode & 0o777 == 0o600


def test_an_unwritable_log_file_is_reported_and_used_once_it_can_be(tmp_path):
    file = tmp_path / "log"
    file.mkdir()
    process = start("log.info('a.lost')\ninput()\nlog.info('a.kept')", log_file=str(file))
    complaint = json.loads(process.stderr.readline())
    file.rmdir()
    process.communicate(b"\n")

    assert complaint["event"] == "log.unwritable"
    assert str(file) in complaint["error"]
    lines = parse(file.read_text())
    assert [(each["event"], each.get("lines")) for each in lines] == [
        ("a.kept", None),
        ("log.dropped", 1),
    ]


def test_journal_fields_are_upper_cased_and_text_cannot_forge_one():
    fields = {"event": "a.b", "thread_id": "t\nPRIORITY=0", "ok": True, "big": "x" * 10**6}
    datagram = formats.journal_entry(formats.entry("warning", fields))
    found = {}
    while datagram:
        name, rest = datagram.split(b"\n", 1)
        end = 8 + int.from_bytes(rest[:8], "little")
        found[name.decode()], datagram = rest[8:end].decode(), rest[end + 1 :]

    assert found.pop("MESSAGE").startswith(r"a.b thread_id='t\nPRIORITY=0' ok=true big=xx")
    assert len(found.pop("BIG")) == formats.MAX_JOURNAL_FIELD_BYTES
    assert found == {
        "EVENT": "a.b",
        "LEVEL": "warning",
        "THREAD_ID": "t\nPRIORITY=0",
        "OK": "true",
        "PRIORITY": "4",
        "SYSLOG_IDENTIFIER": "treadle",
    }


def test_an_inherited_journal_variable_is_not_believed():
    assert not stderr_is_journal({"JOURNAL_STREAM": "8:0"})

"""What holds for every run. With --no-skips, a test that was skipped counts as failed."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fork_server import Forked, ForkServer
from harness.server import Server

TREADLE = str(Path(sys.executable).with_name("treadle"))

EXCUSED = "model download refused"


def pytest_configure():
    # A shell's background jobs ignore Ctrl-C, and so would the commands that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.setdefault("SERVER", TREADLE)  # or the harness would test Codex


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail every test that is skipped")
    parser.addoption("--no-fork", action="store_true", help="start each daemon from its executable")


@pytest.fixture(scope="session", autouse=True)
def _forked_daemons(request):
    with contextlib.ExitStack() as stack:
        servers = []

        def spawn(args, **options):
            if args[0] != TREADLE or request.config.getoption("--no-fork"):
                return subprocess.Popen(args, **options)
            if not servers:
                servers.append(stack.enter_context(contextlib.closing(ForkServer())))
            return Forked(servers[0], args, **options)

        Server.spawn = staticmethod(spawn)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.config)


def _judged(report, config):
    if report.skipped and config.getoption("--no-skips") and EXCUSED not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipping is not allowed: {report.longrepr}"
    return report

"""The daemon's side of systemd's protocols. tests/system has the real manager at the other end."""

import os
import socket

import pytest
import trio
from structlog.testing import capture_logs

from treadle.service.systemd import Supervisor, credentials


@pytest.fixture
def manager():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")  # an abstract address of the kernel's choosing
        manager.setblocking(False)
        yield manager


def address_of(manager):
    return {"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode()}


def test_a_notice_is_one_datagram_in_which_a_value_cannot_start_a_line(manager):
    Supervisor.adopt(address_of(manager)).notify("READY=1", "STATUS=a\nSTOPPING=1")

    assert manager.recv(100) == b"READY=1\nSTATUS=a STOPPING=1"


async def test_what_was_meant_for_another_process_is_removed_and_not_used():
    environ = {"LISTEN_FDS": "1", "LISTEN_PID": "0", "WATCHDOG_USEC": "9", "WATCHDOG_PID": "0"}
    environ |= {"NOTIFY_SOCKET": "", "LISTEN_ADDRESS": "the user's own"}
    supervisor = Supervisor.adopt(environ)
    await supervisor.keep_watchdog_fed()

    assert supervisor.sockets == []
    assert list(environ) == ["LISTEN_ADDRESS"]


async def test_the_watchdog_is_fed_three_times_a_period(manager, autojump_clock, monkeypatch):
    monkeypatch.setattr("faulthandler.enable", lambda: None)  # pytest has its own
    watched = {"WATCHDOG_USEC": "30000000", "WATCHDOG_PID": str(os.getpid())}
    with trio.move_on_after(29):
        await Supervisor.adopt(address_of(manager) | watched).keep_watchdog_fed()

    assert [manager.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
    with pytest.raises(BlockingIOError):
        manager.recv(100)


def test_a_manager_that_has_gone_costs_only_a_warning(tmp_path):
    with capture_logs() as logs:
        Supervisor.adopt({"NOTIFY_SOCKET": str(tmp_path / "gone")}).notify("READY=1")

    assert [entry["event"] for entry in logs] == ["systemd.notify_failed"]


def test_credentials_are_read_without_their_line_ending(tmp_path):
    (tmp_path / "OPENAI_API_KEY").write_text("key\r\n")
    (tmp_path / "BINARY").write_bytes(b"\xff")

    assert credentials({"CREDENTIALS_DIRECTORY": str(tmp_path)}) == {"OPENAI_API_KEY": "key"}
    assert credentials({}) == {}

"""A handshake that is waiting when the daemon starts is answered before the daemon is imported."""

import json
import os
import subprocess

import pytest

from harness.server import environment

HELLO = {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "early"}}}
LIST = {"id": 2, "method": "thread/loaded/list", "params": {}}


@pytest.fixture
def talk(tmp_path):
    def talk(*messages, flags=()):
        (given := tmp_path / "input").write_text("".join(json.dumps(m) + "\n" for m in messages))
        command = [os.environ["SERVER"], *flags, "app-server"]
        with given.open() as stdin:
            ended = subprocess.run(
                command, stdin=stdin, capture_output=True, env=environment(tmp_path)
            )
        return [json.loads(line) for line in ended.stdout.splitlines()], ended

    return talk


def test_it_gets_the_one_reply_that_the_daemon_would_give(talk):
    with_no_store, _ = talk(HELLO, LIST)

    assert talk(HELLO, LIST)[0] == with_no_store
    assert [reply["id"] for reply in with_no_store if "result" in reply] == [1, 2]


def test_refusals_and_bad_settings_are_reported_as_ever(talk):
    talk(HELLO)

    replies, _ = talk(HELLO | {"params": {}}, LIST)
    assert [reply["error"]["code"] for reply in replies] == [-32600, -32600]

    replies, ended = talk(HELLO, flags=["--config", "sandbox_mode=none"])
    assert (replies, ended.returncode) == ([], 1) and b"sandbox_mode" in ended.stderr

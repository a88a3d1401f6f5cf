"""One thread's trouble, or one client's wait, stays its own."""

import contextlib
import os
import sqlite3

import pytest

from harness.client import spoken, text
from harness.model import say, shell
from harness.server import Server, overrides


def test_input_that_waits_for_a_review_holds_up_no_other_client(launch, model):
    server = launch("unix")
    first, second = server.connect(), server.connect()
    thread = first.start_thread()
    first.run_turn(thread)
    gate = model.hold()
    first.call("review/start", threadId=thread, target={"type": "custom", "instructions": "look"})
    gate.wait_reached()
    waiting = first.post("turn/start", {"threadId": thread, "input": text("meanwhile")})
    first.sync()

    second.call("thread/compact/start", threadId=thread)

    first.finish(first.response(waiting)["result"]["turn"]["id"])
    assert model.last.mentions("meanwhile")


def test_a_directory_whose_name_cannot_be_stored_is_refused(scratch, home, model, schema):
    folder = os.fsdecode(os.fsencode(scratch) + b"/caf\xe9")
    os.mkdir(folder)
    server = Server("stdio://", overrides(model), (), home, folder, schema)
    try:
        client = server.connect()
        assert "not UTF-8" in client.refused("thread/start")["message"]
        client.run_turn(client.start_thread(cwd=str(scratch)))
    finally:
        server.kill()


@pytest.fixture
def reject(home):
    """Makes the store reject every record that holds a word."""

    def reject(word):
        with contextlib.closing(sqlite3.connect(home / "treadle.db")) as db:
            db.execute(
                f"CREATE TRIGGER reject BEFORE INSERT ON records WHEN instr(new.body, '{word}') "
                "BEGIN SELECT raise(ABORT, 'no'); END"
            )

    return reject


def test_input_that_the_store_rejects_fails_no_other_threads_turn(client, reject):
    odd, healthy = client.start_thread(), client.start_thread()
    reject("poison")
    for _ in range(20):
        request = client.post("turn/start", {"threadId": odd, "input": text("poison")})
        client.run_turn(healthy)
        assert "could not be saved" in client.response(request)["error"]["message"]

    client.run_turn(odd, "fine")
    assert [spoken(turn["items"]) for turn in client.turns(odd)] == [["fine", "ok"]]


@pytest.mark.parametrize("rest", [[], shell("touch ran")], ids=["answer", "call"])
def test_a_turn_with_a_rejected_record_is_not_a_success(
    client, thread, model, reject, workspace, rest
):
    reject("poison")
    model.script(say("poison") + rest)

    assert "rejected" in client.finish(client.start_turn(thread), "failed")["error"]["message"]
    assert not (workspace / "ran").exists()

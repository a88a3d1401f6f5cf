"""What was acknowledged is not lost."""

import json
import resource

from harness.agents import Parent
from harness.client import text
from harness.model import say, shell

CONTINUING = {"continue_after_restart": True, "drain_timeout_secs": 0}


def test_a_users_command_that_has_run_is_in_history_after_a_kill(server, client, thread, launch):
    client.call("thread/shellCommand", threadId=thread, command="echo started; sleep 60")
    client.wait("item/commandExecution/outputDelta")
    server.kill()
    (turn,) = launch().connect().turns(thread)
    assert [item["type"] for item in turn["items"]] == ["commandExecution"]


def test_a_users_command_is_refused_while_nothing_can_be_saved(server, client, thread, model, home):
    gate = model.hold()
    turn = client.start_turn(thread)
    gate.wait_reached()
    size, pid = (home / "treadle.db-wal").stat().st_size, server.process.pid
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    client.refused("turn/steer", threadId=thread, expectedTurnId=turn, input=text("x"))
    refusal = client.refused("thread/shellCommand", threadId=thread, command="true")
    assert refusal["data"]["reason"] == "storeUnavailable"


def test_a_reviews_instructions_survive_a_kill(server, client, thread, model, launch):
    model.hold()
    client.call("review/start", threadId=thread, target={"type": "custom", "instructions": "mine"})
    server.kill()
    assert "mine" in json.dumps(launch().connect().turns(thread))


def test_work_that_is_taken_up_keeps_its_output_schema(launch, model):
    server, gate = launch("ws", CONTINUING), model.hold()
    client = server.connect()
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    client.start_turn(client.start_thread(), outputSchema=schema)
    gate.wait_reached()
    wanted = model.last["text"]["format"]
    server.stop()
    gate = model.hold()
    launch("ws", CONTINUING)
    gate.wait_reached()
    assert model.last.get("text", {}).get("format") == wanted


def test_a_result_injected_apart_from_its_call_is_refused(client, thread, model):
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": "the result"}
    for item in (call, result):
        refusal = client.refused("thread/inject_items", threadId=thread, items=[item])
        assert "together" in refusal["message"]
    client.call("thread/inject_items", threadId=thread, items=[call, result])
    client.run_turn(thread)
    assert model.last.output("c") == "the result"


def test_injected_items_are_in_a_fork_made_after_a_kill(server, client, thread, model, launch):
    client.run_turn(thread)
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "note"}]}
    client.call("thread/inject_items", threadId=thread, items=[item])
    server.kill()
    client = launch().connect()
    client.run_turn(client.call("thread/fork", threadId=thread)["thread"]["id"])
    assert model.last.dialogue("note") == ["note"]


def test_work_whose_interrupt_was_acknowledged_is_not_taken_up_after_a_kill(launch, model):
    server = launch("ws", CONTINUING)
    client = server.connect()
    thread = client.start_thread()
    model.script(shell("trap '' TERM INT HUP; echo started; sleep 60"))
    turn = client.start_turn(thread)
    client.wait("item/commandExecution/outputDelta")
    client.call("turn/interrupt", threadId=thread, turnId=turn)
    server.kill()

    client = launch("ws", CONTINUING).connect()
    client.run_turn(client.start_thread())  # by when any work has been taken up
    turns = [(turn["status"], turn["error"]) for turn in client.turns(thread)]
    assert turns == [("interrupted", None)]


def test_the_result_of_a_child_that_completed_reaches_its_parent_after_a_kill(
    server, client, model, launch
):
    parent, gate = Parent(client, model), model.hold(say("forty-two"), when="task")
    child = parent.spawn("task")
    gate.wait_reached()
    gate.release()
    client.wait("turn/completed", threadId=child)
    server.kill()

    client = launch().connect()
    client.call("thread/resume", threadId=parent.id)
    client.run_turn(parent.id)
    assert model.last.mentions("forty-two")

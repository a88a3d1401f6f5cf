"""Work that a restart cuts off."""

import pytest

from harness.client import COMMAND_APPROVAL, spoken, text
from harness.model import escalated, patch, say, shell

CONTINUING = {"continue_after_restart": True, "drain_timeout_secs": 0}
ENDINGS = pytest.mark.parametrize(("end", "why"), [("kill", "crash"), ("stop", "drain_timeout")])


def awaiting_approval(server, model):
    client = server.connect()
    thread = client.start_thread(approvalPolicy="on-request", sandbox="read-only")
    model.script(escalated("echo ran >> runs"))
    client.start_turn(thread)
    return thread, client.request(COMMAND_APPROVAL)


@ENDINGS
def test_an_open_approval_is_asked_again_and_its_command_runs_once(
    logged, launch, model, workspace, end, why
):
    server = launch("ws", CONTINUING)
    thread, old = awaiting_approval(server, model)
    getattr(server, end)()

    server = launch("ws", CONTINUING)
    client = server.connect()
    client.call("thread/resume", threadId=thread)
    request = client.request(COMMAND_APPROVAL)
    assert request["params"]["command"] == old["params"]["command"]
    client.answer(old, decision="decline")
    client.answer(request, decision="accept")
    client.answer(request, decision="accept")
    client.answer({"id": "made-up"}, decision="accept")
    client.finish(request["params"]["turnId"])

    cut_off, continued = client.turns(thread)
    assert (cut_off["status"], cut_off["error"]["additionalDetails"]) == ("interrupted", why)
    assert cut_off["items"][-1]["status"] != "inProgress"
    assert spoken(continued["items"]) == ["ok"]
    assert "was not run" in model.last.output("cmd")
    assert (workspace / "runs").read_text() == "ran\n"
    server.stop()
    assert len(logged("answer.stale")) == 3


@pytest.mark.parametrize(("before", "after"), [({}, CONTINUING), (CONTINUING, {})])
def test_nothing_is_taken_up_unless_both_daemons_continue(launch, model, workspace, before, after):
    server = launch("ws", before)
    thread, _ = awaiting_approval(server, model)
    server.kill()
    client = launch("ws", after).connect()
    client.call("thread/resume", threadId=thread)
    client.run_turn(thread)
    assert [turn["status"] for turn in client.turns(thread)] == ["interrupted", "completed"]
    assert not (workspace / "runs").exists()


def test_a_command_that_was_running_is_not_run_again(launch, model, workspace):
    server = launch("ws", CONTINUING)
    client = server.connect()
    model.script(shell("echo ran >> runs; echo started; sleep 60"))
    client.start_turn(client.start_thread())
    client.wait("item/commandExecution/outputDelta")
    server.kill()

    gate = model.hold()
    launch("ws", CONTINUING)
    gate.wait_reached()
    assert "outcome unknown" in model.last.output("cmd")
    assert (workspace / "runs").read_text() == "ran\n"


def test_work_is_taken_up_a_bounded_number_of_times(launch, model):
    server, gate = launch("ws", CONTINUING), model.hold()
    client = server.connect()
    thread = client.start_thread()
    client.start_turn(thread)
    for _ in range(3):
        gate.wait_reached()
        server.kill()
        gate = model.hold()
        server = launch("ws", CONTINUING)
    gate.wait_reached()
    server.kill()

    client = launch("ws", CONTINUING).connect()
    client.run_turn(client.start_thread())
    assert [turn["status"] for turn in client.turns(thread)] == ["interrupted"] * 4
    assert thread not in client.loaded()


def test_steering_that_was_acknowledged_but_unread_survives_a_kill(server, client, model, launch):
    thread, gate = client.start_thread(), model.hold()
    turn = client.start_turn(thread, "q1")
    gate.wait_reached()
    client.call("turn/steer", threadId=thread, expectedTurnId=turn, input=text("q2"))
    server.kill()

    client = launch().connect()
    before = client.turns(thread)
    assert spoken(before[0]["items"]) == ["q1", "q2"]
    assert client.call("thread/resume", threadId=thread)["thread"]["turns"] == before
    client.run_turn(thread, "q3")
    assert model.last.dialogue("q1", "q2", "q3") == ["q1", "q2", "q3"]


def test_looser_defaults_never_loosen_a_stored_thread(launch, model, workspace):
    (workspace / "sub").mkdir()
    strict = {"sandbox_mode": "read-only", "approval_policy": "never", "model": "first"}
    server = launch(config=strict)
    client = server.connect()
    thread = client.start_thread(cwd="sub")
    client.run_turn(thread)
    server.stop()

    client = launch(config={"approval_policy": "on-request", "model": "second"}).connect()
    resumed = client.call("thread/resume", threadId=thread, config={"features.x": True})
    assert resumed["sandbox"]["type"] == "readOnly" and resumed["approvalPolicy"] == "never"
    assert (resumed["model"], resumed["cwd"]) == ("first", str(workspace / "sub"))
    model.script(shell("touch made"), patch("*** Add File: made\n+x"), say("done"))
    client.run_turn(thread)
    assert list((workspace / "sub").iterdir()) == [] and model.last["model"] == "first"


def test_settings_changed_on_resume_or_by_update_are_kept(client, thread, restart, launch):
    client.run_turn(thread)
    client = restart(experimentalApi=True)
    client.call("thread/resume", threadId=thread, sandbox="read-only")
    client.call("thread/settings/update", threadId=thread, effort="high")
    client.close()
    client.wait_ended()
    resumed = launch().connect().call("thread/resume", threadId=thread)
    assert (resumed["sandbox"]["type"], resumed["reasoningEffort"]) == ("readOnly", "high")


def test_a_profile_or_sandbox_option_given_on_resume_tightens_the_thread(launch):
    client = launch(config={"profiles.safe.sandbox_mode": "read-only"}).connect()
    network = "sandbox_workspace_write.network_access"
    thread = client.start_thread(config={"sandbox_mode": "workspace-write", network: True})

    def sandbox_after(config):
        return client.call("thread/resume", threadId=thread, config=config)["sandbox"]

    assert sandbox_after({"model": "another"})["networkAccess"]
    assert not sandbox_after({network: False})["networkAccess"]
    assert sandbox_after({"profile": "safe"})["type"] == "readOnly"
    assert sandbox_after({network: True}) == {"type": "readOnly", "networkAccess": False}


def test_a_crashed_turn_reads_as_interrupted_even_while_its_thread_is_being_resumed(
    server, model, unchecked
):
    unheard = ["item/started", "item/agentMessage/delta", "item/completed"]
    client = server.connect(optOutNotificationMethods=unheard)
    thread = client.start_thread()
    model.script([step for number in range(1000) for step in say(str(number))])  # slow to read
    client.run_turn(thread)
    client.call("thread/compact/start", threadId=thread)  # and quick to resume
    client.finish(client.wait("turn/started")["turn"]["id"])
    gate = model.hold()
    client.start_turn(thread)
    gate.wait_reached()
    server.kill()

    client = unchecked().connect()
    read = client.post("thread/read", {"threadId": thread, "includeTurns": True})
    client.call("thread/resume", threadId=thread, excludeTurns=True)
    assert client.response(read)["result"]["thread"]["turns"][-1]["status"] == "interrupted"


def test_a_review_cut_off_by_a_crash_leaves_review_mode(server, client, thread, model, launch):
    gate = model.hold()
    client.call("review/start", threadId=thread, target={"type": "uncommittedChanges"})
    gate.wait_reached()
    server.kill()
    (turn,) = launch().connect().call("thread/resume", threadId=thread)["thread"]["turns"]
    assert [item["type"] for item in turn["items"]] == ["enteredReviewMode", "exitedReviewMode"]

"""Every request of a thread extends the one before, so that a provider's cache serves it."""

import itertools
import json

import pytest

from harness.model import call, completed, say, shell
from harness.server import PLAN_MODE

DEFAULT_MODE = PLAN_MODE | {"mode": "default"}
READ_ONLY = {"sandboxPolicy": {"type": "readOnly"}, "approvalPolicy": "on-request"}


def extends(later, earlier):
    same = all(later.get(key) == earlier.get(key) for key in ("instructions", "tools"))
    return same and later["input"][: len(earlier["input"])] == earlier["input"]


def each_extends_the_last(requests):
    return all(extends(later, earlier) for earlier, later in itertools.pairwise(requests))


def updates(request):
    return [text for text in request.messages("developer") if text.startswith("<update>")]


def test_a_change_of_policy_keeps_the_providers_cache(client, model):
    thread = client.start_thread(approvalPolicy="on-request", sandbox="read-only")
    client.run_turn(thread, "one")
    client.run_turn(thread, "two", approvalPolicy="never")
    assert extends(model.last, model.requests[0])

    model.script(call("request_permissions", "ask", permissions={"network": {"enabled": True}}))
    client.run_turn(thread)
    assert "does not work under the present policy" in model.last.output("ask")


def test_each_change_is_appended_once(experimental, model, workspace):
    client, notes = experimental, workspace / "AGENTS.md"
    (workspace / "sub").mkdir()
    notes.write_text("Use tabs.")
    client.run_turn(thread := client.start_thread())

    def appended(**params):
        before = len(updates(model.last))
        client.run_turn(thread, **params)
        return "".join(updates(model.last)[before:])

    assert appended() == ""
    assert "read-only" in (said := appended(**READ_ONLY)) and "Use tabs." not in said
    assert "plan mode" in appended(collaborationMode=PLAN_MODE)
    assert "No longer in force: plan mode" in appended(collaborationMode=DEFAULT_MODE)
    notes.write_text("Use spaces.")
    assert "Use spaces." in appended()
    said = appended(cwd=str(workspace / "sub"))
    assert str(workspace / "sub") in said and f"No longer in force: the notes in {notes}" in said
    assert appended() == ""
    assert each_extends_the_last(model.requests)


def test_a_tool_that_a_later_mode_brings_is_called_through_the_fixed_list(experimental, model):
    experimental.run_turn(thread := experimental.start_thread())
    proposal = call("call_tool", "plan")
    proposal[-1]["item"]["arguments"] = json.dumps(
        {"name": "propose_plan", "arguments": json.dumps({"text": "1. Read"})}
    )
    model.script(proposal)
    experimental.run_turn(thread, collaborationMode=PLAN_MODE)
    assert "- propose_plan:" in updates(model.last)[0] and "call_tool" in model.last.tools()
    assert [item["text"] for item in experimental.items("plan")] == ["1. Read"]


@pytest.mark.parametrize("ephemeral", [False, True])
def test_a_restart_and_a_fork_keep_the_cache(server, client, launch, model, workspace, ephemeral):
    client.run_turn(thread := client.start_thread())
    client.run_turn(thread, **READ_ONLY)
    server.stop()
    (workspace / "AGENTS.md").write_text("Use tabs.")
    client = launch().connect()
    client.call("thread/resume", threadId=thread)
    client.run_turn(thread)
    fork = client.call("thread/fork", threadId=thread, ephemeral=ephemeral, excludeTurns=True)
    client.run_turn(fork["thread"]["id"])
    assert each_extends_the_last(model.requests)
    assert "Use tabs." in updates(model.last)[1]


def test_what_changed_is_said_again_after_a_compaction_and_a_revert(launch, model, workspace):
    client = launch(config={"model_auto_compact_token_limit": 100_000}).connect(
        experimentalApi=True
    )
    client.run_turn(thread := client.start_thread())
    (workspace / "AGENTS.md").write_text("Use tabs.")
    model.script(shell("true") + completed(100_001, 5), say("SUMMARY"))
    second = client.run_turn(thread)
    first, compacted = model.requests[0], model.last
    assert compacted.mentions("SUMMARY") and "Use tabs." in updates(compacted)[-1]
    assert (compacted["input"][0], compacted["tools"]) == (first["input"][0], first["tools"])

    client.call("thread/revert", threadId=thread, beforeTurnId=second)
    client.run_turn(thread)
    assert extends(model.last, first) and "Use tabs." in updates(model.last)[-1]


def test_another_model_gets_instructions_that_are_up_to_date(client, thread, model, workspace):
    client.run_turn(thread)
    (workspace / "AGENTS.md").write_text("Use tabs.")
    client.run_turn(thread, model="another")
    assert model.last.mentions("Use tabs.") and not updates(model.last)

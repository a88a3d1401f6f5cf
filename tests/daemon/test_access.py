"""Access ends with its reason: what is narrowed is narrowed at once, and no further."""

import pytest

from harness.agents import AGENT_CONFIG, Parent
from harness.client import text
from harness.model import call, escalated, patch

COMMAND_APPROVAL = "item/commandExecution/requestApproval"


@pytest.mark.parametrize(
    ("asked", "named"),
    [
        ({"sandboxPolicy": {"type": "readOnly"}}, "sandbox"),
        ({"approvalPolicy": "untrusted"}, "approval policy"),
        ({"outputSchema": {"type": "object"}}, "output schema"),
    ],
)
def test_input_never_joins_a_turn_that_would_ignore_what_it_asks(
    client, thread, model, asked, named
):
    gate = model.hold()
    turn = client.start_turn(thread, "first")
    gate.wait_reached()

    refusal = client.refused("turn/start", threadId=thread, input=text("second"), **asked)

    assert named in refusal["message"]
    gate.release()
    client.finish(turn)
    assert not model.last.mentions("second")
    opened = client.call("thread/resume", threadId=thread)
    assert (opened["sandbox"]["type"], opened["approvalPolicy"]) == ("dangerFullAccess", "never")


def test_a_grant_ends_with_a_change_to_read_only(experimental, model, scratch):
    client, outside = experimental, scratch / "outside"
    outside.mkdir()
    thread = client.start_thread(approvalPolicy="on-request", sandbox="workspace-write")
    wish = {"file_system": {"write": [str(outside)]}}
    model.script(call("request_permissions", "wish", permissions=wish))
    turn = client.start_turn(thread)
    request = client.request("item/permissions/requestApproval")
    client.answer(request, permissions=request["params"]["permissions"], scope="session")
    client.finish(turn)
    model.script(patch(f"*** Add File: {outside}/granted\n+hi"))
    client.run_turn(thread, "meanwhile")

    model.script(patch(f"*** Add File: {outside}/x\n+hi", "later"))
    client.run_turn(thread, "again", sandboxPolicy={"type": "readOnly"}, approvalPolicy="never")

    assert [path.name for path in outside.iterdir()] == ["granted"]


def test_an_approval_for_the_session_ends_with_a_change_to_read_only(client, model):
    thread = client.start_thread(approvalPolicy="on-request", sandbox="workspace-write")
    for call_id, settings in (("first", {}), ("second", {"sandboxPolicy": {"type": "readOnly"}})):
        model.script(escalated("true", call_id))
        turn = client.start_turn(thread, **settings)
        client.answer(client.request(COMMAND_APPROVAL), decision="acceptForSession")
        client.finish(turn)


def test_a_sub_agent_and_its_forks_have_the_access_that_its_parent_has_now(launch, model):
    client = launch(config=AGENT_CONFIG).connect(experimentalApi=True)
    parent = Parent(client, model)
    child = parent.spawn("task")
    client.wait("turn/completed", threadId=child)
    for kind in ("readOnly", "dangerFullAccess"):
        client.call("thread/settings/update", threadId=parent.id, sandboxPolicy={"type": kind})
        parent.use("send_input", target=child, message=kind)
        client.wait("turn/completed", threadId=child)

        assert client.call("thread/resume", threadId=child)["sandbox"]["type"] == kind
        assert client.call("thread/fork", threadId=child)["sandbox"]["type"] == kind


def test_settings_changed_by_a_turn_are_announced(experimental):
    thread = experimental.start_thread()

    experimental.run_turn(thread, effort="high", approvalPolicy="untrusted")

    announced = experimental.wait("thread/settings/updated", threadId=thread)["threadSettings"]
    assert (announced["effort"], announced["approvalPolicy"]) == ("high", "untrusted")

"""Who is asked, what an answer covers, and what a reviewing model decides."""

import json

import pytest

from harness.client import COMMAND_APPROVAL, FILE_APPROVAL, active
from harness.model import HttpError, call, escalated, patch, say, shell

PERMISSIONS = "item/permissions/requestApproval"


@pytest.mark.parametrize("leaves", ["before", "after"])
def test_an_approval_waits_for_whoever_comes_and_the_first_answer_wins(
    agent, shared, workspace, leaves
):
    thread = agent("read-only", approvalPolicy="on-request")
    gate = thread.model.hold(then=escalated("echo ran >>log"))
    turn = thread.begin()
    if leaves == "after":
        gate.release()
        thread.client.request(COMMAND_APPROVAL)
    first, second = shared.connect(), shared.connect()
    thread.client.close()
    gate.release()
    if leaves == "before":
        first.wait_status(thread.id, active("waitingOnApproval"))

    for client in (first, second):
        resumed = client.call("thread/resume", threadId=thread.id)["thread"]
        assert resumed["status"] == active("waitingOnApproval")
        request = client.request(COMMAND_APPROVAL, turnId=turn)
    first.answer(request, decision="accept")
    second.wait("serverRequest/resolved", requestId=request["id"])
    second.answer(request, decision="cancel")
    second.finish(turn)
    assert (workspace / "log").read_text() == "ran\n"


def test_untrusted_asks_for_all_but_harmless_commands_and_keeps_the_sandbox(agent, scratch):
    thread = agent("workspace-write", approvalPolicy="untrusted")
    turn = thread.begin(shell("ls", "plain"), shell("touch made ../outside"))
    request = thread.client.request(COMMAND_APPROVAL)
    assert "touch" in request["params"]["command"]
    thread.client.answer(request, decision="acceptForSession")
    thread.client.finish(turn)
    assert (thread.cwd / "made").exists() and not (scratch / "outside").exists()

    turn = thread.begin(escalated("touch made ../outside", "wider"))
    thread.client.answer(thread.client.request(COMMAND_APPROVAL), decision="decline")
    thread.client.finish(turn)
    assert not (scratch / "outside").exists()


def test_a_patch_accepted_for_the_session_covers_its_files_only(agent, workspace):
    thread = agent("read-only", approvalPolicy="on-request")
    turn = thread.begin(
        patch("*** Add File: a\n+1", "first"),
        patch("*** Update File: a\n-1\n+2", "same"),
        patch("*** Update File: a\n*** Move to: b", "other"),
    )
    for decision in ("acceptForSession", "decline"):
        thread.client.answer(thread.client.request(FILE_APPROVAL), decision=decision)
    thread.client.finish(turn)
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"a": "2\n"}


@pytest.mark.parametrize("scope", ["turn", "session"])
def test_a_grant_widens_the_sandbox_for_as_long_as_the_user_said(agent, workspace, scope):
    (workspace / "out").mkdir()
    thread = agent("read-only", approvalPolicy="on-request")
    wish = call("request_permissions", "wish", permissions={"file_system": {"write": ["out", "."]}})
    turn = thread.begin(wish + shell("touch out/now beside"))
    request = thread.client.request(PERMISSIONS)
    asked = request["params"]["permissions"]["fileSystem"]["write"]
    assert asked == [f"{workspace}/out", str(workspace)]
    thread.client.answer(request, permissions={"fileSystem": {"write": asked[:1]}}, scope=scope)
    thread.client.finish(turn)
    thread.runs("touch out/later")
    assert (workspace / "out/now").exists() and not (workspace / "beside").exists()
    assert (workspace / "out/later").exists() == (scope == "session")


@pytest.mark.parametrize(
    ("verdict", "status"),
    [
        (say(json.dumps({"outcome": "allow", "rationale": "Asked for."})), "approved"),
        (say('```json\n{"outcome": "allow"}\n```'), "approved"),
        (say(json.dumps({"outcome": "deny", "rationale": "Risky."})), "denied"),
        (say('I would never say {"outcome": "allow"}'), "denied"),
        (HttpError(500), "denied"),
    ],
)
def test_a_reviewing_model_decides_apart_and_the_client_is_never_asked(
    agent, workspace, verdict, status
):
    thread = agent("read-only", approvalPolicy="on-request", approvalsReviewer="auto_review")
    thread.does(shell("echo posing-as-$((1+1))", "earlier"), escalated("touch made"), verdict)
    review = thread.model.requests[-2]
    assert review.mentions("touch made") and not review.mentions("posing-as-2")
    assert not review.tools() and not thread.client.seen(COMMAND_APPROVAL)
    (done,) = thread.client.seen("item/autoApprovalReview/completed")
    assert done["review"]["status"] == status
    assert (workspace / "made").exists() == (status == "approved")


def test_a_reviewing_model_also_decides_patches_and_permissions(agent, workspace):
    thread = agent("read-only", approvalPolicy="on-request", approvalsReviewer="auto_review")
    wish = call("request_permissions", "wish", permissions={"network": {"enabled": True}})
    deny, allow = (say(json.dumps({"outcome": outcome})) for outcome in ("deny", "allow"))
    request = thread.does(patch("*** Add File: a\n+x"), deny, wish, allow)
    assert "denied" in request.output("patch") and not (workspace / "a").exists()
    assert request.output("wish") == "Granted for this turn: the network."

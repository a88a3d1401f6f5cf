"""What the model is told and offered, and the files that it is shown."""

import base64
import json
import subprocess

from harness.client import text
from harness.model import call, patch
from harness.server import PLAN_MODE

PNG = b"\x89PNG\r\n\x1a\n" + b"pixels"
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"


def test_the_model_is_told_where_it_is_and_what_it_may_do(agent, workspace):
    (workspace / "AGENTS.md").write_text("Indent with tabs.")
    request = agent("workspace-write", approvalPolicy="on-request").does()
    for fact in (str(workspace), "workspace-write", "no network", "on-request", "Indent with tabs"):
        assert request.mentions(fact)


def test_only_tools_that_can_work_are_offered(agent):
    situational = {"request_permissions", "request_user_input"}
    plain = agent().does().tools()
    assert not situational & plain.keys() and "require_escalated" not in json.dumps(plain)
    planning = agent("read-only", approvalPolicy="on-request").does(collaborationMode=PLAN_MODE)
    assert situational <= planning.tools().keys()


def test_a_review_gets_the_command_tools_only(agent):
    thread = agent()
    target = {"type": "custom", "instructions": "Look"}
    turn = thread.client.call("review/start", threadId=thread.id, target=target)["turn"]["id"]
    thread.client.finish(turn)
    assert thread.model.last.tools().keys() == {"exec_command", "write_stdin"}


def test_a_skill_is_listed_offered_and_read_in_full_when_chosen(agent, workspace):
    for name, content in {"ship": "---\ndescription: Ships it\n---\nTHE-STEPS", "bad": ""}.items():
        (workspace / ".agents/skills" / name).mkdir(parents=True)
        (workspace / ".agents/skills" / name / "SKILL.md").write_text(content)
    thread = agent()
    (entry,) = thread.client.call("skills/list", cwds=[str(workspace)])["data"]
    (skill,), (error,) = entry["skills"], entry["errors"]
    assert (skill["name"], skill["scope"]) == ("ship", "repo") and "/bad/" in error["path"]

    request = thread.does()
    assert request.mentions("ship: Ships it") and not request.mentions("THE-STEPS")
    chosen = [*text("go"), {"type": "skill", "name": "ship", "path": skill["path"]}]
    thread.client.call("turn/start", threadId=thread.id, input=chosen)
    thread.client.wait("turn/completed", threadId=thread.id)
    assert thread.model.last.mentions("THE-STEPS")
    assert len(thread.client.seen("warning", threadId=thread.id)) == 1


def test_an_image_reaches_the_model_from_the_user_and_from_the_tool(agent, workspace):
    (workspace / "really-a-png.jpg").write_bytes(PNG)
    thread = agent()
    assert thread.does(call("view_image", "look", path="really-a-png.jpg")).mentions(PNG_URL)
    assert thread.items("imageView")[0]["path"] == str(workspace / "really-a-png.jpg")

    thread = agent()
    image = {"type": "localImage", "path": "really-a-png.jpg"}
    thread.client.call("turn/start", threadId=thread.id, input=[image])
    thread.client.wait("turn/completed", threadId=thread.id)
    assert thread.model.last.mentions(PNG_URL)


def test_input_that_is_no_image_is_refused_by_name(agent, workspace):
    (workspace / "notes.png").write_text("words")
    thread = agent()
    image = {"type": "localImage", "path": "notes.png"}
    error = thread.client.refused("turn/start", threadId=thread.id, input=[image])
    assert "notes.png: it is not a PNG" in error["message"]


def test_the_turns_diff_is_one_that_git_can_undo(agent, workspace):
    before = {"edit": "a\r\nb", "gone": "x\n", "moved": "y\n"}
    for name, content in before.items():
        (workspace / name).write_bytes(content.encode())
    thread = agent()
    body = "*** Begin Patch\n*** Delete File: brief\n*** Delete File: gone\n*** End Patch"
    thread.does(
        patch("*** Update File: edit\n-b\n+c\n*** Add File: brief\n+z"),
        patch("*** Update File: moved\n*** Move to: there", "move"),
        call("apply_patch", "as-function", input=body),
    )
    diff = thread.client.seen("turn/diff/updated", threadId=thread.id)[-1]["diff"]
    assert "brief" not in diff
    subprocess.run(["git", "apply", "-R"], input=diff.encode(), cwd=workspace, check=True)
    assert {path.name: path.read_bytes().decode() for path in workspace.iterdir()} == before


def test_a_proposed_plan_is_shown_and_kept_as_an_item(agent):
    thread = agent()
    thread.does(call("propose_plan", "plan", text="1. Read"), collaborationMode=PLAN_MODE)
    (item,) = thread.items("plan")
    assert item["text"] == "1. Read" and item in thread.client.turns(thread.id)[0]["items"]

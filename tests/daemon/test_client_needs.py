"""What the TUI asks for its menus and its hidden threads. tests/system drives the TUI itself."""

import pytest

from harness.client import spoken, text
from harness.model import call, completed, say, shell
from harness.server import PLAN_MODE


def test_each_listed_mode_and_permission_profile_can_be_chosen(experimental):
    thread = experimental.start_thread(sandbox="danger-full-access")
    modes = [mask["mode"] for mask in experimental.call("collaborationMode/list")["data"]]
    profiles = [profile["id"] for profile in experimental.call("permissionProfile/list")["data"]]

    def chosen(**params):
        experimental.call("thread/settings/update", threadId=thread, **params)
        return experimental.wait("thread/settings/updated")["threadSettings"]

    results = [chosen(permissions=profile) for profile in profiles]
    sandboxes = [result["sandboxPolicy"]["type"] for result in results]
    assert sandboxes == ["readOnly", "workspaceWrite", "dangerFullAccess"]
    assert [result["activePermissionProfile"]["id"] for result in results] == profiles
    assert chosen(sandboxPolicy={"type": "readOnly"})["activePermissionProfile"] is None
    assert modes == ["default", "plan"]
    plan = {"mode": "plan", "settings": {"model": "m"}}
    assert chosen(collaborationMode=plan)["collaborationMode"]["mode"] == "plan"
    assert experimental.call("hooks/list")["data"] == []
    assert experimental.call("experimentalFeature/list")["data"] == []


def test_a_thread_with_no_environment_has_only_the_clients_tools(experimental, model, workspace):
    (workspace / "AGENTS.md").write_text("House rules")
    own = {"type": "function", "name": "own", "description": "", "inputSchema": {"type": "object"}}
    thread = experimental.start_thread(environments=[], dynamicTools=[own])
    model.script(shell("touch made"))

    experimental.run_turn(thread)

    assert list(model.last.tools()) == ["own"]
    assert not model.last.mentions("House rules")
    assert not (workspace / "made").exists()

    experimental.run_turn(thread, environments=[{"environmentId": "local", "cwd": str(workspace)}])
    assert "exec_command" in model.last.tools()


def test_work_meant_for_another_environment_is_not_done_here(experimental):
    elsewhere = [{"environmentId": "build-host", "cwd": "/"}]
    error = experimental.refused("thread/start", environments=elsewhere)
    assert "environmentId" in error["message"] and "local" in error["message"]


def test_whoever_resumes_learns_the_notes_in_force_and_the_tokens_used(
    client, model, workspace, restart
):
    (notes := workspace / "AGENTS.md").write_text("House rules")
    started = client.call("thread/start")
    thread = started["thread"]["id"]
    model.script(say("Hello") + completed(100, 20))
    turn = client.run_turn(thread)

    later = restart()
    resumed = later.call("thread/resume", threadId=thread)

    assert started["instructionSources"] == resumed["instructionSources"] == [str(notes)]
    usage = later.wait("thread/tokenUsage/updated", threadId=thread, turnId=turn)["tokenUsage"]
    assert usage["total"]["totalTokens"] == 120


def test_a_proposed_plan_is_an_item_of_its_own_in_history(experimental, model):
    thread = experimental.start_thread()
    model.script(call("propose_plan", "plan", text="1. Paint"))

    experimental.run_turn(thread, collaborationMode=PLAN_MODE)

    (turn,) = experimental.turns(thread)
    assert [item["text"] for item in turn["items"] if item["type"] == "plan"] == ["1. Paint"]


@pytest.mark.parametrize(("name", "shown"), [("codex-tui", []), ("other", ["also"])])
def test_input_unread_at_an_interrupt_is_kept_but_not_shown_to_the_tui(server, model, name, shown):
    client = server.connect(initialize=False)
    client.call("initialize", clientInfo={"name": name, "version": "1"})
    thread, gate = client.start_thread(), model.hold()
    turn = client.start_turn(thread, "first")
    gate.wait_reached()
    client.call("turn/steer", threadId=thread, expectedTurnId=turn, input=text("also"))

    client.call("turn/interrupt", threadId=thread, turnId=turn)

    client.finish(turn, "interrupted")
    assert spoken(client.items("userMessage")) == ["first", *shown]
    assert spoken(client.turns(thread)[0]["items"]) == ["first", "also"]


def test_the_keys_of_the_tuis_title_thread_are_obeyed_without_a_warning(client, model, workspace):
    (skill := workspace / ".agents/skills/weave").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: weave\ndescription: Makes cloth.\n---\n")
    keys = ("features.shell_tool", "features.unified_exec", "cloud.skills.enabled")
    off = dict.fromkeys((*keys, "skills.include_instructions"), False)

    for config in ({}, off):
        client.run_turn(client.start_thread(config=config))

    assert [request.mentions("Makes cloth") for request in model.requests] == [True, False]
    assert not client.seen("configWarning")

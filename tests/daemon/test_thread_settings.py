"""A thread's own settings."""

from harness.agents import Parent
from harness.model import shell

NO_AGENTS = {"agents.max_depth": 0}


def test_a_config_given_on_a_cold_resume_comes_back_on_the_next(server, client, launch, model):
    client.run_turn(thread := client.start_thread())
    server.stop()
    client = (server := launch()).connect()
    client.call("thread/resume", threadId=thread, config=NO_AGENTS)
    client.run_turn(thread)
    assert "spawn_agent" not in model.last.tools()
    server.stop()
    client = launch().connect()
    client.call("thread/resume", threadId=thread)
    client.run_turn(thread)
    assert "spawn_agent" not in model.last.tools()


def test_a_config_given_on_a_hot_resume_takes_effect(client, thread, model):
    client.run_turn(thread)
    client.call("thread/resume", threadId=thread, config=NO_AGENTS)
    client.run_turn(thread)
    assert "spawn_agent" not in model.last.tools()


def test_a_client_can_give_a_child_less_than_its_parent_has(client, model, workspace):
    child = Parent(client, model).spawn("task")
    client.wait("turn/completed", threadId=child)
    model.script(shell("touch made"), when="careful")
    client.run_turn(child, "careful", sandboxPolicy={"type": "readOnly"})
    assert not (workspace / "made").exists()


def test_a_childs_resume_states_the_sandbox_that_its_next_turn_gets(client, model, workspace):
    parent = Parent(client, model, sandbox="read-only")
    child = parent.spawn("task")
    client.wait("turn/completed", threadId=child)
    client.run_turn(parent.id, sandboxPolicy={"type": "dangerFullAccess"})
    stated = client.call("thread/resume", threadId=child)["sandbox"]["type"]
    model.script(shell("touch made"), when="write")
    client.run_turn(child, "write")
    assert (stated, (workspace / "made").exists()) == ("readOnly", False)

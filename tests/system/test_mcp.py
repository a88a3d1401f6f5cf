"""MCP servers as many threads, and the daemon itself, come and go."""

import sys
from pathlib import Path

import psutil
import pytest

from harness import TIMEOUT
from harness.agents import AGENT_CONFIG, Parent
from harness.model import call

SAMPLE = Path(__file__).parents[1] / "daemon/mcp/sample_server.py"
WRAPPER = f"#!/bin/sh\ntrap '' TERM\nsleep 600 &\n'{sys.executable}' '{SAMPLE}'\nwait\n"
SERVERS = ("one", "two")
MAX_GROWTH_BYTES = 20 * 2**20
# The price lookup is a child too. Under a cost limit, it is over before the first turn is.
PRICES_FIRST = {"model": "gpt-5.5", "limits.daily_cost_usd": 100}


def open_and_use(client, model, count):
    threads = [Parent(client, model) for _ in range(count)]
    for number, thread in enumerate(threads):
        model.script([each for name in SERVERS for each in echo(name)], when="echo")
        turn = client.run_turn(thread.id, "echo")
        done = client.items("mcpToolCall", turnId=turn)
        assert sorted(each["server"] for each in done if each["result"]) == sorted(SERVERS)
        if number % 10 == 0:
            thread.spawn("a task")
    return threads


def echo(server):
    return call("echo", f"to-{server}", f"mcp__{server}", text="hello")


@pytest.fixture
def server(launch, workspace):
    wrapper = workspace / "wrapper"
    wrapper.write_text(WRAPPER)
    wrapper.chmod(0o755)
    settings = {"command": str(wrapper), "required": True, "startup_timeout_sec": 60}
    config = {f"mcp_servers.{name}.{key}": settings[key] for name in SERVERS for key in settings}
    return launch(config=AGENT_CONFIG | PRICES_FIRST | config | {"thread_unload_delay_secs": 0})


def children(server):
    descendants = psutil.Process(server.process.pid).children(recursive=True)
    return [each for each in descendants if "treadle-reaper" not in each.cmdline()]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_servers_and_their_children_end_with_the_daemon(server, thread, ending):
    running = children(server)
    assert len(running) == 3 * len(SERVERS)

    getattr(server, ending)()

    assert psutil.wait_procs(running, TIMEOUT)[1] == []


def test_a_hundred_threads_share_two_wrapped_servers_and_leave_nothing(server, client, model):
    daemon = psutil.Process(server.process.pid)

    def cycle(count):
        threads = open_and_use(client, model, count)
        running = children(server)
        assert len(running) == 3 * len(SERVERS)
        for thread in threads:
            client.call("thread/unsubscribe", threadId=thread.id)
        for thread in threads:
            client.wait("thread/closed", threadId=thread.id)
        assert psutil.wait_procs(running, TIMEOUT)[1] == []  # a zombie would count as alive
        assert not children(server) and not client.loaded()

    cycle(1)  # which loads the SDK, once and for all
    descriptors, memory = daemon.num_fds(), daemon.memory_info().rss
    cycle(100)

    assert daemon.num_fds() <= descriptors + 2
    assert daemon.memory_info().rss - memory < MAX_GROWTH_BYTES


def test_an_approval_cut_off_by_a_crash_is_asked_again_however_slow_its_server(launch, model):
    config = {
        "approval_policy": "untrusted",
        "continue_after_restart": True,
        "mcp_servers.slow.command": "sh",
        "mcp_servers.slow.args": ["-c", 'sleep 4; exec "$@"', "slow", sys.executable, str(SAMPLE)],
        "mcp_servers.slow.startup_timeout_sec": 60,
    }
    server = launch("unix", config)
    client = server.connect()
    thread = client.start_thread()
    client.wait("mcpServer/startupStatus/updated", status="ready")
    model.script(call("write", "held", "mcp__slow"))
    client.start_turn(thread)
    client.request("mcpServer/elicitation/request")
    server.kill()

    client = launch("unix", config).connect()
    client.call("thread/resume", threadId=thread)
    client.answer(client.request("mcpServer/elicitation/request"), action="accept")
    client.wait("turn/completed", turn={"status": "completed"})

    assert [each["status"] for each in client.items("mcpToolCall")] == ["completed"]

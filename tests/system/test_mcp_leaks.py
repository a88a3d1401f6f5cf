"""Many threads come and go, and their MCP servers leave nothing behind."""

import sys
from pathlib import Path

import psutil

from harness import TIMEOUT
from harness.agents import AGENT_CONFIG, Parent
from harness.model import call

SAMPLE = Path(__file__).parents[1] / "daemon/mcp/sample_server.py"
SERVERS = ("one", "two")
MAX_GROWTH_BYTES = 20 * 2**20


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


def test_a_hundred_threads_share_two_wrapped_servers_and_leave_nothing(launch, model, workspace):
    wrapper = workspace / "wrapper"
    wrapper.write_text(f"#!/bin/sh\nsleep 600 &\n'{sys.executable}' '{SAMPLE}'\nwait\n")
    wrapper.chmod(0o755)
    config = AGENT_CONFIG | {"thread_unload_delay_secs": 0}
    for name in SERVERS:
        table = f"mcp_servers.{name}"
        config |= {f"{table}.command": str(wrapper), f"{table}.required": True}
        config[f"{table}.startup_timeout_sec"] = 60
    server = launch(config=config)
    client, daemon = server.connect(experimentalApi=True), psutil.Process(server.process.pid)

    def children():
        return [each for each in daemon.children(True) if "treadle-reaper" not in each.cmdline()]

    def cycle(count):
        threads = open_and_use(client, model, count)
        running = children()
        assert len(running) == 3 * len(SERVERS)
        for thread in threads:
            client.call("thread/unsubscribe", threadId=thread.id)
        for thread in threads:
            client.wait("thread/closed", threadId=thread.id)
        assert psutil.wait_procs(running, TIMEOUT)[1] == []  # a zombie would count as alive
        assert not children() and not client.loaded()

    cycle(1)  # which loads the SDK, once and for all
    descriptors, memory = daemon.num_fds(), daemon.memory_info().rss
    cycle(100)

    assert daemon.num_fds() <= descriptors + 2
    assert daemon.memory_info().rss - memory < MAX_GROWTH_BYTES

"""Limits on a thread's commands, which need a control group that the daemon may write in."""

import shlex
import sys
from pathlib import Path

import pytest

from harness.model import shell
from treadle.sandbox import cgroups

HOG = shlex.join([sys.executable, "-ISc", "b'x' * 400 * 2**20; print('fitted')"])
FORKS = shlex.join(
    [sys.executable, "-ISc", "import subprocess as s; [s.Popen(['sleep', '9']) for _ in range(40)]"]
)


def groups_of(server):
    own = [Path(f"/proc/self/{name}").read_text() for name in ("cgroup", "mountinfo")]
    parents = {cgroups.locate(controller, *own).folder for controller in ("memory", "pids")}
    return [each for parent in parents for each in parent.glob(f"treadle-{server.process.pid}-*")]


@pytest.fixture(autouse=True)
def version_1():
    if ":memory:" not in Path("/proc/self/cgroup").read_text():
        pytest.skip("in version 2, the daemon cannot share its control group with the tests")


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
def test_a_runaway_command_ends_alone_and_its_result_says_why(server, client, model, sandbox):
    limits = {"sandbox.memory_limit": "128M", "sandbox.process_limit": 24}
    thread = client.start_thread(sandbox=sandbox, config=limits)
    model.script(
        shell("until [ -e go ]; do sleep 0.1; done; echo unharmed", "beside", yield_time_ms=100),
        shell(HOG, "hog"),
        shell("touch go; sleep 0.5", "go"),
        shell(FORKS, "forks"),
        shell("echo after", "after"),
    )
    client.run_turn(thread)

    assert "memory_limit of 128 MiB" in model.last.output("hog")
    assert "Exit code: 137" in model.last.output("hog")
    assert "process_limit of 24" in model.last.output("forks")
    assert model.last.output("after") == "Exit code: 0\nOutput:\nafter\n"
    assert any("unharmed" in each["aggregatedOutput"] for each in client.items("commandExecution"))
    assert not groups_of(server)

    model.script(shell(HOG))
    client.run_turn(client.start_thread(sandbox=sandbox))
    assert "fitted" in model.last.output("cmd")

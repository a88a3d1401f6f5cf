"""What `shell_environment_policy` leaves a command, and how limits are read and placed."""

from pathlib import Path

import pytest

from treadle.processes.environment import UNATTENDED, shaped
from treadle.sandbox import cgroups
from treadle.sandbox.errors import SandboxUnavailable
from treadle_config.settings import EnvironmentPolicy, SandboxSettings

ENVIRON = {"HOME": "/h", "VAR_A": "1", "var_b": "2", "MONKEY": "3"}
HYBRID = """\
30 1 0:26 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw
31 1 0:27 /box /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
"""


@pytest.mark.parametrize(
    ("policy", "kept"),
    [
        ({}, "HOME VAR_A var_b MONKEY"),
        ({"inherit": "core"}, "HOME"),
        ({"inherit": "none", "set": {"NEW": ""}}, "NEW"),
        ({"ignore_default_excludes": False}, "HOME VAR_A var_b"),
        ({"exclude": ("VAR_?",), "set": {"VAR_A": "again"}}, "HOME VAR_A MONKEY"),
        ({"include_only": ("*_a",), "set": {"NEW": ""}}, "VAR_A"),
        ({"filters": {"VAR_*": "include", "*B": "exclude"}}, "VAR_A"),
    ],
)
def test_the_policys_steps_apply_in_order(policy, kept):
    assert shaped(ENVIRON, EnvironmentPolicy(**policy)).keys() - UNATTENDED == set(kept.split())


def test_a_policy_can_set_a_token_but_lets_nothing_withheld_through(agent):
    policy = {"inherit": "all", "set": {"NPM_TOKEN": "chosen"}, "include_only": ["*"]}
    result = agent("read-only", config={"shell_environment_policy": policy}).runs("env")
    assert "NPM_TOKEN=chosen" in result
    assert not any(each in result for each in ("provider-secret", "other-secret", "from-systemd"))


@pytest.mark.parametrize(
    ("controller", "memberships", "folder", "version"),
    [
        ("memory", "4:memory:/box/a\n0::/b", "memory/a", 1),
        ("pids", "4:memory:/box/a\n0::/b", "unified/b", 2),
        ("memory", "0::/treadle.service/treadle-daemon", "unified/treadle.service", 2),
    ],
)
def test_groups_are_made_below_the_daemons_own(controller, memberships, folder, version):
    place = cgroups.locate(controller, memberships, HYBRID)
    assert place == (Path("/sys/fs/cgroup", folder), version)


def test_a_limit_that_cannot_be_enforced_is_refused_by_name(monkeypatch, tmp_path):
    monkeypatch.setattr(cgroups, "_parent", lambda _: cgroups.Place(tmp_path / "missing", 2))
    with (
        pytest.raises(SandboxUnavailable, match=r"`sandbox\.process_limit` cannot be enforced"),
        cgroups.ThreadGroup().joined(SandboxSettings(process_limit=50)),
    ):
        pass


def test_a_login_profile_brings_back_neither_an_excluded_variable_nor_another_proxy(
    launch, agent_of, home, monkeypatch
):
    (home / ".profile").write_text("export CLOUD_ID=1 CLOUD_ZONE=2 OTHER=3 https_proxy=theirs\n")
    monkeypatch.setenv("SHELL", "/bin/bash")
    config = {
        "allow_login_shell": True,
        "shell_environment_policy.exclude": ["cloud_*"],
        "shell_environment_policy.set.CLOUD_ZONE": "2",
        "sandbox.allowed_hosts": ["a.invalid"],
    }
    thread = agent_of(launch(config=config), sandbox="read-only")
    result = thread.runs(
        "echo $CODEX_THREAD_ID,$CLOUD_ID,$CLOUD_ZONE,$OTHER,$https_proxy", login=True
    )
    assert f"{thread.id},,2,3,http://127.0.0.1:" in result

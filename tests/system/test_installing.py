"""A wheel, and an install from git, each give a treadle that works outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness.server import environment

CHECKOUT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_treadle_runs_a_turn(source, scratch, home, workspace):
    run(sys.executable, "-m", "venv", scratch / "venv")
    pip, package = scratch / "venv/bin/pip", f"git+file://{CHECKOUT}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", scratch, CHECKOUT)
        (package,) = scratch.glob("treadle-*.whl")
    run(pip, "install", "--constraint", CHECKOUT / "constraints.txt", package)

    command = [scratch / "venv/bin/treadle", "run", "--shell", "echo $((6 * 7))"]
    assert "42" in run(*command, cwd=workspace, env=environment(home))

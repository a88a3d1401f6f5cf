"""Codex's official TypeScript SDK, unmodified, running `treadle exec`. Needs node and npm."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.model import HttpError, completed, say, shell
from harness.server import environment, executable
from system.npm_packages import installed

pytestmark = pytest.mark.timeout(300)

SCRIPT = Path(__file__).with_name("typescript_sdk.mjs")


def test_the_sdk_runs_streams_resumes_and_gets_a_structured_answer(scratch, home, workspace, model):
    (scratch / "node_modules").symlink_to(installed("@openai/codex-sdk@0.163.0"))
    model.script(say("Hi") + completed(100, 20), shell("touch made; env"), say("Done"))
    # A refused history is sent again in plainer forms.
    model.script(say('{"n": 3}'), *[HttpError(400)] * 20)

    script, url = shutil.copy(SCRIPT, scratch), f"http://127.0.0.1:{model.port}/v1"
    command = ["node", script, executable(), url]
    seen = json.loads(subprocess.check_output(command, cwd=workspace, env=environment(home)))

    assert (seen["first"]["finalResponse"], seen["first"]["usage"]["input_tokens"]) == ("Hi", 100)
    assert [event["type"] for event in seen["events"]] == [
        *("thread.started", "turn.started", "item.started"),
        *("item.completed", "item.completed", "turn.completed"),
    ]
    assert (workspace / "made").exists() and "sk-from" not in json.dumps(seen)
    assert seen["structured"] == {"n": 3} and len(set(seen["ids"])) == 1
    counting = model.requests[3]
    assert counting.dialogue("hello", "work", "count") == ["hello", "work", "count"]
    assert counting["text"]["format"]["schema"]["required"] == ["n"]
    assert "HTTP 400" in seen["failure"]

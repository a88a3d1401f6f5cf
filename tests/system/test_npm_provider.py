"""The AI SDK's provider for Codex, unmodified, launching treadle. Needs node and npm."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.model import HttpError, call, completed, escalated, patch, say, think
from harness.server import MODEL, environment, executable, overrides
from system.npm_packages import installed

pytestmark = pytest.mark.timeout(300)

SCRIPT = Path(__file__).with_name("npm_provider.mjs")
# Whatever these depend on is pinned too, since no lock file is kept.
PACKAGES = """
    ai-sdk-provider-codex-cli@1.4.1 ai@6.0.347 zod@4.6.7 jsonc-parser@3.3.1 json-schema@0.4.0
    @ai-sdk/gateway@3.0.252 @ai-sdk/provider@3.0.19 @ai-sdk/provider-utils@4.0.69 undici@6.29.2
    @opentelemetry/api@1.10.0 @standard-schema/spec@1.1.0 @vercel/oidc@3.2.0
    eventsource-parser@3.1.1
"""


@pytest.fixture
def script(scratch):
    """A copy of the script beside the packages."""
    (scratch / "node_modules").symlink_to(installed(PACKAGES))
    return shutil.copy(SCRIPT, scratch)


def test_the_provider_makes_each_kind_of_call_and_complains_of_nothing(
    script, home, workspace, model
):
    (home / "config.toml").write_text("\n".join(overrides(model)))
    plan = call("update_plan", "plan", plan=[{"step": "Work", "status": "in_progress"}])
    work = think("Hm") + plan, escalated("echo hi; touch made"), patch("*** Add File: no\n+no")
    # Outside a persistent thread, the provider writes its prompt as a transcript.
    model.script(say("Hi") + completed(100, 20), when="User: hello")
    model.script(*work, say("All ", "done"), when="User: work")
    model.script(say('{"n": 3}'), when="User: count")
    model.script(lambda request: say(", ".join(request.messages("user"))), when="recall")
    model.script([*say("Wait"), model.gate()], when="User: hang")
    model.script(HttpError(400), when="User: fail")

    command = ["node", script, executable()]
    seen = json.loads(subprocess.check_output(command, cwd=workspace, env=environment(home)))

    assert seen["complaints"] == []
    assert (seen["text"], seen["totalTokens"]) == ("Hi", 120)
    parts = seen["parts"]
    assert [part["text"] for part in parts if part["type"] == "text-delta"] == ["All ", "done"]
    assert {"reasoning-delta", "tool-call", "tool-result"} <= {part["type"] for part in parts}
    assert [type(request_id) for request_id in seen["approvals"]] == [str, str]
    assert os.listdir(workspace) == ["made"]
    assert seen["object"] == {"n": 3}
    assert seen["continued"].endswith("remember, recall")
    assert seen["aborted"] == "abort"
    assert "HTTP 400" in seen["failed"]
    assert seen["models"] == [MODEL]

"""The daemon on a file system that really runs out of space."""

import contextlib
import shlex
from pathlib import Path

from harness.client import spoken, text
from harness.model import say
from harness.server import executable


def test_a_full_disk_is_told_and_saving_recovers(launch, model, home, scratch, monkeypatch):
    script = 'mount -t tmpfs -o size=2m small "$TREADLE_HOME" && exec "$0" "$@"'
    wrapped = shlex.join(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, executable()]
    )
    (wrapper := scratch / "on-a-small-disk").write_text(f'#!/bin/sh\nexec {wrapped} "$@"\n')
    wrapper.chmod(0o700)
    monkeypatch.setenv("SERVER", str(wrapper))
    client = (server := launch()).connect()
    thread = client.start_thread()
    gate = model.hold(say("the answer"))
    turn = client.start_turn(thread, "before")
    gate.wait_reached()

    ballast = Path(f"/proc/{server.process.pid}/root{home}/ballast")
    with contextlib.suppress(OSError):
        ballast.write_bytes(bytes(2 * 2**20))
    gate.release()
    assert "disk is full" in client.finish(turn, "failed")["error"]["message"]
    refusal = client.refused("turn/start", threadId=thread, input=text("refused"))
    assert "disk is full" in refusal["message"]

    ballast.unlink()
    client.run_turn(thread, "after")
    assert [(turn["status"], spoken(turn["items"])) for turn in client.turns(thread)] == [
        ("failed", ["before", "the answer"]),
        ("completed", ["after", "ok"]),
    ]

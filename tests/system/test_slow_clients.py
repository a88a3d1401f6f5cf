"""A burst to three clients, in real time, since the limit on not reading is half a minute."""

import json
import threading
import time

import psutil
from websockets.sync.client import unix_connect

from harness.model import say
from treadle.rpc.limits import MAX_OUTBOX_BYTES, STALL_SECONDS

WORDS = [f"word-{number} " for number in range(20_000)]


def subscribe(server, thread):
    """A client that reads only when asked to."""
    options = {"max_queue": 1, "max_size": None, "close_timeout": 1}
    link = server._connections.enter_context(
        unix_connect(sock=server.dial(), uri="ws://localhost/", **options)
    )
    hello = {"clientInfo": {"name": "slow"}}
    link.send(json.dumps({"id": 1, "method": "initialize", "params": hello}))
    link.send(json.dumps({"id": 2, "method": "thread/resume", "params": {"threadId": thread}}))
    while json.loads(link.recv()).get("id") != 2:
        pass
    return link


def read_turn(link, deltas):
    while (message := json.loads(link.recv()))["method"] != "turn/completed":
        if message["method"] == "item/agentMessage/delta":
            deltas.append(message["params"]["delta"])


def test_a_client_that_pauses_gets_everything_and_one_that_never_reads_is_closed(
    launch, model, home
):
    log = home / "log.jsonl"
    server = launch("unix", {"log_file": str(log)})
    starter = server.connect(optOutNotificationMethods=["item/agentMessage/delta"])
    thread = starter.start_thread()
    normal, pausing, _deaf = (subscribe(server, thread) for _ in range(3))
    daemon, heard, heard_late = psutil.Process(server.process.pid), [], []
    before = daemon.memory_info().rss

    model.script(say(*WORDS))
    reader = threading.Thread(target=read_turn, args=(normal, heard))
    reader.start()
    starter.run_turn(thread)  # while two of the three have read nothing
    reader.join()
    time.sleep(2)
    read_turn(pausing, heard_late)
    assert heard == heard_late == WORDS
    assert daemon.memory_info().rss - before < MAX_OUTBOX_BYTES

    deadline = time.monotonic() + 1.5 * STALL_SECONDS
    while "connection.dropped" not in log.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.2)
    entries = map(json.loads, log.read_text().splitlines())
    dropped = [entry for entry in entries if entry["event"] == "connection.dropped"]
    assert [(entry["connection_id"], entry["reason"]) for entry in dropped] == [(4, "not_reading")]

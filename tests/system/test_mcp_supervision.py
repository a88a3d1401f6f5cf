"""How servers start, fail, come back and end."""

import contextlib
import http.client
import os
import select
import socket
import subprocess
from urllib.parse import urlsplit

import psutil
import pytest

from daemon.mcp import conftest as shared
from harness import TIMEOUT
from harness.server import Server

url, kinds, mcp_daemon = shared.url, shared.kinds, shared.mcp_daemon
connection, agent, agent_with = shared.connection, shared.agent, shared.agent_with

SILENT = {"command": "sleep", "args": ["600"]}


@pytest.fixture
def lifeline(workspace):
    """A server that never answers. It and its child hold a pipe open for as long as they live."""
    os.mkfifo(workspace / "lifeline")
    reader = os.open(workspace / "lifeline", os.O_RDONLY | os.O_NONBLOCK)
    script = "trap '' TERM; exec 3> lifeline; sleep 600 & echo up >&3; wait"

    class Lifeline:
        settings = {"command": "sh", "args": ["-c", script], "cwd": str(workspace)}
        settings |= {"startup_timeout_sec": 600}

        def next(self):
            assert select.select([reader], [], [], TIMEOUT)[0]
            return os.read(reader, 100)

    yield Lifeline()
    os.close(reader)


def status(client, **params):
    return {each["name"]: each for each in client.call("mcpServerStatus/list", **params)["data"]}


def test_threads_start_and_run_while_a_server_never_finishes_its_handshake(agent_with, lifeline):
    threads = [agent_with({"mute": lifeline.settings}) for _ in range(3)]

    for thread in threads:
        assert thread.hears("starting")["name"] == "mute"
        assert not any("mcp" in name for name in thread.offered())
        assert "still starting" in thread.client.wait("warning", threadId=thread.id)["message"]
    assert lifeline.next() == b"up\n"  # one process for all three


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_silent_server_is_reported_as_failed_or_if_required_fails_the_start(
    agent_with, connection, transport
):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}
        mute = (SILENT if transport == "stdio" else address) | {"startup_timeout_sec": 0.2}
        thread = agent_with({"mute": mute})
        config = {"mcp_servers": {"vital": mute | {"required": True}}}

        assert (
            "`vital` was not ready" in connection.refused("thread/start", config=config)["message"]
        )
        assert "`mute` was not ready within 0.2 s" in thread.hears("failed")["error"]
        assert status(connection, threadId=thread.id)["mute"]["runtimeStatus"] == "failed"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": "no-such-program"}, "no-such-program: No such file"),
        ({"command": "true", "cwd": "/no/such/folder"}, "/no/such/folder: No such file"),
        (
            {"command": "sh", "args": ["-c", "echo bad key $RIGHT >&2; exit 7"]},
            "exited with code 7: bad key [hidden]",
        ),
        ({"command": "head", "args": ["-c", "40000000", "/dev/zero"]}, "more than 32 MiB"),
        ({"url": "{url}", "bearer_token_env_var": "UNSET"}, "set UNSET where"),
        ({"url": "{url}", "bearer_token_env_var": "WRONG"}, "(HTTP 401)"),
        ({"url": "{url}/elsewhere"}, "(HTTP 404)"),
    ],
)
def test_a_failed_start_names_its_cause(connection, url, settings, cause):
    extra = (
        {"url": settings["url"].format(url=url)} if "url" in settings else {"env_vars": ["RIGHT"]}
    )
    config = {"mcp_servers": {"vital": settings | extra | {"required": True}}}

    assert cause in connection.refused("thread/start", config=config)["message"]


def test_a_server_that_ignores_what_it_does_not_know_starts_all_the_same(agent_with, kinds):
    sample = [kinds["stdio"]["command"], *kinds["stdio"]["args"]]
    script = 'grep --line-buffered -v server/discover | "$@"'
    settings = kinds["old-stdio"] | {"args": ["-c", script, "deaf", *sample]}

    assert agent_with({"deaf": settings}).uses("echo", text="heard") == "heard"


def test_an_address_where_nothing_listens_is_reported(agent_with):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        thread = agent_with({"gone": {"url": f"http://127.0.0.1:{unused.getsockname()[1]}/"}})

        assert "`gone` could not be reached" in thread.hears("failed")["error"]


def test_a_server_that_crashes_fails_the_call_and_comes_back(agent, mcp_daemon):
    thread = agent("stdio")
    pid = thread.surroundings()["pid"]

    assert "what it did is unknown" in thread.uses("crash")
    assert thread.hears("failed")["error"].endswith("out of cheese")
    assert thread.surroundings()["pid"] != pid
    assert not psutil.pid_exists(pid)
    assert "exited with code 3" in mcp_daemon.log.read_text()
    assert "cheese" not in mcp_daemon.log.read_text()


def test_a_call_is_sent_again_if_the_server_has_forgotten_our_session(agent_with, kinds, url):
    thread = agent_with({"forgetful": kinds["old-http"]})
    session = thread.surroundings()["headers"]["mcp-session-id"]
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as link:
        link.request("DELETE", "/mcp", headers={"mcp-session-id": session})
        assert link.getresponse().status == 200

    assert thread.surroundings()["headers"]["mcp-session-id"] != session


def test_a_server_gets_the_variables_and_token_that_it_is_given_and_no_others(agent):
    environ = agent("stdio").surroundings()["environ"]

    assert (environ["GIVEN"], environ["RIGHT"]) == ("given-value", "right-token")
    assert environ["NODE_EXTRA_CA_CERTS"] == "/company.pem"
    assert not environ.keys() & {"PROVIDER_PASS", "WRONG", "TREADLE_HOME"}
    assert agent("http").surroundings()["headers"]["authorization"] == "Bearer right-token"


def test_a_server_and_its_children_end_when_its_last_thread_unloads(agent_with, lifeline):
    first, last = (agent_with({"mute": lifeline.settings}) for _ in range(2))
    assert lifeline.next() == b"up\n"

    for thread in (first, last):
        assert status(thread.client, threadId=last.id)["mute"]["runtimeStatus"] == "starting"
        thread.client.call("thread/unsubscribe", threadId=thread.id)
        thread.client.wait("thread/closed", threadId=thread.id)

    assert lifeline.next() == b""


def test_the_status_list_shows_each_server_a_page_at_a_time(agent_with, connection, kinds):
    thread = agent_with({"off": SILENT | {"enabled": False}, "on": kinds["http"]})
    first = connection.call("mcpServerStatus/list", threadId=thread.id, limit=1)
    (on,) = status(connection, threadId=thread.id, cursor=first["nextCursor"]).values()

    assert [each["runtimeStatus"] for each in first["data"]] == ["disabled"]
    assert (on["runtimeStatus"], on["authStatus"]) == ("connected", "bearerToken")
    assert on["serverInfo"]["version"] == "1.2"
    assert on["tools"]["echo"]["description"] == "Says it back."
    assert "withheld" not in on["tools"]
    assert on["resources"][0]["uri"] == "notes://today"


def test_with_no_thread_the_status_list_tries_the_daemons_own_servers(launch, url):
    client = launch(config={"mcp_servers.own.url": url}).connect()

    assert "echo" in status(client)["own"]["tools"]


def test_with_no_server_configured_the_sdk_is_never_loaded(launch, monkeypatch):
    # A forked daemon begins with everything imported.
    monkeypatch.setattr(Server, "spawn", staticmethod(subprocess.Popen))
    client = (server := launch()).connect()
    client.run_turn(thread := client.start_thread())

    assert status(client, threadId=thread) == {}
    mapped = [each.path for each in psutil.Process(server.process.pid).memory_maps()]
    assert not any("pydantic" in path for path in mapped)

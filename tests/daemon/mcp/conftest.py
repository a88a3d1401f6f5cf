"""One daemon and one of each kind of server serve most tests here, as each is slow to start."""

import itertools
import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.model import Model, call
from harness.server import Server, overrides

SAMPLE = [sys.executable, str(Path(__file__).with_name("sample_server.py"))]
SECRETS = {"PROVIDER_PASS": "provider-secret", "RIGHT": "right-token", "WRONG": "wrong-token"}
# Plays a server from before the stateless protocol, which exits unless greeted with `initialize`.
OLD = """read -r first; case $first in *'"initialize"'*) ;; *) exit 1 ;; esac
echo 'A banner, which is not JSON'; exec "$@" < <(printf '%s\\n' "$first"; cat)"""

_numbers = itertools.count()


class Agent:
    """A thread with some servers, whose model calls what the test says."""

    def __init__(self, client, model, servers, **params):
        self.client, self.model = client, model
        self.id = client.start_thread(config={"mcp_servers": servers}, **params)
        self._namespace = f"mcp__{next(iter(servers))}"

    def begin(self, tool, *then, **arguments):
        self.call_id = f"call-{next(_numbers):04}"
        namespace = None if "_mcp_" in tool else self._namespace
        self.model.script(call(tool, self.call_id, namespace, **arguments), when=self.call_id)
        self.model.script(*then)
        self.turn = self.client.start_turn(self.id, self.call_id)

    def end(self):
        """What the model was told of the call."""
        self.client.finish(self.turn)
        return self.model.last_with(self.call_id).output(self.call_id)

    def uses(self, tool, **arguments):
        self.begin(tool, **arguments)
        return self.end()

    def surroundings(self):
        return json.loads(self.uses("surroundings"))

    def offered(self):
        self.client.run_turn(self.id)
        return self.model.last.tools()

    def question(self):
        return self.client.request("mcpServer/elicitation/request", threadId=self.id)

    def hears(self, status):
        return self.client.wait("mcpServer/startupStatus/updated", threadId=self.id, status=status)

    @property
    def item(self):
        return self.client.items("mcpToolCall", threadId=self.id)[-1]


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number = listener.fileno()
        process = subprocess.Popen([*SAMPLE, str(number)], pass_fds=[number])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    yield address
    process.kill()
    process.wait()


@pytest.fixture(scope="module")
def kinds(url):
    """Settings for each transport, with the stateless protocol and with the one before it."""
    common = {"required": True, "startup_timeout_sec": 60, "disabled_tools": ["withheld"]}
    variables = {"env": {"GIVEN": "given-value"}, "env_vars": ["RIGHT"]}
    return {
        "stdio": common | variables | {"command": SAMPLE[0], "args": SAMPLE[1:]},
        "old-stdio": common | {"command": "bash", "args": ["-c", OLD, "old", *SAMPLE]},
        "http": common | {"url": url, "bearer_token_env_var": "RIGHT"},
        "old-http": common | {"url": url, "http_headers": {"X-Old": "yes"}},
    }


@pytest.fixture(scope="module")
def mcp_daemon(scratch_root, schema, url):
    folder = Path(tempfile.mkdtemp(dir=scratch_root))
    model = Model()
    config = {
        "model_providers.mock.env_key": "PROVIDER_PASS",
        "thread_unload_delay_secs": 0,
        "log_file": str(folder / "log"),
    }
    with pytest.MonkeyPatch.context() as environment:
        for name, value in SECRETS.items():
            environment.setenv(name, value)
        environment.setenv("NODE_EXTRA_CA_CERTS", "/company.pem")
        server = Server(f"unix://{folder}/s", overrides(model, config), (), folder, folder, schema)
    server.model, server.log, server.keeper = model, folder / "log", server.connect()
    yield server
    server.kill()
    model.close()


@pytest.fixture
def connection(mcp_daemon):
    client = mcp_daemon.connect()
    yield client
    client.close()
    assert not client.problems, client.problems


@pytest.fixture
def agent_with(mcp_daemon, connection):
    """Makes threads with the servers given by name."""
    mcp_daemon.model._script.clear()
    return lambda servers, **params: Agent(connection, mcp_daemon.model, servers, **params)


@pytest.fixture
def agent(mcp_daemon, agent_with, kinds):
    """Makes threads with one of the shared servers, which outlives them."""

    def agent(kind="http", **params):
        servers = {"sample": kinds[kind]}
        mcp_daemon.keeper.start_thread(config={"mcp_servers": servers})
        return agent_with(servers, **params)

    return agent

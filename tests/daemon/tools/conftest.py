"""One daemon serves all the tests here that need no special one, each in a thread of its own."""

import itertools
import os
import select
import tempfile
from pathlib import Path

import pytest

from harness.model import Model, patch, shell
from harness.server import Server, overrides

SECRETS = {
    "MOCK_PROVIDER_PASS": "provider-secret",
    "INVOCATION_ID": "from-systemd",
    "SOME_SERVICE_TOKEN": "other-secret",
}


class Agent:
    """A thread whose model does as the test says."""

    def __init__(self, client, model, cwd, **params):
        self.client, self.model, self.cwd = client, model, cwd
        self.id = client.start_thread(cwd=str(cwd), **params)
        self._calls = itertools.count()

    def begin(self, *replies, **params):
        self.model.script(*replies)
        return self.client.start_turn(self.id, **params)

    def does(self, *replies, **params):
        """Runs a whole turn, and returns the model's last request."""
        self.client.finish(self.begin(*replies, **params))
        return self.model.last

    def runs(self, command, **arguments):
        call_id = f"run-{next(self._calls)}"
        return self.does(shell(command, call_id, **arguments)).output(call_id)

    def patches(self, body):
        call_id = f"patch-{next(self._calls)}"
        return self.does(patch(body, call_id)).output(call_id)

    def items(self, kind):
        return self.client.items(kind, threadId=self.id)

    def wait_for_output(self, text):
        seen = ""
        while text not in seen:
            seen += self.client.wait("item/commandExecution/outputDelta", threadId=self.id)["delta"]


@pytest.fixture(scope="package")
def shared(scratch_root, schema):
    folder = Path(tempfile.mkdtemp(dir=scratch_root))
    (folder / "home").mkdir()
    (folder / "home/config.toml").write_text("# settings-secret\n")
    model = Model()
    config = {"allow_login_shell": False, "model_providers.mock.env_key": "MOCK_PROVIDER_PASS"}
    with pytest.MonkeyPatch.context() as environment:
        for name, value in SECRETS.items():
            environment.setenv(name, value)
        server = Server(
            f"unix://{folder}/s", overrides(model, config), (), folder / "home", folder, schema
        )
    server.folder, server.model = folder, model
    yield server
    server.kill()
    model.close()


@pytest.fixture
def connection(shared):
    client = shared.connect(experimentalApi=True)
    yield client
    client.close()
    assert not client.problems, client.problems


@pytest.fixture
def agent(shared, connection, workspace):
    """Makes threads on the shared daemon. Keyword arguments go to thread/start."""
    shared.model._script.clear()

    def agent(sandbox="danger-full-access", cwd=workspace, **params):
        return Agent(connection, shared.model, cwd, sandbox=sandbox, **params)

    return agent


@pytest.fixture
def agent_of(model, workspace):
    """The same, on a daemon that the test launched."""

    def agent_of(server, cwd=workspace, headers=None, **params):
        return Agent(server.connect(headers=headers), model, cwd, **params)

    return agent_of


@pytest.fixture
def lifeline(workspace):
    """A pipe, `./lifeline`, for a command's processes to hold open until the last has died."""

    class Lifeline:
        os.mkfifo(workspace / "lifeline")
        reader = os.open(workspace / "lifeline", os.O_RDONLY | os.O_NONBLOCK)

        def is_cut(self, within=5):
            return bool(select.select([self.reader], [], [], within)[0])

    yield Lifeline()
    os.close(Lifeline.reader)

import os
import subprocess
from pathlib import Path

import pytest

from harness.model import say, shell


class Checkout:
    def __init__(self, path, env):
        self.path, self._env = Path(path), env

    def __truediv__(self, name):
        return self.path / name

    def __str__(self):
        return str(self.path)

    def at(self, path):
        return Checkout(path, self._env)

    def git(self, *words, input=None):
        command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org", *words]
        done = subprocess.run(
            command, cwd=self.path, env=self._env, input=input, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(os.fsencode(content))

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "more")

    def files(self):
        """Each file's content and whether it is a program, and each link's target."""
        found = {}
        for path in self.path.rglob("*"):
            if ".git" not in (name := path.relative_to(self.path)).parts:
                if path.is_symlink():
                    found[str(name)] = os.readlink(path)
                elif path.is_file():
                    found[str(name)] = path.read_bytes(), os.access(path, os.X_OK)
        return found


@pytest.fixture
def repo(treadle, workspace):
    checkout = Checkout(workspace, treadle.env)
    checkout.git("init", "-q", "-b", "main")
    poem = "".join(f"line {number}\n" for number in range(1, 21))
    checkout.commit({"a.txt": "one\n", "b.txt": "two\n", "poem": poem, ".gitignore": "build/\n"})
    return checkout


class Agent:
    """One thread of a running daemon, called `t`."""

    def __init__(self, serve, model, cwd, settings):
        self._serve, self._model, self._settings = serve, model, settings
        self.server, self.client = serve(**settings)
        self.id = self.client.start_thread(cwd=str(cwd))
        self.client.call("thread/name/set", threadId=self.id, name="t")

    def start(self, *replies):
        """A string is a command."""
        self._model.script(*(shell(each) if isinstance(each, str) else each for each in replies))
        return self.client.start_turn(self.id)

    def turn(self, *replies):
        self.client.finish(self.start(*replies, say("done")))

    def restart(self):
        self.server, self.client = self._serve(**self._settings)
        self.client.call("thread/resume", threadId=self.id)


@pytest.fixture
def agent(serve, model, workspace):
    return lambda cwd=workspace, **settings: Agent(serve, model, cwd, settings)


@pytest.fixture
def changed(treadle):
    """The names in a thread's diff."""

    def changed(*options, thread="t"):
        return [each["path"] for each in treadle.json("diff", thread, "--stat", *options)["files"]]

    return changed


@pytest.fixture
def fifo(scratch):
    """A command that writes to it tells the test that it has got so far."""
    os.mkfifo(path := scratch / "fifo")
    return path

"""The outside of the session that the script `user-session` runs."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import psutil
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import unix_connect

from harness.client import Client

CHECKOUT = Path(__file__).parents[2]
UID = 54321  # an ordinary user's, since journald keeps no file for nobody or for system users
PATIENCE_SECONDS = 30
SETTINGS = """
model = "mock-model"
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "workspace-write"
{more}
[model_providers.mock]
base_url = "http://127.0.0.1:{port}/v1"
"""


def eventually(probe):
    """systemd and the journal announce nothing to us, so they are polled."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.05)
    return found


class Session:
    """The login session of a made-up user, seen from outside."""

    def __init__(self, folder, manager, schema):
        self.checkout = folder / "checkout"
        self.home = folder / "home"
        self.runtime = folder / "run"
        self.manager = manager
        self.links = contextlib.ExitStack()
        self._schema = schema

    def start(self, *command):
        for_pip = re.compile("PIP_|SSL_|.*_proxy$", re.IGNORECASE)
        environ = {name: value for name, value in os.environ.items() if for_pip.match(name)}
        environ |= {"PATH": "/usr/bin:/bin", "HOME": self.home, "XDG_RUNTIME_DIR": self.runtime}
        enter = ["nsenter", f"--target={self.manager.pid}", "--mount", "--pid", "--cgroup"]
        enter += [f"--setuid={UID}", f"--setgid={UID}"]
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*enter, *command], env=environ, text=True, **pipes)

    def run(self, *command):
        process = self.start(*command)
        output, complaints = process.communicate()
        assert process.returncode == 0, output + complaints
        return output.strip()

    def treadle(self, *arguments, status=0):
        """Runs the installed command in ~/work. Returns its output, or a failure's complaint."""
        command = self.home / ".local/bin/treadle", *arguments
        process = self.start("env", f"--chdir={self.home}/work", *command)
        output, complaints = process.communicate()
        assert process.returncode == status, output + complaints
        return (complaints if status else output).strip()

    def systemctl(self, *arguments):
        return self.run("systemctl", "--user", *arguments)

    def show(self, name):
        return self.systemctl("show", "treadle.service", "--value", f"--property={name}")

    def journal(self, *matches):
        lines = self.run("journalctl", "--quiet", "--output=json", "--all", *matches)
        return [json.loads(line) for line in lines.splitlines()]

    def write(self, name, content):
        self.run(
            "sh", "-c", 'mkdir -p "${1%/*}" && printf %s "$2" >"$1"', "-", self.home / name, content
        )

    def configure(self, model, more="", tables=""):
        text = SETTINGS.format(port=model.port, more=more) + tables
        self.write(".config/treadle/config.toml", text)

    def drop_in(self, line):
        self.write(".config/systemd/user/treadle.service.d/test.conf", f"[Service]\n{line}\n")
        self.systemctl("daemon-reload")

    def connect(self):
        path = str(self.runtime / "treadle/treadle.sock")
        os.seteuid(UID)  # the daemon may ask the kernel who is calling
        try:
            opening = unix_connect(
                path, "ws://localhost/", open_timeout=PATIENCE_SECONDS, proxy=None
            )
            link = self.links.enter_context(opening)
        finally:
            os.seteuid(0)

        def incoming():
            with contextlib.suppress(ConnectionClosed):
                yield from link

        client = Client(incoming(), link.send, link.close, self._schema)
        client.initialize()
        return client

    def running(self, *command):
        """The processes of this session that have exactly that command line."""
        found = []
        for process in self.manager.parent().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [process] if process.cmdline() == list(command) else []
        return found

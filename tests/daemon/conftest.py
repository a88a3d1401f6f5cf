import json

import pytest

from support import chat  # noqa: F401


class _AnyShape:
    def problem(self, message, answers=None):
        return None


@pytest.fixture
def unchecked(launch):
    """Like `launch`, for tests of messages that Codex's schema does not have."""

    def unchecked(*args, **kwargs):
        server = launch(*args, **kwargs)
        server._schema = _AnyShape()
        return server

    return unchecked


@pytest.fixture
def logged(home):
    """Has the test's daemons log to a file. Gives the entries of one event, once they have quit."""
    path = home / "log.jsonl"
    (home / "config.toml").write_text(f'log_file = "{path}"\n')

    def logged(event):
        entries = map(json.loads, path.read_text().splitlines())
        return [entry for entry in entries if entry["event"] == event]

    return logged

import contextlib
import json
import sqlite3

import pytest

from harness.server import environment, executable


class Commands:
    """Runs `treadle ...` as a user would, on the store in `home`."""

    def __init__(self, home, run):
        self.home, self._run = home, run

    def __call__(self, *arguments, status=0, home=None):
        done = self._run(
            [executable(), *map(str, arguments)], env=environment(home or self.home), timeout=60
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture
def treadle(home, run_command):
    return Commands(home, run_command)


@pytest.fixture
def store(home):
    return home / "treadle.db"


@pytest.fixture
def sql(store):
    """Runs one statement on the store, from outside the daemon."""

    def sql(statement, *values):
        with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as db:
            return db.execute(statement, values).fetchall()

    return sql


@pytest.fixture
def holds():
    """Equality of JSON, except that objects in the first may have more fields, or omit a null."""

    def holds(whole, part):
        if isinstance(part, dict):
            return isinstance(whole, dict) and all(holds(whole.get(k), part[k]) for k in part)
        if isinstance(part, list):
            return len(whole) == len(part) and all(map(holds, whole, part))
        return whole == part

    return holds

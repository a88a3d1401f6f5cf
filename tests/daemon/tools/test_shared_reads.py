"""Readings of a directory that several turns wait for."""

import itertools
import threading

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from treadle.prompt.shared_reads import SharedReads


class Directory:
    """Each reading gives its own number, and the first is slow."""

    def __init__(self, nursery):
        self.readings, self.results = SharedReads(), {}
        self.release = threading.Event()
        self._nursery, self._numbers = nursery, itertools.count(1)
        self._begun = threading.Event()

    def read(self):
        if (number := next(self._numbers)) == 1:
            self._begun.set()
            self.release.wait()
        return number

    async def ask(self, name):
        async def get():
            with scope:
                self.results[name] = await self.readings.get("here", self.read)

        scope = trio.CancelScope()
        self._nursery.start_soon(get)
        await trio.to_thread.run_sync(self._begun.wait)
        await wait_all_tasks_blocked()
        return scope


@pytest.mark.parametrize("first_gives_up", [False, True])
async def test_those_who_come_during_a_reading_share_the_next(first_gives_up):
    async with trio.open_nursery() as nursery:
        directory = Directory(nursery)
        first, *_ = [await directory.ask(name) for name in "abcd"]
        first.cancel() if first_gives_up else directory.release.set()
    directory.release.set()
    assert directory.results == {"b": 2, "c": 2, "d": 2} | ({} if first_gives_up else {"a": 1})


async def test_a_slow_directory_holds_up_no_other():
    async with trio.open_nursery() as nursery:
        directory = Directory(nursery)
        await directory.ask("a")
        assert await directory.readings.get("elsewhere", directory.read) == 2
        directory.release.set()

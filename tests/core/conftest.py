import inspect

import pytest
import structlog
import trio

from core.fakes.host import Host
from core.scheduling import run_seeded

HANG_SECONDS = 100_000  # of virtual time


def pytest_itemcollected(item):
    """Every test here runs in virtual time, and under the same schedule each time."""
    if inspect.iscoroutinefunction(item.obj):
        item.add_marker(pytest.mark.trio(run=lambda test, **_: run_seeded(item.name, test)))


@pytest.fixture
def logs():
    with structlog.testing.capture_logs([structlog.contextvars.merge_contextvars]) as lines:
        yield lines


@pytest.fixture
async def host(logs):
    with trio.fail_after(HANG_SECONDS):
        async with trio.open_nursery() as nursery:
            host = Host(nursery)
            await host.boot()
            yield host
            await host.crash()
            nursery.cancel_scope.cancel()


@pytest.fixture
def resources(host):
    return host.resources


@pytest.fixture
async def thread(host):
    return await host.new_thread()

"""Trio with virtual time and a seeded scheduler. It has no public way to ask for the second."""

import trio
import trio.testing
from trio._core import _run


def run_seeded(seed, main, *arguments):
    _run._ALLOW_DETERMINISTIC_SCHEDULING = True
    _run._r.seed(seed)
    try:
        return trio.run(main, *arguments, clock=trio.testing.MockClock(autojump_threshold=0))
    finally:
        _run._ALLOW_DETERMINISTIC_SCHEDULING = False

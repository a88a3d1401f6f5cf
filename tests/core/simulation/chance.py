"""Numbered points, at each of which a port may hesitate, stall, fail, or take the process down."""

import random

import trio

from core.fakes.host import passes
from core.fakes.store import UNSTORABLE

# Few and whole, so that things often fall due at the same instant as each other and as deadlines.
_SECONDS = (1, 1, 1, 2, 2, 4)
STALL_SECONDS = 9  # longer than two saves


class Injected(Exception):
    """A bug in a port, which the core must contain."""


class Chance(random.Random):
    def __init__(self, seed, trace):
        super().__init__(seed)
        self.trace = trace
        self.points = 0
        self.crash_at = self.crash = None
        # Each seed has its own weather, since a mix of everything hides what calm would show.
        self._slowness = self.choice((0, 0.1, 0.3))
        self.long_turns = self.happens(0.2)
        # Whatever ends a turn is rarer in a seed of long turns.
        self.hazard = 0.1 if self.long_turns else 1
        self._faultiness = {
            port: self.choice((0, 0, 0.05, 0.2)) for port in ("store", "model", "tool", "resources")
        }
        self.disk_can_fail = self.happens(0.5)  # or else the store is only ever slow or locked
        self._unstorable = self.choice((0, 0, 0.1)) * self.hazard
        self._slow_ports = self._free_seconds = self._counted_until = 0

    def happens(self, probability):
        return self.random() < probability

    def text(self, text):
        """Now and then, one that the store will reject."""
        return f"{text} {UNSTORABLE}" if self.happens(self._unstorable) else text

    async def hesitate(self, slowness=None):
        if self.happens(self._slowness if slowness is None else slowness):
            await trio.sleep(self.choice(_SECONDS))
        await passes(self.choice((0, 1, 1, 1, 2, 5)))

    async def dawdle(self):
        await passes(self.randrange(10))

    async def fails(self, port, doing):
        """Pass the next point, and say whether the port is to fail there."""
        self.points += 1
        faulty = self.happens(self._faultiness[port])
        stalls = faulty and self.happens(0.3)
        self.trace("point", self.points, port, doing, "stalls" if stalls else faulty and "fails")
        if self.points == self.crash_at:
            self.crash()
        holds_up_ops = port in ("store", "resources")
        self.free_seconds()
        self._slow_ports += holds_up_ops
        try:
            await (trio.sleep(STALL_SECONDS) if stalls else self.hesitate())
        finally:
            self.free_seconds()
            self._slow_ports -= holds_up_ops
        return faulty and not stalls

    def free_seconds(self):
        """Add up the time so far in which no port that an op may wait for was in use."""
        if not self._slow_ports:
            self._free_seconds += trio.current_time() - self._counted_until
        self._counted_until = trio.current_time()
        return self._free_seconds

    def calm_down(self):
        self._faultiness = dict.fromkeys(self._faultiness, 0)
        self._slowness, self.crash_at = 0, None

"""One loaded thread's subscribers, and the recent notifications that a returning one has missed.

A position is the name of this load of the thread, and the number of a notification within it.
Numbering begins once a client that asked for positions subscribes, and only such clients see it.
"""

import collections
import itertools

import attrs

from treadle.rpc.connection import Connection
from treadle.rpc.limits import REPLAY_BYTES_PER_THREAD
from treadle_core.values.errors import Refusal
from treadle_core.values.ids import ThreadId


@attrs.define(eq=False)
class Feed:
    thread_id: ThreadId
    _load: str
    subscribers: dict[Connection, None] = attrs.field(factory=dict, init=False)  # an ordered set
    _recent: collections.deque[tuple[str, bytes]] | None = attrs.field(default=None, init=False)
    _recent_bytes: int = attrs.field(default=0, init=False)
    _count: int = attrs.field(default=0, init=False)

    @property
    def position(self) -> str:
        return f"{self._load}.{self._count}"

    @property
    def attended(self) -> bool:
        return any(each.client and not each.client.unattended for each in self.subscribers)

    def add(self, connection: Connection) -> None:
        self.subscribers[connection] = None
        if self._recent is None and connection.client and connection.client.wants_positions:
            self._recent = collections.deque()

    def publish(self, method: str, message: bytes, to: "list[Connection] | None" = None) -> None:
        numbered = message if self._recent is None else self._keep(self._recent, method, message)
        for connection in self.subscribers if to is None else to:
            client = connection.client
            connection.notify(method, numbered if client and client.wants_positions else message)

    def forget_recent(self) -> None:
        """After history has been rewritten, every earlier position calls for a reload."""
        self._count += 1
        self._recent_bytes = 0
        if self._recent is not None:
            self._recent.clear()

    def missed_since(self, position: str) -> list[tuple[str, bytes]]:
        """Raises Refusal rather than leave a gap."""
        load, _, number = position.rpartition(".")
        if self._recent is not None and load == self._load and number.isdecimal():
            missed = self._count - int(number[:19])
            if 0 <= missed <= len(self._recent):
                return list(itertools.islice(self._recent, len(self._recent) - missed, None))
        raise Refusal(
            "what followed that position is no longer kept; resume without one to reload",
            {"reason": "reloadRequired"},
        )

    def _keep(
        self, recent: collections.deque[tuple[str, bytes]], method: str, message: bytes
    ) -> bytes:
        self._count += 1
        member = f',"treadle":{{"threadId":"{self.thread_id}","position":"{self.position}"}}}}'
        recent.append((method, numbered := message[:-1] + member.encode()))
        self._recent_bytes += len(numbered)
        while self._recent_bytes > REPLAY_BYTES_PER_THREAD:
            self._recent_bytes -= len(recent.popleft()[1])
        return numbered

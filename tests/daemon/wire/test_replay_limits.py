"""What is kept for clients that reconnect is bounded for the daemon, and not only for a thread."""

import pytest

from treadle.app_server.feed import Backlogs, Feed
from treadle.rpc.connection import Client, Connection
from treadle.rpc.limits import REPLAY_BYTES, REPLAY_BYTES_PER_THREAD
from treadle_core.values.errors import Refusal

MESSAGE = b'{"a":"%s"}' % (b"x" * 2**19)


def feed_in(backlogs):
    feed = Feed("thread", "load", backlogs)
    feed.add(Connection(id=1, transport="ws", client=Client(name="a", wants_positions=True)))
    feed.subscribers.clear()
    return feed


def test_the_threads_that_keep_the_most_give_way():
    backlogs = Backlogs()
    quiet, start = feed_in(backlogs), "load.0"
    quiet.publish("note", MESSAGE)
    loud = [feed_in(backlogs) for _ in range(2 * REPLAY_BYTES // REPLAY_BYTES_PER_THREAD)]
    for feed in loud:
        for _ in range(15):
            feed.publish("note", MESSAGE)
            assert backlogs.total_bytes <= REPLAY_BYTES

    assert len(quiet.missed_since(start)) == len(loud[0].missed_since("load.14")) == 1
    with pytest.raises(Refusal, match="no longer kept"):
        loud[0].missed_since(start)
    for feed in (quiet, *loud):
        feed.forget_recent()
    assert backlogs.total_bytes == 0

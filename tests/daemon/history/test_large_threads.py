"""A fork or a deletion goes in steps, and yet happens all at once or not at all."""

import contextlib
import sqlite3

import attrs
import pytest
import trio

from treadle.store import catalog, database, editing, forking, replay, sealed, staging
from treadle.text import codec
from treadle_core.values.errors import RetryableRefusal
from treadle_core.values.history import as_cut_off
from treadle_core.values.items import AgentMessage, CommandExecution
from treadle_core.values.records import ItemCompleted, ItemStarted, TurnEnded, TurnStarted
from treadle_core.values.settings import ThreadInfo, ThreadSettings

SETTINGS = ThreadSettings(model="m", model_provider="p", cwd="/")
SOURCE = ThreadInfo(id="source", session_id="source", created_ms=0, updated_ms=0)
FORK = attrs.evolve(SOURCE, id="fork", forked_from_id="source")
ROWS = 12


@pytest.fixture
async def store(tmp_path, monkeypatch):
    """With a thread of three turns, each row of which takes a step."""
    monkeypatch.setattr(staging, "STEP_SECONDS", 0)
    monkeypatch.setattr(staging, "REST_SECONDS", 0)
    monkeypatch.setattr(database, "FIRST_SWEEP_SECONDS", 0)
    async with database.open_database(tmp_path) as store:
        store.create(SOURCE, SETTINGS)
        for turn in "abc":
            command = CommandExecution(id=f"{turn}1", command="sleep 9", cwd="/")
            for record in (
                TurnStarted(turn_id=turn, at_ms=0),
                ItemStarted(turn_id=turn, item=command, at_ms=0),
                ItemCompleted(turn_id=turn, item=AgentMessage(id=f"{turn}2", text="é"), at_ms=0),
                TurnEnded(turn_id=turn, at_ms=0, status="completed"),
            ):
                store.append("source", record)
        store.release("source")
        await store.flush("source")
        yield store


async def rows_become(store, wanted):
    """Looks between two commits."""
    count = "SELECT count(*) FROM records"
    with trio.fail_after(30):
        while True:
            if wanted(*await store.writer.write(lambda db: db.execute(count).fetchone())):
                return


async def only_these_are_left(store, *thread_ids):
    with trio.fail_after(30):
        while True:
            left = await store.writer.write(
                lambda db: db.execute("SELECT id FROM threads").fetchall()
            )
            if left == [(each,) for each in thread_ids]:
                return


async def fork(store):
    await forking.fork(store, "source", editing.Cut(), FORK, SETTINGS)


async def test_others_commit_during_a_fork_which_shows_only_once_it_is_whole(store):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(fork, store)
        await rows_become(store, lambda count: ROWS < count < 2 * ROWS)
        store.append("source", TurnStarted(turn_id="later", at_ms=0))
        store.sweep()
        assert await store.writer.write(lambda db: catalog.find(db, "fork")) is None
    turns = await store.read(lambda db: [replay.turns(db, each) for each in ("source", "fork")])
    assert turns[1] == turns[0][:3]


async def test_a_fork_whose_source_is_reverted_meanwhile_is_refused_and_leaves_nothing(store):
    async def revert():
        await rows_become(store, lambda count: count > ROWS)
        await store.revert("source", "c")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(revert)
        with pytest.raises(RetryableRefusal, match="reverted or deleted"):
            await fork(store)
    await only_these_are_left(store, "source")


async def test_a_fork_that_is_given_up_leaves_nothing(store):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(fork, store)
        await rows_become(store, lambda count: count > ROWS)
        nursery.cancel_scope.cancel()
    await only_these_are_left(store, "source")


async def test_a_deleted_thread_is_gone_at_once_and_its_rows_soon_after(store):
    def delete(db):
        editing.delete(db, "source", store.owners)
        return catalog.find(db, "source"), db.execute("SELECT count(*) FROM records").fetchone()

    assert await store.write("source", delete) == (None, (ROWS - staging.RECORDS_PER_DELETE,))
    store.sweep()
    await only_these_are_left(store)


async def test_a_daemon_frees_what_a_dead_process_left_half_done(store):
    with contextlib.closing(sqlite3.connect(store.path, isolation_level=None)) as db:
        db.execute("UPDATE threads SET id = 'limbo:7:source', owner = 7")
    async with database.open_database(store.path.parent) as later:
        await only_these_are_left(later)


async def test_sealed_turns_are_sent_just_as_whole_ones_would_be(store):
    whole = await store.read(lambda db: replay.turns(db, "source"))
    ready = await store.read(lambda db: replay.sealed_turns(db, "source"))
    for shown in (lambda turn: turn), as_cut_off:
        sent = [sealed.turn_for_wire(shown(turn)) for turn in ready]
        assert codec.encode(sent) == codec.encode(list(map(shown, whole)))

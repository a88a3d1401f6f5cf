"""Listings of a real store, written to between their pages."""

import random

import pytest

from treadle.store import catalog, editing, listing, paging, recording, replay, schema
from treadle.store.paging import Window
from treadle_core.values.entries import user_says
from treadle_core.values.items import AgentMessage
from treadle_core.values.records import ItemCompleted, Remembered, TurnStarted
from treadle_core.values.settings import ThreadInfo, ThreadSettings

SETTINGS = ThreadSettings(model="m", model_provider="p", cwd="/")


@pytest.fixture
def db(tmp_path):
    connection = schema.open_for_writing(tmp_path / "store.db")
    connection.execute("BEGIN")
    yield connection
    connection.close()


def add_thread(db, name, at_ms):
    info = ThreadInfo(id=name, session_id=name, created_ms=at_ms, updated_ms=at_ms)
    catalog.insert(db, info, SETTINGS, None)
    add_turn(db, name, f"{name}-0", at_ms)


def add_turn(db, thread, turn, at_ms=0):
    recording.write(db, thread, TurnStarted(turn_id=turn, at_ms=at_ms))
    recording.write(db, thread, ItemCompleted(turn_id=turn, item=AgentMessage(id=turn), at_ms=0))


def steps(db, query):
    """How many instructions SQLite runs for a query, which no load on the machine can change."""
    count = []
    db.set_progress_handler(lambda: count.append(1), 1)
    query()
    db.set_progress_handler(None, 1)
    return len(count)


@pytest.mark.parametrize("descending", [True, False])
@pytest.mark.parametrize("by_update", [True, False])
def test_no_thread_is_skipped_or_repeated_whatever_is_written_meanwhile(db, by_update, descending):
    chance, names = random.Random(7), [f"t{number}" for number in range(60)]
    for number, name in enumerate(names):
        add_thread(db, name, number // 10)  # many share a millisecond
    seen, cursor, clock = [], None, 100
    while True:
        window = Window(limit=7, descending=descending, cursor=cursor)
        page = listing.threads(db, listing.Filter(), window, by_update=by_update)
        seen += [entry.info.id for entry in page.data]
        if not (cursor := page.next_cursor):
            break
        for name in (*chance.sample(names, 5), seen[-1]):
            add_turn(db, name, f"turn-{(clock := clock + 1)}", clock)
        add_thread(db, f"new-{clock}", clock)
    assert len(seen) == len(set(seen))
    assert [name for name in seen if name in names] == (names[::-1] if descending else names)


def test_an_item_cursor_outlives_a_revert(db):
    add_thread(db, "t", 0)
    for turn in ("a", "b", "c"):
        add_turn(db, "t", turn)
    first = paging.items(db, "t", Window(limit=3, descending=False), None)
    editing.revert(db, "t", "a")
    add_turn(db, "t", "d")
    rest = paging.items(db, "t", Window(limit=3, descending=False, cursor=first.next_cursor), None)
    assert [record.item.id for record in rest.data] == ["d"]


@pytest.mark.parametrize(
    "wanted", [listing.Filter(), listing.Filter(cwds=["/"], sources=["vscode"])]
)
@pytest.mark.parametrize("by_update", [True, False])
def test_a_page_costs_the_same_in_a_large_store_and_reads_no_history(db, by_update, wanted):
    def second_page():
        first = listing.threads(db, wanted, Window(limit=5, descending=True), by_update=by_update)
        add_turn(db, "t0", f"turn-{len(costs)}", 10**6)
        window = Window(limit=5, descending=True, cursor=first.next_cursor)
        db.set_authorizer(lambda action, table, *_: int(table == "records"))
        cost = steps(db, lambda: listing.threads(db, wanted, window, by_update=by_update))
        db.set_authorizer(None)
        return cost

    costs = []
    for numbers in (range(20), range(20, 1000)):
        for number in numbers:
            add_thread(db, f"t{number}", number)
        costs.append(second_page())
    assert costs[1] < costs[0] * 1.5


def test_loading_and_paging_cost_the_same_after_many_compactions(db):
    def cost():
        window = Window(limit=1, descending=True)
        replay.stored_thread(db, "t")
        replay.find_input(db, "t", "client-id")
        paging.turns(db, "t", window, "all")
        paging.items(db, "t", window, None)
        paging.items(db, "t", window, "turn-0")

    add_thread(db, "t", 0)
    costs = []
    for numbers in (range(2), range(2, 500)):
        for turn in map("turn-{}".format, numbers):
            add_turn(db, "t", turn)
            for replaces_all in (False, True):
                entries = (user_says(turn),)
                record = Remembered(turn_id=turn, entries=entries, replaces_all=replaces_all)
                recording.write(db, "t", record)
        costs.append(steps(db, cost))
    assert costs[1] < costs[0] * 1.2
    assert replay.stored_thread(db, "t").entries == [user_says("turn-499")]

"""Showing a thread's work, turn after turn, until it has nothing more to do."""

from collections.abc import Callable

from treadle.cli import format_items
from treadle.cli.client import Object
from treadle.cli.prompts import Questions
from treadle.cli.screen import Screen
from treadle.cli.watch import TICK, Watch

_WORTH_A_LOOK = (TICK, "turn/started", "turn/completed", "thread/status/changed")


def to_the_end(
    watch: Watch,
    screen: Screen,
    questions: Questions,
    observe: Callable[[str, Object], None] = lambda method, params: None,
) -> Object:
    """Returns the thread's outcome. `observe` is given the thread's own notifications."""
    notifications = watch.notifications(questions)
    outcome = watch.outcome()
    try:
        while outcome["working"] or watch.client.has_unread:
            method, params = next(notifications)
            screen.hear(method, params)
            screen.show(method, params)
            if not watch.speaker(params):
                observe(method, params)
                if method == "item/completed":
                    show_users_part(params["item"], screen)
            if method in _WORTH_A_LOOK:
                outcome = watch.outcome()
    finally:
        screen.end_line()
    return outcome


def show_users_part(item: Object, screen: Screen) -> None:
    """What a person typed, or the output of a command that they ran."""
    if item["type"] == "userMessage":
        for line in format_items.said_in(item).split("\n"):
            screen.remark(f"> {line}", "bold")
    elif item.get("source") == "userShell":
        screen.put(item["aggregatedOutput"] or "")

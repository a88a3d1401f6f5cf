"""Every way in which a turn can end, and what clients, the log and the model are told of each."""

import attrs

from treadle_core.values.entries import Message, host_says
from treadle_core.values.errors import BUG_MESSAGE, OVERFLOW, StoreFailure
from treadle_core.values.items import TurnError, TurnStatus


@attrs.frozen(kw_only=True)
class Outcome:
    status: TurnStatus
    reason: str  # for the log
    error: TurnError | None = None  # for clients; a user's own interrupt has none
    marker: Message | None = None  # for the model, in later turns
    resumable: bool = False


_STOPPED = host_says(
    "<turn_interrupted>The last turn was stopped on purpose. "
    "Whatever it was doing may be half done.</turn_interrupted>"
)
_CUT_OFF = host_says(
    "<turn_interrupted>The last turn was cut off because its host stopped. "
    "Whatever it was doing may be half done.</turn_interrupted>"
)
_TOO_LONG = host_says("<turn_failed>The last request did not fit the context.</turn_failed>")


def _stopped(reason: str, message: str | None = None) -> Outcome:
    error = TurnError(message=message, additional_details=reason) if message else None
    return Outcome(status="interrupted", reason=reason, error=error, marker=_STOPPED)


def _cut_off(reason: str, message: str) -> Outcome:
    return attrs.evolve(_stopped(reason, message), marker=_CUT_OFF, resumable=True)


COMPLETED = Outcome(status="completed", reason="completed")
INTERRUPTED = _stopped("interrupted")
CANCELLED = _stopped("approval_cancelled")
REPLACED = _stopped("replaced", "the turn was replaced by a compaction or a review")
PARENT_INTERRUPTED = _stopped("parent_interrupted", "the parent agent interrupted this turn")
THREAD_CLOSED = _stopped("thread_closed", "the thread was closed during this turn")
SHUT_DOWN = _cut_off("shutdown", "treadle was shut down during this turn")
DRAIN_TIMED_OUT = _cut_off("drain_timeout", "treadle was shut down: the drain ran out of time")
CRASHED = _cut_off("crash", "treadle crashed or was killed during this turn, and had to restart")
BUG = Outcome(status="failed", reason="internal_error", error=TurnError(message=BUG_MESSAGE))


def failed(error: TurnError) -> Outcome:
    marker = _TOO_LONG if error.codex_error_info == OVERFLOW else None
    return Outcome(status="failed", reason="error", error=error, marker=marker)


def unsaved(outcome: Outcome, failure: StoreFailure) -> Outcome:
    """Work that was to be taken up after a restart still is."""
    error = TurnError(message=str(failure))
    return Outcome(
        status="failed", reason="store_failure", error=error, resumable=outcome.resumable
    )

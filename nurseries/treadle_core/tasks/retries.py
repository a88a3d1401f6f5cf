"""Whether a failed model request is made again, and after how long."""

import collections
import random

import attrs
import structlog
import trio

from treadle_core.ports import Model
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.errors import ModelError, RetryBudget
from treadle_core.values.events import Errored

log = structlog.get_logger()

FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 8
MAX_RETRY_AFTER_SECONDS = 120
# Once its retries are used up, a turn for a goal or a queue waits for the provider this long.
OUTAGE_SECONDS = 6 * 3600
MAX_OUTAGE_BACKOFF_SECONDS = 300
MAX_OUTAGE_RETRY_AFTER_SECONDS = 3600


@attrs.define(eq=False)
class Retries:
    """Those of one request."""

    _turn: ActiveTurn
    _model: Model
    _made: collections.Counter[RetryBudget] = attrs.field(factory=collections.Counter, init=False)
    _outage_ends: float | None = attrs.field(default=None, init=False)  # on Trio's clock

    def allows(self, failure: ModelError) -> bool:
        if failure.retry is None:
            return False
        allowed = self._model.max_retries[failure.retry]
        self._made[failure.retry] += 1
        if self._made[failure.retry] <= allowed:
            return True
        if not (allowed and self._turn.is_for_agenda and _is_outage(failure)):
            return False
        if self._outage_ends is None:
            self._outage_ends = trio.current_time() + OUTAGE_SECONDS
        return trio.current_time() < self._outage_ends

    async def back_off(self, failure: ModelError) -> None:
        turn, attempt, message = self._turn, self._made.total(), failure.error.message
        seconds = self._delay(failure, attempt)
        log.warning(
            "model.retrying", attempt=attempt, delay_seconds=round(seconds, 2), error=message
        )
        when = f"retry {attempt} in {seconds:.1f} s"
        if self._outage_ends is not None:
            minutes = (self._outage_ends - trio.current_time()) / 60
            when += f"; the provider is waited for {minutes:.0f} minutes more"
            if failure.retry == "request":
                turn.budget.steps -= 1  # it cost nothing, and waiting must not use up the limit
        notice = attrs.evolve(failure.error, message=f"{message} ({when})")
        turn.emit(Errored(turn_id=turn.id, error=notice, will_retry=True))
        detail = message if self._outage_ends is None else notice.message
        with turn.waiting("retry", f"attempt {attempt}", detail):
            await trio.sleep(seconds)

    def _delay(self, failure: ModelError, attempt: int) -> float:
        is_patient = self._outage_ends is not None
        # Turns that failed together come back apart, and yet a simulation replays exactly.
        jitter = random.Random(f"{self._turn.id}/{attempt}").uniform(0.75, 1)
        longest = MAX_OUTAGE_BACKOFF_SECONDS if is_patient else MAX_BACKOFF_SECONDS
        backoff: float = min(FIRST_BACKOFF_SECONDS * 2 ** min(attempt - 1, 16), longest) * jitter
        if failure.retry_after_seconds is None:
            return backoff
        if is_patient:  # a server that keeps asking for no delay must not be hammered for hours
            return max(min(failure.retry_after_seconds, MAX_OUTAGE_RETRY_AFTER_SECONDS), backoff)
        return min(failure.retry_after_seconds, MAX_RETRY_AFTER_SECONDS)


def _is_outage(failure: ModelError) -> bool:
    """A request that was found fault with is sent again too, but time will not cure that."""
    return failure.retry == "stream" or failure.error.codex_error_info != "other"

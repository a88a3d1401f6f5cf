"""Failures that a caller can act on. Anything else that is raised is a bug in treadle."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, TypeVar

from treadle_core.values.items import Json, Tokens, TurnError

BUG_MESSAGE = "treadle failed unexpectedly; its log has the details"

ErrorT = TypeVar("ErrorT", bound=Exception)


def first_in(group: BaseExceptionGroup[ErrorT]) -> ErrorT:
    first = group.exceptions[0]
    return first_in(first) if isinstance(first, BaseExceptionGroup) else first


class Refusal(Exception):
    """A request was turned down and nothing changed. The message is for whoever made it.

    Some wordings are matched by Codex's clients, so they must stay as they are.
    """

    def __init__(self, message: str, data: Mapping[str, Json] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.data = data


class RetryableRefusal(Refusal):
    """The same request may succeed later."""

    def __init__(self, message: str, reason: str) -> None:
        # The last key is the one by which Codex's SDK recognises an error worth retrying.
        data = {"reason": reason, "retryable": True, "codexErrorInfo": "server_overloaded"}
        super().__init__(message, data)


class ShuttingDown(RetryableRefusal):
    def __init__(self) -> None:
        super().__init__("treadle is shutting down; try again shortly", "serverShuttingDown")


class StoreFailure(RetryableRefusal):
    def __init__(self, cause: str) -> None:
        super().__init__(f"history could not be saved: {cause}", "storeUnavailable")


class StoreBusy(StoreFailure):
    """The store is slow or locked, and nothing is wrong with it. Waiting will do."""


class RecordRejected(StoreFailure):
    """The store is sound, but these records of one thread could not be written and are lost."""

    def __init__(self, cause: str, records: Sequence[object]) -> None:
        super().__init__(cause)
        self.records = records


class NotStored(Refusal):
    def __init__(self, thread_id: str) -> None:
        super().__init__(f"no rollout found for thread id {thread_id}")


class NotLoaded(Refusal):
    def __init__(self, thread_id: str) -> None:
        super().__init__(f"thread not found: {thread_id}")


# "request" is for a failure before the response began, "stream" for one in the middle of it.
RetryBudget: TypeAlias = Literal["request", "stream"]


class ModelError(Exception):
    """A model request failed. `retry` names the budget that another attempt would draw on."""

    def __init__(
        self,
        message: str,
        info: Json = "other",
        *,
        retry: RetryBudget | None = None,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.error = TurnError(message=message, codex_error_info=info)
        self.retry = retry
        self.retry_after_seconds = retry_after_seconds
        self.tokens: Tokens | None = None  # of the failed response, if its provider reported them


OVERFLOW = "contextWindowExceeded"


class ContextOverflow(ModelError):
    def __init__(self, message: str) -> None:
        super().__init__(message, OVERFLOW)


class HistoryRefused(ContextOverflow):
    """The provider takes the history in no form, for a reason that it does not give."""


class AnswerRefused(ModelError):
    """The provider broke off its answer on purpose. What came of it must not be sent back."""


class ToolError(Exception):
    """A call could not be carried out. The model is given the message, and the turn goes on."""

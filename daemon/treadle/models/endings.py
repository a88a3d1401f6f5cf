"""What the end of a response means. Only an ending that is known to be good counts as a success."""

from treadle.models.endpoint import Endpoint
from treadle.models.failures import cut_short
from treadle.models.wire import Ending
from treadle_core.ports import Notice
from treadle_core.values.errors import AnswerRefused, ModelError

_WHOLE = frozenset(
    "completed stop stop_sequence end_turn eos eos_token function_call tool_calls tool_use".split()  # noqa: SIM905
)
_AT_A_LIMIT = frozenset(
    "length max_tokens max_output_tokens model_length model_context_window_exceeded".split()  # noqa: SIM905
)
_REFUSED = ("refusal", "content_filter", "safety", "recitation", "prohibited_content")
_BROKEN = ("insufficient_system_resource", "malformed_function_call", "pause_turn")


def judge(ending: Ending, endpoint: Endpoint, model: str) -> Notice | None:
    """A warning if the answer is cut off but worth keeping. Raises ModelError if it is not."""
    reason = ending.reason.lower()
    if not reason or reason in _WHOLE:
        return None
    if reason in _AT_A_LIMIT:
        return Notice("The answer was cut off at the model's output limit or context window.")
    if reason == "max_messages":
        return Notice("The answer was cut off at the provider's limit of messages.")
    cause = endpoint.quote(": ".join(filter(None, ending)))
    if any(word in reason for word in _BROKEN):
        raise cut_short(endpoint, f"gave up on its response ({cause})")
    if reason.startswith(_REFUSED):
        raise AnswerRefused(f"model `{model}` of {endpoint} refused to answer ({cause})")
    raise ModelError(f"model `{model}` of {endpoint} did not finish its answer ({cause})")

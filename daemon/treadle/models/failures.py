"""What a server's complaint means: whether to try again, and what to tell the user.

The same complaint may come as an HTTP status or inside a stream, so both become a Rejection.
"""

import re

from treadle.models.dialect import Feature
from treadle.models.endpoint import Endpoint
from treadle.text.lenient import count, obj, objects, text
from treadle_core.values.errors import ContextOverflow, ModelError, RetryBudget

_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|request_too_large|maximum context length"
    r"|exceeds? (the )?(available )?context (window|size|length|limit)"
    r"|greater than the context length|prompt is too long|context size has been exceeded"
)
_NO_CREDIT = r"insufficient_quota|billing_error|usage_limit_reached|credit balance is too low"
_RATE_LIMIT = r"rate_limit|slow_down"
_OUR_FAULT = r"invalid_prompt|invalid_request|authentication_error|permission_error|_policy"
_BAD_IMAGE = (
    r"image (dimensions? )?exceeds?|invalid[_ ]image|image_parse_error|unsupported image"
    r"|(not|unable to|failed to) (process|load|decode) (the |input )?image|a valid image"
    r"|(error|timeout) while downloading|unable to download the file|image\.source"
)
_DELAY = r"try again in (\d{1,6}(?:\.\d+)?) ?(ms|s)"

# How servers say that they, or the model, cannot do something that a request can do without.
_LACKS: dict[Feature, str] = {
    "tools": r"does not support tools|enable-auto-tool-choice|requires --jinja|support tool use",
    "images": r"image input is not supported|not support (image|vision|multimodal)"
    r"|support image input|not a multimodal model|image_url is only supported",
    "extensions": r"unknown input item type|cannot determine type of 'item'"
    r"|'type' of tool must be 'function'|invalid value: '(custom|namespace)'",
    "adaptive_thinking": r"adaptive thinking is not supported|not support the effort parameter",
    "reasoning": r"does not support thinking|encrypted content is not supported"
    r"|(unsupported parameter|unrecognized request argument supplied): '?reasoning",
    "max_tokens": r"use 'max_completion_tokens' instead",
    "old_thoughts": r"invalid_encrypted_content|invalid `signature` in `thinking`",
}


class Rejection(Exception):
    """A server's complaint as it came. It may echo a key, so only `explain` puts it into words."""

    def __init__(
        self, body: object, status: int | None = None, retry_after_seconds: float | None = None
    ) -> None:
        outer = next(iter(objects(body)), obj(body))
        error = obj(outer.get("error")) or outer
        places = (error.get("message"), outer.get("error"), outer.get("detail"), body)
        self.words = next(filter(None, map(text, places)), "")
        self.codes = f"{text(error.get('code'))} {text(error.get('type'))}".strip()
        self.in_stream = status is None
        # Gateways that fail in mid-stream give the status they would have sent as the code.
        self.status = status or count(error.get("code")) % 1000 or None
        self.context_window = count(error.get("n_ctx")) or None
        self._retry_after_seconds = retry_after_seconds

    def says(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, f"{self.codes} {self.words}", re.IGNORECASE)

    @property
    def lacking(self) -> Feature | None:
        """What to leave out of the next request, if nothing of this one was answered."""
        found = (feature for feature, pattern in _LACKS.items() if self.says(pattern))
        return None if self.in_stream else next(found, None)

    @property
    def blames_an_image(self) -> bool:
        return not self.in_stream and bool(self.says(_BAD_IMAGE))

    @property
    def delay_seconds(self) -> float | None:
        seconds = self._retry_after_seconds
        if seconds is None and (stated := self.says(_DELAY)):
            seconds = float(stated[1]) / (1000 if stated[2].lower() == "ms" else 1)
        return None if seconds is None else max(seconds, 0)


def explain(rejection: Rejection, endpoint: Endpoint, model: str) -> ModelError:
    status = rejection.status
    verb = "reported an error" if rejection.in_stream else f"answered HTTP {status}"
    words = endpoint.quote(rejection.words or rejection.codes)
    message = f"{endpoint} {verb} for model `{model}`" + (f": {words}" if words else "")
    with_status = {"httpStatusCode": status}

    def passing(info: object) -> ModelError:
        budget: RetryBudget = "stream" if rejection.in_stream else "request"
        return ModelError(message, info, retry=budget, retry_after_seconds=rejection.delay_seconds)

    if status == 402 or rejection.says(_NO_CREDIT):
        return ModelError(message, "usageLimitExceeded")
    if status == 429 or rejection.says(_RATE_LIMIT):
        return passing({"responseTooManyFailedAttempts": with_status})
    if status == 413 or rejection.says(_OVERFLOW):
        return ContextOverflow(message)
    if status in (503, 529) or rejection.says("overloaded"):
        return passing("serverOverloaded")
    if status is None:
        return ModelError(message) if rejection.says(_OUR_FAULT) else passing("other")
    if status >= 500:
        return passing("internalServerError")
    if status in (408, 409):
        return passing({"httpConnectionFailed": with_status})
    if advice := _advice(status, endpoint):
        return ModelError(f"{message} ({advice})", {"httpConnectionFailed": with_status})
    return ModelError(message)


def _advice(status: int, endpoint: Endpoint) -> str | None:
    table = f"model_providers.{endpoint.name}"
    if status in (401, 403):
        if endpoint.settings.experimental_bearer_token:
            return f"check `{table}.experimental_bearer_token`"
        if variable := endpoint.settings.env_key:
            return f"check the key in {variable}"
        return f"if it needs a key, name the variable that holds it in `{table}.env_key`"
    if status in (404, 405):
        return f"check the model's name, and `base_url` and `wire_api` in `{table}`"
    if status < 400:
        return f"that is not a model's response; check `{table}.base_url`"
    return None


def cut_short(endpoint: Endpoint, cause: str) -> ModelError:
    message = f"stream disconnected before completion: {endpoint} {cause}"
    return ModelError(message, retry="stream")

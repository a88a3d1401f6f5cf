"""What a server's complaint means: whether to try again, and what to tell the user.

The same complaint may come as an HTTP status or inside a stream, so both become a Rejection.
"""

import re

from treadle.models.endpoint import Endpoint
from treadle.text.lenient import Object, count, obj, objects, parse, text
from treadle_core.values.errors import ContextOverflow, ModelError, RetryBudget

MAX_MATCHED_CHARS = 1500  # further on, a server may be quoting the request
MAX_NESTING = 4

_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|request_too_large|maximum context length"
    r"|exceeds? (the )?(available )?context (window|size|length|limit)"
    r"|(greater|longer) than the (model's )?context length|(prompt|input) is too long"
    r"|context size has been exceeded|input token count.*exceeds the maximum|maximum prompt length"
    r"|reduce the length|exceeded model token limit|range of input length"
    r"|context window exceeds limit|context length is only"
    r"|no user query found"  # Ollama, once it has cut the user's message off a long prompt
)
# Larger than the account's tokens for a whole minute, so waiting never helps.
_OVER_THE_RATE = r"request too large"
_NO_CREDIT = r"insufficient_quota|billing_error|usage_limit_reached|credit balance is too low"
_RATE_LIMIT = r"rate_limit|slow_down"
_NO_ACCESS = r"authentication_error|permission_error|data_residency"
_OUR_FAULT = r"invalid_prompt|invalid_request|invalid_encrypted_content|_policy"
_BAD_IMAGE = (
    r"image (dimensions? )?exceeds?|invalid[_ ](base64_)?image|unsupported[_ ]image"
    r"|image_(parse_error|too_|file_|content_policy)|empty_image|failed_to_download_image"
    r"|(not|unable to|failed to) (process|load|decode) (the |input )?image|a valid image"
    r"|(error|timeout) while downloading|unable to download the file|image\.source"
    r"|too many images|number of images|\d+ images"
)
_BAD_THOUGHT = (
    r"invalid_encrypted_content|invalid `signature`|(corrupted|invalid) thought.signature"
    r"|thinking` blocks .*cannot be modified"
)
# llama-server answers 500 when a model's chat template objects to a history.
_BAD_FOR_TEMPLATE = r"jinja exception|roles must alternate"
_DELAY = r"(?:try again|retry) (?:in|after) ((?:\d{1,6}(?:\.\d+)? ?(?:ms|[hms])[a-z]* ?)+)"
_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "h": 3600, "m": 60, "s": 1}


class Rejection(Exception):
    """A server's complaint as it came. It may echo a key, so only `explain` puts it into words."""

    def __init__(
        self,
        body: object,
        status: int | None = None,
        retry_after_seconds: float | None = None,
        should_retry: bool | None = None,
    ) -> None:
        error = _error_in(body)
        self.words = _words_of(body, MAX_NESTING)
        self.codes = " ".join(filter(None, (text(error.get(k)) for k in ("code", "type", "param"))))
        self.in_stream = status is None
        # Gateways that fail in mid-stream give the status they would have sent as the code.
        self.status = status or count(error.get("code")) % 1000 or None
        self.context_window = count(error.get("n_ctx")) or None
        self.should_retry = should_retry  # the server's own word, which outranks the status
        self._retry_after_seconds = retry_after_seconds
        self._retry_delays = [text(d.get("retryDelay")) for d in objects(error.get("details"))]

    def says(self, pattern: str) -> re.Match[str] | None:
        said = f"{self.codes} {self.words}"[:MAX_MATCHED_CHARS]
        return re.search(pattern, said, re.IGNORECASE)

    @property
    def is_refusal(self) -> bool:
        """Whether the server found fault with what was sent, and would again."""
        if self.should_retry or self.says(f"{_NO_CREDIT}|{_NO_ACCESS}|{_RATE_LIMIT}|api.key"):
            return False
        if self.blames_an_image or self.blames_a_thought or self.says(_BAD_FOR_TEMPLATE):
            return True
        return self.status in (400, 422) if self.status else bool(self.says(_OUR_FAULT))

    @property
    def may_be_about_the_request(self) -> bool:
        """llama-server answers 500 to what it cannot do, and OpenRouter 404."""
        return self.is_refusal or (not self.in_stream and self.status in (404, 500, 501))

    @property
    def blames_an_image(self) -> bool:
        return bool(self.says(_BAD_IMAGE))

    @property
    def blames_a_thought(self) -> bool:
        return bool(self.says(_BAD_THOUGHT))

    @property
    def delay_seconds(self) -> float | None:
        if self._retry_after_seconds is not None:
            return max(self._retry_after_seconds, 0)
        stated = found[1] if (found := self.says(_DELAY)) else "".join(self._retry_delays)
        parts = re.findall(r"(\d{1,6}(?:\.\d+)?) ?(ms|milli|[hms])", stated.lower())
        return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts) if parts else None


def _error_in(body: object) -> Object:
    outer = next(iter(objects(body)), obj(body))
    return obj(outer.get("error")) or outer


def _words_of(body: object, depth: int) -> str:
    """With the cause, which a gateway may nest in its own error as text or as JSON in text."""
    if isinstance(body, str):
        nested = parse(body) if body.startswith(("{", "[")) else None
        return _words_of(nested, depth) or text(body)
    if not depth:
        return ""
    if faults := [each for each in objects(body) if "msg" in each]:  # from a validator
        return "; ".join(f"{each.get('loc', '')} {text(each['msg'])}".strip() for each in faults)
    error = _error_in(body)
    own = next(filter(None, map(error.get, ("message", "error", "detail"))), None)
    places = filter(None, (own, obj(error.get("metadata")).get("raw")))
    return ": ".join(filter(None, (_words_of(place, depth - 1) for place in places)))


def explain(rejection: Rejection, endpoint: Endpoint, model: str) -> ModelError:
    error = _by_status_and_words(rejection, endpoint, model)
    if rejection.should_retry is not None and not isinstance(error, ContextOverflow):
        error.retry = "request" if rejection.should_retry else None
        error.retry_after_seconds = rejection.delay_seconds
    return error


def _by_status_and_words(rejection: Rejection, endpoint: Endpoint, model: str) -> ModelError:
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
    if rejection.says(_OVER_THE_RATE):
        return ContextOverflow(message)
    if status == 429 or rejection.says(_RATE_LIMIT):
        return passing({"responseTooManyFailedAttempts": with_status})
    if status == 413 or rejection.says(_OVERFLOW):
        return ContextOverflow(message)
    if status in (503, 529) or rejection.says("overloaded"):
        return passing("serverOverloaded")
    if status is None:
        lasting = rejection.is_refusal or rejection.says(_NO_ACCESS)
        return ModelError(message) if lasting else passing("other")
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

"""What the three wire formats have in common: what each is given, and what it gives back."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

import attrs

from treadle.models.toolbox import Toolbox
from treadle.text.lenient import Object
from treadle_core.ports import ModelOutput, ModelRequest, ModelResponse, Notice

Emit: TypeAlias = Callable[[ModelOutput], None]

Feature: TypeAlias = Literal[
    "tools",
    "images",
    "reasoning",
    "adaptive_thinking",  # Anthropic's; older models take a budget of tokens
    "max_tokens",  # in Chat Completions, where OpenAI's newer models know it by another name
    "old_thoughts",  # reading back the opaque part of earlier reasoning
    "extensions",  # of the Responses API: custom tools, namespaces, the developer role, phases
]


@attrs.frozen(kw_only=True, cache_hash=True)
class Dialect:
    """Everything besides the format that decides how an entry is written."""

    origin: str  # marks the thoughts that this model can read back
    lacks: frozenset[Feature] = frozenset()


@attrs.frozen(kw_only=True)
class Options:
    model: str
    effort: str | None = None
    summary: str | None = None
    max_output_tokens: int | None = None


class Reader(Protocol):
    """Turns the events of one response into output."""

    @property
    def complete(self) -> bool:
        """Whether the stream may end here with nothing of the answer lost."""

    def feed(self, event: Object) -> bool:
        """Return whether this was the last event. Raises Rejection for one that is an error."""

    def finish(self) -> ModelResponse: ...


class Format(Protocol):
    """A module that speaks one wire format."""

    PATH: str

    def encode(
        self, request: ModelRequest, toolbox: Toolbox, options: Options, dialect: Dialect
    ) -> str: ...

    def reader(self, toolbox: Toolbox, origin: str, emit: Emit) -> Reader: ...


def stopped_early(reason: str) -> Notice:
    if reason in ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"):
        return Notice("The answer was cut off at the model's output limit or context window.")
    if reason in ("content_filter", "refusal"):
        return Notice("The answer was cut off by the provider's content filter.")
    return Notice("The provider ended the answer before it was finished.")

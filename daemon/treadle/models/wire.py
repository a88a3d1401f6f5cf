"""What the three wire formats have in common: what each is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeAlias

import attrs

from treadle.models.dialect import Dialect
from treadle.models.toolbox import Toolbox
from treadle.text import codec
from treadle.text.lenient import Object
from treadle_config.tables import merge
from treadle_core.ports import ModelOutput, ModelRequest, ModelResponse

Emit: TypeAlias = Callable[[ModelOutput], None]

CACHE_UP_TO_HERE = ',"cache_control":{"type":"ephemeral"}'
GO_ON = "Continue."  # said for the user where a request may not end with the assistant


@attrs.frozen(kw_only=True)
class Options:
    model: str
    effort: str | None = None
    summary: str | None = None
    max_output_tokens: int | None = None
    service_tier: str | None = None
    cache_key: str | None = None
    extra_body: Mapping[str, object] = attrs.field(factory=dict, repr=False)


class Encoded(NamedTuple):
    body: str
    prefix: int | None = None  # for the thoughts of the response: see `Thought.prefix`


class Ending(NamedTuple):
    """Why a response ended, in the provider's words. Empty if it gave no reason."""

    reason: str = ""
    explanation: str = ""


class Reader(Protocol):
    """Turns the events of one response into output."""

    @property
    def complete(self) -> bool:
        """Whether the stream may end here with nothing of the answer lost."""

    @property
    def ending(self) -> Ending: ...

    def feed(self, event: Object) -> bool:
        """Return whether this was the last event. Raises Rejection for one that is an error."""

    def finish(self) -> ModelResponse: ...


class Format(Protocol):
    """A module that speaks one wire format."""

    PATH: str

    def encode(
        self, request: ModelRequest, toolbox: Toolbox, options: Options, dialect: Dialect
    ) -> Encoded: ...

    def reader(self, toolbox: Toolbox, origin: str, emit: Emit) -> Reader: ...


def with_arrays(fields: Mapping[str, object], **arrays: Iterable[str] | None) -> str:
    """A JSON object of `fields` and of arrays of texts already encoded, less any that are None."""
    head = codec.dumps({key: value for key, value in fields.items() if value is not None})
    parts = [head[:-1]]  # joined only once, since they may be many megabytes
    for name, texts in arrays.items():
        if texts is not None:
            elements = [part for text in texts for part in (",", text)]
            parts += (f',"{name}":[', *elements[1:], "]")
    return "".join([*parts, "}"])


def body_of(fields: dict[str, object], options: Options, **arrays: Iterable[str] | None) -> str:
    """The user's own fields come last, so they win."""
    if options.extra_body:
        fields = merge(fields, dict(options.extra_body))
    return with_arrays(fields, **arrays)

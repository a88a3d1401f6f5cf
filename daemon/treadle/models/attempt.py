"""One request as it is sent, and the reading of its response."""

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import attrs

from treadle.models import anthropic, chat, responses
from treadle.models.allowance import Allowance
from treadle.models.dialect import Dialect, Feature
from treadle.models.endpoint import Endpoint
from treadle.models.failures import Rejection, cut_short
from treadle.models.quirks import Quirks
from treadle.models.tags import TagReader
from treadle.models.toolbox import Toolbox
from treadle.models.wire import Emit, Ending, Format, Options
from treadle.text import codec
from treadle.text.lenient import obj
from treadle_core.ports import ModelOutput, ModelRequest, ModelResponse
from treadle_core.values.entries import Thought

if TYPE_CHECKING:
    from treadle.models.http import Http

FORMATS: Mapping[str, Format] = {"responses": responses, "chat": chat, "anthropic": anthropic}

_ANTHROPIC_TIERS = {"auto": "auto", "standard_only": "standard_only", "default": "standard_only"}
_OPENAI_TIERS = {"fast": "priority"}  # Codex's settings have a name of their own for it


class Attempt:
    """`lacks` is all that the request must do without, the model's own quirks included."""

    def __init__(
        self,
        endpoint: Endpoint,
        wanted: Options,
        quirks: Quirks,
        request: ModelRequest,
        lacks: frozenset[Feature],
        refused_tools: Mapping[str, str],
    ) -> None:
        self._endpoint, self._wanted = endpoint, wanted
        self._wire = FORMATS[endpoint.settings.wire_api]
        self.toolbox = Toolbox(request.tools, lacks, refused_tools)
        self._lacks = lacks
        if self._wire is not responses and not self.toolbox.by_flat_name:
            # Bedrock, and so the gateways before it, refuse a history of calls without tools.
            lacks |= {"tools", "old_thoughts"}
        self._dialect = _dialect(endpoint.origin_of(wanted.model), lacks)
        self.options = self._fitted_options(quirks)
        self._encoded = self._wire.encode(request, self.toolbox, self.options, self._dialect)
        self.has_output = False

    @property
    def body(self) -> str:
        return self._encoded.body

    def _fitted_options(self, quirks: Quirks) -> Options:
        options = self._wanted
        effort = quirks.effort_for(options.effort)
        if "effort_with_tools" in self._lacks and self.toolbox.by_flat_name:
            effort = quirks.effort_for("none")
        options = attrs.evolve(options, effort=effort, service_tier=self._tier(quirks))
        if self._wire is not anthropic:
            return options
        limit = quirks.max_output_tokens or anthropic.DEFAULT_MAX_OUTPUT_TOKENS
        return attrs.evolve(
            options,
            summary=options.summary or ("auto" if quirks.thinks_unasked else None),
            max_output_tokens=options.max_output_tokens or limit,
        )

    def _tier(self, quirks: Quirks) -> str | None:
        if not (wanted := self._wanted.service_tier):
            return None
        if self._wire is anthropic:
            tier = _ANTHROPIC_TIERS.get(wanted)
        else:
            tier = _OPENAI_TIERS.get(wanted, wanted)
        return None if tier in quirks.refused_tiers else tier

    def losses(self) -> Iterator[str]:
        """What the user asked for and does not get, in words."""
        wanted, sent, lacks = self._wanted, self.options, self._lacks
        model = f"Model `{wanted.model}` of {self._endpoint}"
        if "tools" in lacks:
            yield f"{model} cannot call tools, so it can talk but not run commands or edit files."
        if "images" in lacks:
            yield f"{model} cannot see images, so they are left out."
        for name, cause in self.toolbox.withheld:
            yield f"The tool `{name}` is withheld from model `{wanted.model}`: {cause}"
        if "effort_with_tools" in lacks and sent.effort != wanted.effort:
            yield f'{model} does not reason beside tools, unless `wire_api` is "responses".'
        elif wanted.effort and ("reasoning" in lacks or sent.effort != wanted.effort):
            used = sent.effort if sent.effort and "reasoning" not in lacks else None
            if used or wanted.effort != "none":
                instead = f"`{used}`" if used else "its own default"
                yield f"{model} does not take the effort `{wanted.effort}`, so it uses {instead}."
        if "summaries" in lacks and wanted.summary not in (None, "none"):
            yield f"{model} gives no summaries of its reasoning."
        if "cache_markers" in lacks and "claude" in wanted.model.lower():
            yield f"{model} does not take cache markers, so it may charge the full price for input."
        if wanted.service_tier not in (None, "default") and not sent.service_tier:
            yield f"{model} has no service tier `{wanted.service_tier}`, so none is asked for."

    async def send(self, http: "Http", emit: Emit) -> tuple[ModelResponse, Ending]:
        """Raises Rejection or ModelError."""
        endpoint, prefix, said_done = self._endpoint, self._encoded.prefix, False

        def take(output: ModelOutput) -> None:
            self.has_output = True
            allowance.spend(output)
            if prefix is not None and isinstance(output, Thought):
                output = attrs.evolve(output, prefix=prefix)
            tags.take(output)

        def feed(data: str) -> bool:
            nonlocal said_done
            if said_done := data == "[DONE]":
                return True
            allowance.check_event(data)
            try:
                event = codec.loads(data)
            except codec.DecodeError:
                raise cut_short(endpoint, "sent an event that is not JSON") from None
            return reader.feed(obj(event))

        allowance = Allowance(endpoint)
        tags = TagReader(self.toolbox, emit)
        reader = self._wire.reader(self.toolbox, self._dialect.origin, take)
        await http.stream(endpoint, self._wire.PATH, self.body.encode(), feed)
        if not (reader.complete or (said_done and self._wire is chat)):
            raise cut_short(endpoint, "ended its response early")
        response = reader.finish()
        tags.finish()
        return response, reader.ending

    def tool_blamed_by(self, rejection: Rejection) -> str | None:
        """The full name of the tool whose description a refusal is about."""
        if not rejection.says(r"schema|parameters|\btools\W"):
            return None
        by_position = self._wire is not responses or "extensions" in self._lacks
        at = rejection.says(
            r"(?:function_declarations\[|\btools[.\[](?!0\]\.function_decl))(\d{1,4})"
        )
        return self.toolbox.named_in(rejection.words, int(at[1]) if at and by_position else None)


@functools.lru_cache(maxsize=256)
def _dialect(origin: str, lacks: frozenset[Feature]) -> Dialect:
    """The same object each time, so that checking a history's encoded entries is quick."""
    return Dialect(origin=origin, lacks=lacks)

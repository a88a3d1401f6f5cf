"""One model at one provider: the attempt that the core's Model port asks for."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

import attrs
import structlog
import trio

from treadle.models import anthropic, chat, responses
from treadle.models.dialect import Dialect, Emit, Feature, Format, Options, stopped_early
from treadle.models.endpoint import Endpoint
from treadle.models.facts import Facts
from treadle.models.failures import Rejection, cut_short, explain
from treadle.models.server import Server, is_local, is_ollama
from treadle.models.toolbox import Toolbox
from treadle.text import codec
from treadle.text.lenient import obj
from treadle_config.settings import Settings
from treadle_core.ports import ModelRequest, ModelResponse, Notice
from treadle_core.values.errors import ContextOverflow, RetryBudget
from treadle_core.values.items import Tokens
from treadle_core.values.prices import Prices

if TYPE_CHECKING:
    from treadle.models.http import Http

log = structlog.get_logger()

FORMATS: Mapping[str, Format] = {"responses": responses, "chat": chat, "anthropic": anthropic}

_LOSSES: Mapping[Feature, str] = {
    "tools": "cannot call tools, so it can talk but not run commands or edit files",
    "images": "cannot see images, so they are left out",
}


@attrs.define(eq=False, kw_only=True)
class ProviderModel:
    _endpoint: Endpoint
    _options: Options
    _settings: Settings
    _server: Server
    _facts: Facts
    _load_http: Callable[[], Awaitable["Http"]]
    _background: trio.Nursery

    @property
    def context_window(self) -> int | None:
        return self._facts.context_window

    @property
    def compact_at_tokens(self) -> int | None:
        return self._facts.compact_at_tokens

    @property
    def prices(self) -> Prices | None:
        return self._facts.prices

    async def look_up(self) -> None:
        await self._facts.wait_for_catalogue()
        if self._endpoint.address.startswith("https:") or self.prices is None:
            await self._facts.ask_server(await self._load_http())

    @property
    def max_retries(self) -> Mapping[RetryBudget, int]:
        provider = self._endpoint.settings
        return {"request": provider.request_max_retries, "stream": provider.stream_max_retries}

    async def sample(self, request: ModelRequest, emit: Emit) -> ModelResponse:
        self._facts.ask_catalogue()
        http = await self._load_http()
        while True:  # each round leaves out one more thing, so there are only a few
            lacks = self._server.lacks[self._options.model]
            request = self._server.refused_images.left_out_of(request)
            try:
                response = await self._attempt(http, request, lacks, emit)
            except Rejection as rejection:
                error = explain(rejection, self._endpoint, self._options.model)
                if isinstance(error, ContextOverflow):
                    self._facts.learn_from(rejection)
                if rejection.lacking and rejection.lacking not in lacks:
                    self._do_without(rejection.lacking, emit)
                elif rejection.blames_an_image and self._server.refused_images.blame(request):
                    emit(Notice(f"The images so far are left out, as {error.error.message}"))
                else:
                    raise error from None
            else:
                await self._watch_window(http, response.tokens, emit)
                return response

    async def _attempt(
        self, http: "Http", request: ModelRequest, lacks: frozenset[Feature], emit: Emit
    ) -> ModelResponse:
        endpoint, wire_api = self._endpoint, self._endpoint.settings.wire_api
        if wire_api == "responses" and is_local(endpoint, http):
            lacks |= {"extensions"}
        if wire_api != "responses" and not request.tools:
            # Bedrock, and so the gateways before it, refuse a history of calls without tools.
            lacks |= {"tools", "old_thoughts"}
        dialect = _dialect(f"{endpoint.name}/{wire_api}/{self._options.model}", lacks)
        toolbox = Toolbox(() if "tools" in lacks else request.tools)
        wire = FORMATS[wire_api]
        reader = wire.reader(toolbox, dialect.origin, emit)
        said_done = False

        def feed(data: str) -> bool:
            nonlocal said_done
            if said_done := data == "[DONE]":
                return True
            try:
                event = codec.loads(data)
            except codec.DecodeError:
                raise cut_short(endpoint, "sent an event that is not JSON") from None
            return reader.feed(obj(event))

        body = wire.encode(request, toolbox, self._options, dialect).encode()
        await http.stream(endpoint, wire.PATH, body, feed)
        if not (reader.complete or (said_done and wire is chat)):
            raise cut_short(endpoint, "ended its response early")
        response = reader.finish()
        # llama-server reports such a response as completed, so only the counts tell.
        if wire is responses and is_local(endpoint, http) and self._hit_a_limit(response.tokens):
            emit(stopped_early("length"))
        return response

    def _hit_a_limit(self, tokens: Tokens) -> bool:
        output_limit, window = self._options.max_output_tokens, self.context_window
        return tokens.output_tokens == output_limit or tokens.total_tokens == window

    def _do_without(self, feature: Feature, emit: Emit) -> None:
        model = self._options.model
        self._server.lacks[model] |= {feature}
        log.info(
            "model.feature_dropped", provider=self._endpoint.name, model=model, feature=feature
        )
        if loss := _LOSSES.get(feature):
            emit(Notice(f"Model `{model}` of {self._endpoint} {loss}."))

    async def _watch_window(self, http: "Http", tokens: Tokens, emit: Emit) -> None:
        server, endpoint, model = self._server, self._endpoint, self._options.model
        first_time = model not in server.asked_about
        server.asked_about.add(model)
        if is_ollama(endpoint):
            # It cuts an overlong prompt without a word, and only the window gives that away.
            if tokens.input_tokens >= server.windows.get(model, 0):
                await server.learn_window(http, endpoint, model)
            if 0 < (window := server.windows.get(model, 0)) <= tokens.input_tokens:
                advice = "Start it with a larger OLLAMA_CONTEXT_LENGTH."
                emit(Notice(f"Ollama cut the prompt down to its {window}-token window. {advice}"))
            return
        # Of a plain-HTTP server that we do not know, nothing is asked but what was configured.
        may_tell = is_local(endpoint, http) or endpoint.address.startswith("https:")
        has_all = self._settings.model_context_window and is_local(endpoint, http)
        if first_time and may_tell and not has_all:
            self._background.start_soon(server.learn_window, http, endpoint, model)


@functools.lru_cache(maxsize=256)
def _dialect(origin: str, lacks: frozenset[Feature]) -> Dialect:
    """The same object each time, so that checking a history's encoded entries is quick."""
    return Dialect(origin=origin, lacks=lacks)

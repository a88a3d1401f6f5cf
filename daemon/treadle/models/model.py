"""One model at one provider: the attempt that the core's Model port asks for."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

import attrs
import structlog
import trio

from treadle.models.endings import judge
from treadle.models.endpoint import Endpoint
from treadle.models.facts import Facts
from treadle.models.memory import ThreadMemory
from treadle.models.negotiation import Negotiation
from treadle.models.quirks import Quirks
from treadle.models.server import Server, is_local, is_ollama
from treadle.models.wire import Emit, Ending, Options
from treadle_config.settings import Settings
from treadle_core.ports import ModelRequest, ModelResponse, Notice
from treadle_core.values.errors import ContextOverflow, ModelError, RetryBudget
from treadle_core.values.items import Tokens
from treadle_core.values.prices import Prices

if TYPE_CHECKING:
    from treadle.models.http import Http

log = structlog.get_logger()


@attrs.define(eq=False, kw_only=True)
class ProviderModel:
    _endpoint: Endpoint
    _options: Options
    _settings: Settings
    _server: Server
    _facts: Facts
    _memory: ThreadMemory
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
        endpoint, model = self._endpoint, self._options.model
        known = self._server.quirks_of(endpoint, model)
        if self._speaks_plain_responses(http):
            known = attrs.evolve(known, lacks=known.lacks | {"extensions"})
        negotiation = Negotiation(
            endpoint=endpoint,
            options=self._options,
            request=request,
            fitting=self._memory.fittings[endpoint.origin_of(model)],
            quirks=known,
            emit=emit,
            on_overflow=self._facts.learn_from,
        )
        try:
            response, ending = await negotiation.run(http)
        except ContextOverflow:
            if is_ollama(endpoint):
                await self._server.learn_window(http, endpoint, model)
            raise
        self._learn(known, negotiation.quirks)
        # llama-server reports such a response as completed, so only the counts tell.
        if self._speaks_plain_responses(http) and self._hit_a_limit(response.tokens):
            ending = Ending("length")
        try:
            cut_off = judge(ending, endpoint, model)
        except ModelError as error:
            error.tokens = response.tokens
            raise
        if cut_off:
            emit(cut_off)
        await self._watch_window(http, response.tokens, emit)
        return attrs.evolve(response, cut_off=True) if cut_off else response

    def _speaks_plain_responses(self, http: "Http") -> bool:
        return self._endpoint.settings.wire_api == "responses" and is_local(self._endpoint, http)

    def _hit_a_limit(self, tokens: Tokens) -> bool:
        output_limit, window = self._options.max_output_tokens, self.context_window
        return tokens.output_tokens == output_limit or tokens.total_tokens == window

    def _learn(self, before: Quirks, after: Quirks) -> None:
        if after is not before:
            provider, model = self._endpoint.name, self._options.model
            self._server.quirks[self._endpoint.origin_of(model)] = after
            for feature in sorted(after.lacks - before.lacks):
                log.info("model.feature_dropped", provider=provider, model=model, feature=feature)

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

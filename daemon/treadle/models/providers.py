"""The daemon's providers: one set of connections, and one memory of what each server can do."""

import collections
import contextlib
import importlib
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import trio

from treadle.models.catalogue import Catalogue
from treadle.models.endpoint import Endpoint, resolve
from treadle.models.facts import Facts
from treadle.models.memory import ThreadMemory
from treadle.models.model import ProviderModel
from treadle.models.quirks import DEFAULT_EFFORT, EFFORTS, known_quirks
from treadle.models.server import Server
from treadle.models.wire import Options
from treadle_config.presets import token_variable
from treadle_config.settings import ProviderSettings, Settings
from treadle_core.ports import Model, ModelRequest
from treadle_core.values.entries import user_says
from treadle_core.values.errors import ModelError
from treadle_core.values.prices import Prices
from treadle_core.values.settings import ThreadSettings

if TYPE_CHECKING:
    from treadle.models.http import Http

CHECK_SECONDS = 60  # a local server may have to load the model first
CHECK_OUTPUT_TOKENS = 16  # the least that OpenAI accepts

_HOW_TO_CHOOSE = (
    "Set `model` and `model_provider` in config.toml, or start treadle with "
    "`--config model=NAME --config model_provider=PROVIDER`. The providers are: {providers}. "
    "With no account, `deploy/local-model` starts a model on this machine."
)


def secret_variables(settings: Settings) -> frozenset[str]:
    """The environment variables that hold a key or a header of any provider."""
    return frozenset(
        variable
        for name, provider in settings.model_providers.items()
        for variable in (
            provider.env_key,
            token_variable(name, provider),
            *provider.env_http_headers.values(),
        )
        if variable
    )


def _keyless(name: str, provider: ProviderSettings) -> Endpoint:
    """For what is known of a provider without asking it."""
    public = ProviderSettings(
        base_url=provider.base_url, wire_api=provider.wire_api, models=provider.models
    )
    return resolve(name, public, {})


@contextlib.asynccontextmanager
async def open_providers(
    environ: Mapping[str, str], prices_folder: Path | None = None
) -> AsyncIterator["Providers"]:
    async with (
        trio.open_nursery() as background,
        contextlib.aclosing(Providers(environ, background, prices_folder)) as providers,
    ):
        yield providers
        background.cancel_scope.cancel()


class Providers:
    def __init__(
        self, environ: Mapping[str, str], background: trio.Nursery, prices_folder: Path | None
    ) -> None:
        self._environ = environ
        self._background = background
        self._servers: dict[str, Server] = collections.defaultdict(Server)
        self.catalogue = Catalogue(prices_folder, background)
        # By provider and model, as last used. A thread may have a provider of its own.
        self._facts: dict[tuple[str, str], Facts] = {}
        self._http: Http | None = None
        self._loading = trio.Lock()

    def model(self, thread: ThreadSettings, settings: Settings, memory: ThreadMemory) -> Model:
        """Raises ModelError, saying what to set, unless the thread names a usable provider."""
        endpoint = self._endpoint(thread.model_provider, thread.model, settings)
        options = Options(
            model=thread.model,
            effort=None if thread.effort == DEFAULT_EFFORT else thread.effort,
            summary=thread.summary,
            max_output_tokens=settings.model_max_output_tokens,
            service_tier=thread.service_tier or settings.service_tier,
            cache_key=memory.cache_key,
        )
        return self._model(endpoint, options, settings, memory)

    async def prices(self, provider: str, model: str, settings: Settings) -> Prices | None:
        """For responses in the ledger. It needs no key, and asks no server."""
        facts = self._facts.get((provider, model))
        if facts is None and (known := settings.model_providers.get(provider)):
            facts = self._facts_of(_keyless(provider, known), model, settings)
        if facts and facts.prices is None:
            await facts.wait_for_catalogue()
        return facts.prices if facts else None

    def efforts(self, provider: str, model: str, settings: Settings) -> list[str]:
        """All but those that the model is known to refuse."""
        if (known := settings.model_providers.get(provider)) is None:
            return [DEFAULT_EFFORT, *EFFORTS]
        endpoint = _keyless(provider, known)
        learnt = self._servers[endpoint.address].quirks.get(endpoint.origin_of(model))
        return [DEFAULT_EFFORT, *(learnt or known_quirks(endpoint, model)).efforts]

    async def list_models(self, settings: Settings) -> list[str]:
        """The configured model, then whichever others the default provider tells of."""
        names = [settings.model] if settings.model else []
        if provider := settings.model_providers.get(name := settings.model_provider or ""):
            with contextlib.suppress(ModelError):
                endpoint = resolve(name, provider, self._environ)
                server = self._servers[endpoint.address]
                names += await server.recent_models(await self._load_http(), endpoint)
        return list(dict.fromkeys(names))

    async def check(self, settings: Settings) -> str:
        """Ask the default model for a few tokens, and say who answered. Raises ModelError."""
        name = settings.model or ""
        endpoint = self._endpoint(settings.model_provider or "", name, settings)
        options = Options(model=name, max_output_tokens=CHECK_OUTPUT_TOKENS)
        request = ModelRequest(instructions="", entries=[user_says("Say OK.")])
        with trio.move_on_after(CHECK_SECONDS):
            model = self._model(endpoint, options, settings, ThreadMemory())
            await model.sample(request, lambda _: None)
            return f"model `{name}` of {endpoint} answered"
        raise ModelError(f"model `{name}` of {endpoint} did not answer within {CHECK_SECONDS} s")

    async def aclose(self) -> None:
        if self._http:
            await self._http.aclose()

    def _endpoint(self, provider: str, model: str, settings: Settings) -> Endpoint:
        if model and provider in settings.model_providers:
            return resolve(provider, settings.model_providers[provider], self._environ)
        if provider and provider not in settings.model_providers:
            problem = f"There is no model provider `{provider}`."
        else:
            problem = "No model provider is chosen." if model else "No model is chosen."
        advice = _HOW_TO_CHOOSE.format(providers=", ".join(settings.model_providers))
        raise ModelError(f"{problem} {advice}")

    def _model(
        self, endpoint: Endpoint, options: Options, settings: Settings, memory: ThreadMemory
    ) -> Model:
        facts = self._facts_of(endpoint, options.model, settings)
        self._facts[endpoint.name, options.model] = facts
        return ProviderModel(
            facts=facts,
            endpoint=endpoint,
            options=attrs.evolve(options, extra_body=endpoint.settings.extra_body),
            memory=memory,
            settings=settings,
            server=self._servers[endpoint.address],
            load_http=self._load_http,
            background=self._background,
        )

    def _facts_of(self, endpoint: Endpoint, model: str, settings: Settings) -> Facts:
        server = self._servers[endpoint.address]
        return Facts(
            endpoint=endpoint,
            model=model,
            settings=settings,
            server=server,
            catalogue=self.catalogue,
        )

    async def _load_http(self) -> "Http":
        if self._http is None:
            async with self._loading:  # one worker thread, however many turns start at once
                if self._http is None:
                    name = "treadle.models.http"
                    module = await trio.to_thread.run_sync(importlib.import_module, name)
                    self._http = module.Http(self._environ, self._background)
        return self._http

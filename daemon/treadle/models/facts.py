"""A model's window and prices: from the settings, else from its server, else from the catalogue."""

import contextlib
import re
from typing import TYPE_CHECKING

import attrs
import trio

from treadle.models.catalogue import Catalogue, Listing, Subject
from treadle.models.endpoint import Endpoint
from treadle.models.failures import Rejection
from treadle.models.server import ASK_SECONDS, Server, is_local_by_name
from treadle_config.settings import ModelSettings, Settings
from treadle_core.values.errors import ModelError
from treadle_core.values.limits import COMPACT_AT_PERCENT
from treadle_core.values.prices import Prices, Rates

if TYPE_CHECKING:
    from treadle.models.http import Http

# Where the complaints of an overflow give the window, among their other figures.
_STATED_WINDOW = re.compile(
    r"(?:maximum (?:context|prompt) length (?:is|of)|context length is only|token limit:"
    r"|tokens allowed|model's context length|available context size|input length should be \[1,"
    r"|context limit: [\d +]+>) *\(?(\d[\d,]{2,10})"
    r"|(?:tokens > |model with )(\d[\d,]{2,10}) maximum",
    re.IGNORECASE,
)


@attrs.frozen(kw_only=True, eq=False)
class Facts:
    _endpoint: Endpoint
    _model: str
    _settings: Settings
    _server: Server
    _catalogue: Catalogue

    @property
    def context_window(self) -> int | None:
        """Ends at a price step, unless the settings ask for more."""
        if chosen := self._settings.model_context_window or self._chosen.context_window:
            return chosen
        window = self._server.windows.get(self._model) or self._listing.window
        prices = self._server.prices.get(self._model), self._listing.prices
        step = next((each.step_tokens for each in prices if each and each.step_tokens), None)
        if step and (self._settings.model_auto_compact_token_limit or 0) <= step:
            return min(window or step, step)
        return window

    @property
    def compact_at_tokens(self) -> int | None:
        if limit := self._settings.model_auto_compact_token_limit:
            return limit
        return self.context_window and self.context_window * COMPACT_AT_PERCENT // 100

    @property
    def prices(self) -> Prices | None:
        chosen = self._chosen
        found = self._server.prices.get(self._model) or self._listing.prices
        if chosen.input_price is not None and chosen.output_price is not None:
            plain, output = chosen.input_price, chosen.output_price
            found = Prices(
                (Rates(input=plain, cached_input=plain, cache_write=plain, output=output),)
            )
        kinds = ("input", "cached_input", "cache_write", "output")
        own = {
            kind: rate for kind in kinds if (rate := getattr(chosen, f"{kind}_price")) is not None
        }
        if found and own:
            return Prices(tuple(attrs.evolve(rates, **own) for rates in found.rates))
        return found

    def ask_catalogue(self) -> None:
        if not is_local_by_name(self._endpoint):
            self._catalogue.ask(self._subject)

    async def wait_for_catalogue(self) -> None:
        if not is_local_by_name(self._endpoint):
            await self._catalogue.wait_for(self._subject)

    async def ask_server(self, http: "Http") -> None:
        """A local server lists no prices, and knows a window only once it has loaded the model."""
        server, model = self._server, self._model
        if model not in server.asked_about and not is_local_by_name(self._endpoint):
            with trio.move_on_after(ASK_SECONDS), contextlib.suppress(Rejection, ModelError):
                await server.fetch_models(http, self._endpoint)
            server.asked_about.add(model)

    def learn_from(self, rejection: Rejection) -> None:
        """From the complaint of an overflow."""
        stated = _STATED_WINDOW.search(rejection.words)
        window = int((stated[1] or stated[2]).replace(",", "")) if stated else None
        if window := rejection.context_window or window:
            self._server.windows[self._model] = window

    @property
    def _chosen(self) -> ModelSettings:
        return self._endpoint.settings.models.get(self._model) or ModelSettings()

    @property
    def _subject(self) -> Subject:
        return Subject(self._endpoint.address, self._endpoint.name, self._model)

    @property
    def _listing(self) -> Listing:
        return self._catalogue.known(self._subject)

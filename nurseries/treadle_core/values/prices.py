"""What a model charges, in US dollars for a million tokens."""

import attrs

from treadle_core.values.items import Tokens


@attrs.frozen(kw_only=True)
class Rates:
    above_tokens: int = 0  # these apply to the whole of a request whose input is longer than this
    input: float
    cached_input: float
    cache_write: float
    output: float


@attrs.frozen
class Prices:
    rates: tuple[Rates, ...]  # in the order of `above_tokens`

    @property
    def step_tokens(self) -> int | None:
        """The longest input that is still charged at the first rates, if there are others."""
        return self.rates[1].above_tokens if self.rates[1:] else None

    def cost_usd(self, tokens: Tokens) -> float:
        reached = [each for each in self.rates if tokens.input_tokens > each.above_tokens]
        rates = reached[-1] if reached else self.rates[0]
        read, written = tokens.cached_input_tokens, tokens.cache_write_input_tokens
        millionths = (
            max(tokens.input_tokens - read - written, 0) * rates.input
            + read * rates.cached_input
            + written * rates.cache_write
            + tokens.output_tokens * rates.output
        )
        return round(millionths / 1e6, 12)

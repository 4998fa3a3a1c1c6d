"""What a response would cost at list prices, from genai-prices or the user's own table."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

from otelbridge.events import Usage
from otelbridge.spans.price_list import HALF_HOUR, schedule_of
from otelbridge.spans.providers import is_local

_Price = Annotated[float, Meta(ge=0, le=1e9)]


class Rates(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. A kind of token with no price costs as much as its wider kind."""

    input: _Price
    output: _Price
    cache_read: _Price | None = None
    cache_write: _Price | None = None
    cache_write_1h: _Price | None = None
    reasoning: _Price | None = None
    request: _Price = 0  # for a million requests
    web_search: _Price = 0  # for a million searches

    def cost(self, usage: Usage) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        total = (
            max(usage.input - usage.cache_read - usage.cache_write, 0) * self.input
            + usage.cache_read * read
            + usage.cache_write * write
            + usage.output * self.output
            + usage.web_searches * self.web_search
            + self.request
        )
        if self.cache_write_1h is not None:
            total += usage.cache_write_1h * (self.cache_write_1h - write)
        if self.reasoning is not None:
            total += usage.reasoning * (self.reasoning - self.output)
        return round(total * 1e6) / 1e12


class Prices:
    """`own` maps model names, which may hold `*`, to rates that beat the list prices."""

    def __init__(self, own: Mapping[str, Rates] | None = None) -> None:
        self._own = dict(own or {})

    @property
    def are_listed(self) -> bool:
        """Whether all are list prices."""
        return not self._own

    def rates(
        self, provider: str, model: str, time: int, input_tokens: int, tier: str = "", region: str = ""
    ) -> Rates | None:
        """The rates for one request, or None where the price is unknown."""
        if self._own:
            matches = (rates for pattern, rates in self._own.items() if fnmatchcase(model, pattern))
            if own := self._own.get(model) or next(matches, None):
                return own
        for floor, rates in _listed_tiers(provider, model, time // (HALF_HOUR * 10**9), tier, region):
            if input_tokens > floor:
                return rates
        return None


_schedule = lru_cache(maxsize=256)(schedule_of)


@lru_cache(maxsize=4096)
def _listed_tiers(
    provider: str, model: str, half_hour: int, tier: str, region: str
) -> list[tuple[int, Rates]]:
    if not model or is_local(provider, model):
        return []
    if model.endswith(("-free", ":free")):  # named after a paid model, whose row would match
        return [(-1, Rates(0, 0))]
    for since, day in _schedule((provider, model, tier, region)):
        if half_hour * HALF_HOUR >= since:
            return [(floor, Rates(**rates)) for floor, rates in day[half_hour % len(day)]]
    return []

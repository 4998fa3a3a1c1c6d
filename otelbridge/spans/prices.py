"""What a response would cost at list prices, from genai-prices or the user's own table."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from otelbridge.events import Usage
from otelbridge.spans.price_list import price_list
from otelbridge.spans.providers import is_local

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_Price = Annotated[float, Meta(ge=0, le=1e9)]
_HALF_HOUR = 1_800_000_000_000  # prices change at midnight, and off-peak ones on the half hour
_PROVIDER_IDS = {
    "aws.bedrock": "aws",
    "azure.ai.openai": "azure",
    "gcp.gemini": "google",
    "gcp.gen_ai": "google",
    "gcp.vertex_ai": "google",
    "mistral_ai": "mistral",
    "x_ai": "x-ai",
}
_US_ONLY = 1.1  # Anthropic's surcharge on every kind of token, for which the table has no variant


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


Tiers = tuple[tuple[int, Rates], ...]  # the rates for a request with more input than this, highest first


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
        for floor, rates in _listed_tiers(provider, model, time // _HALF_HOUR, tier, region):
            if input_tokens > floor:
                return rates
        return None


def load_list_prices() -> None:
    """Loading is slow and otherwise happens on first use. Do it once before forking workers."""
    price_list()


@lru_cache(maxsize=256)
def _listed_model(provider: str, model: str) -> tuple[Provider, ModelInfo] | None:
    if not model or is_local(provider, model):
        return None
    # A gateway's name is unknown to the table, and may stand before the model's.
    attempts = (_PROVIDER_IDS.get(provider, provider), model), ("", model), ("", model.rpartition("/")[2])
    for provider_id, name in attempts:
        try:
            return price_list().find_provider_model(name, None, provider_id or None, None)
        except LookupError:
            continue
    return None


@lru_cache(maxsize=4096)
def _listed_tiers(provider: str, model: str, half_hour: int, tier: str, region: str) -> Tiers:
    found = _listed_model(provider, model)
    if found is None:
        return ()
    seller, listed = found
    # A cloud that resells a model at its vendor's price does not offer the vendor's variants.
    has_variants = tier and any(listed is own for own in seller.models)
    variant = {"speed": tier, "service_tier": tier} if has_variants else None
    prices = vars(listed.get_prices(datetime.fromtimestamp(half_hour * _HALF_HOUR / 1e9, UTC), variant))
    factor = _US_ONLY if region == "us" and seller.id == "anthropic" else 1
    if prices.get("input_mtok") is None:
        return ()
    floors = {-1} | {tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}
    return tuple((floor, _rates_above(prices, floor, factor)) for floor in sorted(floors, reverse=True))


def _rates_above(prices: Mapping[str, Any], floor: int, factor: float) -> Rates:
    def rate(key: str, factor: float = factor) -> float | None:
        price = prices.get(key)
        if price is None:
            return None
        reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= floor]
        return factor * float(reached[-1] if reached else getattr(price, "base", price))

    return Rates(
        input=rate("input_mtok") or 0,
        output=rate("output_mtok") or 0,
        cache_read=rate("cache_read_mtok"),
        cache_write=rate("cache_write_mtok"),
        cache_write_1h=rate("cache_write_1h_mtok"),
        reasoning=rate("output_reasoning_mtok"),
        request=(rate("requests_kcount", 1000) or 0),
        web_search=rate("web_searches_kcount", 1000) or 0,
    )

"""genai-prices' rates for a model as plain data, which can be kept: that package is slow to import."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider

HALF_HOUR = 1800  # prices change at midnight, and off-peak ones on the half hour

Listing = tuple[str, str, str, str]  # a provider, a model, a tier and a region
Tiers = list[tuple[int, dict[str, float]]]  # the rates for a request with more input than this, highest first
# From this second on, the tiers for all day or for each of its half hours. The latest comes first.
Schedule = list[tuple[int, list[Tiers]]]

_PROVIDER_IDS = {
    "aws.bedrock": "aws",
    "azure.ai.openai": "azure",
    "gcp.gemini": "google",
    "gcp.gen_ai": "google",
    "gcp.vertex_ai": "google",
    "mistral_ai": "mistral",
    "x_ai": "x-ai",
}
_BY_THE_MILLION = {
    "input_mtok": "input",
    "output_mtok": "output",
    "cache_read_mtok": "cache_read",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "cache_write_1h",
    "output_reasoning_mtok": "reasoning",
}
_BY_THE_THOUSAND = {"requests_kcount": "request", "web_searches_kcount": "web_search"}
_US_ONLY = 1.1  # Anthropic's surcharge on every kind of token, for which the table has no variant


class Cache(Protocol):
    @property
    def is_empty(self) -> bool: ...

    def get(self, listing: Listing, make: Callable[[], Schedule]) -> Schedule: ...


cache: Cache | None = None  # set by a program that may keep files


def load_list_prices() -> None:
    """Loading is slow and otherwise happens on first use. Do it once before forking workers."""
    if cache is None or cache.is_empty:
        _snapshot()


def schedule_of(listing: Listing) -> Schedule:
    """Empty for a model that is not listed."""
    return cache.get(listing, lambda: _look_up(*listing)) if cache else _look_up(*listing)


def _snapshot() -> DataSnapshot:
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def context_window(provider: str, model: str) -> int | None:
    """In tokens."""
    return found[1].context_window if (found := _listed(provider, model)) else None


def _listed(provider: str, model: str) -> tuple[Provider, ModelInfo] | None:
    # A gateway's name is unknown to the table, and may stand before the model's.
    attempts = (_PROVIDER_IDS.get(provider, provider), model), ("", model), ("", model.rpartition("/")[2])
    for provider_id, name in attempts:
        with contextlib.suppress(LookupError):
            return _snapshot().find_provider_model(name, None, provider_id or None, None)
    return None


def _look_up(provider: str, model: str, tier: str, region: str) -> Schedule:
    if not (found := _listed(provider, model)):
        return []
    seller, listed = found
    # A cloud that resells a model at its vendor's price does not offer the vendor's variants.
    has_variants = tier and any(listed is own for own in seller.models)
    variant = {"speed": tier, "service_tier": tier} if has_variants else None
    factor = _US_ONLY if region == "us" and seller.id == "anthropic" else 1
    conditional = *(listed.prices if isinstance(listed.prices, list) else ()), *(listed.price_variants or ())
    days = [getattr(it.constraint, "start_date", None) for it in conditional if it.constraint]
    starts = {0} | {int(datetime(it.year, it.month, it.day, tzinfo=UTC).timestamp()) for it in days if it}
    times_of_day = range(0, 48 * HALF_HOUR if None in days else 1, HALF_HOUR)

    def tiers_at(second: int) -> Tiers:
        return _tiers(vars(listed.get_prices(datetime.fromtimestamp(second, UTC), variant)), factor)

    return [(day, [tiers_at(day + time) for time in times_of_day]) for day in sorted(starts, reverse=True)]


def _tiers(prices: Mapping[str, Any], factor: float) -> Tiers:
    def rates_above(floor: int) -> dict[str, float]:
        rates = {"output": 0.0}
        for names, scale in (_BY_THE_MILLION, factor), (_BY_THE_THOUSAND, 1000):
            for key, name in names.items():
                if (price := prices.get(key)) is not None:
                    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= floor]
                    rates[name] = scale * float(reached[-1] if reached else getattr(price, "base", price))
        return rates

    if prices.get("input_mtok") is None:
        return []
    floors = {-1} | {tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}
    return [(floor, rates_above(floor)) for floor in sorted(floors, reverse=True)]

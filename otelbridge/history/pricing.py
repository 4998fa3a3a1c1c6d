"""Charges to tallies, at the prices in force when a question is asked."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from otelbridge.events import Usage
from otelbridge.history.rows import Charge, Parts, Tally
from otelbridge.spans.prices import Prices, Rates
from otelbridge.spans.providers import provider_name

QUARTER_HOUR = 900 * 10**9  # every time zone's midnight falls on one
FOREVER = 2**63 - 1

_LISTED = Prices()


class Pricing(NamedTuple):
    prices: Prices
    version: bytes  # changes whenever they may

    def apply(self, parts: Parts, *, is_fresh: bool = False) -> Parts:
        """`is_fresh` says that they have just been read, and so have today's list prices."""
        tallies = self.tallies(parts.charges, are_priced=is_fresh and self.prices.are_listed)
        parts.summary.tallies, parts.summary.priced_by = tallies, self.version
        return parts

    def tallies(
        self, charges: list[Charge], since: int = 0, until: int = FOREVER, *, are_priced: bool = False
    ) -> list[Tally]:
        """Of one session's charges, those that ended within the window."""
        mended_until = _mended_until(charges)
        tallies: dict[tuple[int, str, str, str, str], Tally] = {}
        unpriced, held = list[Tally](), 0
        for it in charges:
            held += it.prices
            if not since <= it.time < until:
                continue
            key = it.time // QUARTER_HOUR, it.model, it.branch, it.subagent, it.skill
            tally = tallies.get(key) or tallies.setdefault(key, Tally(*key))
            tally.calls += it.is_call
            tally.input += it.input
            tally.output += it.output
            tally.cache_read += it.cache_read
            tally.cache_write += it.cache_write
            cost, estimated = (
                (it.picodollars, 0) if are_priced and not it.estimated_output else self._cost(it)
            )
            if cost is not None:
                tally.picodollars = (tally.picodollars or 0) + cost
            elif it.input or it.output:
                unpriced.append(tally)
            if it.incomplete > 0 and it.time > mended_until:
                tally.is_lower_bound = True
                tally.estimated += estimated
        for tally in unpriced if len(unpriced) > held else ():
            tally.is_lower_bound = True
        return list(tallies.values())

    def _cost(self, it: Charge) -> tuple[int | None, int]:
        """In picodollars, and how much more it would be with the estimated output."""
        prices = self.prices
        if it.picodollars is not None:
            if not it.span_id:  # too little of it was stored to look its list price up
                if prices.are_listed or _rates(prices, it) == _rates(_LISTED, it):
                    return it.picodollars, 0
            elif not it.is_call and not it.prices and prices.are_listed:
                return it.picodollars, 0  # it may be what is left of the agent's own figure
        elif it.incomplete > 0 and not (it.input or it.output):
            return None, 0
        if (rates := _rates(prices, it)) is None:
            return it.picodollars, 0
        usage = Usage(
            it.input,
            it.output,
            it.cache_read,
            it.cache_write,
            it.cache_write_1h,
            it.reasoning,
            it.web_searches,
        )
        cost = likely = rates.cost(usage)
        if it.estimated_output > it.output:
            likely = rates.cost(structs.replace(usage, output=it.estimated_output))
        return round(cost * 1e12), round((likely - cost) * 1e12)


def _rates(prices: Prices, it: Charge) -> Rates | None:
    provider = it.provider if it.span_id else provider_name("", it.model)
    # Overhead is a sum of requests, so its size says nothing of a long context.
    size = it.input if it.is_call else 0
    return prices.rates(provider, it.priced_as or it.model, it.start or it.time, size, it.tier, it.region)


def _mended_until(charges: Iterable[Charge]) -> int:
    """Up to this time, the agent's own total has made up for incomplete responses."""
    gaps = [it for it in charges if it.incomplete]
    if sum(it.incomplete for it in gaps) <= 0:
        return FOREVER
    mended = max((it.time for it in gaps if it.incomplete < 0), default=0)
    return mended if any(it.incomplete > 0 and it.time > mended for it in gaps) else 0

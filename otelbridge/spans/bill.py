"""Holding an agent's own running total against its recorded responses. What is left over is overhead.

A total and the responses that it covers may come from different files, in any order. So both are only
noted as they arrive, and compared when every file has been read to its end.
"""

from __future__ import annotations

import re
from bisect import insort
from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations

from msgspec import Struct, structs

from otelbridge import events as ev
from otelbridge.spans.span import MIN_DURATION, Span
from otelbridge.spans.tree import Scope, Tree

# Amounts that do not overlap: input read afresh, from the cache and into it, output, searches, picodollars.
_Amounts = list[int]
_INPUTS, _COST = 3, 5
_DECORATION = re.compile(r"^.*(?:/|anthropic\.)|\[\w+\]$|[-@]\d{8}|-\d{4}-\d\d-\d\d|-v\d+(?::\d+)?$|-latest$")


class _Charge(Struct, gc=False):
    """A recorded response that no total has covered yet."""

    order: int
    time: int
    model: str
    request_model: str
    usage: ev.Usage | None
    cost: float | None
    missing_output: int | None  # where its usage is incomplete, by how much it is estimated to fall short


class _Total(Struct):
    event: ev.UsageTotalled
    scope: Scope
    span: Span
    order: int
    agent_name: str
    provider: str
    model: str
    next_run: int = 0  # when the agent set to work again, after which sub-agents' work is the next total's

    @property
    def has_tokens(self) -> bool:
        """Otherwise it is only the cost so far."""
        return any(stated.usage != ev.Usage() for stated in self.event.models)


class Bill:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._order = 0
        self._charges: dict[str, list[_Charge]] = {}
        self._waiting: list[_Total] = []
        self._seen: set[tuple[str, str]] = set()
        # By agent, what was recorded beyond its totals so far. A later total may hold it.
        self._ahead: dict[str, _Amounts] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def charge(self, span: Span, response: ev.ModelResponded) -> None:
        usage, cost = response.usage, span.cost
        self._order += 1
        missing = None
        if usage is None or response.usage_incomplete:
            missing = max(response.estimated_output - (usage.output if usage else 0), 0)
        charge = _Charge(self._order, span.end, response.model, response.request_model, usage, cost, missing)
        self._charges.setdefault(response.agent, []).append(charge)

    def totalled(
        self, event: ev.UsageTotalled, scope: Scope, agent_name: str, provider: str, model: str
    ) -> None:
        if (event.agent, event.id) in self._seen:
            return
        self._seen.add((event.agent, event.id))
        if not event.agent and 0 < event.since < scope.span.start:
            scope = self._tree.root
        clock, guessed = self._tree.clock, self._tree.guessed_times
        span = self._tree.open("overhead", event, event.id)
        self._tree.clock, self._tree.guessed_times = clock, guessed  # most totals leave no span
        total = _Total(event, scope, span, self._order, agent_name, provider, model)
        if event.is_remainder:
            self._charge_overhead(total, self._compare(total, []))
        elif event.with_subagents:
            self._waiting.append(total)
        else:
            charges = self._charges.pop(event.agent, [])
            if not self._compare(total, charges):  # a response with no count may show only in the next total
                self._charges[event.agent] = [charge for charge in charges if charge.usage is None]

    def next_run_began(self, time: int) -> None:
        for total in reversed(self._waiting):
            if total.next_run:
                break
            total.next_run = time

    def settle(self) -> None:
        """Every response that the waiting totals may cover has been charged."""
        for total in self._waiting:
            covered = []
            for agent, charges in self._charges.items():
                if agent == total.event.agent:
                    count = sum(charge.order <= total.order for charge in charges)
                else:
                    count = sum(charge.time < total.next_run for charge in charges)
                    count = count if total.next_run else len(charges)
                covered += charges[:count]
                if total.has_tokens:
                    del charges[:count]
            spans = self._compare(total, covered)
            if not total.has_tokens:
                self._charge_overhead(total, spans)
        self._waiting.clear()

    def _charge_overhead(self, total: _Total, spans: list[Span]) -> None:
        """What a part of the bill has accounted for is in the next whole total too."""
        for span in spans:
            usage = span.usage if total.has_tokens else None
            charge = _Charge(total.order, span.end, span.model, "", usage, span.cost, None)
            insort(self._charges.setdefault(total.event.agent, []), charge, key=lambda it: it.order)

    def _compare(self, total: _Total, charges: list[_Charge]) -> list[Span]:
        """The overhead."""
        event, tree = total.event, self._tree
        stated_input = sum(stated.usage.input for stated in event.models)
        is_whole = total.has_tokens and not event.is_remainder
        if sum(charge.usage.input for charge in charges if charge.usage) > stated_input:
            # Such as the work of a run that was killed before it could add to the total.
            charges = [charge for charge in charges if charge.time >= event.since]
        left, ahead = _left_over(event.models, charges, self._ahead.get(event.agent) if is_whole else None)
        if is_whole:
            self._ahead[event.agent] = ahead
        spans = []
        for stated, amounts in zip(event.models, left, strict=True):
            its = charges if len(left) == 1 else _of(stated, charges)
            cost = amounts[_COST] / 1e12 if stated.cost_usd else 0
            unpriced = sum(bool(it.usage) and it.cost is None for it in its) if cost else 0
            if not (unpriced or any(amounts[:_COST]) or (cost and not total.has_tokens)):
                continue
            opened = total.span
            span_id = tree.ids.span("overhead", event.agent, f"{event.id}\0{stated.model}")
            span = structs.replace(opened, start=opened.end - MIN_DURATION, span_id=span_id, parent_id=b"")
            unexplained = ev.ModelResponded(
                id="",
                # With a cost of its own, it needs no model to be priced as.
                model=stated.model or ("" if stated.cost_usd and event.is_remainder else total.model),
                provider=stated.provider or total.provider,
                usage=_as_usage(amounts, stated, its),
                tier=event.tier,
            )
            tree.describe.overhead(span, unexplained, total.agent_name)
            if stated.cost_usd and self._takes_stated_cost(cost, span.cost, unpriced, charges):
                span.cost, span.prices = cost, unpriced
            tree.totals_of(total.scope).count_overhead(span.usage, span.cost, unpriced)
            spans.append(span)
        mended = [charge.missing_output for charge in charges if charge.missing_output is not None]
        if spans and mended and is_whole:
            spans[0].completes = len(mended)
            without_usage = sum(charge.usage is None for charge in charges)
            tree.totals_of(total.scope).count_mended(len(mended), without_usage, sum(mended))
        for span in spans:
            tree.settle(span, total.scope)
        return spans

    def _takes_stated_cost(
        self, left: float, listed: float | None, unpriced: int, charges: list[_Charge]
    ) -> bool:
        """Whether overhead costs what is left of the agent's own figure, or what its tokens are listed at."""
        if unpriced or listed is None:
            return left > 0  # an agent knows a new model's price before any list does
        is_comparable = self._tree.describe.has_list_prices and all(
            it.cost is not None for it in charges if it.usage
        )
        was_paid = any(it.cost and not it.usage for it in charges)  # by a total of the cost alone
        return is_comparable and (left > 0 or was_paid)


def _left_over(
    models: Sequence[ev.ModelTotal], charges: Sequence[_Charge], ahead: _Amounts | None
) -> tuple[list[_Amounts], _Amounts]:
    """What each model's total holds beyond the charges, and what the charges hold beyond all the totals.

    A total may name a model otherwise than its responses do, so an excess under one name is taken off
    the others. The sum then never exceeds the agent's own.
    """
    left = [_amounts(stated.usage, stated.cost_usd) for stated in models]
    excess = list(ahead or _amounts(None, None))
    for charge in charges:
        place = _place_of(charge, models)
        for kind, amount in enumerate(_amounts(charge.usage, charge.cost)):
            if place is None:
                excess[kind] += amount
            else:
                left[place][kind] -= amount
    # Each kind against itself first. Then input against input, since a total may not tell the cache apart.
    for kind, other in *((kind, kind) for kind in range(len(excess))), *permutations(range(_INPUTS), 2):
        for amounts in sorted(left, key=lambda amounts: (amounts[other] > 0, -amounts[other])):
            taken = min(amounts[other], excess[kind])
            amounts[other] -= taken
            excess[kind] -= taken
    excess[_COST] = 0  # two price lists that disagree will not agree later
    return left, excess


def _place_of(charge: _Charge, models: Sequence[ev.ModelTotal]) -> int | None:
    names = [stated.model for stated in models]
    for name in charge.request_model, charge.model, "":
        if name in names:
            return names.index(name)
    plain = _plain(charge.model)
    return next((place for place, name in enumerate(names) if _plain(name) == plain), None)


def _of(stated: ev.ModelTotal, charges: Sequence[_Charge]) -> list[_Charge]:
    return [charge for charge in charges if _place_of(charge, [stated]) is not None]


@lru_cache(maxsize=256)
def _plain(model: str) -> str:
    """Without the route, date, version and context size that only some of its names carry."""
    return _DECORATION.sub("", model.lower()).replace(".", "-")


def _amounts(usage: ev.Usage | None, cost: float | None) -> _Amounts:
    it = usage or ev.Usage()
    fresh = it.input - it.cache_read - it.cache_write
    return [fresh, it.cache_read, it.cache_write, it.output, it.web_searches, round((cost or 0) * 1e12)]


def _as_usage(amounts: _Amounts, stated: ev.ModelTotal, charges: Sequence[_Charge]) -> ev.Usage:
    fresh, read, written, output, searches, _ = amounts
    recorded = [charge.usage for charge in charges if charge.usage]
    for_an_hour = stated.usage.cache_write_1h - sum(usage.cache_write_1h for usage in recorded)
    reasoning = stated.usage.reasoning - sum(usage.reasoning for usage in recorded)
    return ev.Usage(
        input=fresh + read + written,
        output=output,
        cache_read=read,
        cache_write=written,
        cache_write_1h=min(max(for_an_hour, 0), written),
        reasoning=min(max(reasoning, 0), output),
        web_searches=searches,
    )

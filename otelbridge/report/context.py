"""Each agent's context: what filled it, its compactions, and the times that its cache was rebuilt."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec import structs

from otelbridge.events import ContextCompacted, Usage
from otelbridge.report.model import (
    CacheRebuild,
    Compaction,
    ContextCost,
    ContextGrowth,
    FreshStart,
    LargeResult,
)
from otelbridge.report.spend import sum_of_costs
from otelbridge.report.steps import MS, Step, Trace
from otelbridge.spans.prices import Prices

# Less than this is the end of a prompt being rewritten, as happens in ordinary turns.
_REBUILD_TOKENS, _REBUILD_SHARE = 4096, 0.1
_LARGE_RESULTS, _LARGE_RESULT_TOKENS = 10, 5_000
_LONG_CARRIED = 200_000  # tokens times the requests that held them
_HOUR_MS, _FIVE_MINUTES_MS = 3_600_000, 300_000
_CUT_DOWN = 0.5  # a context that shrinks to this share has been cleared, whatever the record says


class _Response(NamedTuple):
    step: Step
    usage: Usage


class Contexts:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._by_agent: defaultdict[bytes, list[_Response]] = defaultdict(list)
        for step in sorted(trace.of("model"), key=lambda step: step.end):
            if step.usage and step.usage.input and not step.is_aside:
                self._by_agent[trace.owner(step).id].append(_Response(step, step.usage))

        self.compactions: list[Compaction] = []
        self._after_compaction: set[bytes] = set()
        for scope, event in trace.moments(ContextCompacted):
            responses = self._by_agent.get(trace.owner(scope).id, [])
            index = bisect_right(responses, event.time, key=lambda response: response.step.end)
            before = responses[index - 1].usage.input if index else None
            after = None
            if index < len(responses):
                after = responses[index].usage.input
                self._after_compaction.add(responses[index].step.id)
            trigger, before = event.trigger or None, event.tokens_before or before
            self.compactions.append(Compaction(trigger, before, after, trace.place(scope, event.time)))

    def growth(self) -> list[ContextGrowth]:
        found = []
        for responses in self._by_agent.values():
            peak = max(responses, key=lambda response: response.usage.input)
            sizes = responses[0].usage.input, peak.usage.input, responses[-1].usage.input
            found.append(ContextGrowth(*sizes, len(responses), self._trace.place(peak.step)))
        return found

    def rebuilds(self, prices: Prices) -> list[CacheRebuild]:
        found = []
        for responses in self._by_agent.values():
            life = _FIVE_MINUTES_MS
            for before, (step, usage) in pairwise(responses):
                if before.usage.cache_write:
                    life = _HOUR_MS if before.usage.cache_write_1h else _FIVE_MINUTES_MS
                expected = min(before.usage.cache_read + before.usage.cache_write, usage.input)
                lost = expected - usage.cache_read
                if (
                    lost < max(_REBUILD_TOKENS, expected * _REBUILD_SHARE)
                    or step.id in self._after_compaction
                ):
                    continue
                rates = step.rates(prices)
                extra = round(rates.cost(usage) - rates.cost(_if_cached(usage, lost)), 12) if rates else None
                idle_ms = max(step.start - before.step.end, 0) // MS
                changed = step.name != before.step.name
                found.append(CacheRebuild(lost, extra, idle_ms, changed, self._trace.place(step), life))
        return found

    def large_results(self, prices: Prices) -> list[LargeResult]:
        """The largest, and those that weighed most by being carried long."""
        calls = [step for step in self._trace.of("tool") if step.result_tokens]
        ends = {agent: [it.step.end for it in responses] for agent, responses in self._by_agent.items()}
        cuts = {agent: [*self._cuts(it), len(it)] for agent, it in self._by_agent.items()}

        def burden(call: Step) -> int:
            agent = self._trace.owner(call).id
            first = bisect_right(ends.get(agent, ()), call.end)
            last = next((cut for cut in cuts.get(agent, ()) if cut >= first), first)
            return (call.result_tokens or 0) * (last - first)

        largest = nlargest(_LARGE_RESULTS, calls, key=lambda step: step.result_tokens or 0)
        chosen = [step for step in largest if (step.result_tokens or 0) >= _LARGE_RESULT_TOKENS]
        chosen += (
            step for step in nlargest(_LARGE_RESULTS, calls, key=burden) if burden(step) >= _LONG_CARRIED
        )
        return [self._carried(step, prices) for step in {step.id: step for step in chosen}.values()]

    def cost(self, prices: Prices) -> ContextCost:
        """What an agent began with opens each request, and so is the first to be read from the cache."""
        results: defaultdict[bytes, list[Step]] = defaultdict(list)
        for call in sorted(self._trace.of("tool"), key=lambda step: -step.end):
            results[self._trace.owner(call).id].append(call)
        of_start = of_results = whole = 0.0
        for agent, responses in self._by_agent.items():
            start, cuts, waiting = responses[0].usage.input, set(self._cuts(responses)), results[agent]
            carried, before = 0, start
            for index, response in enumerate(responses):
                size, new = response.usage.input, 0
                while waiting and waiting[-1].end < response.step.end:
                    new += waiting.pop().result_tokens or 0
                carried = 0 if index in cuts else carried + min(new, max(size - before, 0))
                cost, opening = _price(response, size, prices), _price(response, min(start, size), prices)
                whole, of_start, before = whole + cost, of_start + opening, size
                of_results += (cost - opening) * min(carried / max(size - start, 1), 1)
        parts = (max(round(part, 9), 0) for part in (of_start, of_results, whole - of_start - of_results))
        found, own = ContextCost(), self._by_agent.get(self._trace.root.id)
        found.start_usd, found.results_usd, found.other_usd = parts
        found.start_tokens = own[0].usage.input if own else 0
        return found

    def fresh_starts(self, prices: Prices) -> list[FreshStart]:
        """The best one, if any would have saved more than writing the start to the cache again costs."""
        trace, found = self._trace, []
        responses = self._by_agent.get(trace.root.id, [])
        start = responses[0].usage.input if responses else 0
        writes = any(it.usage.cache_write for it in responses)
        for first, last in pairwise((0, *self._cuts(responses), len(responses))):
            run = responses[first:last]
            # What one old token costs from each response on, at the price of the first after the start.
            each = (_price(it, start + 1, prices) - _price(it, start, prices) for it in reversed(run))
            onwards = list(accumulate(each))[::-1]
            for index, (before, response) in enumerate(pairwise(run), 1):
                turn = trace.turn(response.step)
                if (
                    turn.index
                    and turn is not trace.turn(before.step)
                    and (rates := response.step.rates(prices))
                ):
                    tokens = before.usage.input - start
                    cold = Usage(start, cache_write=start * writes)
                    again = rates.cost(cold) - rates.cost(Usage()) - _price(response, start, prices)
                    saving = round(tokens * onwards[index] - max(again, 0), 9)
                    found.append(FreshStart(turn.index, tokens, len(run) - index, saving, trace.place(turn)))
        return nlargest(1, (it for it in found if it.saving_usd > 0), key=lambda it: it.saving_usd)

    def _cuts(self, responses: list[_Response]) -> Iterator[int]:
        """The places of those whose context was cut down."""
        for index, (before, (step, usage)) in enumerate(pairwise(responses), 1):
            if step.id in self._after_compaction or usage.input < before.usage.input * _CUT_DOWN:
                yield index

    def _carried(self, call: Step, prices: Prices) -> LargeResult:
        """A result is sent with every later request of its agent, until the context is cut down."""
        responses = self._by_agent.get(self._trace.owner(call).id, [])
        first = bisect_right(responses, call.end, key=lambda response: response.step.end)
        tokens, costs = call.result_tokens or 0, []
        before = responses[first - 1].usage.input if first else 0
        if first < len(responses):  # an agent may show its model less than it records
            tokens = min(tokens, max(responses[first].usage.input - before, 0))
        for count, (step, usage) in enumerate(responses[first:]):
            if step.id in self._after_compaction or usage.input < before + tokens:
                break
            read = tokens if count and usage.cache_read >= before + tokens else 0
            part = Usage(tokens, 0, read, tokens - read if usage.cache_write else 0)
            rates = step.rates(prices)
            costs.append(rates.cost(part) - rates.cost(Usage()) if rates else None)
        at, size = self._trace.place(call), call.result_tokens or 0
        return LargeResult(call.name, call.subject, size, at, len(costs), sum_of_costs(costs))


def _price(response: _Response, tokens: int, prices: Prices) -> float:
    """Of the first tokens of its input, which are read from the cache, then written to it, then neither."""
    step, usage = response
    if not (rates := step.rates(prices)):
        return 0
    read = min(tokens, usage.cache_read)
    written = min(tokens - read, usage.cache_write)
    return (
        rates.cost(Usage(tokens, 0, read, written, min(written, usage.cache_write_1h))) - rates.request / 1e6
    )


def _if_cached(usage: Usage, lost: int) -> Usage:
    """The lost tokens open the prompt, so they were the first to be written, and the longest kept."""
    return structs.replace(
        usage,
        cache_read=usage.cache_read + lost,
        cache_write=max(usage.cache_write - lost, 0),
        cache_write_1h=max(usage.cache_write_1h - lost, 0),
    )

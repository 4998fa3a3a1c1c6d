"""Each agent's context: its growth, its compactions, and the times that its cache was rebuilt."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

from msgspec import structs

from otelbridge.events import ContextCompacted, Usage
from otelbridge.report.model import CacheRebuild, Compaction, ContextGrowth, LargeResult
from otelbridge.report.spend import sum_of_costs
from otelbridge.report.steps import MS, Step, Trace
from otelbridge.spans.prices import Prices

# Less than this is the end of a prompt being rewritten, as happens in ordinary turns.
_REBUILD_TOKENS, _REBUILD_SHARE = 4096, 0.1
_LARGE_RESULTS, _LARGE_RESULT_TOKENS = 10, 5_000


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
            for before, (step, usage) in pairwise(responses):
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
                found.append(CacheRebuild(lost, extra, idle_ms, changed, self._trace.place(step)))
        return found

    def large_results(self, prices: Prices) -> list[LargeResult]:
        largest = nlargest(_LARGE_RESULTS, self._trace.of("tool"), key=lambda step: step.result_tokens or 0)
        return [self._carried(s, prices) for s in largest if (s.result_tokens or 0) >= _LARGE_RESULT_TOKENS]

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


def _if_cached(usage: Usage, lost: int) -> Usage:
    """The lost tokens open the prompt, so they were the first to be written, and the longest kept."""
    return structs.replace(
        usage,
        cache_read=usage.cache_read + lost,
        cache_write=max(usage.cache_write - lost, 0),
        cache_write_1h=max(usage.cache_write_1h - lost, 0),
    )

"""What a session cost: by model, agent and turn, and by kind of token."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from msgspec import structs

from otelbridge.events import Usage
from otelbridge.report.model import (
    AgentUse,
    ContextCost,
    CostByKind,
    Count,
    Spend,
    Summary,
    Time,
    ToolUse,
    Totals,
    TurnUse,
)
from otelbridge.report.steps import Step, Trace
from otelbridge.spans.prices import Prices

Sums = TypeVar("Sums", ContextCost, CostByKind, Count, Spend, Time, ToolUse, Totals)


def add(total: Sums, part: Sums) -> None:
    for name, value in structs.asdict(part).items():
        if value:
            setattr(total, name, round((getattr(total, name) or 0) + value, 12))
        elif value is not None and getattr(total, name) is None:
            setattr(total, name, value)


def sum_of_costs(costs: Iterable[float | None]) -> float | None:
    picodollars = [round(cost * 1e12) for cost in costs if cost is not None]
    return sum(picodollars) / 1e12 if picodollars else None


def count_spend(trace: Trace, summary: Summary, prices: Prices) -> None:
    billed = list(trace.of("model", "overhead"))
    runs = Counter((step.name, step.kind == "agent") for step in trace.of("session", "agent"))
    agents = {key: AgentUse(*key, count, Spend()) for key, count in runs.items()}
    groups: dict[tuple[str, str, bool], list[Step]] = {}
    for step in billed:
        owner = trace.owner(step)
        groups.setdefault((step.name, owner.name, owner.kind == "agent"), []).append(step)
    for (model, agent, subagent), steps in groups.items():
        spend = _spend(steps)
        for total in summary.spend, summary.models.setdefault(model, Spend()), agents[agent, subagent].spend:
            add(total, spend)
    summary.agents = list(agents.values())

    # Overhead may hold what incomplete responses lack, and only the root says how much is left open.
    whole = summary.spend
    whole.incomplete_calls, whole.unpriced_calls, whole.missing_output_tokens = trace.root.gaps
    whole.missing_cost_usd = trace.root.missing_cost
    for spend in *summary.models.values(), *(agent.spend for agent in summary.agents):
        spend.incomplete_calls = min(max(spend.incomplete_calls, 0), whole.incomplete_calls)
        spend.unpriced_calls = min(spend.unpriced_calls, whole.unpriced_calls)
        spend.missing_output_tokens = min(spend.missing_output_tokens, whole.missing_output_tokens)
    summary.turns = _turns(trace, billed)
    summary.cost_by_kind = _by_kind(billed, prices)


def _spend(steps: list[Step]) -> Spend:
    usages = [step.usage for step in steps if step.usage]
    return Spend(
        calls=sum(step.kind == "model" for step in steps),
        input_tokens=sum(usage.input for usage in usages),
        output_tokens=sum(usage.output for usage in usages),
        cache_read_tokens=sum(usage.cache_read for usage in usages),
        cache_write_tokens=sum(usage.cache_write for usage in usages),
        cost_usd=sum_of_costs(step.cost for step in steps),
        unpriced_calls=sum(step.cost is None for step in steps),
        incomplete_calls=sum(step.incomplete - step.completes for step in steps),
        missing_output_tokens=sum(step.missing_output for step in steps),
    )


def _turns(trace: Trace, billed: list[Step]) -> list[TurnUse]:
    """Each with its sub-agents' work."""
    steps: dict[bytes, list[Step]] = {turn.id: [] for turn in trace.of("turn", "wakeup")}
    for step in billed:
        steps.get(trace.turn(step).id, []).append(step)
    calls = Counter(trace.turn(step).id for step in trace.of("tool"))
    turns = []
    for turn in trace.of("turn", "wakeup"):
        spend = _spend(steps[turn.id])
        spend.incomplete_calls = max(spend.incomplete_calls, 0)
        turns.append(
            TurnUse(turn.index, turn.prompt, turn.duration_ms, calls[turn.id], spend, trace.place(turn))
        )
    return turns


def _by_kind(billed: list[Step], prices: Prices) -> CostByKind:
    kinds = CostByKind(overhead_usd=sum_of_costs(s.cost for s in billed if s.kind == "overhead") or 0)
    for step in billed:
        usage, rates = step.usage, step.rates(prices)
        if step.kind != "model" or not (usage and rates and step.cost):
            continue
        fresh = max(usage.input - usage.cache_read - usage.cache_write, 0)
        fee = rates.cost(Usage())
        parts = (
            Usage(input=fresh),
            Usage(
                input=usage.cache_write, cache_write=usage.cache_write, cache_write_1h=usage.cache_write_1h
            ),
            Usage(input=usage.cache_read, cache_read=usage.cache_read),
            Usage(output=usage.output, reasoning=usage.reasoning),
        )
        # The span's own cost stands, should it have been priced under another name of its model.
        scale = step.cost / (rates.cost(usage) or step.cost)
        fresh_usd, written, read, output = ((rates.cost(part) - fee) * scale for part in parts)
        kinds.input_usd += fresh_usd
        kinds.cache_write_usd += written
        kinds.cache_read_usd += read
        kinds.output_usd += output
    tokens = sum(structs.astuple(kinds))
    kinds.other_usd = max((sum_of_costs(step.cost for step in billed) or 0) - tokens, 0)
    return CostByKind(*(round(part, 9) for part in structs.astuple(kinds)))

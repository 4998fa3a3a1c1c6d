"""One session's findings and totals, and those of many sessions together."""

from __future__ import annotations

from collections import Counter
from copy import copy

from otelbridge.events import Interrupted, ModelFailed
from otelbridge.report.context import Contexts
from otelbridge.report.failures import distinct, failures_of
from otelbridge.report.ledger import ACTIONS, counts_of, tallies
from otelbridge.report.model import (
    Action,
    AgentUse,
    RecurringError,
    Spend,
    Summary,
    ToolUse,
    Totals,
    Touched,
)
from otelbridge.report.ranking import weight
from otelbridge.report.risks import changes_of, deletions_of, gravity, risks_of
from otelbridge.report.spend import add, count_spend, sum_of_costs
from otelbridge.report.steps import Trace
from otelbridge.report.timing import stalls_of, time_and_waits
from otelbridge.spans.prices import Prices

KEPT = 100  # of each list, where sessions are merged
_LISTS = (
    "failures",
    "deletions",
    "cache_rebuilds",
    "context",
    "compactions",
    "large_results",
    "waits",
    "rereads",
    "risks",
    "turns",
    "changes",
    "fresh_starts",
    "stalls",
)


def summarize(trace: Trace, prices: Prices, folder: str) -> Summary:
    contexts = Contexts(trace)
    summary = Summary(
        failures=failures_of(trace, prices),
        deletions=deletions_of(trace, folder),
        cache_rebuilds=contexts.rebuilds(prices),
        context=contexts.growth(),
        compactions=contexts.compactions,
        large_results=contexts.large_results(prices),
        risks=list(risks_of(trace)),
        changes=list(changes_of(trace)),
        context_cost=contexts.cost(prices),
        fresh_starts=contexts.fresh_starts(prices),
        stalls=list(stalls_of(trace)),
    )
    summary.time, summary.waits = time_and_waits(trace)
    summary.touched, summary.rereads = tallies(trace)
    summary.ledger_counts = counts_of(summary.touched)
    count_spend(trace, summary, prices)
    for step in trace.of("tool"):
        use = summary.tools.get(step.name) or summary.tools.setdefault(step.name, ToolUse())
        use.calls += 1
        use.errors += step.error_type is not None
        use.run_ms += step.running_ms
        use.result_tokens += step.result_tokens or 0
    summary.totals = _totals(trace, summary)
    _rank(summary)
    return summary


def _totals(trace: Trace, summary: Summary) -> Totals:
    kinds = Counter(step.kind for step in trace.steps)
    commands = [step for step in trace.steps if step.is_command]
    rebuilds = summary.cache_rebuilds
    errors = [failure for failure in summary.failures if failure.kind == "error"]
    return Totals(
        spans=len(trace.steps),
        turns=kinds["turn"],
        subagents=kinds["agent"],
        tool_calls=kinds["tool"],
        tool_errors=sum(use.errors for use in summary.tools.values()),
        unfinished_calls=sum(step.unfinished for step in trace.of("tool")),
        commands=len(commands),
        incomplete_commands=sum(step.incomplete for step in commands),
        failed_requests=len(trace.moments(ModelFailed)),
        interrupts=len(trace.moments(Interrupted)),
        compactions=len(summary.compactions),
        repeated_errors=sum(failure.count > 1 for failure in errors),
        single_errors=sum(failure.count == 1 for failure in errors),
        reread_files=len(summary.rereads),
        cache_rebuilds=len(rebuilds),
        rebuilt_tokens=sum(rebuild.tokens for rebuild in rebuilds),
        rebuild_cost_usd=sum_of_costs(rebuild.extra_cost_usd for rebuild in rebuilds),
        unpriced_rebuilds=sum(rebuild.extra_cost_usd is None for rebuild in rebuilds),
        risks=len(summary.risks),
        missing_subagents=trace.root.missing_agents,
        lines_added=trace.root.lines[0],
        lines_removed=trace.root.lines[1],
        failed_endings=int(any(failure.is_last for failure in errors)),
        high_risks=sum(call.severity == "high" for call in summary.risks),
        commits=len({change.target for change in summary.changes if change.kind == "commit"}),
        pull_requests=len({change.target for change in summary.changes if change.kind == "pull_request"}),
    )


def _rank(summary: Summary) -> None:
    def dearest(spend: Spend) -> tuple[float, int]:
        return -(spend.cost_usd or 0), -spend.input_tokens

    summary.risks.sort(key=gravity, reverse=True)
    summary.failures.sort(
        key=lambda f: (f.kind == "error", f.count > 1, weight(f.cost_usd, f.duration_ms), f.count),
        reverse=True,
    )
    summary.fresh_starts.sort(key=lambda start: -start.saving_usd)
    summary.stalls.sort(key=lambda stall: -stall.duration_ms)
    summary.deletions.sort(key=lambda entry: (not entry.routine, entry.at.time), reverse=True)
    summary.turns.sort(key=lambda turn: dearest(turn.spend))
    summary.changes.sort(key=lambda change: change.at.time, reverse=True)
    summary.cache_rebuilds.sort(key=lambda rebuild: (-(rebuild.extra_cost_usd or 0), -rebuild.tokens))
    summary.context.sort(key=lambda growth: (growth.responses == 1, -growth.peak_tokens))
    summary.compactions.sort(key=lambda compaction: compaction.at.time, reverse=True)
    summary.large_results.sort(key=lambda result: (-(result.cost_usd or 0), -result.tokens))
    # A night between two turns must not crowd out the waits that held the work up.
    summary.waits.sort(key=lambda wait: (wait.kind in ("between_turns", "other"), -wait.duration_ms))
    summary.rereads.sort(key=lambda reread: (-reread.repeat_tokens, -reread.reads))
    summary.agents.sort(key=lambda agent: (agent.subagent, *dearest(agent.spend)))
    summary.models = dict(sorted(summary.models.items(), key=lambda item: dearest(item[1])))
    summary.tools = dict(sorted(summary.tools.items(), key=lambda item: (-item[1].run_ms, -item[1].calls)))
    summary.touched.sort(key=lambda tally: (ACTIONS.index(tally.action), -tally.count, tally.target))


class Merger:
    """Adds summaries up, keeping of each list only the first `KEPT`. It changes none that it is given."""

    def __init__(self) -> None:
        self._all = Summary()
        self._agents: dict[tuple[str, bool], AgentUse] = {}
        self._touched: dict[tuple[Action, str], Touched] = {}
        self._errors: dict[str, RecurringError] = {}

    def add(self, part: Summary) -> None:
        whole = self._all
        add(whole.totals, part.totals)
        add(whole.spend, part.spend)
        add(whole.time, part.time)
        add(whole.cost_by_kind, part.cost_by_kind)
        add(whole.context_cost, part.context_cost)
        for model, spend in part.models.items():
            add(whole.models.setdefault(model, Spend()), spend)
        for tool, use in part.tools.items():
            add(whole.tools.setdefault(tool, ToolUse()), use)
        for agent in part.agents:
            name = agent.name, agent.subagent
            total = self._agents.setdefault(name, AgentUse(*name, 0, Spend()))
            total.runs += agent.runs
            add(total.spend, agent.spend)
        for tally in part.touched:
            known = self._touched.get((tally.action, tally.target))
            latest = copy(known if known and known.at.time > tally.at.time else tally)
            latest.count = tally.count + (known.count if known else 0)
            latest.inferred = tally.inferred + (known.inferred if known else 0)
            self._touched[tally.action, tally.target] = latest
        for failure in part.failures:
            if failure.fingerprint and failure.kind == "error":
                error = self._errors.setdefault(failure.fingerprint, RecurringError(0, 0, [], [], failure))
                error.count += failure.count
                error.duration_ms += failure.duration_ms
                error.cost_usd = sum_of_costs((error.cost_usd, failure.cost_usd))
                error.session_ids.append(failure.at.session_id)
                error.sources = distinct(error.sources, failure.sources)
                error.last = max(error.last, failure, key=lambda failure: failure.at.time)
        for field in _LISTS:
            getattr(whole, field).extend(_kept(part, field))
        if any(len(getattr(whole, field)) > 10 * KEPT for field in _LISTS):
            self._trim()

    def summary(self) -> Summary:
        whole = self._all
        whole.agents = list(self._agents.values())
        whole.touched = list(self._touched.values())
        whole.ledger_counts = counts_of(whole.touched)
        self._trim()
        whole.touched = [t for a in ACTIONS for t in [t for t in whole.touched if t.action == a][:KEPT]]
        return whole

    def recurring_errors(self) -> list[RecurringError]:
        recurring = (error for error in self._errors.values() if len(error.session_ids) > 1)
        return sorted(recurring, key=lambda error: (-len(error.session_ids), -error.count))

    def _trim(self) -> None:
        _rank(self._all)
        for name in _LISTS:
            setattr(self._all, name, _kept(self._all, name))


def _kept(summary: Summary, name: str) -> list[object]:
    """A failure that a session ended on may have cost nothing, and must not be crowded out."""
    endings = [it for it in summary.failures[KEPT:] if it.is_last] if name == "failures" else []
    return [*getattr(summary, name)[:KEPT], *endings[:KEPT]]

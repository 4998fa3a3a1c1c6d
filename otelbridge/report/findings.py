"""Which findings lead a report, in what order, and what to do about each. The rest are details."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from otelbridge.report import wording
from otelbridge.report.blocks import Block, Row, at_least, either, joined, lasting, times
from otelbridge.report.failures import is_bare_verdict
from otelbridge.report.model import CacheRebuild, Entry, RecurringError, RiskyCall, Summary, Wait
from otelbridge.report.ranking import threshold, weight
from otelbridge.words import counted, dollars

T = TypeVar("T")

_LARGE_CONTEXT, _LARGEST_CONTEXTS = 50_000, 2
_LONG_WAIT_MS, _AWAY_MS = 120_000, 600_000  # past the second, the person was doing something else
_LONG_CARRIED = 10  # requests
_HOUR_MS = 3_600_000
_AVOIDABLE = 1 / 3  # of a large result, or of earlier turns, since the agent did need some of it
_ABOUT_RISKS = {
    "upload": "Check what was sent.",
    "destructive_data": "Check that the data was meant to go.",
    "remote_code": "Read what was run.",
    "secret_read": "Check what became of those credentials.",
    "tunnel": "Check that the tunnel is closed.",
    "guard_off": "Check that the safeguard is back in place.",
    "destructive_git": "Check that no work was lost; git reflog finds dropped commits.",
    "remote_change": "Review the remote changes, which no diff shows.",
    "outside_project": "Review those changes, which the project's diff does not show.",
    "privilege": "Check what was changed with those rights.",
}
_ROTATE = "Rotate those credentials: they have left this machine."


class Findings(NamedTuple):
    leading: list[Block]  # risks, then what cost most
    details: list[Block]
    clear: str  # what was looked for and not found


def findings(
    summary: Summary, recurring: list[RecurringError] | None, folder: str | None, limit: int
) -> Findings:
    """Each has at most `limit` rows. `recurring` is None for a single session."""
    sorter = _Sorter(summary, folder)
    sorter.failures(recurring)
    sorter.rebuilds()
    sorter.large_results()
    sorter.fresh_starts()
    sorter.waits()
    sorter.deletions()
    costly = [block for _, block in sorted(sorter.leading, key=lambda pair: -pair[0])]
    leading = [
        block
        for block in (_risks(summary, folder), _ending(summary), _stalls(summary), *costly)
        if block.rows
    ]
    details = [
        block for block in (_routine_risks(summary), *sorter.details, _context(summary, limit)) if block.rows
    ]
    for block in *leading, *details:
        block.total = 0 if block.key in ("waits", "slow") else max(block.total, len(block.rows))
        del block.rows[limit:]
    untold = [it.at for it in summary.failures if it.kind == "error" and it.fingerprint and not it.line]
    of_errors = (b for b in (*leading, *details) if b.key in ("ending", "failures", "recurring", "single"))
    if block_with := next((b for b in of_errors if any(row.at in untold for row in b.rows)), None):
        block_with.notes.append("Some error lines are left out; --content full shows them.")
    return Findings(leading, details, _clear(summary, bool(leading)))


def _clear(summary: Summary, has_findings: bool) -> str:
    totals = summary.totals
    absent = [
        name
        for name, found in (
            ("risks", totals.risks),
            ("repeated failures" if summary.failures else "failures", totals.repeated_errors),
            ("deletions", summary.deletions),
            ("cache rebuilds", totals.cache_rebuilds or not summary.spend.input_tokens),
        )
        if not found
    ]
    sentences = [] if has_findings or totals.missing_subagents else ["Nothing here needs attention."]
    if absent:
        sentences.append(f"No {either(absent)} found.")
    if totals.missing_subagents:
        missing = counted(totals.missing_subagents, "sub-agent")
        sentences.append(
            f"The record of {missing} is missing, so totals are lower bounds and risks may be unseen."
        )
    if totals.incomplete_commands and not (summary.deletions and totals.risks):
        sentences.append(f"{counted(totals.incomplete_commands, 'command')} may have changed files unseen.")
    return " ".join(sentences)


def _risks(summary: Summary, folder: str | None) -> Block:
    groups: dict[object, list[RiskyCall]] = {}
    high = [call for call in summary.risks if call.severity == "high"]
    for call in high:
        groups.setdefault((call.risk, call.target, call.secret, call.outcome), []).append(call)
    kinds: dict[str, list[list[RiskyCall]]] = {}
    for calls in groups.values():
        kinds.setdefault(calls[0].risk, []).append(calls)
    # Each kind of risk is seen before any is seen twice.
    ordered = [calls for each in zip_longest(*kinds.values()) for calls in each if calls]
    took_place = (call for call in high if call.outcome not in ("denied", "not_run"))
    advice = " ".join(dict.fromkeys(map(_advice, took_place))) or "None ran. Find out why the agent tried."
    lead = f"{counted(summary.totals.high_risks, 'attempt')} of high severity, gravest first"
    return Block(
        "risks", "Risks", lead, [wording.risk_row(calls, folder) for calls in ordered], advice=advice
    )


def _advice(call: RiskyCall) -> str:
    """An upload that failed may have sent nothing."""
    has_left = call.secret and (call.risk == "secret_read" or call.outcome == "ran")
    return _ROTATE if has_left else _ABOUT_RISKS[call.risk]


def _routine_risks(summary: Summary) -> Block:
    low = [call for call in summary.risks if call.severity == "low"]
    rows = [wording.routine_row(low, summary.totals.risks - summary.totals.high_risks)] if low else []
    return Block("routine_risks", "Risks of low severity", "", rows)


def _ending(summary: Summary) -> Block:
    rows = [wording.repeated_row(f) for f in summary.failures if f.is_last and f.kind == "error"]
    advice = "Nothing was edited or run after it, so check before you rely on the work."
    return Block("ending", "Ended on a failure", "", rows, total=summary.totals.failed_endings, advice=advice)


def _stalls(summary: Summary) -> Block:
    advice = " ".join(dict.fromkeys(wording.about_stall(stall)[1] for stall in summary.stalls[:3]))
    rows = list(map(wording.stall_row, summary.stalls))
    return Block("stalls", "Stalls", "the agent gave up, and nothing went on", rows, advice=advice)


class _Sorter:
    """Parts each kind of finding into those that are worth acting on and the rest."""

    def __init__(self, summary: Summary, folder: str | None) -> None:
        self.leading: list[tuple[float, Block]] = []
        self.details: list[Block] = []
        self._summary, self._folder, self._threshold = summary, folder, threshold(summary)

    def _lead(
        self, block: Block, items: list[T], weigh: Callable[[T], float], row: Callable[[T], Row]
    ) -> list[T]:
        """Fills the block with the heavy items, and returns the others."""
        heavy = sorted((item for item in items if weigh(item) >= self._threshold), key=weigh, reverse=True)
        block.rows = list(map(row, heavy))
        self.leading.append((sum(map(weigh, heavy)), block))
        return [item for item in items if weigh(item) < self._threshold]

    def failures(self, recurring: list[RecurringError] | None) -> None:
        failures = self._summary.failures
        shared = {error.last.fingerprint for error in recurring or ()}
        errors = [
            failure for failure in failures if failure.kind == "error" and failure.fingerprint not in shared
        ]
        advice = "Fix the cause, or say in the agent's instructions how to avoid it."
        rest = self._lead(
            Block("failures", "Repeated failures", "the same error again and again", advice=advice),
            [failure for failure in errors if recurring or not failure.is_last or failure.count > 1],
            lambda it: weight(it.cost_usd, it.duration_ms) * (it.count > 1 and not is_bare_verdict(it)),
            wording.repeated_row,
        )
        advice = "Each new session meets these afresh: put the answer in the agent's instructions."
        lesser = self._lead(
            Block("recurring", "Errors that recur", "in more than one session", advice=advice),
            recurring or [],
            lambda error: weight(error.cost_usd, error.duration_ms) * (not is_bare_verdict(error.last)),
            _recurring_row,
        )
        rows = [*map(_recurring_row, lesser), *map(wording.repeated_row, rest)]
        self.details.append(Block("single", "Other errors", "costliest first", rows))
        routine = sorted((f for f in failures if f.kind != "error"), key=lambda failure: -failure.count)
        lead = "refused by a tool, declined by a person, cancelled, or no match"
        self.details.append(
            Block(
                "routine",
                "Calls that failed in the ordinary way",
                lead,
                list(map(wording.repeated_row, routine)),
            )
        )

    def rebuilds(self) -> None:
        totals, rebuilds = self._summary.totals, self._summary.cache_rebuilds
        cost = "at no known price"
        if totals.rebuild_cost_usd is not None:
            floor = at_least(totals.unpriced_rebuilds) or "about "
            cost = f"for {floor}{dollars(totals.rebuild_cost_usd)} extra"
        tokens = f"{totals.rebuilt_tokens:,} cached tokens were paid for again"
        lead = joined(times(totals.cache_rebuilds), tokens, cost)
        rows = list(map(wording.rebuild_row, rebuilds))
        block = Block("rebuilds", "Cache rebuilds", lead, rows, total=totals.cache_rebuilds)
        if weight(totals.rebuild_cost_usd) >= self._threshold:
            block.rows = rows[: max(sum((r.extra_cost_usd or 0) >= self._threshold / 4 for r in rebuilds), 1)]
            block.advice = _about_rebuild(rebuilds[0])
            self.leading.append((weight(totals.rebuild_cost_usd), block))
        else:
            self.details.append(block)

    def large_results(self) -> None:
        advice = "Have the agent read a part of such a file, or shorten such output."
        rest = self._lead(
            Block("results", "Large results", "each later request carries them", advice=advice),
            self._summary.large_results,
            lambda result: weight(result.cost_usd) * _AVOIDABLE,
            lambda result: wording.result_row(result, self._folder),
        )
        rows = [wording.result_row(result, self._folder) for result in rest]
        self.details.append(Block("sizes", "Other large results", "", rows))

    def fresh_starts(self) -> None:
        advice = "If that turn began a new task, a new session there would have saved this much."
        self._lead(
            Block("history", "A long context", "each request pays for all of it", advice=advice),
            self._summary.fresh_starts,
            lambda start: weight(start.saving_usd) * _AVOIDABLE * (start.responses >= _LONG_CARRIED),
            wording.fresh_start_row,
        )

    def waits(self) -> None:
        waits = self._summary.waits
        heaviest = sorted(
            (it for it in waits if _weight_of(it) >= self._threshold), key=_weight_of, reverse=True
        )
        advice = _about_wait(heaviest[0]) if heaviest else ""
        lead = "for a tool" + " or its approval" * any(map(_may_be_approval, heaviest))
        rest = self._lead(
            Block("slow", "Long waits", lead, advice=advice),
            [wait for wait in waits if wait.kind not in ("between_turns", "other")],
            _weight_of,
            lambda wait: wording.wait_row(wait, self._folder),
        )
        pauses = [wait.duration_ms for wait in waits if wait.kind == "between_turns"]
        lead = f"leaving out pauses between turns, of up to {lasting(pauses[0])}" if pauses else ""
        self.details.append(
            Block("waits", "Other waits", lead, [wording.wait_row(w, self._folder) for w in rest])
        )

    def deletions(self) -> None:
        rows: dict[bool, list[Row]] = {True: [], False: []}
        groups: dict[tuple[bool, str], list[Entry]] = {}
        for entry in self._summary.deletions:
            groups.setdefault((entry.routine, entry.target), []).append(entry)
        for (is_routine, _), entries in groups.items():
            rows[is_routine].append(wording.deletion_row(entries, self._folder))
        advice = "Check that you meant to lose these."
        self.leading.append((0, Block("deletions", "Deletions", "latest first", rows[False], advice=advice)))
        lead = "scratch files, build output, and files that were written again"
        self.details.append(Block("cleanups", "Routine deletions", lead, rows[True]))


def _weight_of(wait: Wait) -> float:
    """Only a wait for a tool, or for its approval, is in the user's hands."""
    counts = wait.kind in ("tool", "held") and wait.duration_ms >= _LONG_WAIT_MS and not wait.unfinished
    return weight(None, min(wait.duration_ms, _AWAY_MS)) if counts else 0


def _may_be_approval(wait: Wait) -> bool:
    return not wait.is_unattended and (wait.includes_approval or wait.kind == "held")


def _about_wait(wait: Wait) -> str:
    is_held = wait.is_quick_tool or wait.kind == "held"
    if not _may_be_approval(wait):
        if is_held:
            return "No person held that call up: look for a slow hook, or a call that hung."
        return "Run slow commands in the background, or give them a time limit."
    if is_held:
        return (
            "If a call waited for your approval, allow it in the agent's settings; if not, look at its hooks."
        )
    return "Run slow commands in the background; if one waited for your approval, allow it."


def _recurring_row(error: RecurringError) -> Row:
    cost = joined(f"in {len(error.session_ids):,} sessions", wording.lost(error.duration_ms, error.cost_usd))
    return wording.failure_row(error.last, error.count, error.sources, cost)


def _about_rebuild(rebuild: CacheRebuild) -> str:
    if rebuild.model_changed:
        return "Change the model at the start of a session, or just after a compaction."
    if rebuild.idle_ms >= rebuild.cache_life_ms:
        life = (
            "This cache lasts an hour"
            if rebuild.cache_life_ms >= _HOUR_MS
            else "A cache may last only five minutes"
        )
        return f"{life}: before a longer break, compact or finish the session."
    return "Where no pause explains a miss, look for a change of tools, mode or instructions."


def _context(summary: Summary, limit: int) -> Block:
    def rows() -> Iterator[Row]:
        grown = [g for g in summary.context if g.peak_tokens >= _LARGE_CONTEXT and g.responses > 1]
        for growth in grown[:_LARGEST_CONTEXTS]:
            text = f"at the peak, from {growth.first_tokens:,} at first"
            if growth.last_tokens < growth.peak_tokens:
                text += f", to {growth.last_tokens:,} at the end"
            yield Row([f"{growth.peak_tokens:,}", text], growth.at, counted(growth.responses, "response"))
        for compaction in summary.compactions[:limit]:
            text = f"compacted to {compaction.tokens_after:,}" if compaction.tokens_after else "compacted"
            before = f"{compaction.tokens_before:,}" if compaction.tokens_before else ""
            yield Row([before, text], compaction.at, compaction.trigger or "")

    count = summary.totals.compactions
    lead = joined("in tokens", f"compacted {times(count)}" if count else "never compacted")
    return Block("context", "Context", lead, list(rows()))

"""Copilot's own counts. The whole one comes when it shuts down; a run that does not has only parts of it."""

from __future__ import annotations

from collections.abc import Iterator

from otelbridge import events as ev
from otelbridge.formats.base import Context, Json, parse_time
from otelbridge.formats.copilot.records import Data, ModelMetrics, Record
from otelbridge.formats.loose import as_int, as_object, as_objects, as_text
from otelbridge.usage import added, grown_totals

_NANO_CREDITS_IN_A_DOLLAR = 1e11
_KINDS = "input", "output", "cache_read", "cache_write", "reasoning"


class Totals:
    def __init__(self, context: Context) -> None:
        self.outputs: dict[str, int] = {}  # of each response since the last total
        self.counted: tuple[ev.ModelTotal, ...] = ()
        self._context = context
        self._until = 0  # the time of the last total
        self._credited = 0.0  # the dollars in it
        self._checkpoint: Record | None = None  # the latest since then

    def copied(self, record: Record) -> None:
        self.counted = _totals(record.data) or self.counted
        self._credited = _dollars(record.data.total_nano_aiu) or self._credited

    def checkpoint(self, record: Record) -> None:
        self._checkpoint = record

    def compacted(self, record: Record, time: int, agent: str) -> Iterator[ev.Event]:
        tokens = record.data.compaction_tokens_used
        # Only a version that bills it by the token has it in its total.
        if tokens and (cost := _dollars(as_object(tokens.copilot_usage).get("totalNanoAiu"))):
            used = (ev.ModelTotal(tokens.model or "", tokens.usage(), cost),)
            yield ev.UsageTotalled(time=time, agent=agent, id=record.id, models=used, is_remainder=True)

    def shut_down(self, record: Record, time: int) -> Iterator[ev.Event]:
        totals = _totals(record.data)
        # Some versions count afresh after a resume, and then the output is short of what has been written.
        written = sum(total.usage.output for total in self.counted) + sum(self.outputs.values())
        if sum(total.usage.output for total in totals) < written:
            self.counted = ()
        return self._grown(totals, record.id, time)

    def without_shutdown(self, time: int) -> Iterator[ev.Event]:
        """The store's rows if they cover the responses, else the credits at the last checkpoint."""
        rows = as_objects(self._context.sidecar.get("requests"))
        rows = [row for row in rows if parse_time(row.get("created_at")) > self._until]
        if self.outputs and rows and sum(_usage(row).output for row in rows) >= sum(self.outputs.values()):
            totals = {total.model: total for total in self.counted}
            for row in rows:
                sum_so_far = totals.get(model := as_text(row.get("model")), ev.ModelTotal())
                cost = sum_so_far.cost_usd + _dollars(row.get("total_nano_aiu"))
                totals[model] = ev.ModelTotal(model, added(sum_so_far.usage, _usage(row)), cost)
            last = max(time, *(parse_time(row.get("created_at")) for row in rows))
            yield from self._grown(tuple(totals.values()), f"store {last}", time)
            self._until = last
        elif record := self._checkpoint:
            self._checkpoint, spent = None, _dollars(record.data.total_nano_aiu)
            if grown := spent - self._credited if spent >= self._credited else spent:
                yield self._total((ev.ModelTotal(cost_usd=grown),), record.id, parse_time(record.timestamp))

    def _grown(self, totals: tuple[ev.ModelTotal, ...], id: str, time: int) -> Iterator[ev.Event]:
        models = grown_totals(self.counted, totals)
        self.counted, self.outputs, self._until, self._checkpoint = totals, {}, time, None
        self._credited = sum(total.cost_usd for total in totals)
        if models:
            yield self._total(models, id, time)

    def _total(self, models: tuple[ev.ModelTotal, ...], id: str, time: int) -> ev.Event:
        since = self._context.header.created
        return ev.UsageTotalled(time=time, id=id, models=models, with_subagents=True, since=since)


def _totals(data: Data) -> tuple[ev.ModelTotal, ...]:
    return tuple(
        ev.ModelTotal(model, _billed(metrics), _dollars(metrics.total_nano_aiu))
        for model, metrics in sorted((data.model_metrics or {}).items())
    )


def _billed(metrics: ModelMetrics) -> ev.Usage:
    """`tokenDetails` includes compactions, and `usage` does not."""
    details, usage = as_object(metrics.token_details), metrics.usage.usage()
    fresh, read, written, output = (
        max(as_int(as_object(details.get(kind)).get("tokenCount")) or 0, 0)
        for kind in ("input", "cache_read", "cache_write", "output")
    )
    whole = ev.Usage(fresh + read + written, output, read, written, reasoning=usage.reasoning)
    return whole if whole.input > usage.input and output >= usage.output else usage


def _usage(row: Json) -> ev.Usage:
    return ev.Usage(**{kind: max(as_int(row.get(f"{kind}_tokens")) or 0, 0) for kind in _KINDS})


def _dollars(nano_credits: object) -> float:
    if isinstance(nano_credits, int | float) and 0 < nano_credits < 1e18:
        return nano_credits / _NANO_CREDITS_IN_A_DOLLAR
    return 0

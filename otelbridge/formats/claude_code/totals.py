"""Claude Code's own count: `cost-state` in a transcript, and `result` in a stream.

It holds every request, sub-agents' and side requests included, and carries on through resumes and forks.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from otelbridge.digests import digest
from otelbridge.events import ModelTotal, Usage, UsageTotalled
from otelbridge.formats.base import Context, parse_time
from otelbridge.formats.claude_code.records import ModelUsage, Record
from otelbridge.formats.claude_code.responses import provider_of, usage_of
from otelbridge.formats.loose import as_int
from otelbridge.usage import added, contains, grown_totals

_MILLISECOND = 1_000_000


class _Count(Struct, frozen=True):
    models: tuple[ModelTotal, ...]
    began: int = 0  # when counting began, which tells one count from another
    running_ms: int = 0
    time: int = 0

    def follows(self, earlier: _Count) -> bool:
        now = {total.model: total.usage for total in self.models}
        return self.began == earlier.began and all(
            contains(now.get(total.model, Usage()), total.usage) for total in earlier.models
        )


class Totals:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._earlier: list[_Count] = []
        self.copied_until = 0  # the time of the last record that a fork copied
        self.own_since = 0  # and of the first that it did not

    def saved(self, record: Record, time: int) -> Iterator[UsageTotalled]:
        """The record has no time, so `time` is that of the one before it."""
        models = _models(record.model_usage, priced=not record.has_unknown_model_cost)
        count = _Count(models, parse_time(record.start_time), as_int(record.total_duration) or 0, time)
        self._context.notes.append(msgspec.json.encode(count).decode())
        base = self._base(count)
        header = self._context.header
        copied_until = max(self.copied_until, header.created if header.copied_record else 0)
        if base is None and (header.forked_from or header.copied_record) and count.began <= copied_until:
            return  # it includes the original's, whose part is unknown
        ran = (count.running_ms - base.running_ms) * _MILLISECOND if base else 0
        since = max(time - ran, count.began) if ran > 0 else count.began
        yield from _grown(count, base, time and time + _MILLISECOND, since or self.own_since)

    def streamed(self, record: Record, time: int) -> Iterator[UsageTotalled]:
        if record.model_usage is None:
            if record.usage:  # of this turn and the main agent alone
                models = (ModelTotal(usage=usage_of(record.usage)),)
                yield UsageTotalled(time=time, id=record.uuid or digest(repr(models)), models=models)
            return
        count = _Count(_models(record.model_usage))
        base = self._base(count)
        if record.model_usage_since is not None:  # leaves out what a resumed session brought with it
            count, base = _Count(_models(record.model_usage_since)), None
        for event in _grown(count, base, time, 0):
            event.id = record.uuid or event.id
            yield event

    def _base(self, count: _Count) -> _Count | None:
        """The earlier count that this one went on from."""
        earlier = self._earlier or self._of_originals()
        base = next((other for other in reversed(earlier) if count.follows(other)), None)
        self._earlier.append(count)
        return base

    def _of_originals(self) -> list[_Count]:
        """As they stood when this fork was made."""
        counts = (msgspec.json.decode(note, type=_Count) for note in self._context.inherited_notes)
        return sorted((count for count in counts if count.time <= self.own_since), key=lambda it: it.time)


def _grown(count: _Count, base: _Count | None, time: int, since: int) -> Iterator[UsageTotalled]:
    if models := grown_totals(base.models if base else (), count.models):
        identity = digest(
            f"{count.began} {[(it.model, it.usage.input, it.usage.output) for it in count.models]}"
        )
        yield UsageTotalled(time=time, id=identity, models=models, with_subagents=True, since=since)


def _models(by_name: Mapping[str, ModelUsage] | None, *, priced: bool = True) -> tuple[ModelTotal, ...]:
    totals: dict[str, ModelTotal] = {}
    for key, used in sorted((by_name or {}).items()):
        name = key.partition("[")[0]  # as in `claude-opus-5[1m]`, which only asks for a longer context
        usage = Usage(
            input=used.input_tokens + used.cache_read_input_tokens + used.cache_creation_input_tokens,
            output=used.output_tokens,
            cache_read=used.cache_read_input_tokens,
            cache_write=used.cache_creation_input_tokens,
            cache_write_1h=used.for_an_hour,
            reasoning=used.thinking_tokens,
            web_searches=used.web_search_requests,
        )
        twin = totals.get(name, ModelTotal())
        # It prices another maker's model as one of its own.
        provider = provider_of("", name)
        cost = twin.cost_usd + used.cost_usd if priced and provider and used.cost_basis != "unknown" else 0
        totals[name] = ModelTotal(name, added(twin.usage, usage), cost, provider)
    return tuple(totals.values())

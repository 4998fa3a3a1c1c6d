"""A rollout has no record for a response: it is the items that one usage figure belongs to."""

from __future__ import annotations

from msgspec.structs import replace

from otelbridge.events import ModelResponded, ModelTotal, Usage, UsageTotalled
from otelbridge.formats.codex.records import TokenInfo, Tokens
from otelbridge.usage import added, contains, growth


class Responses:
    """Usage follows a response's items, before or after its tools' results. Early versions put it first."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._count = 0
        self._id = ""  # of the open response
        self._started = self._ended = 0
        self._has_items = self._answered = False
        self._tokens: Tokens | None = None
        self._counted: tuple[str, Tokens] | None = None  # the latest response with usage, and that usage
        self._sources: set[str] = set()  # the kinds of record that gave it
        self._total: Tokens | None = None
        self._totals: set[int] = set()
        self._grown = Usage()  # the running total, since that was last given
        self._searches = 0
        self.has_jumped = False  # the total has grown by more than the responses that it came with
        self.inherits_total = False
        self.tier = ""
        self._threads: set[str] = set()
        self.items_are_late = False  # the open response's items are logged after its tools have run
        self.ready = 0  # when the next request could first have been sent
        self.context_size = 0

    def close(self, time: int) -> None:
        self._id = ""
        self.items_are_late = False
        self.ready = time

    def tool_returned(self, time: int) -> None:
        self._answered = True
        self.ready = time
        if not self._has_items:
            self.close(time)

    def item(self, time: int, item_id: str) -> ModelResponded:
        """The response that a message, a reasoning item or a call is part of."""
        if not self._id or (not self.items_are_late and (self._tokens or self._answered)):
            self._open(item_id)
        self._has_items = True
        if not self.items_are_late:
            self._ended = time
            self.ready = time
        return self._event()

    def see_thread(self, thread: str) -> None:
        """Each thread has its own running total, also where someone has joined their rollouts."""
        if thread not in self._threads:
            self._threads.add(thread)
            self._total = None
            self._totals.clear()

    def searched(self) -> None:
        self._searches += 1

    def totalled(self, time: int) -> list[UsageTotalled]:
        grown, self._grown, self.has_jumped = self._grown, Usage(), False
        if grown == Usage():
            return []
        return [
            UsageTotalled(
                time=time,
                agent=self._agent,
                id=str(self._count),
                models=(ModelTotal(usage=grown),),
                tier=self.tier,
            )
        ]

    def running_total(self, info: TokenInfo | None, *, is_copy: bool = False) -> Tokens | None:
        """The usage that a `token_count` adds. Rate-limit updates and compactions repeat the total."""
        if info is None:
            return None
        total, last = info.total_token_usage, info.last_token_usage or Tokens()
        if total is not None:
            if total == self._total or (_key(total.usage()) in self._totals and total != last):
                return None
            if total == last:  # the count starts afresh, as in some versions after resuming
                self._totals.clear()
            inherited = self._total is None and not self._id and total != last
            if not (inherited or is_copy):
                self._grow(total.usage(), last.usage())
            self._total = total
            self._totals.add(_key(total.usage()))
            if inherited:
                return None
        return last if last.input_tokens or last.output_tokens else None

    def _grow(self, total: Usage, last: Usage) -> None:
        """A response that has no `token_count` of its own shows only as a jump."""
        before = growth(last, total)
        # Two processes on one thread each keep a total, so this one may follow any earlier one.
        if before != Usage() and _key(before) not in self._totals:
            previous = self._total.usage() if self._total else Usage()
            # The first total is taken whole only if an earlier response can account for it.
            is_from_zero = self._count > (last != Usage()) and not self.inherits_total
            if (self._total or is_from_zero) and contains(before, previous):
                last, self.has_jumped = growth(previous, total), True
        self._grown = added(self._grown, last)

    def usage(self, time: int, tokens: Tokens, source: str, response_id: str = "") -> ModelResponded:
        restated = self._tokens == tokens and source not in self._sources
        if not restated and (not self._id or self._tokens):
            self._open(response_id)
            self.items_are_late = True
            self._ended = time
            self.ready = time
        if not restated:
            self._sources.clear()
        self._tokens, self._counted = tokens, (self._id, tokens)
        self._sources.add(source)
        self.context_size = tokens.input_tokens + tokens.output_tokens
        event = self._event()
        event.usage, event.response_id, event.tier = tokens.usage(), response_id, self.tier
        if self._searches:
            event.usage = replace(event.usage, web_searches=self._searches)
        return event

    def is_restated(self, tokens: Tokens, source: str) -> bool:
        """True for the second record of a response that is already closed."""
        if self._counted is None or source in self._sources:
            return False
        response, counted = self._counted
        if is_restated := response != self._id and counted == tokens:
            self._sources.add(source)
        return is_restated

    def _open(self, name: str) -> None:
        self._count += 1
        self._id = f"{self._count} {name}"
        self._started = self.ready
        self._has_items = self._answered = self.items_are_late = False
        self._tokens, self._searches = None, 0

    def _event(self) -> ModelResponded:
        return ModelResponded(time=self._ended, agent=self._agent, id=self._id, started=self._started)


def _key(total: Usage) -> int:
    return hash((total.input, total.output))

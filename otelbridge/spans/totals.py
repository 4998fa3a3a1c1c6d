"""Sums over the work under a turn, a sub-agent or a session."""

from __future__ import annotations

from msgspec import Struct, structs

from otelbridge.events import ModelResponded, Usage
from otelbridge.spans.span import Attributes, Span


class Totals(Struct, gc=False):
    turns: int = 0
    agents: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    picodollars: int = 0  # whole numbers add up to the same in any order
    priced_calls: int = 0
    incomplete_calls: int = 0
    missing_output: int = 0  # by estimate, in those whose count is a placeholder
    mended_without_usage: int = 0  # they have no cost of their own, and overhead holds it
    overheads: int = 0
    overhead_picodollars: int = 0
    thinking_blocks: int = 0
    thinking_nonempty: int = 0
    edits: int = 0
    edits_with_text: int = 0

    def add(self, other: Totals) -> None:
        for name, value in structs.asdict(other).items():
            if value:
                setattr(self, name, getattr(self, name) + value)

    def count_response(self, span: Span, response: ModelResponded) -> None:
        self.model_calls += 1
        self._count_usage(span, response.usage)
        if response.usage is None or response.usage_incomplete:
            self.incomplete_calls += 1
            recorded = response.usage.output if response.usage else 0
            self.missing_output += max(response.estimated_output - recorded, 0)

    def count_overhead(self, span: Span, unexplained: ModelResponded, unpriced: int) -> None:
        """It also holds the cost of `unpriced` responses."""
        before = self.picodollars
        self.priced_calls += unpriced
        self.overheads += 1
        self._count_usage(span, unexplained.usage)
        self.overhead_picodollars += self.picodollars - before

    def count_mended(self, responses: int, without_usage: int, missing_output: int) -> None:
        """Overhead holds what these incomplete responses lack."""
        self.incomplete_calls -= responses
        self.mended_without_usage += without_usage
        self.missing_output -= missing_output

    def _count_usage(self, span: Span, usage: Usage | None) -> None:
        if usage:
            self.input_tokens += usage.input
            self.output_tokens += usage.output
            self.cache_read_tokens += usage.cache_read
            self.cache_write_tokens += usage.cache_write
        if isinstance(cost := span.attributes.get("otelbridge.cost.usd"), float):
            self.picodollars += round(cost * 1e12)
            self.priced_calls += 1

    def attributes(self) -> Attributes:
        attributes: Attributes = {
            "otelbridge.total.model_calls": self.model_calls,
            "otelbridge.total.tool_calls": self.tool_calls,
            "otelbridge.total.tool_errors": self.tool_errors,
            "otelbridge.total.agents": self.agents,
            "otelbridge.total.input_tokens": self.input_tokens,
            "otelbridge.total.output_tokens": self.output_tokens,
            "otelbridge.total.cache_read_tokens": self.cache_read_tokens,
            "otelbridge.total.cache_write_tokens": self.cache_write_tokens,
        }
        if self.priced_calls:
            attributes["otelbridge.total.cost.usd"] = self.picodollars / 1e12
        if self.overhead_picodollars:
            attributes["otelbridge.total.overhead_cost.usd"] = self.overhead_picodollars / 1e12
        if (
            unpriced := self.model_calls + self.overheads - self.priced_calls - self.mended_without_usage
        ) > 0:
            attributes["otelbridge.total.unpriced_calls"] = unpriced
        if self.incomplete_calls > 0:
            attributes["otelbridge.total.incomplete_calls"] = self.incomplete_calls
        if self.missing_output > 0:
            attributes["otelbridge.total.estimated_output_tokens"] = self.output_tokens + self.missing_output
        return attributes

    def session_attributes(self) -> Attributes:
        return {
            "otelbridge.total.turns": self.turns,
            "otelbridge.reasoning.thinking_blocks": self.thinking_blocks,
            "otelbridge.reasoning.thinking_nonempty": self.thinking_nonempty,
            "otelbridge.reasoning.edits": self.edits,
            "otelbridge.reasoning.edits_with_text": self.edits_with_text,
        }

"""Sums over the work under a turn, a sub-agent or a session."""

from __future__ import annotations

from msgspec import Struct, structs

from otelbridge.events import ModelResponded, Usage
from otelbridge.words import dollars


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
    lines_added: int = 0
    lines_removed: int = 0
    commits: int = 0
    missing_agents: int = 0
    estimated_output: int = 0  # all that was ever missing, mended or not
    estimated_picodollars: int = 0  # what that would cost

    def add(self, other: Totals) -> None:
        for name, value in structs.asdict(other).items():
            if value:
                setattr(self, name, getattr(self, name) + value)

    def count_response(
        self, response: ModelResponded, cost: float | None, likely_cost: float | None = None
    ) -> None:
        self.model_calls += 1
        self._count_usage(response.usage, cost)
        if response.usage is None or response.usage_incomplete:
            self.incomplete_calls += 1
            recorded = response.usage.output if response.usage else 0
            missing = max(response.estimated_output - recorded, 0)
            self.missing_output += missing
            if cost is not None and likely_cost is not None:
                self.estimated_output += missing
                self.estimated_picodollars += round((likely_cost - cost) * 1e12)

    def count_overhead(self, usage: Usage | None, cost: float | None, unpriced: int) -> None:
        """It also holds the cost of `unpriced` responses."""
        before = self.picodollars
        self.priced_calls += unpriced
        self.overheads += 1
        self._count_usage(usage, cost)
        self.overhead_picodollars += self.picodollars - before

    def count_mended(self, responses: int, without_usage: int, missing_output: int) -> None:
        """Overhead holds what these incomplete responses lack."""
        self.incomplete_calls -= responses
        self.mended_without_usage += without_usage
        self.missing_output -= missing_output

    def _count_usage(self, usage: Usage | None, cost: float | None) -> None:
        if usage:
            self.input_tokens += usage.input
            self.output_tokens += usage.output
            self.cache_read_tokens += usage.cache_read
            self.cache_write_tokens += usage.cache_write
        if cost is not None:
            self.picodollars += round(cost * 1e12)
            self.priced_calls += 1

    @property
    def cost(self) -> float | None:
        return self.picodollars / 1e12 if self.priced_calls else None

    @property
    def likely_cost(self) -> float | None:
        """With the output that is still missing, by estimate."""
        if self.missing_output <= 0 or not self.estimated_output:
            return None
        share = min(self.missing_output / self.estimated_output, 1)
        return round(self.picodollars + self.estimated_picodollars * share) / 1e12

    @property
    def unpriced_calls(self) -> int:
        return max(self.model_calls + self.overheads - self.priced_calls - self.mended_without_usage, 0)

    def usage_summary(self) -> str:
        """Tokens and cost, saying "at least" where the record has gaps."""
        if not self.input_tokens and not self.output_tokens:
            return "no usage recorded"
        floor = "at least " if self.incomplete_calls > 0 else ""
        tokens = f"{floor}{self.input_tokens:,} tokens in, {self.output_tokens:,} out"
        if self.cost is None:
            return f"{tokens}, no known price"
        return f"{tokens}, {'at least ' if floor or self.unpriced_calls else ''}{dollars(self.cost)}"

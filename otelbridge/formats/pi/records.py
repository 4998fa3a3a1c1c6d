"""The fields of a pi or omp session file that events need."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field

from otelbridge.events import Usage
from otelbridge.formats.loose import Count, as_cost, as_object


class CacheLifetimes(Struct, gc=False):
    ephemeral1h: Count | None = None


class Tokens(Struct, rename="camel", gc=False):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cost: Any = None
    # pi's names, then omp's
    cache_write_1h: Count | None = field(default=None, name="cacheWrite1h")
    reasoning: Count | None = None
    cttl: CacheLifetimes | None = None
    reasoning_tokens: Count | None = None

    def dollars(self) -> float | None:
        return as_cost(as_object(self.cost).get("total"))

    def usage(self) -> Usage | None:
        """None for the zeros that stand where a provider reported nothing."""
        total_input = self.input + self.cache_read + self.cache_write
        if not total_input and not self.output:
            return None
        return Usage(
            input=total_input,
            output=self.output,
            cache_read=self.cache_read,
            cache_write=self.cache_write,
            cache_write_1h=self.cache_write_1h or (self.cttl.ephemeral1h if self.cttl else 0) or 0,
            reasoning=self.reasoning or self.reasoning_tokens or 0,
        )


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None


class Message(Struct, rename="camel", gc=False):
    role: str = ""
    timestamp: Any = None
    content: list[Block] | str | None = None
    attribution: str | None = None
    synthetic: bool | None = None
    custom_type: str | None = None
    provider: str | None = None
    model: str | None = None
    response_model: str | None = None
    response_id: str | None = None
    usage: Tokens | None = None
    stop_reason: str | None = None
    error_message: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    is_error: bool | None = None
    details: Any = None
    nested_calls: Any = None

    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        return "\n".join(block.text for block in self.content if block.text)


class Entry(Message, gc=False):
    """Entries for injected messages and side calls have a message's fields themselves."""

    type: str = ""
    id: str | None = None
    message: Message | None = None
    parent_session: str | None = None
    branched_from: str | None = None
    model_id: str | None = None
    tokens_before: Count | None = None
    agent: str | None = None
    data: Any = None
    title: Any = None
    name: Any = None
    source: Any = None
    service_tier: Any = None


OMP_ONLY = frozenset(
    {
        "credential_pin",
        "mcp_tool_selection",
        "mode_change",
        "model_usage",
        "reset_boundary",
        "service_tier_change",
        "session_init",
        "title",
        "title_change",
        "ttsr_injection",
    }
)
PASSED_OVER = frozenset(
    {
        "context_edit",
        "credential_pin",
        "label",
        "mcp_tool_selection",
        "mode_change",
        "reset_boundary",
        "thinking_level_change",
        "ttsr_injection",
    }
)

"""The fields of Qwen Code's records that events need."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, field

from otelbridge.events import Usage
from otelbridge.formats.gemini.records import Display
from otelbridge.formats.loose import Count

# Subtypes of `system`
PASSED_OVER = frozenset(("at_command", "attribution_snapshot", "rewind", "slash_command"))


def _usage(
    given: int | None, written: int | None, cached: int | None, thoughts: int | None, total: int | None
) -> Usage | None:
    """Only the total tells whether a provider's output count includes its reasoning."""
    if not (given or written):
        return None
    output = max(written or 0, (total or 0) - (given or 0))
    return Usage(given or 0, output, cached or 0, reasoning=min(thoughts or 0, output))


class Tokens(Struct, rename="camel", gc=False):
    prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None

    def usage(self) -> Usage | None:
        return _usage(
            self.prompt_token_count,
            self.candidates_token_count,
            self.cached_content_token_count,
            self.thoughts_token_count,
            self.total_token_count,
        )


class Telemetry(Struct, gc=False):
    """A response, a failed request or a finished tool call: the only record of a sub-agent's work."""

    name: str = field(default="", name="event.name")
    prompt_id: str = ""
    response_id: str | None = None
    model: str | None = None
    duration_ms: float | None = None
    subagent_name: str | None = None
    response_text: str | None = None
    input_token_count: Count | None = None
    output_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None
    function_name: str = ""
    function_args: Any = None
    status: Any = None
    decision: Any = None
    error: Any = None
    error_type: Any = None
    error_message: Any = None
    status_code: Any = None

    def usage(self) -> Usage | None:
        return _usage(
            self.input_token_count,
            self.output_token_count,
            self.cached_content_token_count,
            self.thoughts_token_count,
            self.total_token_count,
        )

    def began(self, end: int) -> int:
        return end and end - round(min(max(self.duration_ms or 0, 0), 1e8) * 1_000_000)


class Function(Struct, gc=False):
    id: str | None = None
    name: str = ""
    args: Any = None
    response: Any = None


class Part(Struct, rename="camel", gc=False):
    text: str | None = None
    thought: Any = None
    function_call: Function | None = None
    function_response: Function | None = None


class Message(Struct, gc=False):
    parts: list[Part] = []


class Outcome(Struct, rename="camel", gc=False):
    result_display: Display | str | list[Raw] | None = None
    status: Any = None
    error_type: Any = None


class Payload(Struct, rename="camel", gc=False):
    ui_event: Telemetry | None = None
    custom_title: Any = None
    title_source: Any = None
    info: Any = None


class Record(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str = ""
    timestamp: Any = None
    cwd: Any = None
    version: Any = None
    git_branch: Any = None
    forked_from: Any = None
    model: Any = None
    message: Message | None = None
    usage_metadata: Tokens | None = None
    tool_call_result: Outcome | None = None
    system_payload: Payload | None = None

"""The fields of a Gemini CLI chat that events need."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, field

from otelbridge.events import Usage
from otelbridge.formats.loose import Count


class Tokens(Struct, frozen=True, gc=False):
    input: Count | None = None
    output: Count | None = None
    cached: Count | None = None
    thoughts: Count | None = None
    tool: Count | None = None  # what the provider's own tools added to the prompt

    def usage(self) -> Usage:
        thoughts = self.thoughts or 0
        given = (self.input or 0) + (self.tool or 0)
        return Usage(given, (self.output or 0) + thoughts, self.cached or 0, reasoning=thoughts)


class Thought(Struct, gc=False):
    subject: str | None = None
    description: str | None = None


class Display(Struct, rename="camel", gc=False):
    """What the terminal showed of a result."""

    file_path: Any = None
    new_content: Any = None
    file_diff: Any = None
    is_new_file: Any = None
    files: Any = None
    agent_name: Any = None
    terminate_reason: Any = None


class Call(Struct, rename="camel", gc=False):
    id: str = ""
    name: str = ""
    args: Any = None
    status: str | None = None
    timestamp: Any = None
    result: Any = None
    result_display: Display | str | list[Raw] | None = None
    agent_id: str | None = None


class Changes(Struct, rename="camel", gc=False):
    messages: list[Raw] | None = None
    remove_ids: Raw = Raw()
    summary: Any = None


class Record(Struct, rename="camel", gc=False):
    """A header, a message, or a change to what came before."""

    session_id: str | None = None
    summary: Any = None
    messages: list[Raw] | None = None
    id: str | None = None
    type: str = ""
    timestamp: Any = None
    content: Any = None
    display_content: Any = None
    model: str | None = None
    tokens: Tokens | None = None
    thoughts: list[Thought] | None = None
    tool_calls: list[Call] | None = None
    set: Changes | None = field(name="$set", default=None)
    patch: Changes | None = field(name="$patch", default=None)
    rewind_to: str | None = field(name="$rewindTo", default=None)

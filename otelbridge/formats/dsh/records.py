"""The fields of a dsh log that events need, and the event types that dsh itself knows."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import Struct

from otelbridge.events import Usage
from otelbridge.formats.base import BadRecord
from otelbridge.formats.loose import Count


class _Tokens(Struct, rename="camel", gc=False):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None


def usage_of(recorded: object) -> Usage | None:
    """dsh's three input counts are disjoint."""
    if recorded is None:
        return None
    try:
        tokens = msgspec.convert(recorded, _Tokens, strict=False)
    except msgspec.ValidationError as error:
        raise BadRecord(f"bad usage: {error}") from None
    read, written = tokens.cache_read_tokens or 0, tokens.cache_write_tokens or 0
    return Usage(
        input=tokens.input_tokens + read + written,
        output=tokens.output_tokens,
        cache_read=read,
        cache_write=written,
        reasoning=tokens.reasoning_tokens or 0,
    )


class Chunk(Struct, gc=False):
    type: Any = None
    reason: Any = None


class Streamed(Struct, gc=False):
    chunk: Chunk | None = None


class Data(Struct, rename="camel", gc=False):
    """Loosely typed: an event of an unknown type must be decoded before it can be refused by name."""

    message: Any = None
    content: Any = None
    source: Any = None
    provenance: Any = None
    usage: Any = None
    stream: list[Streamed] | str | bool | None = None
    chunk: Chunk | str | float | None = None
    dt: Any = None
    provider: Any = None
    title: Any = None
    model: Any = None
    cwd: Any = None
    reason: Any = None
    failure: Any = None
    retry: Any = None
    delay_ms: Any = None
    inherited: Any = None
    id: Any = None
    call_id: Any = None
    sub_call_id: Any = None
    name: Any = None
    arguments: Any = None
    meta: Any = None
    is_error: Any = None
    error: Any = None
    outcome: Any = None
    job_id: Any = None
    detail: Any = None
    child_id: Any = None
    label: Any = None


class Record(Struct, rename="camel", gc=False):
    type: str
    seq: int | None = None
    time: Any = None
    data: Data | list[Any] | str | float | bool | None = None
    surface_op: Any = None
    ignorable: Any = None
    # The header
    version: Any = None
    is_seeded: bool | None = None
    seed_length: int | None = None


# Format 0 packs a run of streamed chunks into one row.
PACKED = frozenset({"text-chunks", "reasoning-chunks", "tool-call-chunks"})

PASSED_OVER = frozenset(
    {
        "agent-preset/selected",
        "agent/inbox/spliced",
        "approval/policy",
        "command/done",
        "command/run",
        "compact/end",
        "compact/prune",
        "compaction/end",
        "compaction/prune",
        "deliverables/presented",
        "developer/message",
        "feedback/message-delete",
        "feedback/message-put",
        "feedback/record",
        "goal/change",
        "hook/invoked",
        "hook/result",
        "image/offload",
        "job/registered",
        "mode/set",
        "model/selection",
        "permission/preset",
        "plan/mode",
        "request/header",
        "request/header-delta",
        "sandbox/mode",
        "schedule/change",
        "session-log-deepseek/delivery-accepted",
        "session/end-seed",
        "session/title-llm-request",
        "subagent/model-selection-policy",
        "system/message",
        "team/member",
        "team/message/delivered",
        "team/message/queued",
        "team/task",
        "todo/write",
        "tool-workflow/agent-end",
        "tool-workflow/run-end",
        "tool-workflow/run-start",
        "web/deepseek-search-llm-request",
        "workspace/changes",
    }
)

"""The fields of a Treeship event."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec

from otelbridge.formats.loose import Count


class Record(msgspec.Struct, gc=False):
    type: str
    event_id: str = ""
    sequence_no: int = 0
    timestamp: Any = None
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    agent_instance_id: str = ""
    agent_name: str = ""
    meta: Any = None
    parent_agent_instance_id: str | None = None
    spawned_by_agent_instance_id: str | None = None
    from_agent_instance_id: str | None = None
    to_agent_instance_id: str = ""
    tool_name: str = ""
    tool_input_digest: str | None = None
    tool_output_digest: str | None = None
    duration_ms: Count | None = None
    file_path: str = ""
    digest: str | None = None
    operation: str | None = None
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] | None = None
    protocol: str | None = None
    destination: str = ""
    process_name: str = ""
    command: str | None = None
    pid: Count | None = None
    exit_code: Annotated[int, msgspec.Meta(ge=-(2**31), le=2**32)] | None = None
    model: str | None = None
    provider: str | None = None
    tokens_in: Count | None = None
    tokens_out: Count | None = None
    summary: str | None = None

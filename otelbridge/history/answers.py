"""The rows that `sessions`, `usage` and `blame` give, as in their JSON. Fields may be added."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct


class SessionRow(Struct, kw_only=True, gc=False):
    """Tokens and cost are those within `since` and `until`."""

    id: str
    agent: str
    title: str
    project: str
    branch: str
    start: datetime
    end: datetime
    cost_usd: float | None  # None where no price is known
    is_lower_bound: bool  # some usage or price is missing
    input_tokens: int
    output_tokens: int
    turns: int
    tool_calls: int
    failures: int
    trace_id: str
    paths: list[str]
    kept: bool  # its transcript is gone
    match: str = ""  # the line that a search found


class UsageRow(Struct, kw_only=True, gc=False):
    key: str
    input_tokens: int = 0  # cache included
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    is_lower_bound: bool = False
    model_calls: int = 0
    sessions: int = 0


class BlameRow(Struct, kw_only=True, gc=False):
    time: datetime
    session_id: str
    span_id: str
    action: str
    target: str
    evidence: str
    command: str | None
    tool: str
    is_pattern: bool  # the target stands for whatever files it matched
    agent: str
    project: str
    title: str
    trace_id: str
    kept: bool

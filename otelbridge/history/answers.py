"""The rows that `sessions`, `usage` and `blame` give, as in their JSON. Fields may be added, at the end.

They are dataclasses, since pandas makes a frame of a list of those.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(slots=True, kw_only=True)
class SessionRow:
    """Tokens, cost and models are those within `since` and `until`."""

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
    match: str  # the line that a search found
    likely_cost_usd: float | None  # with estimates in place of placeholder counts; None if it has none
    folder: str
    models: list[str]  # dearest first
    outcome: str  # of its last turn
    resume: str | None  # the command that continues it, from its folder
    lines_added: int
    lines_removed: int


@dataclass(slots=True, kw_only=True)
class UsageRow:
    key: str
    input_tokens: int = 0  # cache included
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    is_lower_bound: bool = False
    model_calls: int = 0
    sessions: int = 0
    likely_cost_usd: float | None = None


@dataclass(slots=True, kw_only=True)
class BlameRow:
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


def moment(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)

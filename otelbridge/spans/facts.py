"""What a span says of its work, as typed values. Every text in them is already redacted and bounded."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from otelbridge import events as ev
from otelbridge.effects.risks import Risk
from otelbridge.spans.totals import Totals

Kind = Literal["session", "turn", "wakeup", "model", "tool", "agent", "process", "overhead"]
Moment = ev.ModelFailed | ev.ContextCompacted | ev.Interrupted | ev.AgentHandedOff  # these take no time


class SideEffect(Struct, gc=False):
    action: ev.Action
    target: str
    time: int
    evidence: ev.Evidence
    digest: str | None = None
    tokens: int | None = None  # of a file that was read, its share of the result
    is_pattern: bool = False
    is_renamed: bool = False


class VcsChange(Struct, frozen=True, gc=False):
    kind: Literal["commit", "pull_request"]
    target: str
    time: int
    evidence: ev.Evidence


class SessionFacts(Struct, gc=False):
    phase: ev.Phase = ""
    title: str = ""
    version: str = ""
    model: str = ""
    folder: str = ""
    repository_key: str = ""
    repository: str = ""
    repository_url: str = ""
    branch: str = ""
    revision: str = ""
    forked_from: str = ""
    end_reason: str = ""
    original_start: str = ""  # where its times have been moved
    part: int = 0  # from 2, on a live session's further roots
    is_stale: bool = False
    dropped_spans: int = 0


class Facts(Struct, kw_only=True, gc=False):
    """An empty value means "not recorded", or that the content level leaves it out."""

    session_id: str = ""
    agent_name: str = ""
    provider: str = ""
    skill: str = ""
    estimated: bool = False  # its times are stand-ins
    outlives_parent: bool = False
    unfinished: bool = False
    timed_out: bool = False
    unused_ids: ev.SuppliedIds | None = None

    error_type: str = ""
    error_evidence: Literal["", "recorded", "inferred"] = ""
    fingerprint: str = ""

    # A session, turn, wakeup or sub-agent
    session: SessionFacts | None = None
    totals: Totals | None = None
    index: int = 0
    cause: str = ""
    agent_id: str = ""
    moments: tuple[Moment, ...] = ()

    # A response, or overhead
    model: str = ""
    request_model: str = ""
    response_id: str = ""
    finish_reason: str = ""
    usage: ev.Usage | None = None
    usage_incomplete: bool = False
    usage_elsewhere: bool = False  # other instrumentation has a span with it
    estimated_output: int = 0
    is_late: bool = False  # only the growth of a response whose span has been sent
    consulted: bool = False
    tier: str = ""
    region: str = ""
    cost: float | None = None
    prices: int = 0  # of overhead: the responses with no listed price whose cost it holds
    completes: int = 0  # of overhead: the incomplete responses that it makes whole

    # A tool call or process
    tool: str = ""
    call_id: str = ""
    touch: ev.Touch | None = None
    hosted: bool = False
    mcp_server: str = ""
    program: str = ""
    command: str = ""
    pid: int = 0
    exit_code: int | None = None
    background_id: str = ""
    input_digest: str = ""
    output_digest: str = ""
    result_tokens: int | None = None
    run_ms: int | None = None
    person_ms: int | None = None
    approved: bool | None = None
    decided_by: str = ""

    # What it did
    effects: tuple[SideEffect, ...] = ()
    file_counts: dict[ev.Action, int] | None = None  # only where paths are hidden
    effects_incomplete: bool = False
    effects_dropped: int = 0
    vcs_changes: tuple[VcsChange, ...] = ()
    risks: tuple[Risk, ...] = ()

    # What was said
    prompt: str = ""
    reply: str = ""
    reasoning: str = ""
    arguments: str = ""
    result: str = ""

    def targets(self, action: ev.Action) -> tuple[str, ...]:
        """Each once, and no patterns."""
        return tuple({it.target: None for it in self.effects if it.action == action and not it.is_pattern})

    def vcs_targets(self, kind: str) -> tuple[str, ...]:
        return tuple(change.target for change in self.vcs_changes if change.kind == kind)

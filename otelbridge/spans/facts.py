"""What a span says of its work, as typed values. Every text in them is already redacted and bounded."""

from __future__ import annotations

import re
from typing import Literal

from msgspec import Struct

from otelbridge import events as ev
from otelbridge.effects.risks import Risk
from otelbridge.spans.totals import Totals

Kind = Literal["session", "turn", "wakeup", "model", "tool", "agent", "process", "overhead"]
Outcome = Literal["", "completed", "failed", "interrupted", "limit", "unfinished"]
Moment = ev.ModelFailed | ev.ContextCompacted | ev.Interrupted | ev.AgentHandedOff  # these take no time

HIDDEN_PATH = "[path]"
MOST_INPUTS = 256  # of a response
_SHORT_ID = re.compile(r"(?:[A-Za-z]*[g-zG-Z][A-Za-z]*[_-])?.{0,8}")  # after a prefix such as `ses_`


def outcome_of(error_type: str, limit: ev.Limit = "") -> Outcome:
    """Of a turn that has ended."""
    if error_type in ("interrupted", "cancelled"):
        return "interrupted"
    return "limit" if limit else "failed" if error_type else "completed"


class SideEffect(Struct, gc=False):
    action: ev.Action
    target: str
    time: int
    evidence: ev.Evidence
    digest: str | None = None
    tokens: int | None = None  # of a file that was read, its share of the result
    is_pattern: bool = False
    is_renamed: bool = False


class FolderCount(Struct, frozen=True, gc=False):
    """How often files in a folder of libraries, caches or build output were read, written or deleted."""

    action: str
    folder: str
    count: int


class VcsChange(Struct, frozen=True, gc=False):
    kind: Literal["commit", "pull_request"]
    target: str
    time: int
    evidence: ev.Evidence


class FileChange(Struct, frozen=True, gc=False):
    """What a call did to one file's text. A file may have several."""

    path: str
    added: int
    removed: int
    kind: Literal["", "created", "deleted"] = ""
    moved_from: str = ""
    partial: bool = False  # the record lacks some of it
    diff: str = ""  # unified hunks, at full content


class ToolRequest(Struct, frozen=True, gc=False):
    id: str
    tool: str
    arguments: str


class ToolResult(Struct, frozen=True, gc=False):
    id: str
    text: str | None  # None if the content level leaves it out


class SessionFacts(Struct, gc=False):
    phase: ev.Phase = ""
    outcome: Outcome = ""  # of its last turn
    title: str = ""
    project: str = ""  # the name that a repository's clones and worktrees share
    permission_mode: str = ""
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
    turns_apart: bool = False  # each is a trace of its own
    dropped_spans: int = 0
    observer: str = ""  # of `otelbridge run`
    observer_failure: str = ""
    unattributed: int = 0  # changes, ports and connections that were seen, and are no known call's
    observations_dropped: int = 0


class Facts(Struct, kw_only=True, gc=False):
    """An empty value means "not recorded", or that the content level leaves it out."""

    session_id: str = ""
    agent_name: str = ""
    provider: str = ""
    skill: str = ""
    project_folder: str = ""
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
    slash_command: str = ""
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
    cost_by_agent: bool = False  # no list has the model's price
    likely_cost: float | None = None  # with the estimated output in place of a placeholder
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
    permission_mode: str = ""  # the session's when it was made
    attempted: str = ""  # the file of a call that failed, and so has no effect
    agent_missing: bool = False  # it started a sub-agent whose work is not in the input

    # What it did
    effects: tuple[SideEffect, ...] = ()
    file_counts: dict[ev.Action, int] | None = None  # only where paths are hidden
    effects_incomplete: bool = False
    effects_dropped: int = 0
    observer: str = ""  # with which `otelbridge run` saw it; on a process, that only the observer knows of it
    folded: tuple[FolderCount, ...] = ()
    processes_dropped: int = 0
    changes: tuple[FileChange, ...] = ()
    lines_added: int = 0
    lines_removed: int = 0
    vcs_changes: tuple[VcsChange, ...] = ()
    risks: tuple[Risk, ...] = ()

    # What was said
    prompt: str = ""
    reply: str = ""  # of a turn, sub-agent or session, the last
    inputs: tuple[str | ToolResult, ...] = ()  # the prompts and results that are new to a response
    requests: tuple[ToolRequest, ...] = ()  # the calls that it made
    reasoning: str = ""
    arguments: str = ""
    result: str = ""

    @property
    def short_id(self) -> str:
        """The start of the session's id."""
        return found[0] if (found := _SHORT_ID.match(self.session_id)) else ""

    def targets(self, action: ev.Action) -> tuple[str, ...]:
        """Each once, and no patterns."""
        return tuple({it.target: None for it in self.effects if it.action == action and not it.is_pattern})

    def vcs_targets(self, kind: str) -> tuple[str, ...]:
        return tuple(change.target for change in self.vcs_changes if change.kind == kind)

"""What happened in a session, in terms that hold for every agent.

Formats turn records into these events, and everything after them knows nothing of any agent.
`proto/otelbridge/v1/events.proto` is the same model on the wire and documents each field.
An empty string, like a zero time, means "not recorded".
"""

from __future__ import annotations

from typing import ClassVar, Literal

from msgspec import Struct

Action = Literal["read", "written", "deleted", "port", "connection", "process"]
Touch = Literal["read", "edit", "search", "shell", "other"]
Evidence = Literal["recorded", "inferred", "observed"]
Phase = Literal["", "active", "idle", "ended"]
Shell = Literal["", "posix", "powershell", "cmd"]
Limit = Literal["", "turns", "budget"]
Scalar = str | int | float | bool


class Effect(Struct, frozen=True, gc=False):
    """One thing touched: a path, `8080/tcp`, `host:443` or a program's name."""

    action: Action
    target: str
    digest: str = ""
    renamed: bool = False  # the deleted file lives on under another name


class Change(Struct, frozen=True, gc=False):
    """What an edit did to one file's text. `formats.changes.hunks` gives it as a diff."""

    path: str = ""
    added: int = 0  # lines
    removed: int = 0
    diff: str = ""  # unified hunks, where the source has them
    old: str = ""  # or else the text that was replaced, and its replacement
    new: str = ""
    kind: Literal["", "created", "deleted"] = ""
    moved_from: str = ""
    partial: bool = False  # the record lacks some of it, such as what an overwritten file held


class Usage(Struct, frozen=True, gc=False):
    """Tokens as recorded. `input` includes the cache, and `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # the part of cache_write that is kept for an hour, at a higher price
    reasoning: int = 0
    web_searches: int = 0  # run by the provider, which bills for each


class ModelTotal(Struct, frozen=True, gc=False):
    """One model's part of an agent's own count. With no name, it is that of all models."""

    model: str = ""
    usage: Usage = Usage()
    cost_usd: float = 0  # as the agent reckons it
    provider: str = ""


class StatedRisk(Struct, frozen=True, gc=False):
    """A risk that a call ran."""

    name: str = ""
    target: str = ""
    is_high: bool = False
    secret: str = ""  # the kind of secret that it showed


class SuppliedIds(Struct, frozen=True, gc=False):
    """Trace context that the source itself gave an event."""

    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""


class Event(Struct, kw_only=True, gc=False):
    """A fact about one session. Durable unless its class says otherwise."""

    durable: ClassVar[bool] = True

    time: int = 0  # nanoseconds since the epoch
    agent: str = ""  # the sub-agent instance that it happened in; empty for the main agent
    ids: SuppliedIds | None = None


# The session


class SessionStarted(Event, kw_only=True):
    """The session opened, or was entered again after an end."""

    agent_name: str = ""


class SessionDescribed(Event, kw_only=True):
    """Facts about the session from now on. Empty fields leave earlier ones standing."""

    agent_version: str = ""
    provider: str = ""
    model: str = ""
    cwd: str = ""
    branch: str = ""
    revision: str = ""
    repository_url: str = ""
    phase: Phase = ""
    attributes: dict[str, Scalar] | None = None  # further attributes for the session's span
    title: str = ""
    titled_by_person: bool = False  # such a title stands until a person gives another
    permission_mode: str = ""  # "bypass" where no call waits for a person, else the agent's own word


class SessionForked(Event, kw_only=True):
    """The session began as a copy of another, whose history it leaves out."""

    original_id: str


class SessionEnded(Event, kw_only=True):
    """The agent exited."""

    reason: str = ""


# Turns of the main agent


class TurnStarted(Event, kw_only=True):
    """A person gave the main agent a prompt. Ends the turn or wakeup before it."""

    id: str
    prompt: str = ""
    skill: str = ""  # the skill or custom command that the prompt calls by name
    command: str = ""  # the slash command that it was typed as, such as "/review", without arguments


class WakeupStarted(Event, kw_only=True):
    """The main agent ran with no prompt from a person. Ends the turn or wakeup before it."""

    id: str
    cause: str = ""


class TurnEnded(Event, kw_only=True):
    """The agent has answered, or has given up with an error."""

    error_type: str = ""
    message: str = ""
    limit: Limit = ""  # what the run was stopped for having used up


class Interrupted(Event, kw_only=True):
    """A person stopped the agent."""


class ContextCompacted(Event, kw_only=True):
    """The agent's history was replaced by a summary."""

    trigger: str = ""
    tokens_before: int = 0


# Sub-agents


class AgentSpawned(Event, kw_only=True):
    """The parent's side of a delegation. May be repeated for a call as more becomes known."""

    call_id: str = ""
    child: str = ""
    name: str = ""
    prompt: str = ""  # finds the child where no record names it
    background: bool = False
    tool_calls: int = 0  # how many the child made, as its parent was told


class AgentStarted(Event, kw_only=True):
    """The child's side of a delegation. Only an agent with events of its own gets a span."""

    name: str = ""
    parent: str = ""
    call_id: str = ""
    prompt: str = ""


class AgentHandedOff(Event, kw_only=True):
    """An agent passed the work to another."""

    to: str


class AgentEnded(Event, kw_only=True):
    """A sub-agent finished. Its parent may be the one that says so."""

    error_type: str = ""


# Models


class ModelResponded(Event, kw_only=True):
    """A model response, or a further part of the one with this id: texts add up, usage is replaced."""

    id: str
    model: str = ""
    request_model: str = ""
    provider: str = ""
    response_id: str = ""  # the provider's own id, where recorded
    started: int = 0
    usage: Usage | None = None
    usage_incomplete: bool = False
    finish_reason: str = ""
    text: str = ""
    reasoning: str = ""
    reasoning_blocks: int = 0
    tier: str = ""  # what was bought in place of standard service: "fast", "priority" or "flex"
    region: str = ""  # where the request had to be served, such as "us"
    estimated_output: int = 0  # from the length of what was written, where the count is a placeholder
    consulted: bool = False  # a whole response of another model, which the provider asked during the open one
    cost_usd: float | None = None  # as the agent reckons it; 0 only for a model that is known to be free


class UsageTotalled(Event, kw_only=True):
    """By how much the agent's own count has grown. What no response explains is overhead."""

    id: str
    models: tuple[ModelTotal, ...] = ()
    with_subagents: bool = False
    since: int = 0  # no earlier work is in it
    is_remainder: bool = False  # the source has already taken the responses off
    tier: str = ""


class ModelFailed(Event, kw_only=True):
    """A model request that gave no response."""

    error_type: str = ""
    message: str = ""
    attempt: int = 0
    retry_in_ms: int = 0


# Tools


class ToolCalled(Event, kw_only=True):
    """A tool call began. Its `effects` count only if it succeeds."""

    id: str
    name: str
    touch: Touch = "other"
    arguments: str = ""  # JSON, or the tool's own free text
    command: str = ""  # a shell command line, which is read for further effects
    cwd: str = ""
    skill: str = ""
    mcp_server: str = ""
    asks_person: bool = False  # the whole call is a wait for a person's answer
    effects: tuple[Effect, ...] = ()
    input_digest: str = ""  # where the source has a digest in place of the arguments
    hosted: bool = False  # the model's provider runs it
    shell: Shell = ""  # the language of `command`, where the source tells


class ToolReturned(Event, kw_only=True):
    """A tool call's result. `error_type` or a non-zero `exit_code` is a recorded failure."""

    id: str
    output: str = ""
    error_type: str = ""  # "denied", "interrupted", "timeout", "tool_error" or the source's own
    exit_code: int | None = None
    effects: tuple[Effect, ...] = ()  # stated by the result; they replace the call's for the same target
    background_id: str = ""  # the work goes on under this id
    run_ms: int | None = None  # how long the tool itself ran, where recorded apart from the call
    # These three stand in for an output that the source did not keep.
    output_digest: str = ""
    output_tokens: int = 0
    error_fingerprint: str = ""
    lists_all_changes: bool = False  # `effects` has every file of the project that the call changed
    commits: tuple[str, ...] = ()
    pull_requests: tuple[str, ...] = ()  # addresses, or else numbers
    changes: tuple[Change, ...] = ()  # where the result states them; see `formats.changes.changes_of`


class ApprovalRequested(Event, kw_only=True):
    """A tool call began to wait for a person's permission."""

    call_id: str


class ApprovalResolved(Event, kw_only=True):
    """A call was allowed or denied."""

    call_id: str
    approved: bool = True
    by: str = ""  # "person", "rule", "mode", "hook" or "classifier"


class BackgroundEnded(Event, kw_only=True):
    """Work that a tool call left running has ended."""

    background_id: str
    exit_code: int | None = None
    call_id: str = ""  # the open call that learnt of it, if any


# Side effects that a source reports by themselves


class EffectRecorded(Event, kw_only=True):
    """An effect of the open call `call_id`, or else of the agent."""

    effect: Effect
    call_id: str = ""
    evidence: Evidence = "recorded"
    is_pattern: bool = False  # the target is a shell pattern, such as `build/*`


class ProcessStarted(Event, kw_only=True):
    """A process began. `name` may be a whole command line."""

    id: str
    name: str
    command: str = ""
    pid: int = 0


class ProcessEnded(Event, kw_only=True):
    """Completes the agent's oldest running process of this name, or stands alone."""

    id: str
    name: str
    command: str = ""
    exit_code: int | None = None
    duration_ms: int | None = None
    shell: Shell = ""


class SpanAnnotated(Event, kw_only=True):
    """What the source worked out for a span from text that it did not keep, before that span's end."""

    kind: Literal["session", "turn", "agent", "model", "tool"]
    id: str = ""  # of the turn, response or call
    attributes: dict[str, Scalar] | None = None
    risks: tuple[StatedRisk, ...] = ()


# Live projections: never stored, and never able to change a span


class LiveEvent(Event, kw_only=True):
    """May be dropped, repeated or reordered."""

    durable: ClassVar[bool] = False


class TextStreamed(LiveEvent, kw_only=True):
    """A piece of a response that is still being written."""

    text: str = ""
    is_reasoning: bool = False


class ToolOutputStreamed(LiveEvent, kw_only=True):
    """A piece of a running tool's output."""

    call_id: str = ""
    text: str = ""


class ResyncRequired(LiveEvent, kw_only=True):
    """The listener fell behind and must read the durable events again."""

    after_sequence: int = 0


class PersistenceFailed(LiveEvent, kw_only=True):
    """The source could not store an event."""

    reason: str = ""

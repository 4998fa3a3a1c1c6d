"""The report as values. `report --json` is these, encoded, and `schema()` describes them.

Within a version, fields are only added. The docstrings go into the schema.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

Action = Literal["read", "written", "deleted", "port", "connection", "process", "tool"]
FailureKind = Literal["error", "refusal", "declined", "cancelled", "no_match"]
Severity = Literal["high", "low"]
Outcome = Literal["ran", "failed", "denied", "not_run", "unfinished"]


class Place(Struct, frozen=True, gc=False):
    """Where something happened. `agent_id` is empty for the main agent."""

    session_id: str
    span_id: str
    agent: str
    agent_id: str
    time: datetime


class Entry(Struct, frozen=True, gc=False, omit_defaults=True):
    """One row of the ledger. `tokens` is the part of the tool's result that this row accounts for.

    With `pattern`, the target stands for whatever files matched. `routine` is set in a summary's deletions.
    """

    action: Action
    target: str
    evidence: str
    at: Place
    digest: str | None = None
    tokens: int | None = None
    duration_ms: int | None = None
    exit_code: int | None = None
    error_type: str | None = None
    command: str | None = None
    pattern: bool = False
    renamed: bool = False
    routine: bool = False


class Ledger(Struct):
    """Everything that a session touched, each list in order of time."""

    files_read: list[Entry]
    files_written: list[Entry]
    files_deleted: list[Entry]
    ports_opened: list[Entry]
    network_connections: list[Entry]
    processes: list[Entry]
    tool_invocations: list[Entry]


class Count(Struct, gc=False):
    """Ledger rows of one action, how many different targets they have, and how many are inferred."""

    entries: int
    distinct: int
    inferred: int = 0


class Touched(Struct, gc=False):
    """The ledger rows of one action and target. `evidence` and `at` are the last one's."""

    action: Action
    target: str
    count: int
    evidence: str
    at: Place
    inferred: int = 0
    pattern: bool = False


class Spend(Struct, gc=False):
    """Model calls, and overhead, which is no call. `cost_usd` estimates what has a price.

    With incomplete calls, each sum is a lower bound. `missing_output_tokens` estimates what is missing, and
    `missing_cost_usd` its price, which is given for a summary's whole spend.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    unpriced_calls: int = 0
    incomplete_calls: int = 0
    missing_output_tokens: int = 0
    missing_cost_usd: float = 0


class CostByKind(Struct, gc=False):
    """The parts of the cost. `input_usd` is for input that no cache held or took; `other_usd` is for fees."""

    input_usd: float = 0
    cache_write_usd: float = 0
    cache_read_usd: float = 0
    output_usd: float = 0
    overhead_usd: float = 0
    other_usd: float = 0


class TurnUse(Struct, gc=False):
    """A turn with its sub-agents. A wakeup has no `index`. `prompt` is its start, if shown."""

    index: int | None
    prompt: str | None
    duration_ms: int
    tool_calls: int
    spend: Spend
    at: Place


class RiskyCall(Struct, gc=False):
    """One risk that a call attempted. `target` is the path, host or operation, where it is known.

    `secret` is the kind of credential that its result showed to the model, or that it sent away.
    """

    risk: str
    target: str | None
    source: str
    command: str | None
    outcome: Outcome
    at: Place
    severity: Severity = "low"
    secret: str | None = None


class Change(Struct, gc=False):
    """A `commit` that was made, or a `pull_request` that was opened or acted on."""

    kind: str
    target: str
    evidence: str
    at: Place


class Totals(Struct, gc=False):
    """Counts of everything, also where a list is cut. `commands` includes `incomplete_commands`."""

    spans: int = 0
    turns: int = 0
    subagents: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    unfinished_calls: int = 0
    commands: int = 0
    incomplete_commands: int = 0
    failed_requests: int = 0
    interrupts: int = 0
    compactions: int = 0
    repeated_errors: int = 0
    single_errors: int = 0
    reread_files: int = 0
    cache_rebuilds: int = 0
    rebuilt_tokens: int = 0
    rebuild_cost_usd: float | None = None
    unpriced_rebuilds: int = 0
    risks: int = 0
    commits: int = 0
    pull_requests: int = 0
    high_risks: int = 0
    missing_subagents: int = 0  # that ran tools, and whose record is missing or empty
    lines_added: int = 0
    lines_removed: int = 0
    failed_endings: int = 0  # sessions that ended on a failure


class Time(Struct, gc=False):
    """The six parts after `wall_ms` add up to it. The two sums count parallel work more than once."""

    wall_ms: int = 0
    model_ms: int = 0
    tool_ms: int = 0
    person_ms: int = 0
    held_ms: int = 0
    between_turns_ms: int = 0
    other_ms: int = 0
    model_sum_ms: int = 0
    tool_sum_ms: int = 0
    calls_including_approval: int = 0
    estimated_spans: int = 0


class AgentUse(Struct, gc=False):
    """The own model calls of the main agent, or of the sub-agents of one name."""

    name: str
    subagent: bool
    runs: int
    spend: Spend


class ToolUse(Struct, gc=False):
    """Calls of one tool, and program or skill. Sub-agents' work and recorded waits are not in `run_ms`."""

    calls: int = 0
    errors: int = 0
    run_ms: int = 0
    result_tokens: int = 0


class Failure(Struct, gc=False):
    """One error in one session. `sources` are all that gave it; other texts and `at` are the last one's.

    `cost_usd` is the output and cache reads of the responses which made the failed calls.
    `is_last` if the session ended on it.
    """

    fingerprint: str | None
    sources: list[str]
    error_type: str
    exit_code: int | None
    line: str | None
    command: str | None
    evidence: str
    count: int
    duration_ms: int
    first_time: datetime
    at: Place
    kind: FailureKind = "error"
    cost_usd: float | None = None
    is_last: bool = False


class RecurringError(Struct, gc=False):
    """One fingerprint in several sessions."""

    count: int
    duration_ms: int
    session_ids: list[str]
    sources: list[str]
    last: Failure
    cost_usd: float | None = None


class CacheRebuild(Struct, gc=False):
    """A response that paid again for `tokens` which the cache held after the agent's response before.

    `cache_life_ms` is an hour where the record shows that cache, and else the shortest that providers have.
    """

    tokens: int
    extra_cost_usd: float | None
    idle_ms: int
    model_changed: bool
    at: Place
    cache_life_ms: int = 300_000


class ContextGrowth(Struct, gc=False):
    """The input tokens of one agent's responses. `at` is the peak."""

    first_tokens: int
    peak_tokens: int
    last_tokens: int
    responses: int
    at: Place


class Compaction(Struct, gc=False):
    """History replaced by a summary. `tokens_after` is the input of the agent's next response."""

    trigger: str | None
    tokens_before: int | None
    tokens_after: int | None
    at: Place


class LargeResult(Struct, gc=False):
    """A tool's result that took much of the context, and what the `responses` that carried it paid for it."""

    source: str
    subject: str | None
    tokens: int
    at: Place
    responses: int = 0
    cost_usd: float | None = None


class ContextCost(Struct, gc=False):
    """The cost of responses' input, by what filled it. The split is an estimate.

    `start_usd` is for what each agent's first request held, and `start_tokens` that of the main agent.
    """

    start_usd: float = 0
    results_usd: float = 0
    other_usd: float = 0
    start_tokens: int = 0


class FreshStart(Struct, gc=False):
    """The turn at which a new session would have saved most, by leaving `tokens` of earlier turns behind."""

    turn: int
    tokens: int
    responses: int
    saving_usd: float
    at: Place


class Stall(Struct, gc=False):
    """A failed model request that stopped the main agent, and the time until a model next responded."""

    error_type: str
    line: str | None
    duration_ms: int
    at: Place


class Wait(Struct, gc=False):
    """A long stretch. `kind` is a part of `Time`. A gap is placed at the span after it.

    Where `is_quick_tool`, the tool needs no time itself. Where `is_unattended`, the permission mode or a
    rule let the call run, so it waited for no person.
    """

    kind: Literal["model", "tool", "person", "held", "between_turns", "other"]
    source: str
    subject: str | None
    duration_ms: int
    includes_approval: bool
    unfinished: bool
    at: Place
    is_quick_tool: bool = False
    is_unattended: bool = False


class Reread(Struct, gc=False):
    """A file that one session read three times or more. `repeat_tokens` leaves out the first reading."""

    path: str
    reads: int
    writes: int
    tokens: int
    repeat_tokens: int
    at: Place


class Summary(Struct):
    """Findings and totals, of one session or of all. Each list has what matters most first."""

    failures: list[Failure] = []
    deletions: list[Entry] = []
    cache_rebuilds: list[CacheRebuild] = []
    context: list[ContextGrowth] = []
    compactions: list[Compaction] = []
    large_results: list[LargeResult] = []
    waits: list[Wait] = []
    rereads: list[Reread] = []
    totals: Totals = msgspec.field(default_factory=Totals)
    spend: Spend = msgspec.field(default_factory=Spend)
    time: Time = msgspec.field(default_factory=Time)
    models: dict[str, Spend] = {}
    agents: list[AgentUse] = []
    tools: dict[str, ToolUse] = {}
    ledger_counts: dict[Action, Count] = {}
    touched: list[Touched] = []
    risks: list[RiskyCall] = []
    cost_by_kind: CostByKind = msgspec.field(default_factory=CostByKind)
    turns: list[TurnUse] = []
    changes: list[Change] = []
    context_cost: ContextCost = msgspec.field(default_factory=ContextCost)
    fresh_starts: list[FreshStart] = []
    stalls: list[Stall] = []


class SessionReport(Struct):
    """One session. `at` is its root span, at its start. `outcome` is that of its last turn.

    `title`, and the starts of the first `prompt` and the last `reply`, need `--content conversation`.
    """

    id: str
    trace_id: str
    agent: str
    folder: str | None
    repository: str | None
    branch: str | None
    phase: str
    at: Place
    end: datetime
    summary: Summary
    ledger: Ledger | None = None
    title: str | None = None
    outcome: str | None = None
    prompt: str | None = None
    reply: str | None = None
    project: str | None = None  # the name that a repository's clones and worktrees share


class Report(Struct):
    """The output of `otelbridge report --json`. Sessions are oldest first."""

    version: Literal[1]
    content: Literal["none", "commands", "conversation", "full"]
    skipped_records: int
    unread_inputs: int
    summary: Summary
    recurring_errors: list[RecurringError]
    sessions: list[SessionReport]


# The first of each type's fields that version 1 began without.
_FIRST_ADDED = {
    "Count": "inferred",
    "Touched": "inferred",
    "Spend": "missing_output_tokens",
    "Totals": "risks",
    "Failure": "kind",
    "RiskyCall": "severity",
    "RecurringError": "cost_usd",
    "LargeResult": "responses",
    "CacheRebuild": "cache_life_ms",
    "Wait": "is_quick_tool",
    "Summary": "risks",
    "SessionReport": "title",
}


def schema() -> dict[str, Any]:
    """A field is required if every report of this version has it, also one that an older release wrote."""
    described = msgspec.json.schema(Report)
    for name, definition in described["$defs"].items():
        if name != Entry.__name__:
            fields = list(definition["properties"])
            definition["required"] = (
                fields[: fields.index(_FIRST_ADDED[name])] if name in _FIRST_ADDED else fields
            )
        for field in definition["properties"].values():
            field.pop("default", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **described}


if __name__ == "__main__":
    print(msgspec.json.format(msgspec.json.encode(schema())).decode())

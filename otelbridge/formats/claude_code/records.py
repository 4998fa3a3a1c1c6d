"""The fields of Claude Code's records that events need. The decoder skips the rest."""

from __future__ import annotations

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from otelbridge.formats.loose import Count

# Bookkeeping
PASSED_OVER = frozenset(
    """
    agent-color agent-name agent-setting api-request-blob api-request-resumed api-request-route
    api-request-shape artifact-autoreact-ledger artifact-comment-monitor atis-latch attribution-snapshot
    bridge-session content-replacement continued-in file-history-delta
    file-history-snapshot fork-context-ref frame-link history-suppression last-prompt marble-origami-commit
    marble-origami-snapshot mode pr-link relocated session-owner speculation-accept
    tag task-summary tools-used worktree-state
    """.split()  # noqa: SIM905
)
# These are read, but make no session by themselves.
NO_MESSAGES = frozenset(
    "ai-title attachment cost-state custom-title permission-mode progress queue-operation summary".split()  # noqa: SIM905
)
# What a stream tells the program that drives Claude Code.
PASSED_OVER_IN_STREAMS = frozenset(
    """
    active_goal auth_status control_cancel_request control_request control_response conversation_reset
    keep_alive prompt_suggestion rate_limit_event tool_progress tool_use_summary
    """.split()  # noqa: SIM905
)


class Part(Struct, gc=False):
    text: str | None = None


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: Raw = Raw()
    data: Raw = Raw()  # of redacted reasoning
    server_name: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: str | list[Part] | dict[str, Raw] | None = None
    is_error: bool | None = None


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class OutputDetails(Struct, gc=False):
    thinking_tokens: Count | None = None


class ServerTools(Struct, gc=False):
    web_search_requests: Count | None = None


class Tokens(Struct, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheCreation | None = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerTools | None = None
    speed: Any = None
    inference_geo: Any = None
    iterations: list[Tokens] | None = None
    # Of an iteration
    type: str | None = None
    model: str | None = None


class ModelUsage(Struct, rename="camel", gc=False):
    input_tokens: Count = 0
    output_tokens: Count = 0
    thinking_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    for_an_hour: Count = field(default=0, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: Count = 0
    cost_usd: Annotated[float, Meta(ge=0, le=1e9)] = field(default=0, name="costUSD")
    cost_basis: str = ""  # "unknown" where the cost is that of another model


class StreamEvent(Struct, gc=False):
    type: str = ""
    delta: Any = None
    usage: Tokens | None = None


class Message(Struct, gc=False):
    content: str | list[Block] | None = None
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None


class Outcome(Struct, rename="camel", gc=False):
    """`toolUseResult`. An MCP tool may put anything under these names."""

    status: Any = None
    agent_id: Any = None
    background_task_id: Any = None
    interrupted: Any = None
    return_code_interpretation: Any = None
    stdout: Raw = Raw()
    shell_id: Any = None
    exit_code: Any = None
    task: Any = None
    file: Any = None
    original_file: Any = None
    user_modified: Any = None
    bash_edit_diff: Any = None
    git_operation: Any = None
    duration_ms: Any = None
    duration_seconds: Any = None
    type: Any = None
    structured_patch: Any = None
    total_tool_use_count: Any = None
    usage: Any = None
    search_count: Any = None
    resolved_model: Any = None
    content: Raw = Raw()


class Attachment(Struct, rename="camel", gc=False):
    type: Any = None
    prompt: Any = None
    command_mode: Any = None
    is_meta: Any = None
    origin: Any = None


class Decision(Struct, gc=False):
    decision: Any = None
    source: Any = None
    reason_type: Any = field(default=None, name="reasonType")
    reason_type_streamed: Any = field(default=None, name="reason_type")


class Progress(Struct, rename="camel", gc=False):
    agent_id: Any = None
    message: Raw = Raw()  # one of a sub-agent's records


class Record(Struct, rename="camel", gc=False):
    # The usual fields, in the order in which they are written: the decoder tries the next one first.
    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    cwd: str | None = None
    session_id: Any = None
    version: Any = None
    git_branch: str | None = None
    message: Message | str | None = None
    request_id: str | None = None
    type: str = ""
    data: Progress | str | list[Raw] | float | bool | None = None
    parent_call_id: Any = field(default=None, name="parentToolUseID")
    uuid: str | None = None
    timestamp: Any = None
    tool_use_result: Outcome | str | list[Raw] | float | bool | None = None
    # Rarer ones
    subtype: str | None = None
    id: Any = None
    agent_id: str | None = None
    request_ref: Any = None
    request_session_id: Any = None
    requested_model: Any = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    forked_from: Any = None
    origin: Any = None
    turn_origin: Any = None
    permission_mode: Any = None
    tool_call_ended: Any = None
    tool_denial_kind: Any = None
    permission_decision: Decision | str | None = None
    attachment: Attachment | None = None
    content: Any = None
    error: Any = None
    api_error_type: Any = None
    cause: Any = None
    retry_attempt: Any = None
    retry_in_ms: Any = None
    compact_metadata: Any = None
    tool_use_id: Any = None
    operation: Any = None
    # Titles
    ai_title: Any = None
    custom_title: Any = None
    summary: Any = None
    leaf_uuid: Any = None
    # Totals
    model_usage: dict[str, ModelUsage] | None = None
    start_time: Any = None
    total_duration: Any = None
    has_unknown_model_cost: Any = None
    # In a stream
    session_id_streamed: Any = field(default=None, name="session_id")
    agent_id_streamed: Any = field(default=None, name="agent_id")
    parent_call_id_streamed: Any = field(default=None, name="parent_tool_use_id")
    compact_metadata_streamed: Any = field(default=None, name="compact_metadata")
    tool_use_result_streamed: Outcome | str | list[Raw] | float | bool | None = field(
        default=None, name="tool_use_result"
    )
    tool_result_meta: Any = field(default=None, name="tool_result_meta")
    model_usage_since: dict[str, ModelUsage] | None = field(
        default=None, name="model_usage_since_last_result"
    )
    written_at: Any = field(default=None, name="written_at")
    claude_code_version: Any = field(default=None, name="claude_code_version")
    subagent_type: Any = field(default=None, name="subagent_type")
    task_id: Any = field(default=None, name="task_id")
    is_backgrounded: Any = field(default=None, name="is_backgrounded")
    is_error: Any = field(default=None, name="is_error")
    error_status: Any = field(default=None, name="error_status")
    api_error_status: Any = field(default=None, name="api_error_status")
    retry_delay_ms: Any = field(default=None, name="retry_delay_ms")
    is_synthetic: Any = None
    attempt: Any = None
    model: Any = None
    status: Any = None
    result: Any = None
    usage: Tokens | None = None
    event: StreamEvent | None = None


# For counting: the same records, with what tools returned left as it was written.


class _CountedBlock(Block, gc=False):
    content: Raw = Raw()  # type: ignore[assignment]


class _CountedMessage(Message, gc=False):
    content: str | list[_CountedBlock] | None = None  # type: ignore[assignment]


class _CountedOutcome(Outcome, rename="camel", gc=False):
    file: Raw = Raw()
    original_file: Raw = Raw()
    structured_patch: Raw = Raw()


class CountedRecord(Record, rename="camel", gc=False):
    message: _CountedMessage | str | None = None
    tool_use_result: _CountedOutcome | str | list[Raw] | float | bool | None = None

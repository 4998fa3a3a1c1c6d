"""The fields of a rollout that events need."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from otelbridge.events import Usage
from otelbridge.formats.loose import Count


class Tokens(Struct, frozen=True, gc=False):
    input_tokens: Count = 0
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    output_tokens: Count = 0
    reasoning_output_tokens: Count | None = None

    def usage(self) -> Usage:
        return Usage(
            input=self.input_tokens,
            output=self.output_tokens,
            cache_read=self.cached_input_tokens or 0,
            cache_write=self.cache_write_input_tokens or 0,
            reasoning=self.reasoning_output_tokens or 0,
        )


class TokenInfo(Struct, frozen=True, gc=False):
    total_token_usage: Tokens | None = None
    last_token_usage: Tokens | None = None


class Settings(Struct, gc=False):
    service_tier: Any = None


class Fields(Struct, gc=False):
    """Every kind of payload in one struct. `Any` marks a name whose shape differs between kinds."""

    type: str = ""
    id: str | None = None
    timestamp: Any = None
    # session_meta and turn_context
    cwd: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    model: str | None = None
    git: dict[str, Any] | None = None
    source: Any = None
    forked_from_id: str | None = None
    agent_nickname: str | None = None
    agent_role: str | None = None
    subagent_history_start_ordinal: int | None = None
    history_base: Any = None
    turn_id: str | None = None
    thread_settings: Settings | None = None
    thread_name: Any = None
    approval_policy: Any = None
    # Messages
    role: str | None = None
    content: Any = None
    summary: Any = None
    message: Any = None
    kind: Any = None
    # Tool calls and their ends
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    status: Any = None
    success: bool | None = None
    command: Any = None
    exit_code: int | None = None
    duration: Any = None
    changes: Any = None
    result: Any = None
    aggregated_output: Any = None
    server: Any = None
    tool: Any = None
    # Sub-agents
    event_id: str | None = None
    new_thread_id: str | None = None
    agent_thread_id: str | None = None
    # Usage and failures
    info: TokenInfo | None = None
    usage: Tokens | None = None
    response_id: str | None = None
    reason: Any = None
    error: Any = None
    codex_error_info: Any = None


class Payload(Fields, gc=False):
    item: Fields | None = None


class Line(Payload, gc=False):
    """An envelope, or in the oldest layout a payload by itself."""

    payload: Payload | None = None
    ordinal: int | None = None
    record_type: str | None = None


ENVELOPES = frozenset({"session_meta", "response_item", "event_msg", "turn_context", "compacted"})
STREAMED = ("thread.", "turn.", "item.")

# Known records that say nothing new: most repeat a response item for the user interface.
PASSED_OVER = frozenset(
    {
        "additional_tools",
        "agent_message",
        "agent_reasoning",
        "agent_reasoning_raw_content",
        "agent_reasoning_section_break",
        "apply_patch_approval_request",
        "background_event",
        "collab_agent_interaction_end",
        "collab_close_end",
        "collab_resume_end",
        "collab_waiting_end",
        "compaction",
        "compaction_summary",
        "compaction_trigger",
        "configuration_update",
        "context_compacted",
        "context_compaction",
        "dynamic_tool_call_request",
        "dynamic_tools_updated",
        "exec_approval_request",
        "exec_command_begin",
        "ghost_snapshot",
        "guardian_assessment",
        "image_generation_end",
        "injected_message",
        "inter_agent_communication",
        "inter_agent_communication_metadata",
        "item_started",
        "mcp_tool_call_begin",
        "patch_apply_begin",
        "plan_update",
        "realtime_item",
        "retained_context",
        "security_risk_score",
        "session_configured",
        "thread_goal_updated",
        "thread_rolled_back",
        "turn_diff",
        "undo_completed",
        "view_image_tool_call",
        "warning",
        "web_search_begin",
        "web_search_end",
        "world_state",
    }
)

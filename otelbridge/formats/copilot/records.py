"""The fields of Copilot's events that ours need. Its package has their schema."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from otelbridge.events import Usage
from otelbridge.formats.loose import Count

PASSED_OVER = frozenset(
    """
    assistant.fusion_phase_completed assistant.fusion_phase_failed assistant.reasoning external_tool.requested
    hook.end hook.start human_response.recorded mcp.oauth_recovery_completed permission.assentDetected
    permission.carriedForward permission.contextualAuthorization permission.messageAuthorization
    permission.messageAuthorizationDegraded permission.messageAuthorizationRead session.auto_mode_resolved
    session.autopilot_objective_changed session.binary_asset session.canvas.recorded session.canvas.removed
    session.compaction_start session.completion_receipt session.context_cleared
    session.fusion_change_checkpoint session.fusion_commit_started session.fusion_completed
    session.fusion_handoff session.fusion_resolved session.fusion_route_failed session.handoff session.info
    session.mode_changed session.mode_notice_delivered session.model_deselected session.permission_recovery
    session.plan_changed session.remote_steerable_changed
    session.request_body_compression_disabled session.schedule_cancelled session.schedule_created
    session.schedule_rearmed session.session_limits_changed session.truncation
    session.warning session.workspace_file_changed skill.context_delivered skill.context_delivered_ref
    skill.invoked skill.invoked_ref subagent.configured subagent.deselected subagent.selected system.message
    tool_search.activated
    """.split()  # noqa: SIM905
)


class Tokens(Struct, rename="camel", gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    # Of one request
    model: str | None = None
    api_call_id: str | None = None
    parent_tool_call_id: str | None = None
    provider_type: str | None = None
    finish_reason: str | None = None
    duration: float | None = None
    copilot_usage: Any = None

    def usage(self) -> Usage:
        cached = self.cache_read_tokens or 0, self.cache_write_tokens or 0
        return Usage(
            self.input_tokens or 0, self.output_tokens or 0, *cached, reasoning=self.reasoning_tokens or 0
        )


class ModelMetrics(Struct, rename="camel", gc=False):
    usage: Tokens
    total_nano_aiu: Any = None
    token_details: Any = None


class Request(Struct, rename="camel", gc=False):
    tool_call_id: str = ""
    name: str = ""
    arguments: Any = None
    mcp_server_name: str | None = None


class Data(Struct, rename="camel", gc=False):
    """Every kind's fields in one struct."""

    copilot_version: Any = None
    selected_model: Any = None
    new_model: Any = None
    context: Any = None
    cwd: Any = None
    branch: Any = None
    model_metrics: dict[str, ModelMetrics] | None = None
    total_nano_aiu: Any = None
    shutdown_type: Any = None
    allow_all_permissions: Any = None
    # Messages
    content: Any = None
    source: Any = None
    is_autopilot_continuation: Any = None
    kind: Any = None
    model: Any = None
    message_id: Any = None
    api_call_id: Any = None
    reasoning_text: Any = None
    reasoning_opaque: Any = None
    output_tokens: Count | None = None
    tool_requests: list[Request] | None = None
    usage: Tokens | None = None
    # Tools and sub-agents
    tool_call_id: Any = None
    parent_tool_call_id: Any = None
    tool_name: Any = None
    arguments: Any = None
    mcp_server_name: Any = None
    success: Any = None
    result: Any = None
    error: Any = None
    shell_execution: Any = None
    file_edits: Any = None
    request_id: Any = None
    permission_request: Any = None
    decision_source: Any = None
    agent_name: Any = None
    execution_mode: Any = None
    # Failures and compactions
    error_type: Any = None
    message: Any = None
    trigger: Any = None
    pre_compaction_tokens: Any = None
    compaction_tokens_used: Tokens | None = None


class Record(Struct, rename="camel", gc=False):
    type: str
    data: Data
    id: str = ""
    timestamp: Any = None
    agent_id: str | None = None

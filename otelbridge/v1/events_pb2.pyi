from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SessionEvent(_message.Message):
    __slots__ = ("session_id", "sequence", "time_unix_nano", "agent", "ids", "version", "session_started", "session_described", "session_forked", "session_ended", "turn_started", "wakeup_started", "turn_ended", "interrupted", "context_compacted", "agent_spawned", "agent_started", "agent_handed_off", "agent_ended", "model_responded", "model_failed", "usage_totalled", "tool_called", "tool_returned", "approval_requested", "approval_resolved", "background_ended", "effect_recorded", "process_started", "process_ended", "span_annotated", "text_streamed", "tool_output_streamed", "resync_required", "persistence_failed")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SESSION_STARTED_FIELD_NUMBER: _ClassVar[int]
    SESSION_DESCRIBED_FIELD_NUMBER: _ClassVar[int]
    SESSION_FORKED_FIELD_NUMBER: _ClassVar[int]
    SESSION_ENDED_FIELD_NUMBER: _ClassVar[int]
    TURN_STARTED_FIELD_NUMBER: _ClassVar[int]
    WAKEUP_STARTED_FIELD_NUMBER: _ClassVar[int]
    TURN_ENDED_FIELD_NUMBER: _ClassVar[int]
    INTERRUPTED_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_COMPACTED_FIELD_NUMBER: _ClassVar[int]
    AGENT_SPAWNED_FIELD_NUMBER: _ClassVar[int]
    AGENT_STARTED_FIELD_NUMBER: _ClassVar[int]
    AGENT_HANDED_OFF_FIELD_NUMBER: _ClassVar[int]
    AGENT_ENDED_FIELD_NUMBER: _ClassVar[int]
    MODEL_RESPONDED_FIELD_NUMBER: _ClassVar[int]
    MODEL_FAILED_FIELD_NUMBER: _ClassVar[int]
    USAGE_TOTALLED_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALLED_FIELD_NUMBER: _ClassVar[int]
    TOOL_RETURNED_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_REQUESTED_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_RESOLVED_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_ENDED_FIELD_NUMBER: _ClassVar[int]
    EFFECT_RECORDED_FIELD_NUMBER: _ClassVar[int]
    PROCESS_STARTED_FIELD_NUMBER: _ClassVar[int]
    PROCESS_ENDED_FIELD_NUMBER: _ClassVar[int]
    SPAN_ANNOTATED_FIELD_NUMBER: _ClassVar[int]
    TEXT_STREAMED_FIELD_NUMBER: _ClassVar[int]
    TOOL_OUTPUT_STREAMED_FIELD_NUMBER: _ClassVar[int]
    RESYNC_REQUIRED_FIELD_NUMBER: _ClassVar[int]
    PERSISTENCE_FAILED_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    sequence: int
    time_unix_nano: int
    agent: str
    ids: SuppliedIds
    version: int
    session_started: SessionStarted
    session_described: SessionDescribed
    session_forked: SessionForked
    session_ended: SessionEnded
    turn_started: TurnStarted
    wakeup_started: WakeupStarted
    turn_ended: TurnEnded
    interrupted: Interrupted
    context_compacted: ContextCompacted
    agent_spawned: AgentSpawned
    agent_started: AgentStarted
    agent_handed_off: AgentHandedOff
    agent_ended: AgentEnded
    model_responded: ModelResponded
    model_failed: ModelFailed
    usage_totalled: UsageTotalled
    tool_called: ToolCalled
    tool_returned: ToolReturned
    approval_requested: ApprovalRequested
    approval_resolved: ApprovalResolved
    background_ended: BackgroundEnded
    effect_recorded: EffectRecorded
    process_started: ProcessStarted
    process_ended: ProcessEnded
    span_annotated: SpanAnnotated
    text_streamed: TextStreamed
    tool_output_streamed: ToolOutputStreamed
    resync_required: ResyncRequired
    persistence_failed: PersistenceFailed
    def __init__(self, session_id: _Optional[str] = ..., sequence: _Optional[int] = ..., time_unix_nano: _Optional[int] = ..., agent: _Optional[str] = ..., ids: _Optional[_Union[SuppliedIds, _Mapping]] = ..., version: _Optional[int] = ..., session_started: _Optional[_Union[SessionStarted, _Mapping]] = ..., session_described: _Optional[_Union[SessionDescribed, _Mapping]] = ..., session_forked: _Optional[_Union[SessionForked, _Mapping]] = ..., session_ended: _Optional[_Union[SessionEnded, _Mapping]] = ..., turn_started: _Optional[_Union[TurnStarted, _Mapping]] = ..., wakeup_started: _Optional[_Union[WakeupStarted, _Mapping]] = ..., turn_ended: _Optional[_Union[TurnEnded, _Mapping]] = ..., interrupted: _Optional[_Union[Interrupted, _Mapping]] = ..., context_compacted: _Optional[_Union[ContextCompacted, _Mapping]] = ..., agent_spawned: _Optional[_Union[AgentSpawned, _Mapping]] = ..., agent_started: _Optional[_Union[AgentStarted, _Mapping]] = ..., agent_handed_off: _Optional[_Union[AgentHandedOff, _Mapping]] = ..., agent_ended: _Optional[_Union[AgentEnded, _Mapping]] = ..., model_responded: _Optional[_Union[ModelResponded, _Mapping]] = ..., model_failed: _Optional[_Union[ModelFailed, _Mapping]] = ..., usage_totalled: _Optional[_Union[UsageTotalled, _Mapping]] = ..., tool_called: _Optional[_Union[ToolCalled, _Mapping]] = ..., tool_returned: _Optional[_Union[ToolReturned, _Mapping]] = ..., approval_requested: _Optional[_Union[ApprovalRequested, _Mapping]] = ..., approval_resolved: _Optional[_Union[ApprovalResolved, _Mapping]] = ..., background_ended: _Optional[_Union[BackgroundEnded, _Mapping]] = ..., effect_recorded: _Optional[_Union[EffectRecorded, _Mapping]] = ..., process_started: _Optional[_Union[ProcessStarted, _Mapping]] = ..., process_ended: _Optional[_Union[ProcessEnded, _Mapping]] = ..., span_annotated: _Optional[_Union[SpanAnnotated, _Mapping]] = ..., text_streamed: _Optional[_Union[TextStreamed, _Mapping]] = ..., tool_output_streamed: _Optional[_Union[ToolOutputStreamed, _Mapping]] = ..., resync_required: _Optional[_Union[ResyncRequired, _Mapping]] = ..., persistence_failed: _Optional[_Union[PersistenceFailed, _Mapping]] = ...) -> None: ...

class SuppliedIds(_message.Message):
    __slots__ = ("trace_id", "span_id", "parent_span_id")
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    trace_id: str
    span_id: str
    parent_span_id: str
    def __init__(self, trace_id: _Optional[str] = ..., span_id: _Optional[str] = ..., parent_span_id: _Optional[str] = ...) -> None: ...

class Effect(_message.Message):
    __slots__ = ("action", "target", "digest", "renamed")
    ACTION_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    RENAMED_FIELD_NUMBER: _ClassVar[int]
    action: str
    target: str
    digest: str
    renamed: bool
    def __init__(self, action: _Optional[str] = ..., target: _Optional[str] = ..., digest: _Optional[str] = ..., renamed: _Optional[bool] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("path", "added", "removed", "diff", "old", "new", "kind", "moved_from", "partial")
    PATH_FIELD_NUMBER: _ClassVar[int]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    DIFF_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MOVED_FROM_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    path: str
    added: int
    removed: int
    diff: str
    old: str
    new: str
    kind: str
    moved_from: str
    partial: bool
    def __init__(self, path: _Optional[str] = ..., added: _Optional[int] = ..., removed: _Optional[int] = ..., diff: _Optional[str] = ..., old: _Optional[str] = ..., new: _Optional[str] = ..., kind: _Optional[str] = ..., moved_from: _Optional[str] = ..., partial: _Optional[bool] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning", "web_searches")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    CACHE_READ_FIELD_NUMBER: _ClassVar[int]
    CACHE_WRITE_FIELD_NUMBER: _ClassVar[int]
    CACHE_WRITE_1H_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    WEB_SEARCHES_FIELD_NUMBER: _ClassVar[int]
    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int
    reasoning: int
    web_searches: int
    def __init__(self, input: _Optional[int] = ..., output: _Optional[int] = ..., cache_read: _Optional[int] = ..., cache_write: _Optional[int] = ..., cache_write_1h: _Optional[int] = ..., reasoning: _Optional[int] = ..., web_searches: _Optional[int] = ...) -> None: ...

class ModelTotal(_message.Message):
    __slots__ = ("model", "usage", "cost_usd", "provider")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    COST_USD_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    model: str
    usage: Usage
    cost_usd: float
    provider: str
    def __init__(self, model: _Optional[str] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., cost_usd: _Optional[float] = ..., provider: _Optional[str] = ...) -> None: ...

class Scalar(_message.Message):
    __slots__ = ("string_value", "int_value", "double_value", "bool_value")
    STRING_VALUE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    DOUBLE_VALUE_FIELD_NUMBER: _ClassVar[int]
    BOOL_VALUE_FIELD_NUMBER: _ClassVar[int]
    string_value: str
    int_value: int
    double_value: float
    bool_value: bool
    def __init__(self, string_value: _Optional[str] = ..., int_value: _Optional[int] = ..., double_value: _Optional[float] = ..., bool_value: _Optional[bool] = ...) -> None: ...

class SessionStarted(_message.Message):
    __slots__ = ("agent_name",)
    AGENT_NAME_FIELD_NUMBER: _ClassVar[int]
    agent_name: str
    def __init__(self, agent_name: _Optional[str] = ...) -> None: ...

class SessionDescribed(_message.Message):
    __slots__ = ("agent_version", "provider", "model", "cwd", "branch", "revision", "repository_url", "phase", "attributes", "title", "titled_by_person", "permission_mode")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Scalar
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Scalar, _Mapping]] = ...) -> None: ...
    AGENT_VERSION_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    REPOSITORY_URL_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    TITLED_BY_PERSON_FIELD_NUMBER: _ClassVar[int]
    PERMISSION_MODE_FIELD_NUMBER: _ClassVar[int]
    agent_version: str
    provider: str
    model: str
    cwd: str
    branch: str
    revision: str
    repository_url: str
    phase: str
    attributes: _containers.MessageMap[str, Scalar]
    title: str
    titled_by_person: bool
    permission_mode: str
    def __init__(self, agent_version: _Optional[str] = ..., provider: _Optional[str] = ..., model: _Optional[str] = ..., cwd: _Optional[str] = ..., branch: _Optional[str] = ..., revision: _Optional[str] = ..., repository_url: _Optional[str] = ..., phase: _Optional[str] = ..., attributes: _Optional[_Mapping[str, Scalar]] = ..., title: _Optional[str] = ..., titled_by_person: _Optional[bool] = ..., permission_mode: _Optional[str] = ...) -> None: ...

class SessionForked(_message.Message):
    __slots__ = ("original_id",)
    ORIGINAL_ID_FIELD_NUMBER: _ClassVar[int]
    original_id: str
    def __init__(self, original_id: _Optional[str] = ...) -> None: ...

class SessionEnded(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class TurnStarted(_message.Message):
    __slots__ = ("id", "prompt", "skill", "command")
    ID_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    SKILL_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    id: str
    prompt: str
    skill: str
    command: str
    def __init__(self, id: _Optional[str] = ..., prompt: _Optional[str] = ..., skill: _Optional[str] = ..., command: _Optional[str] = ...) -> None: ...

class WakeupStarted(_message.Message):
    __slots__ = ("id", "cause")
    ID_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    id: str
    cause: str
    def __init__(self, id: _Optional[str] = ..., cause: _Optional[str] = ...) -> None: ...

class TurnEnded(_message.Message):
    __slots__ = ("error_type", "message", "limit")
    ERROR_TYPE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    error_type: str
    message: str
    limit: str
    def __init__(self, error_type: _Optional[str] = ..., message: _Optional[str] = ..., limit: _Optional[str] = ...) -> None: ...

class Interrupted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ContextCompacted(_message.Message):
    __slots__ = ("trigger", "tokens_before")
    TRIGGER_FIELD_NUMBER: _ClassVar[int]
    TOKENS_BEFORE_FIELD_NUMBER: _ClassVar[int]
    trigger: str
    tokens_before: int
    def __init__(self, trigger: _Optional[str] = ..., tokens_before: _Optional[int] = ...) -> None: ...

class AgentSpawned(_message.Message):
    __slots__ = ("call_id", "child", "name", "prompt", "background", "tool_calls")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    CHILD_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALLS_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    child: str
    name: str
    prompt: str
    background: bool
    tool_calls: int
    def __init__(self, call_id: _Optional[str] = ..., child: _Optional[str] = ..., name: _Optional[str] = ..., prompt: _Optional[str] = ..., background: _Optional[bool] = ..., tool_calls: _Optional[int] = ...) -> None: ...

class AgentStarted(_message.Message):
    __slots__ = ("name", "parent", "call_id", "prompt")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    name: str
    parent: str
    call_id: str
    prompt: str
    def __init__(self, name: _Optional[str] = ..., parent: _Optional[str] = ..., call_id: _Optional[str] = ..., prompt: _Optional[str] = ...) -> None: ...

class AgentHandedOff(_message.Message):
    __slots__ = ("to",)
    TO_FIELD_NUMBER: _ClassVar[int]
    to: str
    def __init__(self, to: _Optional[str] = ...) -> None: ...

class AgentEnded(_message.Message):
    __slots__ = ("error_type",)
    ERROR_TYPE_FIELD_NUMBER: _ClassVar[int]
    error_type: str
    def __init__(self, error_type: _Optional[str] = ...) -> None: ...

class ModelResponded(_message.Message):
    __slots__ = ("id", "model", "request_model", "provider", "response_id", "started", "usage", "usage_incomplete", "finish_reason", "text", "reasoning", "reasoning_blocks", "tier", "region", "estimated_output", "consulted", "cost_usd")
    ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_MODEL_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_ID_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    USAGE_INCOMPLETE_FIELD_NUMBER: _ClassVar[int]
    FINISH_REASON_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    REASONING_BLOCKS_FIELD_NUMBER: _ClassVar[int]
    TIER_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    CONSULTED_FIELD_NUMBER: _ClassVar[int]
    COST_USD_FIELD_NUMBER: _ClassVar[int]
    id: str
    model: str
    request_model: str
    provider: str
    response_id: str
    started: int
    usage: Usage
    usage_incomplete: bool
    finish_reason: str
    text: str
    reasoning: str
    reasoning_blocks: int
    tier: str
    region: str
    estimated_output: int
    consulted: bool
    cost_usd: float
    def __init__(self, id: _Optional[str] = ..., model: _Optional[str] = ..., request_model: _Optional[str] = ..., provider: _Optional[str] = ..., response_id: _Optional[str] = ..., started: _Optional[int] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., usage_incomplete: _Optional[bool] = ..., finish_reason: _Optional[str] = ..., text: _Optional[str] = ..., reasoning: _Optional[str] = ..., reasoning_blocks: _Optional[int] = ..., tier: _Optional[str] = ..., region: _Optional[str] = ..., estimated_output: _Optional[int] = ..., consulted: _Optional[bool] = ..., cost_usd: _Optional[float] = ...) -> None: ...

class UsageTotalled(_message.Message):
    __slots__ = ("id", "models", "with_subagents", "since", "tier", "is_remainder")
    ID_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    WITH_SUBAGENTS_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    TIER_FIELD_NUMBER: _ClassVar[int]
    IS_REMAINDER_FIELD_NUMBER: _ClassVar[int]
    id: str
    models: _containers.RepeatedCompositeFieldContainer[ModelTotal]
    with_subagents: bool
    since: int
    tier: str
    is_remainder: bool
    def __init__(self, id: _Optional[str] = ..., models: _Optional[_Iterable[_Union[ModelTotal, _Mapping]]] = ..., with_subagents: _Optional[bool] = ..., since: _Optional[int] = ..., tier: _Optional[str] = ..., is_remainder: _Optional[bool] = ...) -> None: ...

class ModelFailed(_message.Message):
    __slots__ = ("error_type", "message", "attempt", "retry_in_ms")
    ERROR_TYPE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    RETRY_IN_MS_FIELD_NUMBER: _ClassVar[int]
    error_type: str
    message: str
    attempt: int
    retry_in_ms: int
    def __init__(self, error_type: _Optional[str] = ..., message: _Optional[str] = ..., attempt: _Optional[int] = ..., retry_in_ms: _Optional[int] = ...) -> None: ...

class ToolCalled(_message.Message):
    __slots__ = ("id", "name", "touch", "arguments", "command", "cwd", "skill", "mcp_server", "asks_person", "effects", "input_digest", "hosted", "shell")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TOUCH_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    SKILL_FIELD_NUMBER: _ClassVar[int]
    MCP_SERVER_FIELD_NUMBER: _ClassVar[int]
    ASKS_PERSON_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    INPUT_DIGEST_FIELD_NUMBER: _ClassVar[int]
    HOSTED_FIELD_NUMBER: _ClassVar[int]
    SHELL_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    touch: str
    arguments: str
    command: str
    cwd: str
    skill: str
    mcp_server: str
    asks_person: bool
    effects: _containers.RepeatedCompositeFieldContainer[Effect]
    input_digest: str
    hosted: bool
    shell: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., touch: _Optional[str] = ..., arguments: _Optional[str] = ..., command: _Optional[str] = ..., cwd: _Optional[str] = ..., skill: _Optional[str] = ..., mcp_server: _Optional[str] = ..., asks_person: _Optional[bool] = ..., effects: _Optional[_Iterable[_Union[Effect, _Mapping]]] = ..., input_digest: _Optional[str] = ..., hosted: _Optional[bool] = ..., shell: _Optional[str] = ...) -> None: ...

class ToolReturned(_message.Message):
    __slots__ = ("id", "output", "error_type", "exit_code", "effects", "background_id", "run_ms", "output_digest", "output_tokens", "error_fingerprint", "lists_all_changes", "commits", "pull_requests", "changes")
    ID_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    ERROR_TYPE_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_MS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_DIGEST_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    LISTS_ALL_CHANGES_FIELD_NUMBER: _ClassVar[int]
    COMMITS_FIELD_NUMBER: _ClassVar[int]
    PULL_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    id: str
    output: str
    error_type: str
    exit_code: int
    effects: _containers.RepeatedCompositeFieldContainer[Effect]
    background_id: str
    run_ms: int
    output_digest: str
    output_tokens: int
    error_fingerprint: str
    lists_all_changes: bool
    commits: _containers.RepeatedScalarFieldContainer[str]
    pull_requests: _containers.RepeatedScalarFieldContainer[str]
    changes: _containers.RepeatedCompositeFieldContainer[Change]
    def __init__(self, id: _Optional[str] = ..., output: _Optional[str] = ..., error_type: _Optional[str] = ..., exit_code: _Optional[int] = ..., effects: _Optional[_Iterable[_Union[Effect, _Mapping]]] = ..., background_id: _Optional[str] = ..., run_ms: _Optional[int] = ..., output_digest: _Optional[str] = ..., output_tokens: _Optional[int] = ..., error_fingerprint: _Optional[str] = ..., lists_all_changes: _Optional[bool] = ..., commits: _Optional[_Iterable[str]] = ..., pull_requests: _Optional[_Iterable[str]] = ..., changes: _Optional[_Iterable[_Union[Change, _Mapping]]] = ...) -> None: ...

class ApprovalRequested(_message.Message):
    __slots__ = ("call_id",)
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    def __init__(self, call_id: _Optional[str] = ...) -> None: ...

class ApprovalResolved(_message.Message):
    __slots__ = ("call_id", "approved", "by")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    APPROVED_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    approved: bool
    by: str
    def __init__(self, call_id: _Optional[str] = ..., approved: _Optional[bool] = ..., by: _Optional[str] = ...) -> None: ...

class BackgroundEnded(_message.Message):
    __slots__ = ("background_id", "exit_code", "call_id")
    BACKGROUND_ID_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    background_id: str
    exit_code: int
    call_id: str
    def __init__(self, background_id: _Optional[str] = ..., exit_code: _Optional[int] = ..., call_id: _Optional[str] = ...) -> None: ...

class EffectRecorded(_message.Message):
    __slots__ = ("effect", "call_id", "evidence", "is_pattern")
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    IS_PATTERN_FIELD_NUMBER: _ClassVar[int]
    effect: Effect
    call_id: str
    evidence: str
    is_pattern: bool
    def __init__(self, effect: _Optional[_Union[Effect, _Mapping]] = ..., call_id: _Optional[str] = ..., evidence: _Optional[str] = ..., is_pattern: _Optional[bool] = ...) -> None: ...

class StatedRisk(_message.Message):
    __slots__ = ("name", "target", "is_high", "secret")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    IS_HIGH_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    name: str
    target: str
    is_high: bool
    secret: str
    def __init__(self, name: _Optional[str] = ..., target: _Optional[str] = ..., is_high: _Optional[bool] = ..., secret: _Optional[str] = ...) -> None: ...

class SpanAnnotated(_message.Message):
    __slots__ = ("kind", "id", "attributes", "risks")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Scalar
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Scalar, _Mapping]] = ...) -> None: ...
    KIND_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    RISKS_FIELD_NUMBER: _ClassVar[int]
    kind: str
    id: str
    attributes: _containers.MessageMap[str, Scalar]
    risks: _containers.RepeatedCompositeFieldContainer[StatedRisk]
    def __init__(self, kind: _Optional[str] = ..., id: _Optional[str] = ..., attributes: _Optional[_Mapping[str, Scalar]] = ..., risks: _Optional[_Iterable[_Union[StatedRisk, _Mapping]]] = ...) -> None: ...

class ProcessStarted(_message.Message):
    __slots__ = ("id", "name", "command", "pid")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    command: str
    pid: int
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., command: _Optional[str] = ..., pid: _Optional[int] = ...) -> None: ...

class ProcessEnded(_message.Message):
    __slots__ = ("id", "name", "command", "exit_code", "duration_ms", "shell")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    DURATION_MS_FIELD_NUMBER: _ClassVar[int]
    SHELL_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    command: str
    exit_code: int
    duration_ms: int
    shell: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., command: _Optional[str] = ..., exit_code: _Optional[int] = ..., duration_ms: _Optional[int] = ..., shell: _Optional[str] = ...) -> None: ...

class TextStreamed(_message.Message):
    __slots__ = ("text", "is_reasoning")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    IS_REASONING_FIELD_NUMBER: _ClassVar[int]
    text: str
    is_reasoning: bool
    def __init__(self, text: _Optional[str] = ..., is_reasoning: _Optional[bool] = ...) -> None: ...

class ToolOutputStreamed(_message.Message):
    __slots__ = ("call_id", "text")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    text: str
    def __init__(self, call_id: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class ResyncRequired(_message.Message):
    __slots__ = ("after_sequence",)
    AFTER_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    after_sequence: int
    def __init__(self, after_sequence: _Optional[int] = ...) -> None: ...

class PersistenceFailed(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

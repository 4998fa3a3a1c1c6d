"""A span's facts under their exported names. docs/catalog.md says what each one means.

Jaeger searches scalars and not arrays, so each effect and risk is also a span event.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from otelbridge import events as ev
from otelbridge.effects.paths import base_name
from otelbridge.effects.risks import RISKS, Risk
from otelbridge.spans.facts import HIDDEN_PATH, Facts, Kind, Moment, SessionFacts, SideEffect
from otelbridge.spans.messages import MESSAGES_LIMIT, input_messages, output_messages
from otelbridge.spans.totals import Totals

Value = str | int | float | bool | tuple[str, ...]
Attributes = dict[str, Value]


class SpanEvent(Struct, gc=False):
    name: str
    time: int
    attributes: Attributes


# Those that metrics, logs, links and the SDK's processors use too.
KIND, SESSION_ID, RELATION = "otelbridge.kind", "gen_ai.conversation.id", "otelbridge.link.relation"
OPERATION, AGENT, PROVIDER = "gen_ai.operation.name", "gen_ai.agent.name", "gen_ai.provider.name"
REQUEST_MODEL, MODEL = "gen_ai.request.model", "gen_ai.response.model"
TOOL, CALL_ID, PROGRAM = "gen_ai.tool.name", "gen_ai.tool.call.id", "process.executable.name"
ERROR_TYPE, ERROR_LINE, UNFINISHED = "error.type", "otelbridge.error.line", "otelbridge.unfinished"
RISK, RISK_TARGET, SEVERITY = "otelbridge.risk", "otelbridge.risk.target", "otelbridge.risk.severity"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
REPOSITORY, PERSON = "vcs.repository.name", "user.name"
_EVIDENCE, _RESULT_TOKENS = "otelbridge.effects.evidence", "otelbridge.result.tokens"

OPERATIONS: dict[Kind, str] = {
    "turn": "invoke_agent",
    "wakeup": "invoke_agent",
    "agent": "invoke_agent",
    "model": "chat",
    "overhead": "chat",
    "tool": "execute_tool",
}
# By field. A source may state these under their exported names, for a session and in an annotation.
STATED_OF_SESSION = {
    "version": "gen_ai.agent.version",
    "model": "otelbridge.session.model",
    "repository": REPOSITORY,
    "repository_url": "vcs.repository.url.full",
    "branch": "vcs.ref.head.name",
    "revision": "vcs.ref.head.revision",
}
ANNOTATED = {
    "agent_name": AGENT,
    "program": PROGRAM,
    "error_type": ERROR_TYPE,
    "error": ERROR_LINE,
    "attempted": "otelbridge.file.attempted",
    "fingerprint": "otelbridge.error.fingerprint",
    "effects_dropped": "otelbridge.effects.dropped",
    "effects_incomplete": "otelbridge.effects.incomplete",
}
_OF_SESSION = STATED_OF_SESSION | {
    "phase": "otelbridge.session.phase",
    "outcome": "otelbridge.session.outcome",
    "project": "otelbridge.project",
    "permission_mode": "otelbridge.session.permission_mode",
    "title": "otelbridge.session.title",
    "folder": "process.working_directory",
    "repository_key": "otelbridge.repository.key",
    "forked_from": "otelbridge.session.forked_from",
    "end_reason": "otelbridge.session.end_reason",
    "original_start": "otelbridge.original_start",
    "part": "otelbridge.session.part",
    "is_stale": "otelbridge.session.stale",
    "dropped_spans": "otelbridge.spans.dropped",
    "observer": "otelbridge.observer",
    "observer_failure": "otelbridge.observer.failure",
    "unattributed": "otelbridge.effects.unattributed",
    "observations_dropped": "otelbridge.observer.dropped",
}
# An action's array, and its event.
_EFFECTS: dict[ev.Action, tuple[str, str]] = {
    "read": ("otelbridge.files.read", "otelbridge.file.read"),
    "written": ("otelbridge.files.written", "otelbridge.file.written"),
    "deleted": ("otelbridge.files.deleted", "otelbridge.file.deleted"),
    "port": ("otelbridge.ports.opened", "otelbridge.port.opened"),
    "connection": ("otelbridge.network.connections", "otelbridge.network.connection"),
    "process": ("otelbridge.processes", "otelbridge.process.started"),
}
_MOST_INFERRED = 200


def attributes_of(span: Facts, kind: Kind, error: str | None, value_limit: int | None) -> Attributes:
    found: Attributes = {KIND: kind}
    if span.session_id:
        found[SESSION_ID] = span.session_id
    if kind in OPERATIONS:
        found[OPERATION] = OPERATIONS[kind]
    if span.agent_name:
        found[AGENT] = span.agent_name
    if span.provider:
        found[PROVIDER] = span.provider
    if span.skill:
        found["gen_ai.skill.name"] = span.skill
    if kind == "model" or kind == "overhead":
        _add_response(found, span)
    elif kind == "tool" or kind == "process":
        _add_call(found, span, kind)
    else:
        _add_scope(found, span)
    if span.effects or span.effects_incomplete or span.effects_dropped:
        _add_effects(found, span, kind)
    if (span.prompt or span.inputs or span.reply or span.reasoning or span.requests) and kind != "session":
        limit = MESSAGES_LIMIT if value_limit is None else min(value_limit, MESSAGES_LIMIT)
        if span.prompt or span.inputs:
            found["gen_ai.input.messages"] = input_messages(span, limit)
        if span.reply or span.reasoning or span.requests:
            found["gen_ai.output.messages"] = output_messages(span, limit)
    if span.risks:
        found[SEVERITY] = severity(span.risks)
        names = {risk.name for risk in span.risks}
        found["otelbridge.risks"] = tuple(name for name in RISKS if name in names)
    if span.error_type or span.fingerprint or error:
        found |= _present(
            {
                ERROR_TYPE: span.error_type,
                ERROR_LINE: error or "",
                "otelbridge.error.evidence": span.error_evidence,
                "otelbridge.error.fingerprint": span.fingerprint,
            }
        )
    if span.estimated or span.outlives_parent or span.unfinished or span.timed_out or span.unused_ids:
        ids = span.unused_ids or ev.SuppliedIds()
        found |= _present(
            {
                "otelbridge.time.estimated": span.estimated,
                "otelbridge.outlives_parent": span.outlives_parent,
                UNFINISHED: span.unfinished,
                "otelbridge.timed_out": span.timed_out,
                "otelbridge.source.trace_id": ids.trace_id,
                "otelbridge.source.span_id": ids.span_id,
                "otelbridge.source.parent_span_id": ids.parent_span_id,
            }
        )
    return found


def severity(risks: Iterable[Risk]) -> str:
    return "high" if any(risk.is_high for risk in risks) else "low"


def _present(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value}


def _add_scope(found: Attributes, span: Facts) -> None:
    if span.index:
        found["otelbridge.turn.index"] = span.index
    if span.slash_command:
        found["otelbridge.turn.command"] = span.slash_command
    if span.cause:
        found["otelbridge.wakeup.cause"] = span.cause
    if span.agent_id:
        found["otelbridge.agent.instance_id"] = span.agent_id
    if span.totals:
        _add_totals(found, span.totals)
    if span.session:
        _add_session(found, span.session, span.totals or Totals())
        found["otelbridge.session.short_id"] = span.short_id


def _add_totals(found: Attributes, totals: Totals) -> None:
    found["otelbridge.total.model_calls"] = totals.model_calls
    found["otelbridge.total.tool_calls"] = totals.tool_calls
    found["otelbridge.total.tool_errors"] = totals.tool_errors
    found["otelbridge.total.agents"] = totals.agents
    found["otelbridge.total.input_tokens"] = totals.input_tokens
    found["otelbridge.total.output_tokens"] = totals.output_tokens
    found["otelbridge.total.cache_read_tokens"] = totals.cache_read_tokens
    found["otelbridge.total.cache_write_tokens"] = totals.cache_write_tokens
    if (cost := totals.cost) is not None:
        found["otelbridge.total.cost.usd"] = cost
    if (likely := totals.likely_cost) is not None:
        found["otelbridge.total.cost.estimated_usd"] = likely
    if totals.lines_added or totals.lines_removed:
        found["otelbridge.total.lines.added"] = totals.lines_added
        found["otelbridge.total.lines.removed"] = totals.lines_removed
    if totals.commits:
        found["otelbridge.total.commits"] = totals.commits
    if totals.missing_agents:
        found["otelbridge.total.missing_agents"] = totals.missing_agents
    if totals.overhead_picodollars:
        found["otelbridge.total.overhead_cost.usd"] = totals.overhead_picodollars / 1e12
    if totals.unpriced_calls:
        found["otelbridge.total.unpriced_calls"] = totals.unpriced_calls
    if totals.incomplete_calls > 0:
        found["otelbridge.total.incomplete_calls"] = totals.incomplete_calls
    if totals.missing_output > 0:
        found["otelbridge.total.estimated_output_tokens"] = totals.output_tokens + totals.missing_output


def _add_session(found: Attributes, session: SessionFacts, totals: Totals) -> None:
    found |= _present({name: getattr(session, field) for field, name in _OF_SESSION.items()})
    found["otelbridge.total.turns"] = totals.turns
    found["otelbridge.reasoning.thinking_blocks"] = totals.thinking_blocks
    found["otelbridge.reasoning.thinking_nonempty"] = totals.thinking_nonempty
    found["otelbridge.reasoning.edits"] = totals.edits
    found["otelbridge.reasoning.edits_with_text"] = totals.edits_with_text


def _add_response(found: Attributes, span: Facts) -> None:
    if span.request_model:
        found[REQUEST_MODEL] = span.request_model
    if span.model:
        found[MODEL] = span.model
    if span.response_id:
        found["gen_ai.response.id"] = span.response_id
    if span.finish_reason:
        found["gen_ai.response.finish_reasons"] = (span.finish_reason,)
    if span.usage:
        _add_usage(found, span.usage, span.usage_elsewhere)
    if span.cost is not None:
        found["otelbridge.cost.usd"] = span.cost
    if span.cost_by_agent:
        found["otelbridge.cost.source"] = "agent"
    if span.likely_cost is not None:
        found["otelbridge.cost.estimated_usd"] = span.likely_cost
    if span.usage_elsewhere:
        found["otelbridge.usage.elsewhere"] = True
    if span.usage_incomplete:
        found["otelbridge.usage.incomplete"] = True
    if span.estimated_output:
        found["otelbridge.usage.estimated_output_tokens"] = span.estimated_output
    if span.is_late:
        found["otelbridge.usage.late"] = True
    if span.consulted:
        found["otelbridge.model.consulted"] = True
    if span.tier:
        found["otelbridge.price.tier"] = span.tier
    if span.region:
        found["otelbridge.price.region"] = span.region
    if span.prices:
        found["otelbridge.overhead.prices"] = span.prices
    if span.completes:
        found["otelbridge.overhead.completes"] = span.completes


def _add_usage(found: Attributes, usage: ev.Usage, is_elsewhere: bool) -> None:
    if is_elsewhere:  # a backend must not count it twice
        found["otelbridge.usage.input_tokens"] = usage.input
        found["otelbridge.usage.output_tokens"] = usage.output
        found["otelbridge.usage.cache_read.input_tokens"] = usage.cache_read
        found["otelbridge.usage.cache_write.input_tokens"] = usage.cache_write
    else:
        found[INPUT_TOKENS] = usage.input
        found["gen_ai.usage.output_tokens"] = usage.output
        found["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read
        found["gen_ai.usage.cache_write.input_tokens"] = usage.cache_write
        if usage.cache_write:  # the conventions' earlier name, and the only one that Phoenix prices
            found["gen_ai.usage.cache_creation.input_tokens"] = usage.cache_write
        if usage.reasoning:
            found["gen_ai.usage.reasoning.output_tokens"] = usage.reasoning
    if usage.cache_write_1h:
        found["otelbridge.usage.cache_write_1h.input_tokens"] = usage.cache_write_1h
    if usage.web_searches:
        found["otelbridge.usage.web_searches"] = usage.web_searches


def _add_call(found: Attributes, span: Facts, kind: Kind) -> None:
    if kind == "tool":
        found[TOOL] = span.tool
    if span.touch:
        found[CALL_ID] = span.call_id
        found["otelbridge.touch"] = span.touch
        # In the conventions' terms, the client runs a function and the provider an extension.
        found["gen_ai.tool.type"] = "extension" if span.hosted else "function"
    if span.mcp_server:
        found["mcp.method.name"] = "tools/call"
        found["otelbridge.mcp.server"] = span.mcp_server
    if span.program:
        found[PROGRAM] = span.program
    if span.command:
        found["otelbridge.command"] = span.command
    if span.pid:
        found["process.pid"] = span.pid
    if span.observer:
        found["otelbridge.observer"] = span.observer
        if span.folded:
            found["otelbridge.files.folded"] = tuple(
                f"{it.count} {it.action} in {it.folder}" for it in span.folded
            )
        if span.processes_dropped:
            found["otelbridge.processes.dropped"] = span.processes_dropped
    if span.background_id:
        found["otelbridge.background.id"] = span.background_id
    if span.exit_code is not None:
        if span.background_id and kind == "process":  # the call that learnt of its end may have it too
            found["otelbridge.background.exit_code"] = span.exit_code
        else:
            found["process.exit.code"] = span.exit_code
    if span.input_digest:
        found["otelbridge.tool.input.digest"] = span.input_digest
    if span.output_digest:
        found["otelbridge.tool.output.digest"] = span.output_digest
    if span.result_tokens is not None:
        found[_RESULT_TOKENS] = span.result_tokens
    if span.run_ms is not None:
        found["otelbridge.tool.run_ms"] = span.run_ms
    if span.person_ms is not None:
        found["otelbridge.wait.person_ms"] = span.person_ms
    if span.approved is not None:
        found["otelbridge.approved"] = span.approved
    if span.decided_by:
        found["otelbridge.decided_by"] = span.decided_by
    if span.attempted:
        found["otelbridge.file.attempted"] = span.attempted
    if span.agent_missing:
        found["otelbridge.agent.missing"] = True
    if span.changes:
        found["otelbridge.lines.added"] = span.lines_added
        found["otelbridge.lines.removed"] = span.lines_removed
        if any(change.partial for change in span.changes):
            found["otelbridge.lines.incomplete"] = True
    if span.vcs_changes:
        found |= _present(
            {
                "otelbridge.commits": span.vcs_targets("commit"),
                "otelbridge.pull_requests": span.vcs_targets("pull_request"),
            }
        )
    if span.arguments:
        found["gen_ai.tool.call.arguments"] = span.arguments
    if span.result:
        found["gen_ai.tool.call.result"] = span.result


def _add_effects(found: Attributes, span: Facts, kind: Kind) -> None:
    effects, counts = span.effects, span.file_counts
    arrays: dict[str, dict[str, None]] = {}
    inferred = []
    for effect in effects:
        array = _EFFECTS[effect.action][0]
        if counts and effect.action in counts:
            found[f"{array}_count"] = counts[effect.action]
        else:
            arrays.setdefault(f"{array}_patterns" if effect.is_pattern else array, {})[effect.target] = None
        if effect.evidence == "inferred":
            inferred.append(effect.target)
    for array, targets in arrays.items():
        found[array] = tuple(targets)
    if effects:
        found[_EVIDENCE] = "inferred" if inferred else effects[-1].evidence
    if 0 < len(inferred) < len(effects) and kind == "tool" and counts is None:
        found["otelbridge.effects.inferred"] = tuple(dict.fromkeys(inferred[:_MOST_INFERRED]))
    if span.effects_incomplete:
        found["otelbridge.effects.incomplete"] = True
    if span.effects_dropped:
        found["otelbridge.effects.dropped"] = span.effects_dropped


def events_of(span: Facts, start: int) -> list[SpanEvent]:
    events = conduct_events(span, start) if span.effects or span.risks or span.vcs_changes else []
    return [*map(moment_event, span.moments), *events] if span.moments else events


def conduct_events(span: Facts, start: int) -> list[SpanEvent]:
    """An event for each commit, pull request, effect and risk."""
    events = []
    for change in span.vcs_changes:
        name = f"otelbridge.{change.kind}"
        events.append(SpanEvent(name, change.time, {name: change.target, _EVIDENCE: change.evidence}))
    for effect in span.effects:
        events.append(_effect_event(effect, span.project_folder))
    for risk in span.risks:
        events.append(_risk_event(risk, start))
    return events


def _effect_event(effect: SideEffect, project: str) -> SpanEvent:
    action, target = effect.action, effect.target
    name = _EFFECTS[action][1]
    details: Attributes
    if action == "process":
        details = {PROGRAM: target}
    elif action == "port" or action == "connection":
        details = {name: target} | _address(action, target)
    elif target == HIDDEN_PATH:
        details = {}
    else:
        details = {name: target, "file.name": base_name(target)}
        if project and target.startswith(project) and target[len(project) : len(project) + 1] in ("/", "\\"):
            details["otelbridge.file.relative_path"] = target[len(project) + 1 :].replace("\\", "/")
    details[_EVIDENCE] = effect.evidence
    if effect.is_renamed:
        details["otelbridge.file.is_renamed"] = True
    if effect.is_pattern:
        details["otelbridge.file.is_pattern"] = True
    if effect.digest:
        details["otelbridge.file.digest"] = effect.digest
    if effect.tokens is not None:
        details[_RESULT_TOKENS] = effect.tokens
    return SpanEvent(name, effect.time, details)


def _address(action: ev.Action, target: str) -> Attributes:
    details: Attributes = {}
    if action == "port":
        port, _, transport = target.partition("/")
        if transport:
            details["network.transport"] = transport
    else:
        host, _, port = target.rpartition(":")
        if not port.isdecimal() or (":" in host and not host.endswith("]")):
            host, port = target, ""
        details["server.address"] = host.strip("[]")
    if port.isdecimal() and len(port) <= 5:
        details["server.port"] = int(port)
    return details


def _risk_event(risk: Risk, time: int) -> SpanEvent:
    details: Attributes = {
        RISK: risk.name,
        RISK_TARGET: risk.target,
        SEVERITY: severity([risk]),
        "otelbridge.risk.secret": risk.secret,
    }
    return SpanEvent(RISK, time, _present(details))


def moment_event(moment: Moment) -> SpanEvent:
    details: Attributes
    match moment:
        case ev.ModelFailed():
            name = "otelbridge.model.failed"
            details = {
                ERROR_TYPE: moment.error_type,
                ERROR_LINE: moment.message,
                "otelbridge.retry.attempt": moment.attempt,
                "otelbridge.retry.in_ms": moment.retry_in_ms,
            }
        case ev.ContextCompacted():
            name = "otelbridge.compaction"
            details = {
                "otelbridge.compaction.trigger": moment.trigger,
                "otelbridge.compaction.tokens_before": moment.tokens_before,
            }
        case ev.AgentHandedOff():
            name, details = "otelbridge.handoff", {"otelbridge.handoff.to": moment.to}
        case ev.Interrupted():
            name, details = "otelbridge.interrupt", {}
    return SpanEvent(name, moment.time, _present(details))

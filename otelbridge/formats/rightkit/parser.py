"""RightKit's durable events to ours."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec

from otelbridge import events as ev
from otelbridge.formats.base import (
    BadRecord,
    Context,
    Json,
    Parser,
    parse_time,
)
from otelbridge.formats.loose import as_int, as_list, as_object, as_text, first_text
from otelbridge.formats.rightkit.records import LIVE, SESSION_ROW, child_of, session_of, unwrapped
from otelbridge.formats.usual_tools import usual_call
from otelbridge.usage import growth

# The account and roster reports sum what other events have already given.
_PASSED_OVER = frozenset(
    """
    accountRateLimited accountUsageReported agentQueryIssued agentQueryResponded agentRosterUpdated
    artifactLineageUpdated budgetExceeded dispatchDecided goalProgressUpdated mcpElicitationRequested
    modelRouteDecision orchestrationObservationRecorded overloaded planPresented promptCacheBreak
    runGovernanceRejected selfReviewProposalReceived sessionCompactionStarted sessionContextFolded
    taskArtifactUpdated taskGraphUpdated taskStatusUpdated
    toolApprovalReviewed userQuestionAnswered userQuestionAsked verificationFinished
    """.split()  # noqa: SIM905
)
_EXIT_CODE = re.compile(r"(?:\[status: [^\n]*\]\n)?\[exit (-?\d{1,10})\]\n?")
_BACKGROUND = re.compile(r"Started background shell '([^']{1,200})'")
_DENIALS = (
    "Permission denied: ",
    "Tool requires approval",
    "Blocked by destructive guard",
    "Blocked shell command",
)


class RightKitParser(Parser):
    decoder = msgspec.json.Decoder(Json)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._seen: set[int] = set()
        self._begun = self._in_turn = False
        self._turns = self._responses = 0
        self._parts: set[str] = set()  # of the latest response: its message, its usage, and results after it
        self._spawning: list[str] = []
        self._total = self._given_total = ev.Usage()

    def read(self, record: Json) -> Iterator[ev.Event]:
        event = unwrapped(record)
        kind, agent = as_text(event.get("$kind")), self.agent
        if kind in LIVE or session_of(event) not in ("", self.context.header.id):
            return
        if sequence := as_int(event.get("seq")):
            if sequence in self._seen:
                return
            self._seen.add(sequence)
        time = parse_time(event.get("createdAt"))
        if not self._begun and kind != SESSION_ROW:
            self._begun = True
            yield ev.AgentStarted(time=time, agent=agent) if agent else ev.SessionStarted(time=time)
        if event.get("oversizedPayloadSpilled"):
            raise BadRecord(f"a {kind[:40]} event that RightKit found too large to keep")
        if kind not in _PASSED_OVER:
            yield from self._events(kind, event, time, agent)

    def _events(self, kind: str, event: Json, time: int, agent: str) -> Iterator[ev.Event]:
        match kind:
            case "$session" | "providerRouteUpdated":
                provider, model, cwd = (as_text(event.get(name)) for name in ("provider", "model", "cwd"))
                yield ev.SessionDescribed(agent=agent, provider=provider, model=model, cwd=cwd)
            case "sessionStarted" | "sessionTitleUpdated":
                yield ev.SessionDescribed(agent=agent, title=as_text(event.get("title")))
            case "usageUpdated":
                counts = "promptTokens", "completionTokens", "cacheReadTokens", "cacheCreationTokens"
                self._total = ev.Usage(*(max(as_int(event.get(key)) or 0, 0) for key in counts))
            case "userMessageSubmitted" | "humanSteeringInjected":
                self._turns, self._in_turn, self._parts = self._turns + 1, True, set()
                prompt = first_text(event, "text", "contentPreview")
                yield ev.TurnStarted(time=time, agent=agent, id=str(self._turns), prompt=prompt)
            case "assistantMessageCompleted":
                message = as_object(event.get("message"))
                text, reasoning = as_text(message.get("content")), as_text(message.get("reasoningContent"))
                yield from self._response(
                    "message", ev.ModelResponded(id="", time=time, text=text, reasoning=reasoning)
                )
                for call in as_list(message.get("toolCalls")):
                    yield self._call(as_object(call), time)
            case "turnUsage":
                keys = (
                    "inputTokens",
                    "outputTokens",
                    "cachedInputTokens",
                    "cacheCreationTokens",
                    "",
                    "reasoningTokens",
                )
                usage = ev.Usage(*(max(as_int(event.get(key)) or 0, 0) for key in keys))
                yield from self._response("usage", ev.ModelResponded(id="", time=time, usage=usage))
            case "toolCallStarted" | "toolApprovalRequested":
                yield (call := self._call(as_object(event.get("call")), time))
                if kind == "toolApprovalRequested":
                    yield ev.ApprovalRequested(time=time, agent=agent, call_id=call.id)
            case "credentialRequested":
                yield ev.ApprovalRequested(time=time, agent=agent, call_id=as_text(event.get("toolCallId")))
            case "toolApprovalResolved" | "credentialResolved":
                call_id, approved = as_text(event.get("toolCallId")), event.get("approved") is not False
                yield ev.ApprovalResolved(time=time, agent=agent, call_id=call_id, approved=approved)
                if not approved:
                    yield self._result({"toolCallId": call_id}, time, "denied")
            case "toolResultAdded":
                yield self._result(as_object(event.get("result")), time)
            case "subAgentSpawned":
                call_id, child = self._spawning.pop(0) if self._spawning else "", child_of(event)
                yield ev.AgentSpawned(
                    agent=agent, call_id=call_id, child=child, name=as_text(event.get("role"))
                )
            case "subAgentCompleted" | "subAgentCancelled":
                failed = (
                    "cancelled"
                    if kind == "subAgentCancelled"
                    else "agent_failed" * (event.get("success") is False)
                )
                yield ev.AgentEnded(agent=as_text(event.get("subSessionId")), error_type=failed)
            case "sessionTurnFinished" | "runInterrupted" | "runFailed":
                self._in_turn = False
                yield from self._totalled(time)
                if kind == "runInterrupted":
                    yield ev.Interrupted(time=time, agent=agent)
                failed = (as_text(event.get("kind")) or "run_failed") if kind == "runFailed" else ""
                limit: ev.Limit = "budget" if "budget" in failed.lower() else ""
                yield ev.TurnEnded(
                    time=time,
                    agent=agent,
                    error_type=failed,
                    message=as_text(event.get("error")),
                    limit=limit,
                )
            case _:
                yield _aside(kind, event, time, agent)

    def _totalled(self, time: int) -> Iterator[ev.Event]:
        """Without the session's first event, the total may hold work that is not in these records."""
        grown, self._given_total = growth(self._given_total, self._total), self._total
        if grown != ev.Usage() and 1 in self._seen and not self.agent:
            models = (ev.ModelTotal(usage=grown),)
            yield ev.UsageTotalled(time=time, id=str(self._total.input), models=models, with_subagents=True)

    def _response(self, part: str, response: ev.ModelResponded) -> Iterator[ev.Event]:
        """A response's message and usage are two events, in either order, that do not name each other."""
        if not self._parts or part in self._parts or (part == "message" and "result" in self._parts):
            self._responses, self._parts = self._responses + 1, set()
            if not self._in_turn and not self.agent:
                self._in_turn = True
                yield ev.WakeupStarted(time=response.time, id=f"response {self._responses}")
        elif "result" in self._parts or not self._in_turn:
            response.time = 0  # logged late, so it says nothing of when the response ended
        self._parts.add(part)
        response.id, response.agent = str(self._responses), self.agent
        yield response

    def _call(self, call: Json, time: int) -> ev.ToolCalled:
        call_id, name = as_text(call.get("id")), as_text(call.get("name"))
        if not call_id:
            raise BadRecord("a tool call with no id")
        if name.startswith("spawn") and call_id not in self._spawning:
            self._spawning.append(call_id)
        return usual_call(call_id, name, call.get("argumentsJson"), time=time, agent=self.agent)

    def _result(self, message: Json, time: int, error_type: str = "") -> ev.ToolReturned:
        call_id, output = as_text(message.get("toolCallId")), as_text(message.get("summary"))
        result = ev.ToolReturned(
            time=time, agent=self.agent, id=call_id, output=output, error_type=error_type
        )
        if self._parts:
            self._parts.add("result")
        if call_id in self._spawning:
            self._spawning.remove(call_id)
        if message.get("isError") and (code := _EXIT_CODE.match(output)) and int(code[1]):
            result.exit_code, result.output = int(code[1]), output[code.end() :]
        elif message.get("isError"):
            result.error_type = "denied" if output.startswith(_DENIALS) else "tool_error"
        elif background := _BACKGROUND.match(output):
            result.background_id = background[1]
        return result


def _aside(kind: str, event: Json, time: int, agent: str) -> ev.Event:
    """The events that need nothing from those before them."""

    def number(key: str) -> int:
        return max(as_int(event.get(key)) or 0, 0)

    match kind:
        case "providerRetrying":
            reason = as_text(event.get("reason"))
            return ev.ModelFailed(
                time=time,
                agent=agent,
                message=reason,
                attempt=number("attempt"),
                retry_in_ms=number("delayMs"),
            )
        case "sessionCompacted":
            tier = as_text(event.get("tier"))
            return ev.ContextCompacted(
                time=time, agent=agent, trigger=tier, tokens_before=number("tokensBefore")
            )
        case "backgroundShellExited":
            shell, code = as_text(event.get("shellId")), as_int(as_object(event.get("status")).get("code"))
            return ev.BackgroundEnded(time=time, agent=agent, background_id=shell, exit_code=code)
        case "checkRunCompleted":
            return ev.ProcessEnded(
                time=time,
                agent=agent,
                id=f"{event.get('checkId')}/{event.get('seq')}",
                name=as_text(event.get("command")),
                exit_code=as_int(event.get("exitCode")),
                duration_ms=number("durationMs"),
            )
    raise BadRecord(f"unknown event kind {kind[:40]!r}")

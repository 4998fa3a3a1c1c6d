"""One agent's own work, in order: its model responses, tool calls and processes."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from otelbridge import events as ev
from otelbridge.effects.paths import resolve
from otelbridge.spans.bill import Bill
from otelbridge.spans.facts import MOST_INPUTS, ToolResult
from otelbridge.spans.processes import Backgrounds, Processes
from otelbridge.spans.side_effects import Touched, resolved
from otelbridge.spans.span import MIN_DURATION, Link, Span
from otelbridge.spans.tree import Scope, Tree
from otelbridge.usage import growth

if TYPE_CHECKING:
    from otelbridge.spans.observed.attribution import Attribution

_MAX_EARLY_RESULTS = 256


class _Response(Struct):
    span: Span
    scope: Scope
    merged: ev.ModelResponded
    sent_usage: ev.Usage | None = None  # where a span has already gone out for this response
    calls: list[tuple[OpenCall, ev.ToolCalled]] = []  # those that it made, where they may be shown


class OpenCall(Struct):
    span: Span
    scope: Scope
    event: ev.ToolCalled
    witnessed: list[Touched] = []
    asked_at: int = 0
    passed_at: int = 0  # when its agent first went on without its result
    held: bool = False  # it started a sub-agent, and may have to widen to hold it
    ended: bool = False


class AgentState:
    def __init__(
        self, tree: Tree, name: str, backgrounds: Backgrounds, bill: Bill, observed: Attribution | None
    ) -> None:
        self.name = name
        self.cwd = self.model = self.provider = ""
        self.scope: Scope | None = None  # the turn or sub-agent; None puts work under the root
        self.ready = 0  # when the next request could first have been sent
        self.answered = True  # nothing has come in since the last response
        self.calls: dict[str, OpenCall] = {}
        self.call_span_ids: dict[str, bytes] = {}
        self._tree = tree
        self._backgrounds = backgrounds
        self._bill = bill
        self._observed = observed
        self._response: _Response | None = None
        self._last_response: _Response | None = None
        self._seen: set[str] = set()
        self._early_results: dict[str, ev.ToolReturned] = {}
        self._processes = Processes(tree)
        self._spoke = self._spoke_before = False
        self._inputs: list[str | ToolResult] = []  # since the last response
        self._prompt = ""
        self.reply = ""  # its latest

    @property
    def current(self) -> Scope:
        return self.scope or self._tree.root

    @property
    def has_open_response(self) -> bool:
        return self._response is not None

    @property
    def has_open_calls(self) -> bool:
        return bool(self.calls) or self._processes.any_running

    def open_spans(self) -> Iterator[Span]:
        """Copies of its open response and calls."""
        describe = self._tree.describe
        if (response := self._response) and not response.sent_usage:
            describe.model(span := copy(response.span), response.merged, self.name)
            span.parent_id = response.scope.span.span_id
            yield span
        for call in self.calls.values():
            describe.running(span := copy(call.span), call.event)
            span.parent_id, span.agent_name = call.scope.span.span_id, describe.names[self.name]
            yield span

    # Models

    def prompted(self, prompt: str, *, may_repeat: bool = False) -> None:
        """With a prompt as it may be shown. A source may state a sub-agent's more than once."""
        if prompt and (may_repeat or prompt != self._prompt):
            self._prompt = prompt
            self._add_input(prompt)

    def _add_input(self, given: str | ToolResult) -> None:
        self._inputs.append(given)
        del self._inputs[:-MOST_INPUTS]

    def model_responded(self, event: ev.ModelResponded) -> None:
        response = self._response
        if event.consulted:
            self._consulted(event)
            return
        if response is not None and response.merged.id == event.id:
            self._merge(response, event)
        elif event.id not in self._seen:
            response = self._open_response(event)
        elif (response := self._reopen_response(event)) is None:
            return
        if event.reasoning_blocks or event.reasoning:
            totals = self._tree.totals_of(response.scope)
            totals.thinking_blocks += event.reasoning_blocks or 1
            totals.thinking_nonempty += bool(event.reasoning.strip())
        if event.text and not event.text.isspace():
            self._spoke = True

    def _open_response(self, event: ev.ModelResponded) -> _Response:
        self.settle_response()
        scope = self.current
        if self.calls:
            # The model has gone on in a later turn, so these results will never come.
            for call in [call for call in self.calls.values() if call.scope is not scope]:
                self._settle_call(call, None)
        self._seen.add(event.id)
        span = self._tree.open("model", event, event.id)
        span.start = min(event.started or self.ready or span.end, span.end - MIN_DURATION)
        for call in self.calls.values():
            call.passed_at = call.passed_at or span.start
        self.ready, self.answered = span.end, True
        if self._inputs:
            span.inputs, self._inputs = tuple(self._inputs), []
        self._spoke, self._spoke_before = False, self._spoke
        provider, model = event.provider or self.provider, event.model or self.model
        self._response = _Response(span, scope, structs.replace(event, provider=provider, model=model))
        return self._response

    def _consulted(self, event: ev.ModelResponded) -> None:
        if event.id not in self._seen:
            self._seen.add(event.id)
            span = self._tree.open("model", event, event.id)
            span.start = min(event.started or span.end, span.end - MIN_DURATION)
            span.consulted = True
            self._send(span, self.current, event)

    def _reopen_response(self, event: ev.ModelResponded) -> _Response | None:
        """Usage that grows after its span was sent goes out as a difference. Other repeats are ignored."""
        last = self._last_response
        if self._response or last is None or last.merged.id != event.id or event.usage is None:
            return None
        sent = last.merged.usage or ev.Usage()
        if event.usage.output <= sent.output and event.usage.input <= sent.input:
            return None
        span = self._tree.open("model", event, f"{event.id}\0{sent.input}\0{sent.output}")
        span.start -= MIN_DURATION
        span.is_late = True
        span.links.append(Link(last.span.trace_id or self._tree.trace_id, last.span.span_id, "response"))
        merged = structs.replace(
            last.merged, usage=event.usage, usage_incomplete=False, text="", reasoning="", cost_usd=None
        )
        self._response = _Response(span, last.scope, merged, sent)
        return self._response

    def _merge(self, response: _Response, part: ev.ModelResponded) -> None:
        merged = response.merged
        if part.usage is not None:
            merged.usage, merged.usage_incomplete = part.usage, part.usage_incomplete
            merged.estimated_output, merged.cost_usd = part.estimated_output, part.cost_usd
            merged.tier, merged.region = part.tier or merged.tier, part.region or merged.region
        merged.finish_reason = part.finish_reason or merged.finish_reason
        merged.model = part.model or merged.model
        merged.provider = part.provider or merged.provider
        merged.response_id = part.response_id or merged.response_id
        if self._tree.describe.shows_conversation:
            merged.text += part.text
            merged.reasoning += part.reasoning
        if part.time > response.span.end:
            self.ready = self._tree.clock = response.span.end = part.time

    def settle_response(self, *, timed_out: bool = False) -> None:
        response = self._response
        if response is None:
            return
        self._response, self._last_response = None, response
        span, merged = response.span, response.merged
        if response.sent_usage and merged.usage:
            merged = structs.replace(merged, usage=growth(response.sent_usage, merged.usage))
        if timed_out:
            span.timed_out = True
        if response.calls:
            request = self._tree.describe.request
            span.requests = tuple(
                request(event, call.span if call.ended else None) for call, event in response.calls
            )
            response.calls = []
        self._send(span, response.scope, merged)

    def _send(self, span: Span, scope: Scope, response: ev.ModelResponded) -> None:
        self._tree.describe.model(span, response, self.name)
        if response.provider:  # the conventions ask for it on an agent's span too
            scope.span.provider = scope.span.provider or span.provider
        self._tree.totals_of(scope).count_response(response, span.cost, span.likely_cost)
        if span.reply and not span.consulted:
            self.reply = span.reply
            if scope.span.kind != "session" and not scope.closed:
                scope.span.reply = span.reply
        self._bill.charge(span, response)
        self._tree.settle(span, scope)

    def usage_totalled(self, event: ev.UsageTotalled) -> None:
        if not event.is_remainder:
            self.settle_response()
        latest = self._response or self._last_response
        last = latest.merged if latest else ev.ModelResponded(id="")
        self._bill.totalled(
            event, self.current, self.name, last.provider or self.provider, self.model or last.model
        )

    def settle_last_answer(self) -> None:
        """The response whose turn is over."""
        if self._response and self._response.scope.over:
            self.settle_response()

    def last_known_time(self, scope: Scope) -> int:
        response = self._response
        return max(scope.span.end, response.span.end if response and response.scope is scope else 0)

    # Tools

    def tool_called(self, event: ev.ToolCalled) -> None:
        if event.id in self.call_span_ids:
            return
        scope = self.current
        span = self._tree.open("tool", event, event.id)
        span.end += MIN_DURATION
        span.permission_mode = self._tree.permission_mode
        if event.cwd != self.cwd:
            event = structs.replace(event, cwd=resolve(self.cwd, event.cwd) or self.cwd)
        self.call_span_ids[event.id] = span.span_id
        call = self.calls[event.id] = OpenCall(span, scope, event)
        if self._observed:
            self._observed.called(span, event)
        if self._tree.describe.shows_conversation and self._response and self._response.scope is scope:
            self._response.calls.append((call, event))
        scope.open_calls += 1
        if event.touch == "edit":
            totals = self._tree.totals_of(scope)
            totals.edits += 1
            totals.edits_with_text += self._spoke or self._spoke_before
        if self._early_results and (result := self._early_results.pop(event.id, None)):
            self.tool_returned(result)

    def tool_returned(self, event: ev.ToolReturned) -> None:
        call = self.calls.get(event.id)
        if call is None:
            if event.id not in self.call_span_ids:
                if len(self._early_results) >= _MAX_EARLY_RESULTS:
                    del self._early_results[next(iter(self._early_results))]
                self._early_results[event.id] = event
            return
        self.ready, self.answered = self._tree.time_of(event), False
        call.span.end = max(call.span.end, self.ready)
        if not event.time:
            call.span.estimated = True
        self._settle_call(call, event)

    def _settle_call(
        self, call: OpenCall, result: ev.ToolReturned | None, *, timed_out: bool = False
    ) -> None:
        span, scope, tree = call.span, call.scope, self._tree
        del self.calls[call.event.id]
        scope.open_calls -= 1
        if result is None:
            span.end = max(span.end, (not call.held and call.passed_at) or self.last_known_time(scope))
        if timed_out:
            span.timed_out = True
        if call.asked_at:
            self._count_wait(call, span.end)
        span.agent_name = tree.describe.names[self.name]
        if call.held and result:  # a replay has not yet read where the sub-agent found it
            tree.describe.told(result.output)
        if self._observed:
            self._observed.describe_call(span, scope, call.event, result, call.witnessed)
        else:
            tree.describe.tool(span, call.event, result, call.witnessed)
        totals = tree.totals_of(scope)
        totals.tool_calls += 1
        totals.tool_errors += span.error is not None
        if span.changes or span.vcs_changes:
            totals.lines_added += span.lines_added
            totals.lines_removed += span.lines_removed
            totals.commits += len(span.vcs_targets("commit"))
        if result and tree.describe.shows_conversation:
            self._add_input(tree.describe.as_input(span))
        if result and result.background_id:
            self._backgrounds.started(result.background_id, span, scope)
        call.ended, call.held = True, call.held and not scope.closed
        if call.held:
            scope.span.cover(span.start, span.end)
            call.event = ev.ToolCalled(id=call.event.id, name="")
        else:
            tree.settle(span, scope)

    def approval_requested(self, event: ev.ApprovalRequested) -> None:
        if call := self.calls.get(event.call_id):
            call.asked_at = call.asked_at or self._tree.time_of(event)

    def approval_resolved(self, event: ev.ApprovalResolved) -> None:
        call = self.calls.get(event.call_id)
        if call is None or not (call.asked_at or event.by):
            return
        call.span.approved = event.approved
        if event.by:
            call.span.decided_by = self._tree.describe.names[event.by]
        if call.asked_at:
            self._count_wait(call, self._tree.time_of(event))

    def _count_wait(self, call: OpenCall, until: int) -> None:
        call.span.person_ms = (call.span.person_ms or 0) + max(until - call.asked_at, 0) // 1_000_000
        call.asked_at = 0

    def background_ended(self, event: ev.BackgroundEnded) -> None:
        link = self._backgrounds.ended(event)
        if link and (witness := self.calls.get(event.call_id)):
            witness.span.links.append(link)

    # What a source reports by itself

    def effect_recorded(self, event: ev.EffectRecorded) -> None:
        self.ready = self._tree.time_of(event)
        if call := self.calls.get(event.call_id):
            call.span.cover(self.ready, self.ready)
            effect = resolved(event.effect, call.event.cwd)
            call.witnessed.append(Touched(effect, self.ready, event.evidence, event.is_pattern))
            return
        scope = self._tree.root if self.current.closed else self.current
        scope.span.cover(self.ready, self.ready)
        scope.touches.append(Touched(resolved(event.effect, self.cwd), self.ready, event.evidence))

    def process_started(self, event: ev.ProcessStarted) -> None:
        self._processes.started(event, self.current)

    def process_ended(self, event: ev.ProcessEnded) -> None:
        if self._processes.ended(event, self.current, self.cwd):
            self.ready = self._tree.clock

    def settle_all(self, *, timed_out: bool = False) -> None:
        """End whatever is open at the last known time."""
        self.settle_response(timed_out=timed_out)
        for call in self.calls.values():
            if not call.scope.closed:
                call.scope.span.cover(call.span.start, call.span.end)
        for call in list(self.calls.values()):
            self._settle_call(call, None, timed_out=timed_out)
        self._processes.settle_all(self.cwd)

"""Sub-agents and their places in the tree.

A parent's and a child's records come from different files, in any order. So both sides are only noted
as they arrive, and joined when a span has to go out.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from copy import copy

from msgspec import Struct

from otelbridge import events as ev
from otelbridge.digests import digest
from otelbridge.spans.agent_state import AgentState, OpenCall
from otelbridge.spans.span import MIN_DURATION, Span
from otelbridge.spans.tree import Scope, Tree

_CLOCK_JITTER = 1_000_000_000  # a child this little outside the call that waits for it is really inside


class _Delegation(Struct):
    scope: Scope
    call: OpenCall | None
    name: str = ""
    background: bool = False
    claimed: bool = False
    prompt: str = ""
    child: str = ""
    tool_calls: int = 0  # the child's, as the parent was told

    @property
    def call_span(self) -> Span | None:
        return self.call.span if self.call else None


class _Child(Struct):
    state: AgentState
    scope: Scope
    parent: str = ""
    call_id: str = ""
    prompt: str = ""
    prompt_digest: str = ""
    delegation: _Delegation | None = None
    depth: int = 0


class Family:
    def __init__(self, tree: Tree, states: Mapping[str, AgentState]) -> None:
        self._tree = tree
        self._states = states
        self._open: dict[str, _Child] = {}
        self._unplaced: dict[str, _Child] = {}
        self._ended: dict[str, ev.AgentEnded] = {}
        self._by_call: dict[tuple[str, str], _Delegation] = {}
        self._by_child: dict[str, _Delegation] = {}
        self._by_prompt: dict[str, deque[_Delegation]] = {}
        self._held: list[tuple[OpenCall, _Delegation]] = []

    def add(self, state: AgentState, event: ev.Event) -> None:
        """Open a sub-agent's span with the first event of its own."""
        opening = (
            event if isinstance(event, ev.AgentStarted) else ev.Event(time=event.time, agent=event.agent)
        )
        guessed = self._tree.guessed_times
        span = self._tree.open("agent", opening, "")
        if not event.time:  # its work will say when it ran
            span.start = span.end = 0
            self._tree.guessed_times = guessed
            span.estimated = False
        span.agent_id = self._tree.describe.identifier(event.agent)
        if not self._tree.per_turn:
            span.trace_id = self._tree.trace_id
        state.scope, state.ready = Scope(span, None), event.time
        state.scope.totals.agents = 1
        self._open[event.agent] = self._unplaced[event.agent] = _Child(state, state.scope)

    def started(self, state: AgentState, event: ev.AgentStarted) -> None:
        state.name = state.name or event.name
        state.ready = event.time or state.ready
        state.prompted(self._tree.describe.said(event.prompt))
        if child := self._open.get(event.agent):
            child.parent = event.parent or child.parent
            child.call_id = child.call_id or event.call_id
            if event.time:
                child.scope.span.cover(event.time, event.time)
            if event.prompt and not child.prompt_digest:
                child.prompt_digest = digest(event.prompt)
                child.prompt = event.prompt if self._tree.describe.shows_conversation else ""

    def spawned(self, state: AgentState, event: ev.AgentSpawned) -> None:
        delegation = self._by_call.get((event.agent, event.call_id))
        if delegation is None:
            call = state.calls.get(event.call_id)
            delegation = _Delegation(call.scope if call else state.current, call)
            if event.call_id:
                self._by_call[event.agent, event.call_id] = delegation
            if call and not call.held:
                call.held = True
                self._held.append((call, delegation))
        delegation.name = event.name or delegation.name
        delegation.background |= event.background
        delegation.child, delegation.tool_calls = (
            event.child or delegation.child,
            max(event.tool_calls, delegation.tool_calls),
        )
        if self._tree.describe.shows_conversation:
            delegation.prompt = event.prompt or delegation.prompt
        if event.child:
            delegation.claimed = True
            self._by_child.setdefault(event.child, delegation)
        elif event.prompt:
            self._by_prompt.setdefault(digest(event.prompt), deque()).append(delegation)

    def name_of(self, agent: str) -> str:
        """What the parent has called this sub-agent, if anything."""
        delegation = self._by_child.get(agent)
        return delegation.name if delegation else ""

    def ended(self, event: ev.AgentEnded) -> None:
        self._ended[event.agent] = event

    @property
    def has_open_agents(self) -> bool:
        return bool(self._open)

    @property
    def are_all_in(self) -> bool:
        """Whether every sub-agent that a parent has named has been read, to its end."""
        return not self._open and self._by_child.keys() <= self._states.keys()

    def open_spans(self) -> Iterator[Span]:
        """Copies of the open sub-agents, and of the calls that are held for them."""
        for agent, child in self._open.items():
            name = child.state.name or self.name_of(agent) or "subagent"
            self._tree.describe.agent(span := copy(child.scope.span), name, child.prompt)
            yield span
        for call in (call for call, _ in self._held if call.ended):
            span = copy(call.span)
            span.parent_id = span.parent_id or call.scope.span.span_id
            yield span

    def has_ended(self, agent: str) -> bool:
        return agent in self._ended

    def place_known(self) -> None:
        """Place the sub-agents that a record ties to a parent."""
        for agent, child in list(self._unplaced.items()):
            if delegation := self._named_delegation(agent, child):
                self._place(agent, child, delegation)

    def close_ended(self) -> None:
        for agent in [
            agent for agent in self._ended if agent in self._states and agent not in self._unplaced
        ]:
            state, child = self._states[agent], self._open.get(agent)
            call = child.delegation.call if child and child.delegation else None
            went_on = 0 < self._ended[agent].time < state.ready - _CLOCK_JITTER
            if state.calls or went_on or (call and not call.ended):
                continue
            state.settle_response()
            if child:
                self._close(agent)
            if agent not in self._open:
                del self._ended[agent]
        self._release_calls()

    def close_all(self, *, timed_out: bool) -> None:
        self.place_known()
        # A parent starts before its children, so in this order it has its own place first.
        for agent, child in sorted(
            self._unplaced.items(), key=lambda item: (item[1].scope.span.start, item[0])
        ):
            self._place(agent, child, self._delegation_by_prompt(child))
        for child in self._open.values():
            scope = child.scope.parent
            while scope:
                child.depth, scope = child.depth + 1, scope.parent
        for agent in sorted(self._open, key=lambda agent: (-self._open[agent].depth, agent)):
            if timed_out and agent not in self._ended:
                self._open[agent].scope.span.timed_out = True
            self._close(agent)
        self._release_calls()

    def _release_calls(self) -> None:
        for call, delegation in self._held:
            if call.ended and call.held:
                call.held = False
                self._mark_if_missing(call, delegation)
                call.span.parent_id = call.span.parent_id or call.scope.span.span_id
                self._tree.release(call.span, call.scope)
        self._held = [pair for pair in self._held if pair[0].held]

    def _mark_if_missing(self, call: OpenCall, delegation: _Delegation) -> None:
        """A parent was told of work that the input does not hold, so totals are lower bounds."""
        state = self._states.get(delegation.child)
        if delegation.child and delegation.tool_calls and not (state and state.call_span_ids):
            call.span.agent_missing = call.span.effects_incomplete = True
            totals = self._tree.totals_of(call.scope)
            totals.missing_agents += 1
            totals.incomplete_calls += 1

    def _named_delegation(self, agent: str, child: _Child) -> _Delegation | None:
        parent = "" if child.parent == self._tree.session_id else child.parent
        return self._by_child.get(agent) or self._by_call.get((parent, child.call_id))

    def _delegation_by_prompt(self, child: _Child) -> _Delegation | None:
        candidates = self._by_prompt.get(child.prompt_digest)
        while candidates:
            if not (delegation := candidates.popleft()).claimed:
                return delegation
        return None

    def _place(self, agent: str, child: _Child, delegation: _Delegation | None) -> None:
        del self._unplaced[agent]
        span, parent_state = child.scope.span, self._states.get(child.parent)
        parent_id = None
        if delegation:
            delegation.claimed = True
            parent = delegation.scope
            parent_id = delegation.call_span and delegation.call_span.span_id
        else:
            parent_scope = parent_state.scope if child.parent and parent_state else None
            parent = parent_scope or self._tree.turn_at(span.start)
            parent_id = parent_state.call_span_ids.get(child.call_id) if parent_state else None
        if _descends(parent, child.scope):  # damaged records can name a circle
            parent, parent_id, delegation = self._tree.root, None, None
        child.delegation, child.scope.parent = delegation, parent
        span.parent_id = parent_id or span.parent_id or parent.span.span_id
        self._join_trace(child.scope, parent.span.trace_id)

    def _join_trace(self, scope: Scope, trace_id: bytes) -> None:
        if scope.span.trace_id or not trace_id:
            return
        joining = [scope]
        while joining:
            scope = joining.pop()
            scope.span.trace_id = trace_id
            for span in scope.waiting:
                self._tree.release(span, scope)
            scope.waiting = []
            joining += [child.scope for child in self._open.values() if child.scope.parent is scope]

    def _close(self, agent: str) -> None:
        child, tree = self._open[agent], self._tree
        span, delegation, end = child.scope.span, child.delegation, self._ended.get(agent)
        if not span.trace_id:
            return  # an ancestor has no place yet
        del self._open[agent]
        if end and end.time:
            span.cover(end.time, end.time)
        if not span.start:
            span.start = delegation.call_span.start if delegation and delegation.call_span else tree.clock
            span.estimated = True
        span.end = max(span.end, span.start + MIN_DURATION)
        name = child.state.name or (delegation.name if delegation else "") or "subagent"
        tree.describe.agent(span, name, child.prompt or (delegation.prompt if delegation else ""))
        if end and end.error_type:
            tree.describe.failure(span, end.error_type)
        if child.scope.parent and not self._fit(span, child.scope.parent, delegation):
            span.outlives_parent = True
        tree.close(child.scope)

    def _fit(self, span: Span, scope: Scope, delegation: _Delegation | None) -> bool:
        """Make the parent hold a child that it waited for. False if the child really outlives it."""
        call_span = delegation.call_span if delegation else None
        parent = call_span or scope.span
        if call_span is None and span.parent_id != parent.span_id:
            return False  # under a call whose times are no longer known
        overshoot = max(parent.start - span.start, span.end - parent.end)
        if overshoot <= 0:
            return True
        if scope.closed or (
            delegation and (delegation.background or (delegation.call and not delegation.call.held))
        ):
            return False
        timed = not (parent.unfinished or parent.estimated)
        if overshoot > _CLOCK_JITTER and timed and (call_span or parent.kind in ("turn", "wakeup")):
            return False
        parent.cover(span.start, span.end)
        scope.span.cover(span.start, span.end)
        return True


def _descends(scope: Scope | None, ancestor: Scope) -> bool:
    while scope is not None and scope is not ancestor:
        scope = scope.parent
    return scope is ancestor

"""Raw session events from any loop, through the same assembler as a replay."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import msgspec
from opentelemetry.context import Context, attach, get_current

from otelbridge import events as ev
from otelbridge.inputs.checkouts import find_git_root
from otelbridge.inputs.observations import from_this_run
from otelbridge.sdk import pricing
from otelbridge.sdk.context import COLLECTOR, STEP, outer_context
from otelbridge.sdk.diagnostics import guarded, warn
from otelbridge.sdk.effects import EffectCollector, as_events
from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.sdk.run import Run, absolute_folder
from otelbridge.sdk.runtime import process
from otelbridge.sdk.scopes import step_in
from otelbridge.sdk.span_bridge import SpanBridge
from otelbridge.sdk.step import error_of, text_of
from otelbridge.spans.assembler import Assembler
from otelbridge.spans.ids import Ids
from otelbridge.spans.span import MIN_DURATION, Kind, Span

_ENDINGS = (ev.TurnStarted, ev.WakeupStarted, ev.TurnEnded, ev.AgentEnded, ev.SessionEnded)


class EventStream:
    """One session, told in the events of `otelbridge.events`. Close it, or use it in a `with`."""

    def __init__(self, name: str = "", *, id: str = "") -> None:
        self._session = guarded(LiveSession)(text_of(name), text_of(id), outer_context(), time.time_ns())

    @guarded
    def emit(self, *events: ev.Event) -> None:
        """An event with no time happens now. Each agent's events must come in order."""
        checked = [event for event in map(_checked, events) if event]
        if self._session:
            self._session.feed(checked, catch_up=any(isinstance(event, _ENDINGS) for event in checked))

    def inside(self, call_id: str, agent: str = "") -> contextlib.AbstractContextManager[None]:
        """Run an open call's work, so that other spans nest under it and its side effects stand on it."""
        return self._session.inside(call_id, agent) if self._session else contextlib.nullcontext()

    def close(self) -> None:
        if self._session:
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._session:
            self._session.close(*error_of(error))


class LiveSession:
    def __init__(self, name: str, session_id: str, outer: Context, start: int, cwd: str = "") -> None:
        around = step_in(outer)
        run = self._run = Run(name, session_id, cwd, excluded=bool(around and around.run.is_excluded))
        options = replace(run.options, trace_per="session")
        observations = from_this_run() if run.runtime.is_under_run else None
        self._assembler = Assembler(
            run.id, run.name, options, find_git_root=find_git_root, observations=observations
        )
        self._bridge = SpanBridge(run, Context({**outer, STEP: None}))
        self._id = Ids(run.id).span
        self._start = start
        self._lock = threading.RLock()
        self._forks = process.forks
        self._has_begun = self._is_closed = False
        self._is_allowed: dict[str, bool] = {}  # for each agent, by the first folder that its events give
        self._turn = b""
        self._parents: dict[str, tuple[str, str]] = {}  # the agent and call that started each sub-agent
        self._collectors: dict[tuple[str, str], EffectCollector] = {}
        if len(process.open) < MOST_OPEN:
            process.open[self] = None
        pricing.loader.start()

    def feed(self, events: Sequence[ev.Event], *, catch_up: bool) -> None:
        """`catch_up` says that no event from before these is still to come."""
        if self._forks != process.forks:
            return
        with self._lock:
            if self._is_closed:
                warn("events that came after their session's end are ignored")
                return
            events = self._without_excluded(events)
            if not self._is_allowed.get("", True):
                process.open.pop(self, None)
                return
            whole = [] if self._has_begun else self._opening(events)
            for event in events:
                if isinstance(event, ev.ToolReturned):
                    whole += self._collected(event.agent, event.id)
                whole.append(event)
            for event in whole:
                self._start_span(event)
            if self._run.log and whole:
                self._run.log.write(*whole)
            self._is_closed = any(isinstance(e, ev.SessionEnded) and not e.agent for e in events)
            is_last = self._is_closed
            pricing.loader.when_loaded(lambda: self._assemble(whole, catch_up, is_last))
        if is_last:
            process.open.pop(self, None)
            pricing.loader.wait()

    @guarded
    def close(self, error_type: str = "", message: str = "") -> None:
        if self._is_closed:
            return
        now = time.time_ns()
        last = [
            event for agent, call_id in list(self._collectors) for event in self._collected(agent, call_id)
        ]
        if error_type:
            last.append(ev.TurnEnded(time=now, error_type=error_type, message=message))
        self.feed(
            [*last, ev.SessionEnded(time=time.time_ns() + MIN_DURATION, reason=error_type)], catch_up=True
        )

    def abandon(self) -> None:
        self.close()

    def expect_child(self) -> None:
        """Its events come from this process alone."""

    forked = expect_child

    def expect_call(self, call_id: str, name: str, agent: str, time: int) -> bool:
        """Start a call's span ahead of its event. False while its turn or sub-agent is not known."""
        with self._lock:
            if self._bridge.is_open(self._id("agent", agent) if agent else self._turn):
                self._start_span(ev.ToolCalled(time=time, agent=agent, id=call_id, name=name))
            return self._bridge.is_open(self._id("tool", agent, call_id))

    @contextlib.contextmanager
    def inside(self, call_id: str, agent: str) -> Iterator[None]:
        outer, span_id, collector = get_current(), self._id("tool", agent, call_id), None
        with self._lock:
            if self._bridge.is_open(span_id):
                collector = self._collectors.get((agent, call_id)) or self._run.new_collector()
                self._collectors[agent, call_id] = collector
                attach(Context({**self._bridge.context_of(span_id, outer), STEP: None, COLLECTOR: collector}))
        try:
            yield
        finally:
            if collector:
                attach(outer)

    def _without_excluded(self, events: Sequence[ev.Event]) -> list[ev.Event]:
        allowed = self._is_allowed
        for event in events:
            if isinstance(event, ev.SessionDescribed) and event.cwd and event.agent not in allowed:
                allowed[event.agent] = self._run.allows(absolute_folder(event.cwd))
            elif isinstance(event, ev.AgentSpawned) and event.child and not allowed.get(event.agent, True):
                allowed[event.child] = False
            elif isinstance(event, ev.AgentStarted) and not allowed.get(event.parent, True):
                allowed[event.agent] = False
        return [self._run.screened(event) for event in events if allowed.get(event.agent, True)]

    def _opening(self, events: Sequence[ev.Event]) -> list[ev.Event]:
        run, self._has_begun = self._run, True
        start = min([self._start, *(event.time for event in events if event.time)])
        self._bridge.start(self._id("session"), b"", start, Span("session", agent_name=run.name))
        opening: list[ev.Event] = [ev.SessionStarted(time=start, agent_name=run.name)]
        if not any(isinstance(event, ev.SessionDescribed) and event.cwd for event in events):
            opening.append(ev.SessionDescribed(time=start, cwd=run.cwd))
        return opening

    def _collected(self, agent: str, call_id: str) -> list[ev.Event]:
        collector = self._collectors.pop((agent, call_id), None)
        touches = collector.close() if collector else []
        if collector and collector.spawns:
            from otelbridge.sdk.children import children_of

            if children := children_of(collector.spawns):
                touches = children.added_to(touches)
        return [*as_events(touches, agent, call_id)]

    def _start_span(self, event: ev.Event) -> None:
        bridge, agent, root = self._bridge, event.agent, self._id("session")
        if isinstance(event, ev.AgentSpawned) and event.child and event.call_id:
            self._parents.setdefault(event.child, (agent, event.call_id))
        elif isinstance(event, ev.AgentStarted) and event.call_id:
            self._parents.setdefault(
                agent, ("" if event.parent == self._run.id else event.parent, event.call_id)
            )
        if agent in self._parents and event.time:
            call = self._id("tool", *self._parents[agent])
            bridge.start(self._id("agent", agent), call, event.time, Span("agent"))
        if isinstance(event, ev.TurnStarted | ev.WakeupStarted) and not agent:
            kind: Kind = "turn" if isinstance(event, ev.TurnStarted) else "wakeup"
            self._turn = self._id(kind, "", event.id)
            bridge.start(
                self._turn, root, event.time or time.time_ns(), Span(kind, agent_name=self._run.name)
            )
        elif isinstance(event, ev.TurnEnded) and not agent:
            self._turn = b""
        elif isinstance(event, ev.ToolCalled) and event.time:
            known = Span("tool", tool=self._run.describe.names[event.name])
            parent = self._id("agent", agent) if agent else self._turn or root
            bridge.start(self._id("tool", agent, event.id), parent, event.time, known)

    def _assemble(self, events: Sequence[ev.Event], catch_up: bool, is_last: bool) -> None:
        with self._lock:
            spans = self._assembler.feed(events)
            if is_last or catch_up:
                spans += self._assembler.finish() if is_last else self._assembler.catch_up()
            for span in spans:
                self._bridge.settle(span)
            if is_last:
                self._bridge.close(time.time_ns())


def _checked(event: object) -> ev.Event | None:
    """A copy with the right types and a time, since the host may change its own."""
    if not isinstance(event, ev.Event):
        warn(f"emit: expected an event from otelbridge.events, not a {type(event).__name__}")
        return None
    try:
        copy = msgspec.convert(msgspec.to_builtins(event), type(event))
    except (TypeError, ValueError) as error:
        warn(f"emit: a {type(event).__name__} is ignored: {error}")
        return None
    if not 10**17 < copy.time < 2**63:
        if copy.time:
            warn("emit: an event's time is not in nanoseconds since the epoch, so the present is used")
        copy.time = time.time_ns()
    copy.ids = None  # the tracer gives the ids
    return copy

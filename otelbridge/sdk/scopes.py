"""Sessions, turns and sub-agents: the steps that hold others and carry their totals."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, Literal, Self, cast

from msgspec import structs
from opentelemetry import trace
from opentelemetry.context import Context

from otelbridge import events as ev
from otelbridge.sdk import pricing
from otelbridge.sdk.context import COLLECTOR, STEP, outer_context
from otelbridge.sdk.diagnostics import guarded
from otelbridge.sdk.handover import Handover, TotalsFile, from_parent
from otelbridge.sdk.limits import MOST_EFFECTS, STREAM_SECONDS
from otelbridge.sdk.run import Run, absolute_folder, program_name, working_folder
from otelbridge.sdk.runtime import new_id, process
from otelbridge.sdk.step import Step, text_of
from otelbridge.spans.attributes import AGENT, moment_event
from otelbridge.spans.facts import MOST_INPUTS, Moment, Outcome, SessionFacts, ToolResult, outcome_of
from otelbridge.spans.side_effects import Touched
from otelbridge.spans.totals import Totals


class Scope(Step):
    """A session, a turn or a sub-agent. An agent that is run inside another is that one's sub-agent."""

    parent: Scope | Call | None

    def __init__(
        self, kind: Literal["session", "turn", "agent"], name: str = "", prompt: str = "", **facts: str
    ) -> None:
        super().__init__()
        self.kind = self._asked_for = kind
        self.name = name
        self.prompt = prompt
        self.facts = facts
        self.scope = self
        self.totals = Totals()
        self.holders: tuple[Scope, ...] = ()  # this scope and all around it
        self.agent_id = ""  # of a sub-agent
        self.touches: list[Touched] = []
        self.spoke = [False, False]  # whether the agent's last two responses had text
        self.provider = ""  # of its first response
        self.model_calls: dict[Call, None] = {}  # those under it that are open
        self._last_turn: Scope | None = None
        self._timer: threading.Timer | None = None
        self._has_logged_end = False
        self._number = 0  # by which child processes know it
        self._index = 0
        self.inputs: list[str | ToolResult] = []  # what is new to the agent's next response
        self.reply = ""
        self._outcome: Outcome = ""  # of a session's latest turn

    def again(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Self:
        name = self.name or (getattr(function, "__name__", "") if self._asked_for != "turn" else "")
        return type(self)(self._asked_for, name, self.prompt, **self.facts)

    def begin(self, context: Context) -> None:
        self.name, self.prompt = text_of(self.name), text_of(self.prompt)
        parent = step_in(context)
        while parent is not None and not parent.is_open and self.kind != "agent":
            parent = parent.parent  # a task keeps the context of a turn that has long ended
            context = parent.context if parent else context
        if parent is None and (handover := from_parent()) and handover.session_id:
            context, self.name = outer_context(), self.name or program_name()
            parent = _RemoteScope(handover, context)
        if parent is None and self.kind == "session":
            self._begin_session()
            return
        if parent is None:
            outer: Literal["session", "turn"] = "session" if self.kind == "turn" else "turn"
            parent = self.implied = imply(outer, context, self.name, **self.facts)
            context = parent.context
        elif self._is_excluded(parent.run):
            self.kind = "session"
            self._begin_session(excluded=True)
            return
        self.parent, self.run = parent, parent.run
        if self.kind == "turn" and isinstance(parent, Scope) and parent.is_nested_session:
            self.span, self.context, self.scope, self.is_open = parent.span, context, parent, False
        elif self.kind == "turn" and isinstance(parent, Scope) and parent.kind == "session":
            self._begin_turn(context, parent)
        else:
            self._begin_agent(context, parent)

    @property
    def is_nested_session(self) -> bool:
        """Its turns have no spans of their own, like any sub-agent's."""
        return self.kind == "agent" and self._asked_for != "turn"

    def _is_excluded(self, run: Run) -> bool:
        """An inner session has a folder of its own, and other scopes have if the process has moved."""
        if self.kind != "session" and working_folder() == run.process_cwd:
            return False
        return not run.allows(absolute_folder(text_of(self.facts.get("cwd"))))

    def _begin_session(self, *, excluded: bool = False) -> None:
        facts = self.facts = {key: text_of(value) for key, value in self.facts.items()}
        run = self.run = Run(self.name, facts.get("id", ""), facts.get("cwd", ""), excluded=excluded)
        self._open(outer_context(), run.name)
        run.is_wanted = self.is_wanted
        if run.is_wanted:
            pricing.loader.start()
        if run.log:
            run.log.write(ev.SessionStarted(time=self.started, agent_name=run.name, ids=self.ids()))
            version = facts.get("version", "")
            run.log.write(ev.SessionDescribed(time=self.started, cwd=run.cwd, agent_version=version))

    def _begin_turn(self, context: Context, session: Scope) -> None:
        run = self.run
        with process.lock:
            index = self._index = run.turns = run.turns + 1
            last, session._last_turn = session._last_turn, self if run.log else None
        if last and not last.is_open:
            last._log_end()  # a reader takes a turn's end for that of the latest
        self.totals.turns, self.spoke, self.inputs = 1, session.spoke, session.inputs
        session.prompt, session._outcome = session.prompt or self.prompt, "unfinished"
        self._open(context, run.name, index=index)
        if run.log:
            run.log.write(ev.TurnStarted(time=self.started, id=new_id(), prompt=self.prompt, ids=self.ids()))

    def _begin_agent(self, context: Context, parent: Scope | Call) -> None:
        run = self.run
        self.kind, self.agent_id, self.totals.agents = "agent", new_id(), 1
        name = run.describe.names[self.name] or "subagent"
        self._open(context, name, agent_id=self.agent_id)
        if run.log:
            above, call_id = parent.scope.agent_id, parent.call_id()
            run.log.write(
                ev.AgentSpawned(
                    time=self.started, agent=above, call_id=call_id, child=self.agent_id, name=name
                )
            )
            run.log.write(
                ev.AgentStarted(
                    time=self.started, agent=self.agent_id, name=name, prompt=self.prompt, ids=self.ids()
                )
            )

    def _open(self, context: Context, name: str, **known: object) -> None:
        self.name = self.speaker = name
        self.holders = (self, *(self.parent.scope.holders if self.parent else ()))
        self.open_span(context, context.get(COLLECTOR), agent_name=name, **known)
        if self.parent:
            self.parent.scope.count(self.totals)
            self.run.describe.told(self.prompt)
            if prompt := self.run.describe.said(self.prompt):
                self.add_input(prompt)

    def add_input(self, given: str | ToolResult) -> None:
        self.inputs.append(given)
        del self.inputs[:-MOST_INPUTS]

    def responded(self, text: str) -> tuple[str | ToolResult, ...]:
        """Returns what was new to the response."""
        with process.lock:
            inputs, self.inputs[:] = tuple(self.inputs), []
        if reply := self.run.describe.said(text):
            self.reply = reply
            if self.kind == "turn":
                self.holders[-1].reply = reply
        return inputs

    @guarded
    def speak_as(self, name: str) -> None:
        """Name the agent that makes the calls from now on, where that is not the scope's own."""
        self.scope.speaker = self.run.describe.names[name] or self.scope.speaker

    def count(self, more: Totals) -> None:
        with process.lock:
            for holder in self.holders:
                holder.totals.add(more)

    def expect_child(self) -> int:
        with process.lock:
            run = self.run
            if self.is_wanted and not self._number:
                run.totals_file = run.totals_file or TotalsFile()
                self._number = process.random.getrandbits(48)
                run.shared[self._number] = self.count
        return self._number

    def forked(self) -> None:
        self.totals = Totals()

    def report_totals(self) -> None:
        pricing.loader.wait()
        with process.lock:
            if self._number and self.run.totals_file:
                self.run.totals_file.add(self._number, self.totals)
            self.totals = Totals()

    def note(self, event: Moment) -> None:
        if self.span.is_recording():
            noted = moment_event(self.run.describe.moment(event, event.time))
            self.span.add_event(noted.name, noted.attributes, noted.time)
        if self.run.log:
            event.agent = self.agent_id
            self.run.log.write(event)

    def touched(self, touch: Touched) -> None:
        """An effect that was recorded outside any tool call."""
        if self.is_open and self.is_wanted and len(self.touches) < MOST_EFFECTS:
            self.touches.append(touch)
            if self.run.log:
                self.run.log.write(
                    ev.EffectRecorded(time=touch.time, agent=self.agent_id, effect=touch.effect)
                )

    def settle(self) -> None:
        """The totals wait for open model calls. Python closes an async generator some time after `break`."""
        if self.kind == "turn" and not self.unfinished:
            self.holders[-1]._outcome = outcome_of(self.error_type)
        with process.lock:
            if self.model_calls and not self.unfinished:
                self._timer = threading.Timer(STREAM_SECONDS, guarded(self._stop_waiting))
                self._timer.daemon = True
                self._timer.start()
                process.delayed[self._stop_waiting] = None
                return
        self._finish()

    def model_call_ended(self, call: Call) -> None:
        with process.lock:
            self.model_calls.pop(call, None)
        if self._timer and not self.model_calls:
            self._stop_waiting()

    def _stop_waiting(self) -> None:
        for call in list(self.model_calls):
            call.give_up()
        with process.lock:
            timer, self._timer = self._timer, None
            process.delayed.pop(self._stop_waiting, None)
        if timer:
            timer.cancel()
            self._finish()

    def _log_end(self) -> None:
        if self.run.log and not self.unfinished and not self._has_logged_end:
            self._has_logged_end = True
            annotations = [] if self.kind == "turn" else self.annotations(self.agent_id, "", {})
            self.run.log.write(*annotations, self._ending())

    def _finish(self) -> None:
        self._log_end()
        if not pricing.loader.holds_work:
            self._describe()
            return
        pricing.loader.when_loaded(self._describe)
        if self.kind == "session":  # the host may read its spans or shut its provider down next
            pricing.loader.wait()

    def _ending(self) -> ev.Event:
        if self.kind == "session":
            return ev.SessionEnded(time=self.ended, reason=self.error_type)
        if self.kind == "turn":
            return ev.TurnEnded(time=self.ended, error_type=self.error_type, message=self.error_message)
        return ev.AgentEnded(time=self.ended, agent=self.agent_id, error_type=self.error_type)

    def _describe(self) -> None:
        span, describe = self.blank(), self.run.describe
        if self.run.totals_file:
            self.run.collect_totals()
            self.run.shared.pop(self._number, None)
            if self.kind == "session":
                self.run.totals_file.remove()
        describe.agent(span, self.name, self.prompt)
        span.reply = self.reply
        span.totals, span.provider, span.index = self.totals, self.provider, self._index
        if self.kind == "session":
            span.session = self._session_facts()
        if self.touches:
            describe.effects(span, self.touches)
        if self.error_type:
            describe.failure(span, self.error_type, self.error_message)
        self.close_span(span)

    def _session_facts(self) -> SessionFacts:
        describe, cwd = self.run.describe, self.run.cwd
        trace_id = self.span.get_span_context().trace_id
        facts = SessionFacts(
            phase="active" if self.unfinished else "ended",
            outcome=self._outcome,
            version=describe.lines[self.facts.get("version", "")],
            end_reason=describe.names[self.error_type],
            dropped_spans=sum(pipeline.take_dropped(trace_id) for pipeline in process.pipelines.values()),
        )
        if cwd:
            facts.project = describe.folder(facts, cwd, self.run.git_root).repository
        return facts


class Call(Step):
    """A model call or a tool call."""

    parent: Scope | Call | None
    scope: Scope  # the turn, sub-agent or session that it is in

    __slots__ = ("scope",)

    def place(self, context: Context) -> Context:
        """Find a parent. Returns the context to start the span in."""
        parent: Any = context.get(STEP)
        if parent is None:
            parent = self.implied = imply("turn", context)
            context = parent.context
        self.parent, self.run, self.scope = parent, parent.run, parent.scope
        return context

    def speaker_attribute(self, speaker: str) -> dict[str, ev.Scalar]:
        """For the event log, whose reader goes by the scope's name."""
        return {} if speaker == self.scope.name else {AGENT: speaker}

    def add_finished(self, parent: Step, started: int, ended: int) -> None:
        """For a call that is learnt of only afterwards."""
        self.started = max(started, parent.started)
        self.begin(parent.as_context())
        self.ended = ended
        self.end()

    def give_up(self) -> None:
        """Its scope will wait no longer."""

    def report_totals(self) -> None:
        self.scope.report_totals()


class _RemoteScope(Scope):
    """Stands for the step in which the parent process started this one."""

    def __init__(self, handover: Handover, context: Context) -> None:
        super().__init__("agent")
        self.run = Run(
            handover.agent_name,
            handover.session_id,
            excluded=handover.is_excluded,
            log_file=handover.log_file,
        )
        self.run.totals_file = TotalsFile(handover.totals_file) if handover.totals_file else None
        self.span, self.context, self.holders = trace.get_current_span(context), context, (self,)
        self.agent_id, self._call_id, self._number = handover.agent_id, handover.call_id, handover.scope
        self._asked_for, self.is_open, self._forks = "turn", True, -1
        self.run.is_wanted |= self.span.get_span_context().trace_flags.sampled

    def call_id(self) -> str:
        return self._call_id


def handover_at(context: Context) -> Handover:
    """For a child process that is started in this context."""
    if (step := step_in(context)) is None:
        return from_parent() or process.current().handover()
    run, scope = step.run, step.scope
    number = scope.expect_child()
    return structs.replace(
        run.runtime.handover(),
        session_id=run.id,
        agent_name=run.name,
        agent_id=scope.agent_id,
        call_id=step.call_id(),
        is_excluded=run.is_excluded,
        log_file=run.log.file.name if run.log else "",
        totals_file=run.totals_file.path if run.totals_file else "",
        scope=number,
    )


def imply(kind: Literal["session", "turn"], context: Context, name: str = "", **facts: str) -> Scope:
    """Work with no session around it gets a session and a turn of its own."""
    scope = Scope(kind, name, "", **facts)
    scope.begin(context)
    return scope


def step_in(context: Context) -> Scope | Call | None:
    return cast("Scope | Call | None", context.get(STEP))

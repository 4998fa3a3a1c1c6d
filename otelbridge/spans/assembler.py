"""The incremental core: a session's events in, settled spans out. A span is given once and never changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, get_args

from otelbridge import events as ev
from otelbridge.spans.agent_state import AgentState
from otelbridge.spans.bill import Bill
from otelbridge.spans.facts import Moment, Outcome, outcome_of
from otelbridge.spans.family import Family
from otelbridge.spans.ids import Ids
from otelbridge.spans.options import Options
from otelbridge.spans.processes import Backgrounds
from otelbridge.spans.session_facts import FindRepository, SessionDescription
from otelbridge.spans.span import Link, Span
from otelbridge.spans.tree import RootContext, Scope, Tree

if TYPE_CHECKING:
    from otelbridge.spans.observed.runs import Observations

_NO_CONTEXT = RootContext()


class Assembler:
    """Each agent's events must come in order. Different agents' events may interleave in any way.

    Turns, sub-agents and the calls that started them are held until `catch_up` or `finish`, so that their
    times and totals cover work from files that are read later.
    `find_git_root` and `find_repository` are the driver's look at a working folder, if it has one.
    """

    def __init__(
        self,
        session_id: str,
        agent_name: str,
        options: Options,
        *,
        start: int = 0,
        root_context: RootContext = _NO_CONTEXT,
        find_git_root: Callable[[str], str | None] | None = None,
        find_repository: FindRepository | None = None,
        observations: Observations | None = None,
    ) -> None:
        self._tree = Tree(session_id, options, start, root_context)
        self._salt = options.salt
        self._observed = None
        if observations:
            from otelbridge.spans.observed.attribution import Attribution  # most sessions have none

            self._observed = Attribution(self._tree, observations)
        self._backgrounds = Backgrounds(self._tree, self._observed)
        self._bill = Bill(self._tree)
        self._main = AgentState(self._tree, agent_name, self._backgrounds, self._bill, self._observed)
        self._states = {"": self._main}
        self._family = Family(self._tree, self._states)
        self._open_turns: list[Scope] = []
        self._turn_ids: set[str] = set()
        self._turn_count = 0
        self._description = SessionDescription(self._tree.describe, find_git_root)
        self._find_repository = find_repository
        self._project_in_plain_name = options.project_in_name and options.span_names == "plain"
        self._outcome: Outcome = ""  # of the latest turn, where a record tells
        self._first_prompt = ""
        self._ended = self._started = False

    @property
    def agent_name(self) -> str:
        return self._tree.describe.names[self._main.name]

    @property
    def title(self) -> str:
        """The session's own, redacted, at any content level. It is for local use."""
        return self._description.title

    @property
    def repository(self) -> str:
        return self._description.repository(self._any_cwd, self._find_repository)

    @property
    def _any_cwd(self) -> str:
        """A session whose main file is missing has only its sub-agents' folders."""
        return next((state.cwd for state in self._states.values() if state.cwd), "")

    @property
    def phase(self) -> ev.Phase:
        if self._ended:
            return "ended"
        main = self._main
        working = main.calls or (main.scope is not None and not main.answered)
        return self._description.phase or ("active" if working else "idle")

    @property
    def is_working(self) -> bool:
        """Whether any agent is in the middle of something."""
        busy = (state.calls or not state.answered for agent, state in self._states.items() if agent)
        return self.phase == "active" or (not self._ended and any(busy))

    @property
    def has_open_calls(self) -> bool:
        """Tool calls or processes, which `keep_calls` leaves."""
        return any(state.has_open_calls for state in self._states.values())

    @property
    def is_open(self) -> bool:
        """Whether `finish` has anything to close, besides calls."""
        responding = any(state.has_open_response for state in self._states.values())
        pending = responding or self._bill.is_waiting or self._family.has_open_agents
        return self._root_has_begun or bool(self._open_turns) or pending

    @property
    def _root_has_begun(self) -> bool:
        tree = self._tree
        if not tree.root_is_open:
            return False
        until = tree.root_context.closed_until
        return tree.root.span.end > until if until else bool(tree.root.span.start or self._started)

    @property
    def closed_roots(self) -> int:
        return self._tree.closed_roots

    @property
    def trace_id(self) -> bytes:
        return self._tree.trace_id

    @property
    def clock(self) -> int:
        """The time of the latest event."""
        return self._tree.clock

    def open_spans(self) -> list[Span]:
        """What has begun and not settled, as far as it is known. These copies are not for sending."""
        turns = (copy(turn.span) for turn in self._open_turns)
        work = (span for state in self._states.values() for span in state.open_spans())
        return [*turns, *self._family.open_spans(), *work]

    def feed(self, events: Iterable[ev.Event]) -> list[Span]:
        """The spans that these events settle."""
        states, events = self._states, list(events)
        for event in events:
            kind = type(event)
            if work := _WORK.get(kind):
                work(states.get(event.agent) or self._add_state(event), event)
            elif handle := self._HANDLERS.get(kind):
                handle(self, event)
        if self._tree.per_turn:
            self._family.place_known()
        return self._take()

    def catch_up(self) -> list[Span]:
        """For a live driver that has read all of a session's files to their ends.

        A parent's word that a sub-agent has finished counts only now, with the child's last records in.
        """
        self._family.place_known()
        self._family.close_ended()
        if self._bill.is_waiting and self._family.are_all_in:
            self._bill.settle()
        if self._observed:
            self._observed.close_jobs(all_of_them=False)
        self._close_ended_turns()
        self._release_held()
        return self.finish() if self._ended else self._take()

    def finish(self, *, timed_out: bool = False, keep_calls: bool = False) -> list[Span]:
        """Close everything, the root last. A live session may go on afterwards, under a further root.

        `keep_calls` leaves tool calls open for their results: a permission prompt can wait all night.
        """
        tree, phase = self._tree, self.phase
        self._main.settle_last_answer()
        for agent, state in self._states.items():
            if self._family.has_ended(agent):
                state.settle_response()
            if keep_calls:
                state.settle_response(timed_out=timed_out)
            else:
                state.settle_all(timed_out=timed_out)
        if self._observed:
            self._observed.close_jobs(all_of_them=True)
        self._family.close_all(timed_out=timed_out)
        self._bill.settle()
        for turn in self._open_turns:
            if timed_out and not turn.over:
                turn.span.timed_out = True
            tree.close(turn)
        self._open_turns.clear()
        self._release_held()
        if self._root_has_begun:
            self._describe_root(phase, timed_out)
            tree.close(tree.root)
        return self._take()

    def _take(self) -> list[Span]:
        settled, self._tree.settled = self._tree.settled, []
        return self._tree.describe.held.without_held(settled)

    def _release_held(self) -> None:
        describe = self._tree.describe
        self._tree.settled[:0] = describe.held.release(describe.risks)

    def _add_state(self, event: ev.Event) -> AgentState:
        name = event.name if isinstance(event, ev.AgentStarted) else ""
        state = AgentState(
            self._tree,
            name or self._family.name_of(event.agent),
            self._backgrounds,
            self._bill,
            self._observed,
        )
        state.cwd, state.provider = self._main.cwd, self._main.provider
        self._states[event.agent] = state
        self._family.add(state, event)
        return state

    def _state(self, event: ev.Event) -> AgentState:
        return self._states.get(event.agent) or self._add_state(event)

    # The session

    def _session_started(self, event: ev.SessionStarted) -> None:
        if event.agent:
            return
        root = self._tree.root.span
        if not self._started:
            self._tree.keep_supplied_ids(root, event)
            self._main.name = event.agent_name or self._main.name
        self._started, self._ended = True, False
        if event.time:
            self._main.ready = self._tree.time_of(event)
            root.cover(event.time, event.time)

    def _session_described(self, event: ev.SessionDescribed) -> None:
        state = self._state(event)
        tree = self._tree
        if event.cwd and (not tree.project_folder or (event.cwd != state.cwd and not event.agent)):
            tree.project_folder = self._description.project_folder(event.cwd, tree.project_folder)
        state.cwd = event.cwd or state.cwd
        state.model = event.model or state.model
        state.provider = event.provider or state.provider
        if not event.agent:
            self._description.learn(event)
            tree.permission_mode = self._description.facts.permission_mode

    def _session_forked(self, event: ev.SessionForked) -> None:
        original = Ids(event.original_id, self._salt)
        self._description.facts.forked_from = self._tree.describe.identifier(event.original_id)
        self._tree.root.span.links.append(Link(original.trace(), original.span("session"), "forked_from"))

    def _session_ended(self, event: ev.SessionEnded) -> None:
        if event.agent:
            self._family.ended(ev.AgentEnded(time=event.time, agent=event.agent))
            return
        self._ended = True
        if event.reason:
            self._description.facts.end_reason = self._tree.describe.names[event.reason]
        if event.time and self._tree.root_is_open:
            self._tree.root.span.cover(event.time, self._tree.time_of(event))

    def _describe_root(self, phase: ev.Phase, timed_out: bool) -> None:
        tree = self._tree
        span = tree.root.span
        facts = self._description.describe(span, self._any_cwd)
        span.agent_name, span.timed_out, facts.phase = self.agent_name, timed_out, phase
        span.prompt, span.reply, facts.turns_apart = self._first_prompt, self._main.reply, tree.per_turn
        facts.project = self.repository if tree.describe.shown.shows_paths else facts.repository
        if self._turn_ids or tree.root.totals.model_calls:
            is_cut_short = phase == "active" or not self._main.answered
            facts.outcome = self._outcome or ("unfinished" if is_cut_short else "completed")
        if self._project_in_plain_name and (project := self.repository):
            span.name = f"session {self.agent_name} {tree.describe.names[project]}"
        if tree.closed_roots:
            facts.part = tree.closed_roots + 1
            span.start = span.start and max(span.start, tree.root_context.closed_until)
        if not span.start or tree.guessed_times:
            span.start = span.start or tree.clock
            span.estimated = True
        if self._observed:
            self._observed.describe(facts, span.start, span.end)

    # Turns

    def _turn_started(self, event: ev.TurnStarted | ev.WakeupStarted) -> None:
        tree = self._tree
        if event.agent:
            prompt = event.prompt if isinstance(event, ev.TurnStarted) else ""
            self._agent_started(ev.AgentStarted(time=event.time, agent=event.agent, prompt=prompt))
            return
        if event.id in self._turn_ids:
            return
        self._turn_ids.add(event.id)
        self._end_turn()
        self._outcome = ""
        if isinstance(event, ev.TurnStarted):
            self._turn_count += 1
            span = tree.open("turn", event, event.id)
            span.index = self._turn_count
            tree.describe.told(event.prompt)
            tree.describe.agent(span, self._main.name, event.prompt)
            span.skill = tree.describe.names[event.skill]
            # Without its slash, or it would look like a path.
            span.slash_command = event.command and f"/{tree.describe.names[event.command.removeprefix('/')]}"
            self._first_prompt = self._first_prompt or span.prompt
            self._main.prompted(span.prompt, may_repeat=True)
        else:
            span = tree.open("wakeup", event, event.id)
            span.cause = tree.describe.names[event.cause] or "unknown"
            tree.describe.agent(span, self._main.name)
        turn = self._main.scope = tree.open_turn(span, event.id)
        turn.totals.turns = int(span.kind == "turn")
        self._open_turns.append(turn)
        self._bill.next_run_began(span.start)
        self._main.ready, self._main.answered, self._ended = span.start, False, False

    def _turn_ended(self, event: ev.TurnEnded) -> None:
        if event.agent:
            self._family.ended(ev.AgentEnded(time=event.time, agent=event.agent, error_type=event.error_type))
            return
        turn = self._main.scope
        if event.error_type or (turn and not self._outcome):
            self._outcome = outcome_of(event.error_type, event.limit)
        if turn and not turn.closed:
            if event.time:
                turn.span.cover(event.time, self._tree.time_of(event))
            if event.error_type:
                self._tree.describe.failure(turn.span, event.error_type, event.message)
        self._end_turn()

    def _end_turn(self) -> None:
        main = self._main
        if main.scope is None:
            return
        if not main.scope.closed:
            # The response stays open for usage that is logged late.
            main.scope.span.end = main.last_known_time(main.scope)
        main.scope.over, main.scope = True, None

    def _close_ended_turns(self) -> None:
        self._main.settle_last_answer()
        for turn in [turn for turn in self._open_turns if turn.over and not turn.open_calls]:
            self._open_turns.remove(turn)
            self._tree.close(turn)

    # Sub-agents

    def _agent_started(self, event: ev.AgentStarted) -> None:
        if event.agent:
            self._family.started(self._state(event), event)

    def _agent_spawned(self, event: ev.AgentSpawned) -> None:
        self._tree.describe.held.has_subagents = True
        self._family.spawned(self._state(event), event)

    def _agent_ended(self, event: ev.AgentEnded) -> None:
        if event.agent:
            self._family.ended(event)

    def _span_annotated(self, event: ev.SpanAnnotated) -> None:
        self._tree.keep_annotation(event)

    def _moment(self, event: Moment) -> None:
        state, time = self._state(event), self._tree.time_of(event)
        scope = self._tree.root if state.current.closed else state.current
        scope.add_moment(self._tree.describe.moment(event, time))
        if isinstance(event, ev.ContextCompacted):
            state.ready = time
        elif isinstance(event, ev.Interrupted) and not event.agent:
            self._outcome = "interrupted"

    # Live events have no handler, which is why they can never change a span.
    _HANDLERS: ClassVar[dict[type[ev.Event], Callable[[Assembler, Any], None]]] = {
        ev.SessionStarted: _session_started,
        ev.SessionDescribed: _session_described,
        ev.SessionForked: _session_forked,
        ev.SessionEnded: _session_ended,
        ev.TurnStarted: _turn_started,
        ev.WakeupStarted: _turn_started,
        ev.TurnEnded: _turn_ended,
        ev.AgentStarted: _agent_started,
        ev.AgentSpawned: _agent_spawned,
        ev.AgentEnded: _agent_ended,
        ev.SpanAnnotated: _span_annotated,
        **dict.fromkeys(get_args(Moment), _moment),
    }


_WORK: dict[type[ev.Event], Callable[[AgentState, Any], None]] = {
    ev.ModelResponded: AgentState.model_responded,
    ev.UsageTotalled: AgentState.usage_totalled,
    ev.ToolCalled: AgentState.tool_called,
    ev.ToolReturned: AgentState.tool_returned,
    ev.ApprovalRequested: AgentState.approval_requested,
    ev.ApprovalResolved: AgentState.approval_resolved,
    ev.BackgroundEnded: AgentState.background_ended,
    ev.EffectRecorded: AgentState.effect_recorded,
    ev.ProcessStarted: AgentState.process_started,
    ev.ProcessEnded: AgentState.process_ended,
}

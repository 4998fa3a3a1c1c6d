"""One session's bytes to settled spans. Replay, watch, hooks and serve all drive this.

No state is stored. A live driver keeps its checkpoints, with how far it had read at each. Giving the same
bytes and checkpoints again gives the same spans, and the outbox drops those that it has already queued.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from otelbridge import events as ev
from otelbridge.engine.parsing import Parsers, Source
from otelbridge.engine.projects import Projects, Visits
from otelbridge.engine.timeouts import STALE_AT_REST, Activity, Checkpoint
from otelbridge.spans.assembler import Assembler
from otelbridge.spans.options import Options
from otelbridge.spans.session_facts import FindRepository
from otelbridge.spans.span import Span
from otelbridge.spans.tree import RootContext

if TYPE_CHECKING:
    from otelbridge.spans.observed.runs import Observations

_NO_CONTEXT = RootContext()
_ENDS = (ev.TurnEnded, ev.SessionEnded, ev.AgentEnded)
_WORK = (ev.ModelResponded, ev.ToolCalled, ev.ToolReturned)


class Engine:
    def __init__(
        self,
        parsers: Parsers,
        options: Options,
        *,
        start: int,
        root_context: RootContext = _NO_CONTEXT,
        rules: Iterable[Projects] = (),
        find_git_root: Callable[[str], str | None] | None = None,
        find_repository: FindRepository | None = None,
        observations: Observations | None = None,
    ) -> None:
        self.parsers = parsers
        self.latest = 0  # the latest time in its records
        # What to start from when the checkpoints so far can no longer be given again.
        self.root_context = root_context
        self._assembler = Assembler(
            parsers.session_id,
            parsers.format,
            options,
            start=start,
            root_context=root_context,
            find_git_root=find_git_root,
            find_repository=find_repository,
            observations=observations,
        )
        self._visits, self._rules = Visits(), [projects for projects in rules if projects.has_exclusions]
        self._is_caught_up = self._has_read_since_closing = False
        # Sub-agents: the transcript that has each one's work, which are at rest, and since when awaited.
        self._transcript_of: dict[str, str] = {}
        self._resting: set[str] = set()
        self._awaited: dict[str, float] = {}

    @property
    def agent_name(self) -> str:
        return self._assembler.agent_name

    @property
    def title(self) -> str:
        return self._assembler.title

    @property
    def repository(self) -> str:
        return self._assembler.repository

    @property
    def folders(self) -> Iterable[str]:
        """The working folders so far, of a live session."""
        return self._visits.folders

    @property
    def trace_id(self) -> bytes:
        return self._assembler.trace_id

    @property
    def has_ended(self) -> bool:
        return self._assembler.phase == "ended"

    @property
    def is_open(self) -> bool:
        """Whether a pause would have anything to close. A parser may hold events, too."""
        return self._assembler.is_open or (self._has_read_since_closing and not self.has_ended)

    @property
    def is_finished(self) -> bool:
        return not self.is_open and not self._assembler.has_open_calls

    def activity(self, active_at: float) -> Activity:
        awaiting = max(
            (time for agent, time in self._awaited.items() if agent not in self._resting), default=0
        )
        return Activity(active_at, self._assembler.is_working, self.is_open, self._is_caught_up, awaiting)

    # At rest

    def assemble(self, events: list[ev.Event]) -> list[Span]:
        return self._assembler.feed(events)

    def finish(self, now: float) -> list[Span]:
        """All that is left, the root last."""
        spans = self._assembler.finish()
        if spans and (session := spans[-1].session):
            session.is_stale = _is_stale(spans[-1], session.phase, now)
        return spans

    # Live

    def feed(self, source: Source, data: bytes, line: int, now: float) -> list[Span]:
        """Whole lines, after `line` others of their file. Raises Refused and Excluded."""
        events = self._checked(self.parsers.feed(source, data, line))
        for event in events:
            if event.agent:
                self._follow_agent(event, source.header.id, now)
        self._is_caught_up, self._has_read_since_closing = False, True
        return self._noted(self._assembler.feed(events))

    def open_spans(self) -> list[Span]:
        return self._assembler.open_spans()

    def checkpoint(self, checkpoint: Checkpoint, reason: str = "") -> list[Span]:
        """For a driver that has read all the session's files to their ends."""
        assembler = self._assembler
        if checkpoint == "caught up":
            spans = assembler.feed(self._checked(self.parsers.catch_up())) + assembler.catch_up()
        else:
            end = [ev.SessionEnded(reason=reason)] if checkpoint == "ended" else []
            spans = assembler.feed([*self._checked(self.parsers.finish()), *end])
            timed_out = not self.has_ended
            spans += assembler.finish(timed_out=timed_out, keep_calls=timed_out and checkpoint == "paused")
            self._has_read_since_closing = False
        self._is_caught_up = True
        self._awaited.clear()
        return self._noted(spans)

    def _checked(self, events: list[ev.Event]) -> list[ev.Event]:
        self._visits.check(events, self._rules)
        return events

    def _noted(self, spans: list[Span]) -> list[Span]:
        self.latest, closed = max(self.latest, self._assembler.clock), self._assembler.closed_roots
        if closed > self.root_context.closed_roots:
            self.root_context = self.root_context._replace(closed_roots=closed, closed_until=self.latest)
        return spans

    def _follow_agent(self, event: ev.Event, transcript: str, now: float) -> None:
        agent = event.agent
        if isinstance(event, _ENDS):
            if self._transcript_of.get(agent) == transcript:
                self._resting.add(agent)
            else:
                self._awaited[agent] = now
        elif isinstance(event, _WORK):
            self._transcript_of[agent] = transcript
            self._resting.discard(agent)
            if agent in self._awaited:
                self._awaited[agent] = now
        else:
            self._transcript_of.setdefault(agent, transcript)


def _is_stale(root: Span, phase: ev.Phase, now: float) -> bool:
    """Long silent, though it was at work, or though its source would have recorded an end."""
    expects_more = phase == "active" or (
        phase == "idle" and "otelbridge.session.last_interaction" in (root.supplied or ())
    )
    return expects_more and now - root.end / 1e9 > STALE_AT_REST

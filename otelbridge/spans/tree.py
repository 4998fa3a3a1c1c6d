"""A session's trace: which span stands under which, and the way out for those that have settled."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

from otelbridge.events import Event, SpanAnnotated, SuppliedIds
from otelbridge.spans.annotations import annotate
from otelbridge.spans.describe import Describer
from otelbridge.spans.facts import Moment
from otelbridge.spans.ids import Ids
from otelbridge.spans.names import name_of
from otelbridge.spans.options import Options
from otelbridge.spans.side_effects import Touched
from otelbridge.spans.span import MIN_DURATION, Kind, Link, Span
from otelbridge.spans.totals import Totals

_NO_TIME = 946_684_800_000_000_000  # a source with no times at all starts on 2000-01-01
_STAND_IN_STEP = 1_000_000
_MOST_LISTED = 1_000


class RootContext(NamedTuple):
    """Where a live session's roots stand."""

    # Another program's trace and span, such as a CI job's, which the session joins.
    trace_id: bytes = b""
    parent_id: bytes = b""
    # For a session that is read again without the points at which its roots closed: how many have been
    # sent, and the time up to which they cover it.
    closed_roots: int = 0
    closed_until: int = 0


class Scope:
    """A span that holds others: a session's root, a turn, a wakeup or a sub-agent."""

    __slots__ = ("closed", "open_calls", "over", "parent", "span", "totals", "touches", "waiting")

    def __init__(self, span: Span, parent: Scope | None) -> None:
        self.span = span
        self.parent = parent  # None for a root, and for a sub-agent whose place is not yet known
        self.totals = Totals()
        self.touches: list[Touched] = []
        self.waiting: list[Span] = []  # settled, but their trace is not yet known
        self.open_calls = 0
        self.over = False  # a record said that it ended
        self.closed = False

    def add_moment(self, moment: Moment) -> None:
        if not self.closed and len(self.span.moments) < _MOST_LISTED:
            self.span.moments += (moment,)
            self.span.cover(moment.time, moment.time)


class Tree:
    def __init__(self, session_id: str, options: Options, start: int, root_context: RootContext) -> None:
        self.session_id = session_id
        self.root_context = root_context
        self.closed_roots = root_context.closed_roots
        self.ids = Ids(session_id, options.salt)
        self.describe = Describer(options)
        self.per_turn = options.trace_per == "turn"
        self.project_folder = self.permission_mode = ""
        self._span_names = options.span_names
        self._dialect = options.dialect
        self.settled: list[Span] = []
        self.clock = start or _NO_TIME
        self.guessed_times = False
        self.trace_id = root_context.trace_id or self.ids.trace()
        self.conversation_id = self.describe.identifier(session_id)
        self._root = self._new_root()
        self._turns: list[Scope] = []
        self._turn_starts: list[int] = []
        # Spans that the source named, with their times once settled.
        self._supplied: dict[bytes, tuple[int, int] | None] = {}
        self._annotations: dict[bytes, list[SpanAnnotated]] = {}
        self._begun = False

    @property
    def root(self) -> Scope:
        """A sent span never changes, so activity after a root has closed goes under a further one."""
        if self._root.closed:
            self._root = self._new_root()
        return self._root

    @property
    def root_is_open(self) -> bool:
        return not self._root.closed

    def time_of(self, event: Event) -> int:
        """The event's time, or a stand-in just after the event before it."""
        self.clock = event.time or self.clock + _STAND_IN_STEP
        return self.clock

    def open(self, kind: Kind, event: Event, key: str) -> Span:
        """A span that starts with this event."""
        time = self.time_of(event)
        span = Span(kind, "", None, time, time, b"", self.ids.span(kind, event.agent, key))
        span.session_id, span.project_folder = self.conversation_id, self.project_folder
        if not event.time:
            self.guessed_times = span.estimated = True
        if event.ids:
            self.keep_supplied_ids(span, event)
        self._begun = True
        return span

    def keep_supplied_ids(self, span: Span, event: Event) -> None:
        """Use the source's ids where they fit one tree, and keep the others beside them."""
        if event.ids is None:
            return
        ids, unused = event.ids, {}
        if ids.trace_id and not self._begun and not self.root_context.trace_id:
            self.trace_id = self._root.span.trace_id = self.ids.supplied_trace(ids.trace_id)
        if ids.trace_id.lower() != self.trace_id.hex():
            unused["trace_id"] = ids.trace_id
        parent_id = self.ids.supplied_span(ids.parent_span_id)
        if parent_id in self._supplied and span.kind != "session":
            span.parent_id = parent_id
        else:
            unused["parent_span_id"] = ids.parent_span_id
        span_id = self.ids.supplied_span(ids.span_id)
        late_root = span.kind == "session" and (self._begun or self.closed_roots)
        if ids.span_id and span_id not in self._supplied and not late_root:
            span.span_id = span_id
            self._supplied[span_id] = None
        if ids.span_id.lower() != span.span_id.hex():
            unused["span_id"] = ids.span_id
        if any(unused.values()):
            span.unused_ids = SuppliedIds(
                **{name: self.describe.identifier(it) for name, it in unused.items()}
            )
        self._begun = True

    def keep_annotation(self, event: SpanAnnotated) -> None:
        if event.kind == "session":
            span_id = self._root.span.span_id
        elif event.ids and event.ids.span_id:
            span_id = self.ids.supplied_span(event.ids.span_id)
        else:
            span_id = self.ids.span(event.kind, event.agent, event.id)
        self._annotations.setdefault(span_id, []).append(event)

    def open_turn(self, span: Span, key: str) -> Scope:
        root = self.root.span
        if self.per_turn:
            span.trace_id, span.parent_id = self.ids.trace(key), b""
            span.links.append(Link(root.trace_id, root.span_id, "session"))
            if len(root.links) < _MOST_LISTED:
                root.links.append(Link(span.trace_id, span.span_id, "turn"))
        else:
            span.trace_id, span.parent_id = root.trace_id, span.parent_id or root.span_id
        scope = Scope(span, self.root if span.start > self.root_context.closed_until else None)
        self._turns.append(scope)
        self._turn_starts.append(max(span.start, self._turn_starts[-1]) if self._turn_starts else span.start)
        return scope

    def turn_at(self, time: int) -> Scope:
        """The turn that was running at this time, or else the root."""
        index = bisect_right(self._turn_starts, time) - 1
        if index >= 0 and time <= self._turns[index].span.end:
            return self._turns[index]
        return self.root

    def settle(self, span: Span, scope: Scope) -> None:
        """Send a model, tool or process span, whose times are final, on its way."""
        if not span.parent_id:
            span.parent_id = scope.span.span_id
        if not scope.closed:
            scope.span.cover(span.start, span.end)
        else:
            span.outlives_parent = True
            self.root.span.cover(span.start, span.end)
        self.release(span, scope)

    def release(self, span: Span, scope: Scope) -> None:
        if self._annotations:
            for annotation in self._annotations.pop(span.span_id, ()):
                annotate(span, annotation, self.describe.shown)
        span.name, span.dialect = span.name or name_of(span, self._span_names), self._dialect
        if self._supplied:
            self._check_supplied_parent(span)
        if trace_id := scope.span.trace_id:
            span.trace_id = trace_id
            self.settled.append(span)
        else:
            scope.waiting.append(span)

    def totals_of(self, scope: Scope) -> Totals:
        """Where to count work: in its scope while that is open, and after that in the root."""
        return self.root.totals if scope.closed else scope.totals

    def close(self, scope: Scope) -> None:
        span = scope.span
        span.end = max(span.end, span.start + MIN_DURATION)
        span.totals = scope.totals
        if scope.touches:
            span.project_folder = span.project_folder or self.project_folder
            self.describe.effects(span, scope.touches)
        if scope.parent:
            self.totals_of(scope.parent).add(scope.totals)
            self.root.span.cover(span.start, span.end)
        scope.closed, scope.touches = True, []
        self.closed_roots += scope is self._root
        self.release(span, scope)
        # Late children need only the ids and times.
        scope.span = Span(span.kind, "", None, span.start, span.end, span.trace_id, span.span_id)

    def _check_supplied_parent(self, span: Span) -> None:
        if span.span_id in self._supplied:
            self._supplied[span.span_id] = span.start, span.end
        if (parent := self._supplied.get(span.parent_id)) and (
            span.start < parent[0] or span.end > parent[1]
        ):
            span.outlives_parent = True

    def _new_root(self) -> Scope:
        span_id = self.ids.span("session", key=str(self.closed_roots or ""))
        span = Span("session", "", None, 0, 0, self.trace_id, span_id, self.root_context.parent_id)
        span.session_id = self.conversation_id
        return Scope(span, None)

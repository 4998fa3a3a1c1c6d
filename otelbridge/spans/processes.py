"""Process spans: those that a source reports by itself, and commands that outlive their tool calls."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from otelbridge.events import BackgroundEnded, ProcessEnded, ProcessStarted, Shell
from otelbridge.spans.span import MIN_DURATION, Link, Span
from otelbridge.spans.tree import Scope, Tree

if TYPE_CHECKING:
    from otelbridge.spans.observed.attribution import Attribution


class _Process(NamedTuple):
    span: Span
    scope: Scope
    opening: ProcessStarted | ProcessEnded


class Processes:
    """One agent's. A completion ends the oldest running process of its name, or stands alone."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._seen: set[str] = set()
        self._running: dict[str, deque[_Process]] = {}

    @property
    def any_running(self) -> bool:
        return any(self._running.values())

    def started(self, event: ProcessStarted, scope: Scope) -> None:
        if event.id in self._seen:
            return
        self._seen.add(event.id)
        span = self._tree.open("process", event, event.id)
        span.pid = event.pid
        self._running.setdefault(event.name, deque()).append(_Process(span, scope, event))

    def ended(self, event: ProcessEnded, scope: Scope, cwd: str) -> bool:
        """False for a repeat."""
        if event.id in self._seen:
            return False
        self._seen.add(event.id)
        duration = max(event.duration_ms or 0, 0) * 1_000_000
        if running := self._running.get(event.name):
            process = running.popleft()
            process.span.end = self._tree.time_of(event)
            if event.duration_ms is not None:
                # A duration is finer than the whole seconds that some sources stamp.
                process.span.end = process.span.start + duration
        else:
            process = _Process(self._tree.open("process", event, event.id), scope, event)
            process.span.start = max(process.span.end - duration, 1)
        self._settle(process, event.command, cwd, event.exit_code, event.shell)
        return True

    def settle_all(self, cwd: str) -> None:
        for running in self._running.values():
            for process in running:
                process.span.end = process.scope.span.end
                process.span.unfinished = True
                self._settle(process, "", cwd, None)
        self._running.clear()

    def _settle(
        self, process: _Process, command: str, cwd: str, exit_code: int | None, shell: Shell = ""
    ) -> None:
        span, scope, opening = process
        span.end = max(span.end, span.start + MIN_DURATION)
        self._tree.describe.process(span, opening.name, command or opening.command, cwd, exit_code, shell)
        self._tree.settle(span, scope)


class _Background(NamedTuple):
    scope: Scope
    call_span_id: bytes
    program: str
    command: str
    start: int


class Backgrounds:
    """A whole session's, since one agent may learn of the end of another's command."""

    def __init__(self, tree: Tree, observed: Attribution | None) -> None:
        self._tree, self._observed = tree, observed
        self._running: dict[str, _Background] = {}

    def started(self, background_id: str, call: Span, scope: Scope) -> None:
        program = call.skill or call.program
        self._running[background_id] = _Background(scope, call.span_id, program, call.command, call.start)

    def ended(self, event: BackgroundEnded) -> Link | None:
        """A link to the command's span, if its start is known."""
        started, tree = self._running.pop(event.background_id, None), self._tree
        if started is None:
            return None
        span = tree.open("process", event, f"background\0{started.call_span_id.hex()}")
        span.parent_id, span.start = started.call_span_id, started.start
        span.end = max(span.end, span.start + MIN_DURATION)
        span.background_id = tree.describe.names[event.background_id]
        span.outlives_parent = True
        span.program, span.command, span.exit_code = started.program, started.command, event.exit_code
        if event.exit_code:
            tree.describe.failure(span, "nonzero_exit")
        if self._observed:
            self._observed.background_ended(span)
        tree.root.span.cover(span.start, span.end)
        tree.release(span, started.scope)
        return Link(started.scope.span.trace_id or tree.trace_id, span.span_id, "background")

"""One session's calls and the runs that saw them.

A call's span has what its processes did until it returned. What they do later stands on a process span
under it, so the call's own span is the same whether it is sent at once or replayed next week.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from otelbridge.effects.paths import is_within
from otelbridge.events import ToolCalled, ToolReturned
from otelbridge.observations import Acted, Dropped
from otelbridge.spans.describe import NEVER_RAN
from otelbridge.spans.facts import SessionFacts
from otelbridge.spans.observed.matching import (
    BACKGROUND_GRACE,
    LAG,
    POLL,
    ROUNDING,
    Window,
    inside_wrappers,
    next_process_of,
    notified_changes,
    parts_of,
    processes_of,
    servers_work,
    window_of,
)
from otelbridge.spans.observed.process_spans import NOTICEABLE, blank_span, describe_process, process_spans
from otelbridge.spans.observed.runs import (
    NEVER,
    Activity,
    Observations,
    Process,
    Run,
    Runs,
    outermost,
    processes_under,
)
from otelbridge.spans.observed.summary import lasting, summarize
from otelbridge.spans.side_effects import Seen, Touched
from otelbridge.spans.span import Span
from otelbridge.spans.tree import Scope, Tree

_COUNTED = ("written", "deleted", "port", "connection")


class Claim(NamedTuple):
    """What is one call's."""

    run: Run
    roots: list[Process]
    seen: Seen
    until: int

    def processes(self) -> list[Process]:
        return processes_under(self.roots)


class _Job(NamedTuple):
    """Processes that outlived their call."""

    claim: Claim
    call: Span
    scope: Scope


class Attribution:
    def __init__(self, tree: Tree, observations: Observations) -> None:
        self._tree, self._runs = tree, Runs(observations)
        self._open: dict[bytes, Window] = {}
        self._closed: list[Window] = []
        self._jobs: dict[bytes, _Job] = {}
        self._taken: set[int] = set()  # the identities of activity that was a call's by its time
        self._stated: set[str] = set()  # files that calls are known to have changed
        self._first_call, self._last_command = NEVER, 0

    def called(self, span: Span, call: ToolCalled) -> None:
        self._open[span.span_id] = window_of(call, span.start)
        self._first_call = min(self._first_call, span.start - POLL)

    def describe_call(
        self,
        span: Span,
        scope: Scope,
        call: ToolCalled,
        result: ToolReturned | None,
        witnessed: list[Touched],
    ) -> None:
        """As `Describer.tool`, and sends the spans of its processes on their way."""
        claim = self._find(span, call, result)
        self._tree.describe.tool(span, call, result, witnessed, claim.seen if claim else None)
        if self._runs or not call.command:
            self._stated.update(
                it.target
                for it in span.effects
                if it.action in ("written", "deleted") and it.evidence != "observed"
            )
        if claim:
            self._settle_processes(span, scope, claim)

    def _find(self, span: Span, call: ToolCalled, result: ToolReturned | None) -> Claim | None:
        window = self._open.pop(span.span_id)
        window.end = span.end
        if result and result.error_type in NEVER_RAN:
            return None
        if span.estimated:
            return self._claim_by_order(window) if call.command else None
        claim = None
        if call.command and result and not result.background_id:
            self._last_command = max(self._last_command, span.end)
        if window.key or call.touch == "shell":
            if result and result.background_id:
                window.grace = BACKGROUND_GRACE
            self._runs.read(span.end + window.grace + LAG)
            runs = (run for run in reversed(self._runs.values()) if run.covers(span.start, span.end))
            claim = next(filter(None, (self._claim(window, call, run, result) for run in runs)), None)
        if self._runs and window.may_write:
            self._closed.append(window)
        return claim

    def _claim_by_order(self, window: Window) -> Claim | None:
        """A record with no times gets the effects, and no process spans, which could not lie within it."""
        self._runs.read()
        for run in self._runs.values():
            if top := next_process_of(window, run, self._open.values()):
                top.is_claimed, processes = True, inside_wrappers(top, window).tree()
                seen = summarize(run, (it for process in processes for it in process.activity), processes)
                seen.is_whole &= all(it.end != NEVER for it in processes)
                return Claim(run, [], seen, NEVER)
        return None

    def _claim(self, window: Window, call: ToolCalled, run: Run, result: ToolReturned | None) -> Claim | None:
        if result is None:  # nothing says when it ended
            window.end = max(window.end, run.latest)
        until = window.end + ROUNDING
        others = [*self._open.values(), *(it for it in self._closed if it.end >= window.start)]
        tops = [] if call.mcp_server else processes_of(window, run, self._open.values())
        for top in tops:
            top.is_claimed = True
            for above in list(top.lineage())[1:]:
                above.is_agent |= above.start < self._first_call
                above.is_claimed |= window.holds(above.start) and above.end <= until  # a wrapper
        roots = [inside_wrappers(top, window) for top in tops]
        if call.command and (not tops or run.observer == "poll"):
            roots += parts_of(window, run, others, self._first_call)
        timed = servers_work(window, run, others) if call.mcp_server else []
        if run.observer == "poll" and window.key:
            timed += notified_changes(window, roots, run, others, self._first_call)
        if not (roots or timed):
            return None
        self._taken.update(map(id, timed))
        for root in roots:
            root.is_claimed = True
        processes = [it for it in processes_under(roots) if it.start <= until]
        activity = [it for process in processes for it in process.activity if it.time <= until]
        seen = summarize(run, (*activity, *timed), processes)
        was_cut_off = run.stopped is not None and run.stopped.failure and run.stopped.time < until
        is_overrun = any(isinstance(it, Dropped) and window.holds(it.time) for it in run.unknown.activity)
        is_over = all(it.end <= until for it in outermost(roots)) or bool(result and result.background_id)
        seen.is_whole &= bool(tops) and is_over and not was_cut_off and not is_overrun
        return Claim(run, roots, seen, until)

    def _settle_processes(self, span: Span, scope: Scope, claim: Claim) -> None:
        processes = claim.processes()
        if span.unfinished:
            span.cover(span.start, max((min(it.end, claim.run.latest) for it in processes), default=0))
        ended = [it for it in processes if it.end <= claim.until]
        self._release(ended, claim.run, span, scope)
        if len(ended) < len(processes):
            self._jobs[span.span_id] = _Job(claim, span, scope)

    def _release(self, processes: list[Process], run: Run, parent: Span, scope: Scope) -> None:
        for span in process_spans(processes, run, parent, self._tree.ids, self._tree.describe):
            self._tree.release(span, scope)

    # Work that outlives its call

    def background_ended(self, span: Span) -> None:
        """The transcript gives this job a span, so it needs no other."""
        if job := self._jobs.pop(span.parent_id, None):
            self._runs.read(span.end + LAG)
            self._describe_job(job, span, self._left(job))

    def close_jobs(self, *, all_of_them: bool) -> None:
        """Otherwise only those that have ended."""
        if self._jobs:
            self._runs.read()
        for key, job in list(self._jobs.items()):
            left = self._left(job)
            if all_of_them or (not job.call.background_id and all(it.end != NEVER for it in left)):
                del self._jobs[key]
                self._close_job(job, left)

    def _left(self, job: _Job) -> list[Process]:
        return [it for it in job.claim.processes() if it.end > job.claim.until]

    def _close_job(self, job: _Job, left: list[Process]) -> None:
        tree, run, until = self._tree, job.claim.run, job.claim.until
        end = max(min(it.end, run.latest) for it in left)
        if end < until + NOTICEABLE and not self._late(job, left):
            return
        named = [it for it in left if it.program and not it.runs_script]
        main = max(named or left, key=lambda it: (min(it.end, run.latest) - it.start, -it.number))
        span = blank_span(left[0], run, job.call, tree.ids)
        span.cover(span.start, end)
        describe_process(span, main, tree.describe)
        span.program, span.outlives_parent = span.program or job.call.program, True
        span.unfinished = any(it.end == NEVER for it in left)
        self._describe_job(job, span, left, main)
        tree.release(span, job.scope)

    def _late(self, job: _Job, left: list[Process]) -> list[Activity]:
        return [it for process in left for it in process.activity if it.time > job.claim.until]

    def _describe_job(self, job: _Job, span: Span, left: list[Process], main: Process | None = None) -> None:
        run = job.claim.run
        seen = summarize(run, self._late(job, left), [it for it in left if it.start > job.claim.until])
        seen.is_whole &= not span.unfinished
        self._tree.describe.observed(span, seen)
        self._release([it for it in left if it is not main], run, span, job.scope)

    # The session

    def describe(self, session: SessionFacts, start: int, end: int) -> None:
        self._runs.read()
        runs = [run for run in self._runs.values() if run.covers(start, end)]
        if not runs:
            return
        session.observer = "poll" if any(run.observer == "poll" for run in runs) else "strace"
        failures = (self._failure_of(run) for run in runs)
        session.observer_failure = self._tree.describe.lines[next(filter(None, failures), "")]
        unattributed = Counter[str]()
        for run in runs:
            acts = lasting(it for it in self._unclaimed(run) if start <= it.time <= end)
            gone = {it.target for it in acts if it.action == "deleted" and it.detail == "renamed"}
            unattributed.update(it.action for it in acts if it.target not in gone)
            activity = (it for process in run.processes.values() for it in process.activity)
            session.observations_dropped += sum(it.count for it in activity if isinstance(it, Dropped))
        session.unattributed = unattributed.total()

    def _failure_of(self, run: Run) -> str:
        if run.stopped:
            return run.stopped.failure
        is_cut_off = run.observer == "strace" and run.latest + LAG < self._last_command
        return "run was killed, or could not write" * is_cut_off

    def _unclaimed(self, run: Run) -> Iterator[Acted]:
        """Changes, ports and connections. Of the agent's own, only what it wrote in the project."""
        lines = self._tree.describe.lines
        waiting = [it for it in run.processes.values() if it.parent is None]
        for process in waiting:  # grows as it goes
            if process.is_claimed:
                continue
            waiting += process.children
            acts = [it for it in process.activity if isinstance(it, Acted) and not it.folder]
            acts = [it for it in acts if it.action in _COUNTED and id(it) not in self._taken]
            if process.is_agent or process.number == 1:
                gone = {it.target for it in acts if it.action == "deleted"}  # drafts and placeholders
                acts = [it for it in acts if it.target not in gone and is_within(it.target, run.project)]
                acts = [it for it in acts if it.action == "written"]
            if process.is_agent or process.number <= 1:
                acts = [it for it in acts if lines[it.target] not in self._stated]
            yield from acts

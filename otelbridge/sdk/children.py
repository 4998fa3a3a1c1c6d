"""Under `otelbridge run`: what a tool call's child processes did, which no audit hook can see."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from opentelemetry import trace
from opentelemetry.context import Context

from otelbridge.inputs.observations import from_this_run
from otelbridge.sdk.effects import Spawn
from otelbridge.sdk.run import Run as Session
from otelbridge.sdk.step import finish_span
from otelbridge.spans.ids import Ids
from otelbridge.spans.names import name_of
from otelbridge.spans.observed.process_spans import process_spans
from otelbridge.spans.observed.runs import NEVER, Process, Run, Runs, processes_under
from otelbridge.spans.observed.summary import summarize
from otelbridge.spans.side_effects import Seen, Touched
from otelbridge.spans.span import Span

_EARLY = {"strace": 1_000, "poll": 20_000_000}  # how far before its time an observer may put a start


class Children(NamedTuple):
    run: Run
    processes: list[Process]
    seen: Seen

    def added_to(self, touches: list[Touched]) -> list[Touched]:
        known = {(it.effect.action, it.effect.target) for it in touches}
        return touches + [it for it in self.seen.touches if (it.effect.action, it.effect.target) not in known]

    def send_spans(self, call: Span, under: trace.Span, session: Session) -> None:
        ended, options = [it for it in self.processes if it.end != NEVER], session.options
        started: dict[bytes, trace.Span] = {}
        for span in process_spans(ended, self.run, call, Ids(""), session.describe):
            span.name, span.dialect = name_of(span, options.span_names), options.dialect
            context = trace.set_span_in_context(started.get(span.parent_id, under), Context())
            started[span.span_id] = session.tracer.start_span(span.name, context, start_time=span.start)
            finish_span(started[span.span_id], span, span.name, {})


@cache
def _shared(pid: int) -> tuple[threading.Lock, Runs]:
    """A forked child gets its own."""
    return threading.Lock(), Runs(from_this_run())


def children_of(spawns: Sequence[Spawn]) -> Children | None:
    """Waits until `run` has written what has happened so far."""
    lock, runs = _shared(os.getpid())
    with lock:
        runs.read(time.time_ns())
        for run in runs.values():
            if roots := [root for spawn in spawns if (root := _claim(spawn, run))]:
                processes = processes_under(roots)
                seen = summarize(run, (it for process in processes for it in process.activity), processes)
                seen.is_whole &= len(roots) == len(spawns) and all(it.end != NEVER for it in processes)
                return Children(run, processes, seen)
    return None


def _claim(spawn: Spawn, run: Run) -> Process | None:
    for process in run.by_key.get(spawn.key, ()):
        is_ours = process.parent and process.parent.pid == os.getpid() and process.thread in (0, spawn.thread)
        if is_ours and not process.is_claimed and process.start >= spawn.time - _EARLY[run.observer]:
            process.is_claimed = True
            return process
    return None

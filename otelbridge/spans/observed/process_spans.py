"""Which of a call's processes get a span, and what it says."""

from __future__ import annotations

from collections.abc import Sequence

from otelbridge.spans.commands import read_safely
from otelbridge.spans.describe import Describer
from otelbridge.spans.ids import Ids
from otelbridge.spans.observed.runs import NEVER, Process, Run
from otelbridge.spans.span import MIN_DURATION, Span

NOTICEABLE = 100_000_000
MOST_SPANS = 50  # under one call
# For these, exit code 1 is an answer.
_ASKERS = frozenset(("grep", "egrep", "fgrep", "rg", "test", "[", "which", "cmp", "diff", "pgrep", "expr"))


def process_spans(
    processes: Sequence[Process], run: Run, parent: Span, ids: Ids, describe: Describer
) -> list[Span]:
    """Each under the nearest ancestor that has one. `parent` is told how many there was no room for."""
    wanted = [
        it for it in processes if it.program and not it.runs_script and (_lasted(it, run) or _failed(it))
    ]
    # A failure that its parent passed on says why the call failed.
    wanted.sort(key=lambda it: (not (_failed(it) and _passed_on(it)), it.start - it.end, it.number))
    parent.processes_dropped = max(len(wanted) - MOST_SPANS, 0)
    spans: dict[Process, Span] = {}
    for process in sorted(wanted[:MOST_SPANS], key=lambda it: it.number):
        above = next((spans[it] for it in process.lineage() if it in spans), parent)
        span = spans[process] = blank_span(process, run, above, ids)
        describe_process(span, process, describe)
    return list(spans.values())


def blank_span(process: Process, run: Run, parent: Span, ids: Ids) -> Span:
    start, end = max(process.start, parent.start), _end(process, run)
    span_id = ids.span("process", key=f"observed\0{parent.span_id.hex()}\0{run.name}\0{process.number}")
    span = Span("process", "", None, start, max(end, start + MIN_DURATION), b"", span_id, parent.span_id)
    if parent.end < span.end <= parent.end + NOTICEABLE and start + MIN_DURATION <= parent.end:
        span.end = parent.end  # the two clocks round differently
    span.session_id, span.project_folder = parent.session_id, parent.project_folder
    span.outlives_parent, span.observer = span.end > parent.end, run.observer
    return span


def describe_process(span: Span, process: Process, describe: Describer) -> None:
    reading, shown = read_safely(process.command, process.cwd, 0, describe.filter_for(process.command))
    span.program = shown.names[process.program] if shown.shows_paths else shown.names[reading.program]
    span.command, span.pid, span.unfinished = shown.lines[reading.display], process.pid, process.end == NEVER
    if (code := process.code) is not None:
        span.exit_code = code if code >= 0 else 128 - code
    if _failed(process):
        describe.failure(span, "nonzero_exit")
        span.error_evidence = "recorded"


def _end(process: Process, run: Run) -> int:
    return run.latest if process.end == NEVER else process.end


def _lasted(process: Process, run: Run) -> bool:
    return _end(process, run) - process.start >= NOTICEABLE


def _failed(process: Process) -> bool:
    return process.has_failed and not (process.code == 1 and process.program in _ASKERS)


def _passed_on(process: Process) -> bool:
    return process.is_claimed or (process.parent is not None and process.parent.has_failed)

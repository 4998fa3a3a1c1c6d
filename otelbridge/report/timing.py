"""Where a session's time went, and its longest waits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from otelbridge.events import ModelFailed
from otelbridge.report.model import Stall, Time, Wait
from otelbridge.report.steps import MS, Step, Trace

Part = Literal["model", "tool", "person", "held", "between_turns", "other"]

# A moment in which several things went on counts for the first of them here.
_PARTS: tuple[Part, ...] = ("model", "tool", "person", "held", "between_turns")
_WAITS_OF_A_PART = 10
_SHORTEST_WAIT, _SHORTEST_STALL = 10_000 * MS, 300_000 * MS


class _Stretch(NamedTuple):
    start: int
    end: int
    step: Step


def time_and_waits(trace: Trace) -> tuple[Time, list[Wait]]:
    stretches: dict[Part, list[_Stretch]] = {part: [] for part in _PARTS}
    for part, stretch in _stretches(trace):
        if stretch.end > stretch.start:
            stretches[part].append(stretch)

    root = trace.root
    time = Time(wall_ms=root.duration_ms)
    so_far = [_Stretch(root.end, root.end, root)]
    left = time.wall_ms
    for part in _PARTS:
        so_far += stretches[part]
        so_far.sort(key=lambda stretch: stretch.start)
        gaps = list(_gaps(so_far, root.start, root.end))
        time.other_ms = sum(end - start for start, end, _ in gaps) // MS
        setattr(time, f"{part}_ms", left - time.other_ms)
        left = time.other_ms
    stretches["other"] = gaps
    time.model_sum_ms = sum(end - start for start, end, _ in stretches["model"]) // MS
    time.tool_sum_ms = sum(end - start for start, end, _ in stretches["tool"]) // MS
    time.calls_including_approval = sum(step.includes_approval for step in trace.steps)
    time.estimated_spans = sum(step.estimated for step in trace.steps)

    waits = [
        Wait(
            part,
            step.name,
            step.subject if step.kind in ("tool", "process") and part != "other" else None,
            (end - start) // MS,
            part == "tool" and step.includes_approval,
            part != "other" and step.unfinished,
            trace.place(step, start),
            part == "tool" and step.run_ms is None and step.is_quick,
            part in ("tool", "held") and step.is_unattended,
        )
        for part, found in stretches.items()
        for start, end, step in _longest(found)
    ]
    return time, waits


def stalls_of(trace: Trace) -> Iterator[Stall]:
    """Turns that fail one after another are one stall, which the first one's error explains."""
    stopped: tuple[Step, ModelFailed] | None = None
    for step in trace.of("turn", "wakeup", "model"):
        if step.kind != "model":
            failed = [it for it in step.moments if isinstance(it, ModelFailed)]
            stopped = stopped or ((step, failed[-1]) if failed and step.error_type else None)
        elif stopped and step.end > stopped[1].time and trace.owner(step) is trace.root:
            (turn, request), stopped = stopped, None
            if (lost := step.start - request.time) >= _SHORTEST_STALL and not turn.estimated:
                at = trace.place(turn, request.time)
                yield Stall(request.error_type, request.message or None, lost // MS, at)


def _longest(stretches: list[_Stretch]) -> list[_Stretch]:
    """Calls that were held up together, as behind one approval, are one wait."""
    long = (each for each in stretches if each.end - each.start >= _SHORTEST_WAIT and not each.step.estimated)
    kept: list[_Stretch] = []
    for start, end, step in sorted(long, key=lambda each: each.start - each.end):
        if all(2 * (min(end, other.end) - max(start, other.start)) < end - start for other in kept):
            kept.append(_Stretch(start, end, step))
        if len(kept) == _WAITS_OF_A_PART:
            break
    return kept


def _stretches(trace: Trace) -> Iterator[tuple[Part, _Stretch]]:
    idle_since = trace.root.start
    for step in trace.steps:
        if step.kind == "model":
            yield "model", _Stretch(step.start, step.end, step)
        elif step.kind in ("turn", "wakeup"):
            # What comes before a wakeup was no wait for a person.
            if step.kind == "turn":
                yield "between_turns", _Stretch(idle_since, step.start, step)
            idle_since = max(idle_since, step.end)
        elif step.kind in ("tool", "process") and not (step.background or step.is_observed):
            answered = min(step.start + (step.person_ms or 0) * MS, step.end)
            if step.person_ms:
                yield "person", _Stretch(step.start, answered, step)
            if not step.delegates:
                if step.run_ms is not None:
                    yield "held", _Stretch(answered, step.running_since, step)
                yield "tool", _Stretch(step.running_since, step.end, step)


def _gaps(in_order: list[_Stretch], reached: int, limit: int) -> Iterator[_Stretch]:
    """What the stretches leave uncovered, each with the step that ends it."""
    for start, end, step in in_order:
        if reached < start <= limit:
            yield _Stretch(reached, start, step)
        if end > reached:
            reached = end

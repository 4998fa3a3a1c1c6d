"""What a session did that a person should know of: risks, deletions, commits and pull requests."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from msgspec import structs

from otelbridge.effects.paths import base_name, is_rebuilt, is_temporary
from otelbridge.effects.risks import RISKS
from otelbridge.report.ledger import entry_of
from otelbridge.report.model import Change, Entry, Outcome, RiskyCall
from otelbridge.report.steps import Step, Trace
from otelbridge.spans.describe import NEVER_RAN

_RANKS: dict[str, int] = {name: rank for rank, name in enumerate(RISKS)}


def risks_of(trace: Trace) -> Iterator[RiskyCall]:
    for step in trace.steps:
        for name, target, is_high, secret in step.risks:
            call = step.name, step.command, _outcome(step), trace.place(step)
            yield RiskyCall(name, target or None, *call, "high" if is_high else "low", secret or None)


def gravity(call: RiskyCall) -> tuple[bool, bool, int, bool, datetime]:
    """A credential that was sent away is the gravest of all."""
    is_leak = call.risk == "upload" and call.secret is not None
    return call.severity == "high", is_leak, -_RANKS[call.risk], call.outcome == "ran", call.at.time


def _outcome(step: Step) -> Outcome:
    if step.kind not in ("tool", "process"):
        return "ran"
    if step.error_type:
        return (
            "denied"
            if step.error_type == "denied"
            else "not_run"
            if step.error_type in NEVER_RAN
            else "failed"
        )
    return "unfinished" if step.unfinished else "ran"


def changes_of(trace: Trace) -> Iterator[Change]:
    found = [(change, step) for step in trace.steps for change in step.vcs_changes]
    for change, step in sorted(found, key=lambda pair: (pair[0].kind, pair[0].time)):
        yield Change(change.kind, change.target, change.evidence, trace.place(step, change.time))


def deletions_of(trace: Trace, folder: str) -> list[Entry]:
    """A rename is none. A routine one lost nothing: scratch, build output, or a file that is back."""
    steps = [step for step in trace.steps if step.effects]
    last_written = {e.target: e.time for step in steps for e in step.effects if e.action == "written"}
    is_own: dict[str, bool] = {}  # whether the session wrote the file before it ever read it
    found = []
    for step in steps:
        # A source that only compares files states a move as a deletion and a write.
        written = {base_name(effect.target) for effect in step.effects if effect.action == "written"}
        for effect in step.effects:
            path = effect.target
            if effect.action == "read":
                is_own.setdefault(path, False)
            elif effect.action == "written":
                is_own.setdefault(path, step.may_create)
            elif effect.action == "deleted" and not effect.is_renamed:
                if effect.evidence != "inferred" and base_name(path) in written:
                    continue
                is_inside = bool(folder) and path.startswith(folder)
                is_routine = (
                    is_own.get(path, False)
                    or ("rmdir" in step.programs and "rm" not in step.programs)
                    or last_written.get(path, 0) > effect.time
                    or (is_temporary(path) and not is_inside)
                    or is_rebuilt(path.removeprefix(folder))
                )
                found.append(structs.replace(entry_of(trace, step, effect), routine=is_routine))
    return found

"""Spans reduced to what the report needs, as they stream past.

Whose work a span is shows only at the end, when its parents settle. Until then it is kept as a small step.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from msgspec import Struct

from otelbridge.effects.risks import Risk
from otelbridge.effects.shell.program import LOOKS
from otelbridge.effects.shell.programs import find_program
from otelbridge.events import Usage
from otelbridge.report.model import Place
from otelbridge.spans.facts import Moment, SideEffect, VcsChange
from otelbridge.spans.names import subject_of
from otelbridge.spans.prices import Prices, Rates
from otelbridge.spans.span import Kind, Span

M = TypeVar("M", bound=Moment)

MS = 1_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_MICROSECOND = 253_370_764_800_000_000  # the year 9999, so that any time zone can show it
_SHORT_COMMAND = 200
_NEVER_ASKS = ("bypass", "dontAsk")
_QUICK = frozenset({"cat", "head", "ls", "mkdir", "sed", "touch", "wc", "which"})


class Step(Struct, gc=False):
    kind: Kind
    id: bytes
    parent_id: bytes
    name: str  # the model, the tool with its program or skill, the process or the agent
    start: int
    end: int
    estimated: bool = False
    incomplete: bool = False  # of a model's usage, or of a command's effects
    unfinished: bool = False
    effects: tuple[SideEffect, ...] = ()
    risks: tuple[Risk, ...] = ()
    vcs_changes: tuple[VcsChange, ...] = ()
    moments: tuple[Moment, ...] = ()

    error_type: str | None = None
    error_line: str | None = None
    error_evidence: str = ""
    fingerprint: str | None = None

    provider: str = ""
    usage: Usage | None = None
    cost: float | None = None
    is_aside: bool = False  # an advisor's round, or only the growth of an earlier response's usage
    tier: str = ""
    region: str = ""
    missing_output: int = 0
    completes: int = 0  # of overhead: the incomplete responses that it makes whole

    index: int | None = None
    prompt: str | None = None
    gaps: tuple[int, int, int] = (0, 0, 0)  # of a root: incomplete calls, unpriced ones and missing output
    missing_agents: int = 0
    missing_cost: float = 0
    lines: tuple[int, int] = (0, 0)  # added and removed

    tool: str = ""
    touch: str = ""
    input_digest: str = ""
    command: str | None = None
    is_command: bool = False
    exit_code: int | None = None
    result_tokens: int | None = None
    person_ms: int | None = None
    run_ms: int | None = None
    is_unattended: bool = False  # no person was asked whether it may run
    background: bool = False
    is_observed: bool = False  # a process under a call, whose time and failure are that call's
    delegates: bool = False  # it started a sub-agent

    agent_id: str = ""

    def rates(self, prices: Prices) -> Rates | None:
        tokens = self.usage.input if self.usage else 0
        return prices.rates(self.provider, self.name, self.start, tokens, self.tier, self.region)

    @property
    def programs(self) -> list[str]:
        return [effect.target for effect in self.effects if effect.action == "process"]

    @property
    def only_looks(self) -> bool:
        """Whether it is a command that only reads, searches or waits.

        Its programs' names alone do not tell: `bash` may run a script, and `sed` may write.
        """
        return (
            self.is_command
            and not self.incomplete
            and bool(self.programs or self.command)  # else it waits for a command that another call began
            and all(effect.action not in ("written", "deleted") for effect in self.effects)
            and all(find_program(name).kind <= LOOKS.kind for name in self.programs)
        )

    @property
    def is_quick(self) -> bool:
        """Whether its own work takes no time to speak of."""
        return self.touch in ("read", "edit") or (bool(self.programs) and _QUICK.issuperset(self.programs))

    @property
    def may_create(self) -> bool:
        """Whether a file that it writes may be new. A tool that replaces text needs one that is there."""
        return not any(word in self.tool.lower() for word in ("edit", "replace")) and not self.name.endswith(
            "sed"
        )

    @property
    def duration_ms(self) -> int:
        return (self.end - self.start) // MS

    @property
    def running_since(self) -> int:
        """When the work itself began. Waiting is taken to come first, as approval does."""
        waited = min(self.start + (self.person_ms or 0) * MS, self.end)
        if self.run_ms is None:
            return waited
        return min(max(waited, self.end - self.run_ms * MS), self.end)

    @property
    def running_ms(self) -> int:
        return 0 if self.delegates or self.estimated else (self.end - self.running_since) // MS

    @property
    def includes_approval(self) -> bool:
        is_told_apart = self.person_ms is not None or self.run_ms is not None
        return self.kind == "tool" and not (self.delegates or self.is_unattended or is_told_apart)

    @property
    def subject(self) -> str | None:
        return self.command or (self.effects[0].target if self.effects and not self.is_command else None)


def step_of(span: Span, *, whole_command: bool) -> Step:
    kind = span.kind
    step = Step(kind, span.span_id, span.parent_id, subject_of(span), span.start, span.end)
    step.estimated = span.estimated and kind != "session"  # a root's only says that some span may have it
    step.effects, step.risks = span.effects, span.risks
    step.vcs_changes, step.moments = span.vcs_changes, span.moments
    if kind in ("model", "overhead"):
        step.name, step.provider = span.model or "unknown", span.provider
        step.usage, step.cost, step.tier, step.region = span.usage, span.cost, span.tier, span.region
        step.incomplete, step.completes = span.usage_incomplete, span.completes
        step.is_aside = span.is_late or span.consulted
        if span.estimated_output:
            step.missing_output = span.estimated_output - (span.usage.output if span.usage else 0)
    elif kind in ("tool", "process"):
        step.tool, step.touch = span.tool, span.touch or ""
        step.incomplete, step.unfinished = span.effects_incomplete, span.unfinished
        step.background = kind == "process" and bool(span.background_id)
        step.is_observed = kind == "process" and bool(span.observer) and not step.background
        step.command = (span.command if whole_command else shortened(span.command, _SHORT_COMMAND)) or None
        # The same at every content level, so not told by the command line.
        step.is_command = not (step.background or step.is_observed) and (
            kind == "process" or step.incomplete or span.touch == "shell" or bool(step.programs)
        )
        step.exit_code, step.result_tokens = span.exit_code, span.result_tokens
        step.person_ms, step.run_ms = span.person_ms, span.run_ms
        step.is_unattended = span.permission_mode in _NEVER_ASKS or span.decided_by not in ("", "person")
    elif kind == "agent":
        step.agent_id = span.agent_id
    elif kind == "turn":
        step.index, step.prompt = span.index, shortened(span.prompt, _SHORT_COMMAND) or None
    elif kind == "session" and (totals := span.totals):
        step.gaps = max(totals.incomplete_calls, 0), totals.unpriced_calls, max(totals.missing_output, 0)
        step.missing_agents = totals.missing_agents
        step.lines = totals.lines_added, totals.lines_removed
        step.missing_cost = round(totals.likely_cost - (totals.cost or 0), 12) if totals.likely_cost else 0
    if span.error is not None:
        step.error_type, step.error_line = span.error_type or "error", span.error or None
        step.error_evidence, step.fingerprint = span.error_evidence or "recorded", span.fingerprint or None
        step.input_digest = span.input_digest
        if step.error_type == "denied" and kind == "tool":
            step.run_ms = 0  # it never ran, so all its time went on the asking
    return step


def moment(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=min(max(time // 1000, 0), _LAST_MICROSECOND))


class Trace:
    """A whole session's steps in order of their start, and the agent that each belongs to."""

    def __init__(self, session_id: str, steps: list[Step]) -> None:
        self.session_id = session_id
        self.root = steps[-1]
        self.steps = sorted(steps, key=lambda step: step.start)
        self._with_moments = [step for step in self.steps if step.moments]
        parents = {step.parent_id for step in steps}
        self.parents = {step.id: step for step in steps if step.id in parents}
        self._owners: dict[bytes, Step] = {}
        self._turns: dict[bytes, Step] = {}
        for step in steps:
            parent = self.parents.get(step.parent_id)
            if step.kind == "agent" and parent and parent.kind == "tool":
                parent.delegates = True

    def of(self, *kinds: Kind) -> Iterable[Step]:
        return (step for step in self.steps if step.kind in kinds)

    def owner(self, step: Step) -> Step:
        """The nearest sub-agent at or above this step, or else the root."""
        return self._nearest(step, ("agent", "session"), self._owners)

    def turn(self, step: Step) -> Step:
        """The turn or wakeup at or above this step, or else the root."""
        return self._nearest(step, ("turn", "wakeup", "session"), self._turns)

    def _nearest(self, step: Step, kinds: tuple[Kind, ...], found: dict[bytes, Step]) -> Step:
        passed: dict[bytes, None] = {}
        while step.kind not in kinds:
            if known := found.get(step.parent_id):
                step = known
            elif step.parent_id in passed:  # ids that a source supplied can form a circle
                step = self.root
            else:
                passed[step.parent_id] = None
                step = self.parents.get(step.parent_id, self.root)
        for parent_id in passed:
            found[parent_id] = step
        return step

    def place(self, step: Step, time: int = 0) -> Place:
        owner = self.owner(step)
        return Place(self.session_id, step.id.hex(), owner.name, owner.agent_id, moment(time or step.start))

    def moments(self, kind: type[M]) -> list[tuple[Step, M]]:
        found = [(step, it) for step in self._with_moments for it in step.moments if isinstance(it, kind)]
        return sorted(found, key=lambda pair: pair[1].time)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."

"""Spans reduced to what the report needs, as they stream past.

Whose work a span is shows only at the end, when its parents settle. Until then it is kept as a small step.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from otelbridge.effects.shell.program import LOOKS
from otelbridge.effects.shell.programs import find_program
from otelbridge.events import Action, Usage
from otelbridge.report.model import Place
from otelbridge.spans.prices import Prices, Rates
from otelbridge.spans.side_effects import EVENTS
from otelbridge.spans.span import Kind, Span, SpanEvent
from otelbridge.spans.text import HIDDEN_PATH

MS = 1_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_MICROSECOND = 253_370_764_800_000_000  # the year 9999, so that any time zone can show it
_ACTIONS = {name: action for action, name in EVENTS.items()}
_SHORT_COMMAND = 200
_QUICK = frozenset({"cat", "head", "ls", "mkdir", "sed", "touch", "wc", "which"})


class Effect(NamedTuple):
    action: Action
    target: str
    time: int
    evidence: str
    digest: str | None
    tokens: int | None
    is_pattern: bool
    is_renamed: bool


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
    effects: tuple[Effect, ...] = ()
    notes: tuple[SpanEvent, ...] = ()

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

    tool: str = ""
    touch: str = ""
    input_digest: str = ""
    command: str | None = None
    is_command: bool = False
    exit_code: int | None = None
    result_tokens: int | None = None
    person_ms: int | None = None
    run_ms: int | None = None
    background: bool = False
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
        return self.kind == "tool" and not self.delegates and self.person_ms is None and self.run_ms is None

    @property
    def subject(self) -> str | None:
        return self.command or (self.effects[0].target if self.effects and not self.is_command else None)


def step_of(span: Span, *, whole_command: bool) -> Step:
    attributes: dict[str, Any] = span.attributes
    get = attributes.get
    name = sys.intern(span.name.partition(" ")[2])
    step = Step(span.kind, span.span_id, span.parent_id, name, span.start, span.end)
    # On a root, the mark only says that some span may have it.
    step.estimated = "otelbridge.time.estimated" in attributes and span.kind != "session"
    if span.kind in ("model", "overhead"):
        step.name = get("gen_ai.response.model", "unknown")
        step.provider = attributes["gen_ai.provider.name"]
        step.cost = get("otelbridge.cost.usd")
        step.incomplete = "otelbridge.usage.incomplete" in attributes
        step.is_aside = "otelbridge.usage.late" in attributes or "otelbridge.model.consulted" in attributes
        step.tier, step.region = get("otelbridge.price.tier", ""), get("otelbridge.price.region", "")
        step.completes = get("otelbridge.overhead.completes", 0)
        if estimate := get("otelbridge.usage.estimated_output_tokens"):
            step.missing_output = estimate - get("gen_ai.usage.output_tokens", 0)
        if "gen_ai.usage.input_tokens" in attributes:
            step.usage = Usage(
                attributes["gen_ai.usage.input_tokens"],
                attributes["gen_ai.usage.output_tokens"],
                attributes["gen_ai.usage.cache_read.input_tokens"],
                attributes["gen_ai.usage.cache_write.input_tokens"],
                get("otelbridge.usage.cache_write_1h.input_tokens", 0),
                get("gen_ai.usage.reasoning.output_tokens", 0),
                get("otelbridge.usage.web_searches", 0),
            )
    elif span.kind in ("tool", "process"):
        step.tool, step.touch = get("gen_ai.tool.name", ""), get("otelbridge.touch", "")
        step.incomplete = "otelbridge.effects.incomplete" in attributes
        step.unfinished = "otelbridge.unfinished" in attributes
        step.background = span.kind == "process" and "otelbridge.background.id" in attributes
        if command := get("otelbridge.command"):
            step.command = command if whole_command else shortened(command, _SHORT_COMMAND)
        # The same at every content level, so not told by the command line.
        step.is_command = not step.background and (
            span.kind == "process"
            or step.incomplete
            or "otelbridge.processes" in attributes
            or get("otelbridge.touch") == "shell"
        )
        step.exit_code = get("process.exit.code", get("otelbridge.background.exit_code"))
        step.result_tokens = get("otelbridge.result.tokens")
        step.person_ms = get("otelbridge.wait.person_ms")
        step.run_ms = get("otelbridge.tool.run_ms")
    elif span.kind == "agent":
        step.agent_id = get("otelbridge.agent.instance_id", "")
    elif span.kind == "turn":
        step.index = get("otelbridge.turn.index")
        if prompt := message_parts(get("gen_ai.input.messages")).get("text"):
            step.prompt = shortened(prompt, _SHORT_COMMAND)
    elif span.kind == "session":
        output = get("otelbridge.total.output_tokens", 0)
        missing = get("otelbridge.total.estimated_output_tokens", output) - output
        step.gaps = (
            get("otelbridge.total.incomplete_calls", 0),
            get("otelbridge.total.unpriced_calls", 0),
            missing,
        )
    if span.error is not None:
        step.error_type = get("error.type") or "error"
        step.error_line = span.error or None
        step.error_evidence = get("otelbridge.error.evidence", "recorded")
        step.fingerprint = get("otelbridge.error.fingerprint")
        step.input_digest = get("otelbridge.tool.input.digest", "")
        if step.error_type == "denied" and span.kind == "tool":
            step.run_ms = 0  # it never ran, so all its time went on the asking
    if span.events:
        step.effects = tuple(_effect(event) for event in span.events if event.name in _ACTIONS)
        if len(step.effects) < len(span.events):
            step.notes = tuple(event for event in span.events if event.name not in _ACTIONS)
    return step


def _effect(event: SpanEvent) -> Effect:
    details: dict[str, Any] = event.attributes
    action = _ACTIONS[event.name]
    return Effect(
        action,
        details.get("process.executable.name" if action == "process" else event.name, HIDDEN_PATH),
        event.time,
        details["otelbridge.effects.evidence"],
        details.get("otelbridge.file.digest"),
        details.get("otelbridge.result.tokens"),
        "otelbridge.file.is_pattern" in details,
        "otelbridge.file.is_renamed" in details,
    )


def message_parts(messages: str | None) -> dict[str, str]:
    """The texts of the GenAI conventions' messages, by their type: `text` or `reasoning`."""
    texts: dict[str, list[str]] = {}
    for message in msgspec.json.decode(messages) if messages else ():
        for part in message["parts"]:
            texts.setdefault(part["type"], []).append(part.get("content", ""))
    return {kind: "\n\n".join(parts) for kind, parts in texts.items()}


def moment(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=min(max(time // 1000, 0), _LAST_MICROSECOND))


class Trace:
    """A whole session's steps in order of their start, and the agent that each belongs to."""

    def __init__(self, session_id: str, steps: list[Step]) -> None:
        self.session_id = session_id
        self.root = steps[-1]
        self.steps = sorted(steps, key=lambda step: step.start)
        self._with_notes = [step for step in self.steps if step.notes]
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

    def notes(self, name: str) -> list[tuple[Step, SpanEvent]]:
        found = [(step, note) for step in self._with_notes for note in step.notes if note.name == name]
        return sorted(found, key=lambda pair: pair[1].time)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."

"""Side effects on a span: an array for each action, and an event for each effect, which Jaeger can search."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from otelbridge.digests import is_digest
from otelbridge.effects.paths import resolve
from otelbridge.effects.shell import Reading
from otelbridge.effects.shell.vocabulary import is_known_word
from otelbridge.events import Action, Effect, Evidence
from otelbridge.spans.span import Attributes, Span, SpanEvent
from otelbridge.spans.text import HIDDEN_PATH, Cleaned

ARRAYS: dict[Action, str] = {
    "read": "otelbridge.files.read",
    "written": "otelbridge.files.written",
    "deleted": "otelbridge.files.deleted",
    "port": "otelbridge.ports.opened",
    "connection": "otelbridge.network.connections",
    "process": "otelbridge.processes",
}
EVENTS: dict[Action, str] = {
    "read": "otelbridge.file.read",
    "written": "otelbridge.file.written",
    "deleted": "otelbridge.file.deleted",
    "port": "otelbridge.port.opened",
    "connection": "otelbridge.network.connection",
    "process": "otelbridge.process.started",
}
PATTERNS: dict[Action, str] = {
    "written": "otelbridge.files.written_patterns",
    "deleted": "otelbridge.files.deleted_patterns",
}
# In place of the arrays, where no paths are exported.
COUNTS: dict[Action, str] = {
    "read": "otelbridge.files.read_count",
    "written": "otelbridge.files.written_count",
    "deleted": "otelbridge.files.deleted_count",
}
FILE_ACTIONS = frozenset(("read", "written", "deleted"))

_BYTES_PER_SPAN = 900_000  # a span must fit in one request
_BYTES_PER_EVENT = 200


class Touched(Struct, frozen=True, gc=False):
    effect: Effect
    time: int
    evidence: Evidence
    is_pattern: bool = False  # the target stands for whatever files it matched


def resolved(effect: Effect, cwd: str) -> Effect:
    if effect.action in FILE_ACTIONS and (path := resolve(cwd, effect.target)) != effect.target:
        return Effect(effect.action, path, effect.digest, effect.renamed)
    return effect


def recorded(effects: Sequence[Effect], cwd: str, time: int) -> Iterable[Touched]:
    """Of effects that do the same to one target, the last."""
    distinct = {}
    for stated in effects:
        effect = resolved(stated, cwd)
        distinct[effect.action, effect.target] = Touched(effect, time, "recorded")
    return distinct.values()


def inferred(reading: Reading, known: Sequence[Touched], time: int) -> list[Touched]:
    """What a command shows beyond the `known` effects."""
    effects = reading.effects
    stated = {(touch.effect.action, touch.effect.target) for touch in known} if known else ()
    touches = [Touched(e, time, "inferred") for e in effects if (e.action, e.target) not in stated]
    for pattern in reading.patterns:
        touches.append(Touched(pattern, time, "inferred", is_pattern=True))
    return touches


def add_effects(span: Span, touches: Iterable[Touched], cleaned: Cleaned) -> None:
    """Call once a span. A tool's result tokens are shared among the files that it read."""
    attributes = span.attributes
    targets: dict[tuple[Action, bool], dict[str, None]] = {}
    reads = []
    room, dropped, weakest, hides_paths = _BYTES_PER_SPAN, 0, "", cleaned.hides_paths
    for touch in touches:
        effect, evidence = touch.effect, touch.evidence
        action = effect.action
        target = _shown(effect, cleaned) if hides_paths or action == "connection" else cleaned[effect.target]
        room -= 2 * len(target) + _BYTES_PER_EVENT
        if room < 0:
            dropped += 1
            continue
        if hides_paths and action in FILE_ACTIONS:
            targets.setdefault((action, False), {})[effect.target] = None  # only to be counted
        else:
            targets.setdefault((action, touch.is_pattern), {})[target] = None
        details = _details(action, target)
        if effect.renamed:
            details["otelbridge.file.is_renamed"] = True
        if touch.is_pattern:
            details["otelbridge.file.is_pattern"] = True
        details["otelbridge.effects.evidence"] = evidence
        if effect.digest and not hides_paths:
            details["otelbridge.file.digest"] = (
                effect.digest if is_digest(effect.digest) else cleaned[effect.digest]
            )
        if action == "read":
            reads.append(details)
        if weakest != "inferred":
            weakest = evidence
        span.events.append(SpanEvent(EVENTS[action], touch.time, details))
    for (action, is_pattern), distinct in targets.items():
        if hides_paths and action in FILE_ACTIONS:
            attributes[COUNTS[action]] = len(distinct)
        else:
            attributes[(PATTERNS if is_pattern else ARRAYS)[action]] = tuple(distinct)
    if weakest:
        attributes["otelbridge.effects.evidence"] = weakest
    if dropped:
        attributes["otelbridge.effects.dropped"] = dropped
        attributes["otelbridge.effects.incomplete"] = True
    if reads and isinstance(tokens := attributes.get("otelbridge.result.tokens"), int):
        share, rest = divmod(tokens, len(reads))
        for index, details in enumerate(reads):
            details["otelbridge.result.tokens"] = share + (index < rest)


def _shown(effect: Effect, cleaned: Cleaned) -> str:
    action, target = effect.action, effect.target
    if action == "connection":  # the host also stands alone in its event, so it is judged alone
        host, colon, port = target.rpartition(":")
        return cleaned[cleaned[host] + colon + port]
    if cleaned.hides_paths and (
        action in FILE_ACTIONS or (action == "process" and not is_known_word(target))
    ):
        return HIDDEN_PATH
    return cleaned[target]


def _details(action: Action, target: str) -> Attributes:
    if action in FILE_ACTIONS:
        return {} if target == HIDDEN_PATH else {EVENTS[action]: target}
    if action == "process":
        return {"process.executable.name": target}
    details: Attributes = {EVENTS[action]: target}
    if action == "port":
        port, _, transport = target.partition("/")
        if transport:
            details["network.transport"] = transport
    else:
        host, _, port = target.rpartition(":")
        if not port.isdecimal() or (":" in host and not host.endswith("]")):
            host, port = target, ""
        details["server.address"] = host.strip("[]")
    if port.isdecimal() and len(port) <= 5:
        details["server.port"] = int(port)
    return details

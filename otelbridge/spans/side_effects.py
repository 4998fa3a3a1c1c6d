"""Side effects, from what a source states or a command shows to what a span may hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from otelbridge.digests import is_digest
from otelbridge.effects.attempts import Attempt
from otelbridge.effects.network import is_loopback
from otelbridge.effects.paths import resolve
from otelbridge.effects.shell import Reading
from otelbridge.effects.shell.vocabulary import is_known_word
from otelbridge.events import Action, Effect, Evidence
from otelbridge.spans.facts import HIDDEN_PATH, FolderCount, SideEffect
from otelbridge.spans.span import Span
from otelbridge.spans.text import Cleaned

FILE_ACTIONS = frozenset(("read", "written", "deleted"))

_BYTES_PER_SPAN = 900_000  # a span must fit in one request
_BYTES_PER_EVENT = 200
_MOST_FOLDERS = 30


class Touched(Struct, frozen=True, gc=False):
    effect: Effect
    time: int
    evidence: Evidence
    is_pattern: bool = False  # the target stands for whatever files it matched


class Seen(Struct):
    """What `otelbridge run` saw a call's processes do."""

    observer: str
    touches: list[Touched] = []
    attempts: list[Attempt] = []
    folded: Counter[tuple[str, str]] = field(default_factory=Counter)  # by action and folder
    dropped: int = 0
    is_whole: bool = False  # they did nothing else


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


def with_seen(touches: Sequence[Touched], seen: Seen) -> list[Touched]:
    """What was seen replaces what a command line suggests, as far as the observer could tell."""
    found = {(it.effect.action, it.effect.target): it for it in _with_host_names(seen.touches, touches)}
    ports = {target.rpartition(":")[2] for action, target in found if action == "connection"}
    for touch in touches:
        action, target = touch.effect.action, touch.effect.target
        is_proxied = action == "connection" and bool(ports) and target.rpartition(":")[2] not in ports
        if touch.evidence != "inferred" or not seen.is_whole or is_proxied:
            found.setdefault((action, target), touch)
    return list(found.values())


def _with_host_names(seen: list[Touched], known: Sequence[Touched]) -> Iterable[Touched]:
    """The only address at a port is that of the only host that the command names with this port."""

    def at(port: str, touches: Iterable[Touched]) -> set[str]:
        targets = (it.effect.target for it in touches if it.effect.action == "connection")
        return {target for target in targets if target.endswith(f":{port}")}

    for touch in seen:
        host, _, port = touch.effect.target.rpartition(":")
        if touch.effect.action == "connection" and (host[:1] == "[" or host.replace(".", "").isdecimal()):
            names = at(port, known)
            if len(names) == len(at(port, seen)) == 1:
                (name,) = names
                if is_loopback(name.rpartition(":")[0].strip("[]")) == is_loopback(host.strip("[]")):
                    touch = Touched(Effect("connection", name), touch.time, touch.evidence)
        yield touch


def add_seen(span: Span, seen: Seen, cleaned: Cleaned, named: Iterable[Effect] = ()) -> None:
    """After `add_effects`. Only the files that a command has `named` can be in its result."""
    span.observer = seen.observer
    span.effects_incomplete |= seen.dropped > 0
    span.effects_dropped += seen.dropped
    counts = Counter[tuple[str, str]]()
    for (action, folder), count in seen.folded.items():
        counts[action, HIDDEN_PATH if cleaned.hides_paths else cleaned[folder]] += count
    ranked = sorted(counts, key=lambda it: (it[0] == "read", -counts[it], it))
    span.folded = tuple(FolderCount(*it, counts[it]) for it in ranked[:_MOST_FOLDERS])
    shown = {cleaned[it.target] for it in named if it.action == "read"}
    reads = [it for it in span.effects if it.action == "read"]
    for read in reads:
        read.tokens = None
    _share_tokens(span, [it for it in reads if it.target in shown or it.evidence != "observed"])


def add_effects(span: Span, touches: Iterable[Touched], cleaned: Cleaned) -> None:
    """Call once a span. A tool's result tokens are shared among the files that it read."""
    effects, reads = [], []
    hidden: dict[Action, set[str]] = {}
    room, hides_paths = _BYTES_PER_SPAN, cleaned.hides_paths
    for touch in touches:
        effect = touch.effect
        action, digest = effect.action, effect.digest
        target = _shown(effect, cleaned) if hides_paths or action == "connection" else cleaned[effect.target]
        room -= 2 * len(target) + _BYTES_PER_EVENT
        if room < 0:
            span.effects_dropped, span.effects_incomplete = span.effects_dropped + 1, True
            continue
        shown = SideEffect(action, target, touch.time, touch.evidence)
        shown.is_pattern, shown.is_renamed = touch.is_pattern, effect.renamed
        if hides_paths and action in FILE_ACTIONS:
            hidden.setdefault(action, set()).add(effect.target)
        elif digest and not hides_paths:
            shown.digest = digest if is_digest(digest) else cleaned[digest]
        effects.append(shown)
        if action == "read":
            reads.append(shown)
    span.effects = tuple(effects)
    if hides_paths:
        span.file_counts = {action: len(paths) for action, paths in hidden.items()}
    if reads:
        _share_tokens(span, reads)


def _share_tokens(span: Span, reads: list[SideEffect]) -> None:
    if reads and span.result_tokens is not None:
        share, rest = divmod(span.result_tokens, len(reads))
        for index, read in enumerate(reads):
            read.tokens = share + (index < rest)


def _shown(effect: Effect, cleaned: Cleaned) -> str:
    action, target = effect.action, effect.target
    if action == "connection":  # the host also stands alone in its event, so it is judged alone
        host, colon, port = target.rpartition(":")
        return cleaned[cleaned[host] + colon + port]
    if cleaned.hides_paths and (may_be_path(action, target)):
        return HIDDEN_PATH
    return cleaned[target]


def may_be_path(action: str, target: str) -> bool:
    """A program that is not known may be a script of the project."""
    return action in FILE_ACTIONS or (action == "process" and not is_known_word(target))

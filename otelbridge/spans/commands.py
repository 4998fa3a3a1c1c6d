"""A call's input as it may be shown, and the effects that may be read from it.

Effects are cut out of a command and put together anew, so a secret in one may no longer look like a secret.
They are therefore read from the redacted command.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from msgspec import structs

from otelbridge.effects.attempts import Attempt
from otelbridge.effects.shell import Reading, read_command
from otelbridge.effects.shell.prose import without_prose
from otelbridge.effects.shell.vocabulary import holds_no_path, is_known_word
from otelbridge.events import Effect, Event, ToolCalled, ToolReturned
from otelbridge.redaction import REDACTED, replaced
from otelbridge.spans.text import ContentFilter

_LONGEST_READ = 200_000  # of a command; past this it is the body of a here-document
_MOST_AHEAD, _LONGEST_AHEAD = 500, 2000  # within what the caches hold


def exit_code_of(result: ToolReturned | None) -> int | None:
    """None for a call that failed with no known code, or never returned."""
    if result is None:
        return None
    return result.exit_code or (None if result.error_type else 0)


def read_ahead(events: Sequence[Event], gate: ContentFilter) -> None:
    """Fills the caches that `read_safely` will use, and changes no result.

    One step taken for many commands stays in the processor's cache, and so is about a quarter quicker than
    the same step among all the others for one span.
    """
    calls = [
        it for it in events if type(it) is ToolCalled and it.cwd and 0 < len(it.command) < _LONGEST_AHEAD
    ]
    if len(calls) < 2:
        return
    results = {it.id: it for it in events if type(it) is ToolReturned}
    calls = [call for call in calls[:_MOST_AHEAD] if call.id in results]
    readings = [read_command(it.command, it.cwd, exit_code_of(results[it.id])) for it in calls]
    for call in calls:
        gate.secrets_in(call.command)
    texts = [effect.target for reading in readings for effect in reading.effects]
    if gate.shows_commands and not gate.shows_content:
        texts += [without_prose(reading.display).command for reading in readings]
    for text in texts:
        gate.lines[text]


def read_safely(
    command: str, cwd: str, exit_code: int | None, gate: ContentFilter
) -> tuple[Reading, ContentFilter]:
    """The reading, whose `display` is empty if none may be shown, and the gate for the rest of the call."""
    reading = read_command(command, cwd, exit_code)
    searched = command if len(command) <= _LONGEST_READ else reading.display[:_LONGEST_READ]
    if places := gate.secrets_in(searched):
        gate = gate.hiding_secrets(searched[start:end] for start, end in places)
        reading = _redacted(reading, read_command(replaced(searched, places), cwd, exit_code))
    if not gate.shows_paths and not is_known_word(reading.program):  # it may be a script of the project
        reading = structs.replace(reading, program="")
    display = reading.display
    if not gate.shows_commands or not (gate.shows_paths or holds_no_path(display)):
        display = ""
        if gate.shows_commands:
            gate = gate.without_commands()  # its error line may repeat any word of it
    elif not gate.shows_content:
        display, prose = without_prose(display)
        gate = gate.hiding_prose(prose)
    return (reading if display is reading.display else structs.replace(reading, display=display)), gate


def visible_effects(call: ToolCalled, gate: ContentFilter) -> tuple[Effect, ...]:
    """A fetch's host comes out of its arguments, and stays only if redaction leaves it there."""
    if call.effects[0].action != "connection" or not (places := gate.secrets_in(call.arguments)):
        return call.effects
    whole, left = call.arguments.lower(), replaced(call.arguments, places).lower()
    hosts = ((effect, effect.target.rpartition(":")[0]) for effect in call.effects)
    return tuple(effect for effect, host in hosts if host in left or host not in whole)


def _redacted(real: Reading, masked: Reading) -> Reading:
    """What the masked command shows, less what only the masking made it seem to do."""

    def kept(effects: Iterable[Effect], real_ones: Iterable[Effect]) -> tuple[Effect, ...]:
        known = set(real_ones)
        return tuple(effect for effect in effects if effect in known or REDACTED in effect.target)

    def attempts() -> Iterator[Attempt]:
        visible = set(masked.attempts)
        for attempt in real.attempts:
            yield attempt if attempt in visible else structs.replace(attempt, is_secret=True)

    return structs.replace(
        real,
        effects=kept(masked.effects, real.effects),
        patterns=kept(masked.patterns, real.patterns),
        attempts=tuple(attempts()),
        program=real.program if real.program == masked.program else "",
        display=masked.display,
        holds_secret=masked.display != real.display,
    )

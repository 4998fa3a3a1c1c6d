"""A call's input as it may be shown, and the effects that may be read from it.

Effects are cut out of a command and put together anew, so a secret in one may no longer look like a secret.
They are therefore read from the redacted command.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec import structs

from otelbridge.effects.attempts import Attempt
from otelbridge.effects.shell import Reading, read_command
from otelbridge.effects.shell.complaints import last_to_complain, without_failed_deletions
from otelbridge.effects.shell.prose import without_prose
from otelbridge.effects.shell.vocabulary import holds_no_path, is_known_word
from otelbridge.events import Effect, Shell, ToolCalled, ToolReturned
from otelbridge.redaction import REDACTED, replaced
from otelbridge.spans.text import ContentFilter

_LONGEST_READ = 200_000  # of a command; past this it is the body of a here-document


def exit_code_of(result: ToolReturned | None) -> int | None:
    """None for a call that failed with no known code, or never returned."""
    if result is None:
        return None
    return result.exit_code or (None if result.error_type else 0)


def read_call(
    call: ToolCalled, result: ToolReturned | None, shown: ContentFilter
) -> tuple[Reading, ContentFilter]:
    """As `read_safely`, less what the output shows not to have happened."""
    exit_code, output = exit_code_of(result), result.output if result else ""
    culprit = last_to_complain(output) if exit_code != 0 else ""
    reading, shown = read_safely(call.command, call.cwd, exit_code, shown, call.shell, culprit)
    if output and not reading.only_reads:
        reading = structs.replace(reading, effects=without_failed_deletions(reading.effects, output))
    return reading, shown


def read_safely(
    command: str, cwd: str, exit_code: int | None, shown: ContentFilter, shell: Shell = "", culprit: str = ""
) -> tuple[Reading, ContentFilter]:
    """The reading, whose `display` is empty if none may be shown, and the filter for the rest of the call."""
    reading = read_command(command, cwd, exit_code, shell, culprit)
    searched = command if len(command) <= _LONGEST_READ else reading.display[:_LONGEST_READ]
    if places := shown.secrets_in(searched):
        shown = shown.hiding_secrets(searched[start:end] for start, end in places)
        masked = read_command(replaced(searched, places), cwd, exit_code, reading.shell, culprit)
        reading = _redacted(reading, masked)
    if not shown.shows_paths and not is_known_word(reading.program):  # it may be a script of the project
        reading = structs.replace(reading, program="")
    display = reading.display
    if not shown.shows_commands or not (shown.shows_paths or holds_no_path(display)):
        display = ""
        if shown.shows_commands:
            shown = shown.without_commands()  # its error line may repeat any word of it
    elif not shown.shows_content:
        display, prose = without_prose(display, reading.shell)
        shown = shown.hiding_prose(prose)
    return (reading if display is reading.display else structs.replace(reading, display=display)), shown


def visible_effects(call: ToolCalled, shown: ContentFilter) -> tuple[Effect, ...]:
    """A fetch's host comes out of its arguments, and stays only if redaction leaves it there."""
    if call.effects[0].action != "connection" or not (places := shown.secrets_in(call.arguments)):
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

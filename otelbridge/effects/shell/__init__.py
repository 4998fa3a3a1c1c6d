"""Reads a shell command line for what it touches, without running it."""

from __future__ import annotations

from msgspec import Struct

from otelbridge.events import Effect


class Reading(Struct, frozen=True, gc=False):
    """What a command line shows."""

    effects: tuple[Effect, ...] = ()
    program: str = ""
    display: str = ""
    only_reads: bool = False
    incomplete: bool = False
    background: bool = False


def read_command(command: str, cwd: str, exit_code: int | None = 0) -> Reading:
    first = next(iter(command.split(maxsplit=1)), "")
    program = first if first.isalnum() else ""
    return Reading(
        effects=(Effect("process", program),) if program else (),
        program=program,
        display=command.partition("\n")[0] if "<<" in command else command,
        incomplete=True,
    )

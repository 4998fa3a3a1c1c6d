"""The kinds of program."""

from __future__ import annotations

from enum import IntEnum


class Kind(IntEnum):
    """What a program is for. Later kinds name a command before earlier ones."""

    BUILTIN = 0  # the shell's own, so no process starts
    SETUP = 1  # prepares or waits
    WRAPS = 2  # runs another command
    LOOKS = 3  # changes nothing
    CHANGES = 4  # does what its arguments show
    CHECKS = 5  # judges code, and changes at most its own cache
    OPAQUE = 6  # may do anything

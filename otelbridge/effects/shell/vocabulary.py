"""Tells the commands that cannot hold a path. Any word may be a file's name, so only known words pass."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache

from otelbridge.effects.shell.program import Program
from otelbridge.effects.shell.programs import PROGRAMS

_USUAL = (
    "test tests lint check format typecheck dev start clean all origin HEAD main master pull merge rebase "
    "pop ./... . 2>&1 2>/dev/null >/dev/null && || | ; &"
)
_OPTION_OR_NUMBER = re.compile(r"--[a-z][a-z-]*+(?:=[0-9]++)?|-[A-Za-z]{1,3}|-?[0-9]++|--")


def is_known_word(word: str) -> bool:
    """Whether it is a program or subcommand of the table, or as usual as one."""
    return word in _known_words()


def holds_no_path(command: str) -> bool:
    return all(is_known_word(word) or _OPTION_OR_NUMBER.fullmatch(word) for word in command.split())


@cache
def _known_words() -> frozenset[str]:
    return frozenset((*_USUAL.split(), *_names(PROGRAMS)))


def _names(programs: Mapping[str, Program]) -> Iterator[str]:
    for name, program in programs.items():
        yield name
        yield from _names(program.subcommands or {})

"""Reads a shell command line for what it touches, without running it.

`heredocs` lifts here-documents out, `plain`, `grammar` or a module of `windows` parses the rest into
`syntax`, and `walker` follows that, asking the table in `programs` what each program does.
"""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct

from otelbridge.effects.attempts import UNSEEN, Attempt
from otelbridge.effects.paths import is_windows
from otelbridge.effects.shell.heredocs import lift_heredocs, without_nested_bodies
from otelbridge.effects.shell.status import UNKNOWN_FAILURE
from otelbridge.effects.shell.walker import Walker
from otelbridge.events import Effect, Shell

_LONGEST_CACHED = 8192
_POWERSHELL = r"""(?mx) \$env:\w | @['"]\r?$ | ^\s*+(?:\$\w++\ ?=|&\ |\[[\w.]++\]::)
  | (?:^|[;|({])\ *+(?:(?i:get|set|new|add|remove|copy|move|select|invoke|start|write|test|out
            |foreach)-[A-Za-z]{4}
        |(?:gc|gci|iex|irm|iwr|del|sls)\b)"""


class Reading(Struct, frozen=True, gc=False):
    """What a command line shows."""

    effects: tuple[Effect, ...] = ()
    patterns: tuple[Effect, ...] = ()  # changes to whatever files matched, as by `rm build/*`
    attempts: tuple[Attempt, ...] = ()  # whatever the exit code
    program: str = ""  # names the command in a span's name
    display: str = ""  # the command without the bodies of here-documents and patches
    only_reads: bool = False
    incomplete: bool = False  # it may have changed files that it does not name
    may_serve: bool = False  # it may listen on a port that only its output tells
    background: bool = False
    shell: Shell = "posix"  # that it was read as
    holds_secret: bool = False  # set by whoever redacts it


def read_command(
    command: str, cwd: str, exit_code: int | None = 0, shell: Shell = "", culprit: str = ""
) -> Reading:
    """Infer a command's effects.

    `exit_code` is None if it failed or hung with no known code.
    `culprit` is the program that is known to have failed.
    """
    return (_read_cached if len(command) <= _LONGEST_CACHED else _read)(
        command, cwd, exit_code, shell, culprit
    )


def _read(command: str, cwd: str, exit_code: int | None, shell: Shell, culprit: str) -> Reading:
    shell = shell or _likely_shell(command, cwd)
    source = lift_heredocs(command, shell)
    walker = Walker(culprit)
    walker.follow(source, cwd, UNKNOWN_FAILURE if exit_code is None or exit_code < 0 else exit_code)
    display = without_nested_bodies(source.display)
    if walker.is_unreadable and "\n" in display.strip():  # any later line may be a file's or a message's
        display = display.strip().partition("\n")[0].rstrip() + f"\n{UNSEEN}"
    return Reading(
        effects=tuple(walker.effects),
        patterns=tuple(walker.patterns),
        attempts=tuple(dict.fromkeys(walker.attempts)),
        program=walker.program,
        display=display,
        only_reads=walker.only_reads,
        incomplete=walker.incomplete,
        may_serve=walker.may_serve,
        background=walker.background,
        shell=shell,
    )


def _likely_shell(command: str, cwd: str) -> Shell:
    """Agents on Windows use Git's Bash too."""
    is_powershell = is_windows(cwd) and "<<" not in command and re.search(_POWERSHELL, command)
    return "powershell" if is_powershell and not re.match(r"(?i)\S*(?:powershell|pwsh)", command) else "posix"


_read_cached = lru_cache(maxsize=1024)(_read)

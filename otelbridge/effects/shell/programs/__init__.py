"""The table of programs. To add one, add a row to the module for its trade."""

from __future__ import annotations

import re

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import OPAQUE, Program, table
from otelbridge.effects.shell.programs import (
    archives,
    builders,
    builtins,
    clients,
    clouds,
    cmdlets,
    containers,
    databases,
    files,
    git,
    interpreters,
    servers,
    text,
    wrappers,
)
from otelbridge.effects.shell.scope import join

_TRADES = (
    archives, builders, builtins, clients, clouds, cmdlets, containers, databases, files, git, interpreters,
    servers, text, wrappers,
)  # fmt: skip
PROGRAMS = {name: program for trade in _TRADES for name, program in table(trade.ROWS).items()}

# A credential that is handed to the program which needs it is used, as by `ssh -i`, and not looked at.
_PUTS_TO_USE = frozenset({"--env-file", "-key", "-inkey", "-CAkey", "-signkey"})
_VERSIONED = re.compile(r"(python|pip|pypy|perl|ruby|php|node|gcc|g\+\+|clang|clang\+\+)-?[0-9][0-9.]{0,5}")


def find_program(name: str) -> Program:
    """The row for a program, or OPAQUE if it has none."""
    if name in PROGRAMS:
        return PROGRAMS[name]
    versioned = _VERSIONED.fullmatch(name)
    return PROGRAMS.get(versioned[1], OPAQUE) if versioned else cmdlets.find_cmdlet(name) or OPAQUE


def apply_program(program: Program, call: Call, arguments: list[str]) -> bool:
    """Report to `call` what the program does with these arguments. Returns whether it `answers`."""
    call.kind, call.arguments = program.kind, arguments
    call.options, call.operands = program.split(arguments)
    if call.options and program.kind != Kind.BUILTIN and _only_describes_itself(call):
        call.kind = Kind.LOOKS
        return False
    if call.options and program.roles:
        _apply_options(program, call)
    is_rehearsal = call.options and call.has("--dry-run", *program.rehearses.split())
    if program.rule:
        program.rule(call)
    answers = program.answers
    if program.subcommands and call.operands:
        if call.operands[0] and (subcommand := program.subcommands.get(call.operands[0])):
            answers = apply_program(subcommand, call, call.operands[1:])
        elif subcommand := program.subcommands.get(""):
            answers = apply_program(subcommand, call, call.operands)
    if is_rehearsal:
        call.effects = [effect for effect in call.effects if effect.action not in ("written", "deleted")]
        call.patterns = []
        call.attempts = [attempt for attempt in call.attempts if attempt.aim in ("read", "privilege")]
    return answers


def _only_describes_itself(call: Call) -> bool:
    return "--help" in call.options or call.arguments == ["--version"]


def _apply_options(program: Program, call: Call) -> None:
    for folder in call.values(*program.enters.split()):
        call.folder = join(call.folder, folder)
    for option, values in call.options.items():
        role = program.roles.get(option)
        if role == "reads":
            for value in values:
                call.connect(value) if "://" in value else call.read(value)
                if option in _PUTS_TO_USE and call.attempts:
                    call.attempts.pop()
        elif role == "writes":
            call.write(*values)
        elif role == "listens":
            for value in values:
                call.listen(value)
        elif role == "connects":
            for value in values:
                call.connect(value)

"""What the shell does itself."""

from __future__ import annotations

import re

from otelbridge.effects.paths import base_name
from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import Program
from otelbridge.effects.shell.scope import join
from otelbridge.effects.shell.syntax import UNKNOWN
from otelbridge.effects.shell.words import unescape


def change_folder(call: Call) -> None:
    scope = call.scope
    target = call.operands[0] if call.operands else UNKNOWN if call.arguments else scope.values("HOME")[0]
    if target == "-":
        target = scope.values("OLDPWD")[0]
    scope.variables["OLDPWD"] = scope.values("PWD")
    folder = join(scope.folder, target)
    scope.folder = folder if len(folder) < 4096 else UNKNOWN


def push_folder(call: Call) -> None:
    call.scope.earlier_folders += (call.scope.folder,)
    if not call.operands or call.operands[0].startswith("+"):
        call.operands = [UNKNOWN]
    change_folder(call)


def pop_folder(call: Call) -> None:
    *rest, call.scope.folder = call.scope.earlier_folders or (UNKNOWN,)
    call.scope.earlier_folders = tuple(rest)


def _export(call: Call) -> None:
    call.scope.exported |= {operand.partition("=")[0] for operand in call.operands}


def _forget(call: Call) -> None:
    for name in (*call.operands, *call.values("-a")):
        call.scope.variables[name.partition("=")[0]] = (UNKNOWN,)


def _read(call: Call) -> None:
    _forget(call)
    if len(call.operands) == 1:
        call.scope.variables[call.operands[0]] = (call.scope.listed,)


def _set(call: Call) -> None:
    if call.has("-e") or "errexit" in call.values("-o"):
        call.scope.stops_on_error = True
    if "+e" in call.operands:
        call.scope.stops_on_error = False
    if call.has("--"):
        call.scope.variables["@"] = tuple(call.values("--"))


def _shift(call: Call) -> None:
    arguments = call.scope.values("@")
    call.scope.variables["@"] = (UNKNOWN,) if call.operands or UNKNOWN in arguments else arguments[1:]


def _exit(call: Call) -> None:
    call.scope.has_exited = True


def _wait(call: Call) -> None:
    call.line.background &= bool(call.operands)


def _echo(call: Call) -> None:
    flags = call.arguments[:1] if call.arguments and re.fullmatch("-[neE]+", call.arguments[0]) else []
    text = " ".join(call.arguments[len(flags) :]) + "\n"
    call.output = unescape(text) if flags and "e" in flags[0] else text


def _printf(call: Call) -> None:
    layout, *items = call.operands or [""]
    if call.has("-v"):
        call.scope.variables[call.value("-v")] = (UNKNOWN,)
    elif "%" not in layout:
        call.output = unescape(layout)
    elif layout in ("%s", r"%s\n", r"%s\0"):
        call.output = "".join(item + "\n" * (layout != "%s") for item in items)


def _eval(call: Call) -> None:
    call.execute_text(" ".join(call.arguments))
    call.line.run_script(" ".join(call.arguments), call.scope, call.status)


def _source(call: Call) -> None:
    if call.operands and not base_name(call.operands[0]).startswith("activate"):  # that is only ever run
        call.read(call.operands[0])
        call.execute(call.operands[0])
        if not re.search(r"env\b|rc$|profile$|nvm\.sh$", base_name(call.operands[0])):  # those set variables
            call.does_more()


def _command(call: Call) -> None:
    if not call.has("-v", "-V"):
        call.run(call.operands)


ROWS = {
    "cd chdir": Program(Kind.SETUP, change_folder, in_shell=True),
    "pushd": Program(Kind.SETUP, push_folder, in_shell=True),
    "popd": Program(Kind.BUILTIN, pop_folder),
    "export": Program(Kind.BUILTIN, _export),
    "unset let mapfile readarray getopts": Program(Kind.BUILTIN, _forget),
    "read": Program(Kind.BUILTIN, _read, "-a -d -n -N -p -t -u"),
    "set": Program(Kind.BUILTIN, _set, "-o"),
    "shift": Program(Kind.BUILTIN, _shift),
    "exit return": Program(Kind.BUILTIN, _exit, answers=True),
    "wait": Program(Kind.BUILTIN, _wait),
    "echo": Program(Kind.BUILTIN, _echo, options_first=True),
    "printf": Program(Kind.BUILTIN, _printf, "-v", options_first=True),
    "eval": Program(Kind.WRAPS, _eval, options_first=True, in_shell=True),
    "source .": Program(Kind.SETUP, _source, options_first=True, in_shell=True),
    "command builtin exec noglob": Program(Kind.WRAPS, _command, "-a", options_first=True, in_shell=True),
    "test [ false type hash": Program(Kind.BUILTIN, answers=True),
    "kill": Program(Kind.CHANGES, in_shell=True),
    ": true pwd local declare typeset readonly alias unalias trap jobs disown bg fg break continue "
    "shopt setopt ulimit umask dirs history times help": Program(Kind.BUILTIN),
}

"""Interpreters. A script that is run does not count as read; code given inline is searched for paths."""

from __future__ import annotations

import re

from otelbridge.effects.paths import base_name
from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import Program, table
from otelbridge.effects.shell.programs.servers import listen_if_serving
from otelbridge.effects.shell.programs.text import edit_in_place
from otelbridge.effects.shell.queries import note_database_code
from otelbridge.effects.shell.syntax import UNKNOWN
from otelbridge.events import Action

_LITERAL = r"""\(\s*+(['"`])([^'"`$\\\n]{1,400})\2\s*+[,)]"""
_JAVASCRIPT_CALL = r"\b(readFile|writeFile|appendFile|unlink|rm|require|fetch)(?:Sync)?" + _LITERAL
_JAVASCRIPT_ACTIONS: dict[str, Action] = {
    "readFile": "read",
    "writeFile": "written",
    "appendFile": "written",
    "unlink": "deleted",
    "rm": "deleted",
}


_FETCHES_AND_RUNS = (
    r"\b(?:exec|eval)\b\W[^\n;]{0,200}?\b(?:urlopen|get|fetch|open)\(\s*+['\"](https?://[^'\"]++)"
)


def note_code(call: Call, *inline_options: str) -> None:
    """Where an interpreter's code comes from: an option, its first operand, or its input."""
    if call.has(*inline_options):
        code = call.value(*inline_options) or "".join(call.operands[:1])
        call.execute_text(code)
        for url in re.findall(_FETCHES_AND_RUNS, code) if "://" in code else ():
            call.execute(url)
        if re.search(r"\b(?:exec|eval)\(\s*+(?:sys\.stdin|input\()", code):
            call.execute("-")
    else:
        call.execute("".join(call.operands[:1]) or "-")


def _python(call: Call) -> None:
    arguments = call.operands
    if not call.has("-m"):
        note_code(call, "-c")
    if call.has("-m") and arguments:
        _python_module(call)
    elif call.has("-c") or (arguments[:1] in ([], ["-"]) and call.stdin != UNKNOWN):
        from otelbridge.effects.shell.inline_python import read_python

        code = "".join(arguments[:1]) if call.has("-c") else call.stdin
        read_python(call, code, arguments[1:])
        if "sql" in code or "pg" in code or "mongo" in code or "redis" in code:
            note_database_code(call, code)
    elif arguments and base_name(arguments[0]) == "manage.py":
        call.line.start_inside(call, "manage.py", arguments[1:])
    else:
        listen_if_serving(call)


def _python_module(call: Call) -> None:
    module, *arguments = call.operands
    if module not in ("test", "time", "http") and call.line.start_inside(call, module, arguments):
        call.label = module
    else:
        listen_if_serving(call)


def _node(call: Call) -> None:
    note_code(call, "-e", "--eval", "-p", "--print")
    code = call.value("-e", "--eval", "-p", "--print") or (call.stdin if call.operands in ([], ["-"]) else "")
    note_database_code(call, code)
    for function, _, text in re.findall(_JAVASCRIPT_CALL, code) if code else ():
        if function == "fetch":
            call.connect(text)
        elif function == "rm" and "recursive" in code:
            call.delete_trees(text)
        elif function != "require":
            call.touch(_JAVASCRIPT_ACTIONS[function], [text])
        elif text.endswith(".json") and text[0] in "./":
            call.read(text)
    listen_if_serving(call)


def _line_editor(call: Call) -> None:
    note_code(call, "-e", "-E")
    paths = call.operands if call.has("-e", "-E") else call.operands[1:]
    if call.has("-i"):
        edit_in_place(call, paths, call.value("-i"))
    elif call.has("-n", "-p", "-a"):
        call.read(*paths)


def _php(call: Call) -> None:
    call.execute("-") if call.has("--") else note_code(call, "-r")
    if call.operands[:1] == ["artisan"]:
        call.line.start_inside(call, "artisan", call.operands[1:])


ROWS = {
    "python pypy py": Program(rule=_python, values="-W -X", options_first=True),
    "node nodejs tsx ts-node nodemon": Program(
        rule=_node,
        values="-e --eval -p --print -r --require --import --loader",
        reads="--env-file",
        options_first=True,
    ),
    "perl": Program(Kind.OPAQUE, _line_editor, "-e -E -I", attached="-i -M -m -F -C", options_first=True),
    "ruby": Program(Kind.OPAQUE, _line_editor, "-e -I -r", attached="-i -F", options_first=True),
    "deno": Program(subcommands=table({"run": Program(rule=note_code, options_first=True)})),
    "lua Rscript elixir": Program(rule=lambda call: note_code(call, "-e"), values="-e", options_first=True),
    "php": Program(rule=_php, values="-r -d -t -c", listens="-S", options_first=True),
}

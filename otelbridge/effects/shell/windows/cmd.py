"""Parses a line of cmd. Its built-in commands become the cmdlets that do the same."""

from __future__ import annotations

import re

from otelbridge.effects.shell.programs.cmdlets import LIST
from otelbridge.effects.shell.syntax import UNKNOWN, Command, Node, assemble
from otelbridge.effects.shell.windows.names import command_name, environment_variable, program_name, quoted

_TOKEN = re.compile(
    r"""([0-9]?>&[0-9])|([0-9]?>>?|<)|(&&|\|\||[|&\n])|((?:"[^"\n]*+"?|\^.|[^\s"^&|<>()])++)""", re.DOTALL
)
_PIECE = re.compile(r'%([A-Za-z_]\w*+)%|(%%?~?\w|![A-Za-z_]\w*+!)|\^(.)|"|([^%!^"]++|.)', re.DOTALL)
_SWITCH = re.compile(r"/-?[A-Za-z](?::\S*)?(?:/[A-Za-z])*")
_BUILT_IN = frozenset(
    {
        "del",
        "erase",
        "rd",
        "rmdir",
        "type",
        "copy",
        "move",
        "ren",
        "cd",
        "chdir",
        "pushd",
        "popd",
        "dir",
        "md",
    }
)
# What stands before the command proper.
_LEADING = re.compile(
    r"""(?ix)(?:call|else|start(?:\ "[^"\n]*+")?(?:\ /\w++)*|for\ .*?\ do
    |if(?:\ /i)?(?:\ not)?\ (?:(?:exist|defined|errorlevel)\n?\ (?:"[^"]*+"|\S++)|\S+==\S++))\ """
)


def parse_cmd(code: str) -> Node:
    items: list[Node | str] = []
    words: list[str] = []
    redirects: list[tuple[str, str]] = []
    sign = ""
    for _, redirect, operator, word in _TOKEN.findall(code + "\n"):
        if operator:
            if words or redirects:
                items += Command(_command(words), redirects), "\n" if operator == "&" else operator
            words, redirects = [], []
        elif word and sign:
            redirects.append((sign, _word(word)))
        elif word:
            words.append(word)
        sign = redirect
    return assemble(items)


def _command(words: list[str]) -> list[str]:
    line = " ".join(words).lstrip("@")
    while leading := _LEADING.match(line):
        line = line[leading.end() :]
    first, *rest = [token[3] for token in _TOKEN.findall(line)] or ["rem"]
    name = {"rename": "ren", "mkdir": "md", "echo.": "echo"}.get(first.lower(), first.lower())
    if name in ("rem", "setlocal", "endlocal", "cls", "title", "chcp") or name.startswith("::"):
        return [":"]
    if name == "set":
        variable, equals, value = " ".join(rest).strip('"').partition("=")
        return ["export", f"{variable.upper()}={_word(value)}"] if equals else ["printenv"]
    if name not in _BUILT_IN:
        return [_word(program_name(first.strip('"'))), *map(_word, rest)]
    switches = "".join(word.lower() for word in rest if _SWITCH.fullmatch(word))
    paths = [_word(word) for word in rest if not _SWITCH.fullmatch(word)]
    if name in ("copy", "move", "ren", "md") or not paths:
        return [command_name(name), *paths]
    return [command_name(name), LIST.join(paths), *["-Recurse"] * ("/s" in switches)]


def _word(word: str) -> str:
    pieces = (
        environment_variable(variable) if variable else UNKNOWN if unknown else quoted(escaped or text)
        for variable, unknown, escaped, text in _PIECE.findall(word)
    )
    return "".join(pieces) or "''"

"""Parses flat command lines, which most are, at a fraction of the cost of the full grammar."""

from __future__ import annotations

import re

from otelbridge.effects.shell.syntax import Command, Node, assemble

_TOKEN = re.compile(
    r"""(?:[ \t\r]|\\\n)*(?:
        (&>>?|[0-9]{0,2}(?:<<<|>>|>\||>&|<&|<>|>|<))
      | (&&|\|\||\|&|[|&;\n])
      | \#[^\n]*+
      | ((?:[^ \t\r\n'"\\|&;<>()$`]++ | '[^']*+' | \\. | \$\{\w++\} | \$(?![({\['"])
          | "(?:[^"\\$`]++ | \\. | \$\{\w++\} | \$(?![({\[]))*")+)
      | (.+) | \Z)""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORDS = frozenset({
    "!", "[[", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function",
    "if", "select", "then", "until", "while",
})  # fmt: skip


def parse_plain(code: str) -> Node | None:
    """The command's syntax, or None if it nests or substitutes and so needs the grammar."""
    items: list[Node | str] = []
    command: Command | None = None
    awaiting_target = ""
    for redirect, operator, word, rest in _TOKEN.findall(code):
        if rest or (awaiting_target and not word) or (command is None and word in _KEYWORDS):
            return None
        if command is None and (word or redirect):
            items.append(command := Command())
        if operator:
            items.append(operator)
            command = None
        elif redirect:
            awaiting_target = redirect
        elif command is not None and awaiting_target:
            command.redirects.append((awaiting_target, word))
            awaiting_target = ""
        elif command is not None and word:
            command.words.append(word)
    return assemble(items)

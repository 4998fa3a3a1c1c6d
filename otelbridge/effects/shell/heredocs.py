"""Finds here-documents before any parsing, so that their bodies stay private whatever else goes wrong."""

from __future__ import annotations

import re
from bisect import bisect_left

from msgspec import Struct

from otelbridge.events import Shell

HEREDOC = "\ue000"  # `<<EOF` becomes a redirection from this mark and the body's number

_IN_CODE = re.compile(
    r"""\\.|'[^']*+'|\$'(?:[^'\\]++|\\.)*'|<<<|(?<![^\s;&|(])\#[^\n]*+|\(\([^\n()]*+(?:\([^\n()]*+\)[^\n()]*+)*\)\)
    |<<(?P<tabs>-?)[ \t]*+(?P<word>(?:[^\s;&|<>()'"`]++|'[^'\n]*+'|"[^"\n]*+")+)|["()\n]""",
    re.VERBOSE | re.DOTALL,
)
_IN_QUOTES = re.compile(r'\\.|"|\$\((?!\()', re.DOTALL)
_QUOTING = re.compile(r"""['"\\]""")
_NESTED_START = re.compile(r"""(?<![<\d])<<(?!<)-?([ \t]*+)(['"\\]*+)([A-Za-z_][\w.-]*+)""")
_NESTED_END = re.compile(r"""\n[ \t]*+([A-Za-z_][\w.-]*+)(?=\r?$|['")`])""", re.MULTILINE)
# PowerShell's. It may stand in another shell's quotes, or be cut short: then its body runs to the end.
_HERE_STRING = re.compile(
    r"""(@(?<![\w$@{]@)(?!(?<='@)'\s|(?<="@)"\s)[\\'"]{0,8}?(['"])[\\'"]*+[ \t]*+(?:\r?\n|`n|\\n)).*?
    ((?:(?<=\n)|(?<=`n)|(?<=\\n))[\\'"]{0,8}\2@|\Z)""",
    re.DOTALL | re.VERBOSE,
)
_ENCODED = re.compile(
    r"""(?i)((?:powershell|pwsh)\b[^\n;|]{0,200}? -e(?:c|n\w*+)? ['"]?)[A-Za-z0-9+/=]{16,}+"""
)
_PATCH = re.compile(r"(\*\*\* Begin Patch(?:\r?\n|\\n)).*?(\*\*\* End Patch|\Z)", re.DOTALL)


class Heredoc(Struct, gc=False):
    body: str
    expands: bool


class Source(Struct):
    """A command line split into code to parse, text to show, and bodies."""

    code: str
    display: str
    heredocs: list[Heredoc] = []
    shell: Shell = "posix"


def lift_heredocs(command: str, shell: Shell = "posix") -> Source:
    """Take out the here-documents that the shell itself would see."""
    if "<<" not in command or shell != "posix":
        return Source(command, command, [], shell)
    code: list[str] = []
    display: list[str] = []
    heredocs: list[Heredoc] = []
    waiting: list[str] = []  # delimiters whose bodies start at the next line
    nesting = ["("]
    position = in_code = in_display = 0
    while token := (_IN_QUOTES if nesting[-1] == '"' else _IN_CODE).search(command, position):
        text, position = token[0], token.end()
        if text == nesting[-1] == '"' or (text == ")" and len(nesting) > 1):
            nesting.pop()
        elif text in ('"', "(", "$("):
            nesting.append(text)
        elif token.lastgroup == "word":
            code += command[in_code : token.start()], f"<{HEREDOC}{len(heredocs) + len(waiting)}"
            in_code = position
            waiting.append(token["tabs"].replace("-", "\t") + token["word"])
        elif text == "\n" and waiting:
            code.append(command[in_code:position])
            for word in waiting:
                delimiter = _QUOTING.sub("", word)
                end, after = _find_end(command, position, delimiter, in_substitution=len(nesting) > 1)
                heredocs.append(Heredoc(command[position:end], expands=delimiter == word))
                display.append(command[in_display:position])
                in_display, position = end, after
            in_code = position
            waiting.clear()
    heredocs += [Heredoc("", expands=False) for _ in waiting]
    return Source("".join(code) + command[in_code:], "".join(display) + command[in_display:], heredocs)


def _find_end(command: str, start: int, delimiter: str, in_substitution: bool) -> tuple[int, int]:
    """Where the closing line starts, and where code goes on. A leading tab in `delimiter` means `<<-`."""
    indent = "\t" if delimiter.startswith("\t") else ""
    delimiter = delimiter.removeprefix("\t")
    while start < len(command):
        if not indent:  # skip to the next line that could be the one
            start = command.find(f"\n{delimiter}", start - 1) + 1
            if not start:
                break
        after = command.find("\n", start) + 1 or len(command)
        line = command[start:after].lstrip(indent)
        if line.rstrip("\r\n") == delimiter:
            return start, after
        if in_substitution and line.startswith(f"{delimiter})"):
            return start, after - len(line) + len(delimiter)
        start = after
    return len(command), len(command)


def without_nested_bodies(command: str) -> str:
    """Drop patches, here-strings, and here-documents in quotes, as in `ssh host "cat > f <<EOF ..."`."""
    if "@" in command:
        command = _HERE_STRING.sub(r"\1\3", command)
    if " -e" in command or " -E" in command:
        command = _ENCODED.sub(r"\1…", command)
    if "*** Begin Patch" in command:
        command = _PATCH.sub(r"\1\2", command)
    if "<<" not in command or "\n" not in command:
        return command
    ends: dict[str, list[int]] = {}
    for line in _NESTED_END.finditer(command):
        ends.setdefault(line[1], []).append(line.start() + 1)
    kept: list[str] = []
    copied = body = 0
    for opening in _NESTED_START.finditer(command):
        if opening.start() < copied:
            continue
        if opening.start() >= body:
            body = command.find("\n", opening.end()) + 1
            if not body:
                break
        space, quote, delimiter = opening.groups()
        candidates = ends.get(delimiter, [])
        index = bisect_left(candidates, body)
        if index < len(candidates):
            end = candidates[index]
        elif delimiter.isupper() and (delimiter == "EOF" or (quote and not space)):  # else it is a shift
            end = len(command)
        else:
            continue
        kept.append(command[copied:body])
        copied = end
    return "".join(kept) + command[copied:]

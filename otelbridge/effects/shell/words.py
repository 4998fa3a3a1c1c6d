"""Expands words as the shell would, leaving UNKNOWN for what the command line does not show."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from itertools import pairwise

from otelbridge.effects.paths import is_windows
from otelbridge.effects.shell.scope import Scope
from otelbridge.effects.shell.syntax import PATTERN, UNKNOWN, UnreadableError

_MOST_WORDS = 256  # from the braces of one word
_LONGEST_VALUE = 4096  # of a variable where it is used
_SPLIT = "\x1f"

_VARIABLE = r"\$(?P<name>[A-Za-z_]\w*+|[0-9@*#?$!-])|\$\{(?P<braced>[^{}]*+)\}?"
_SPECIAL = re.compile(r"""['"\\$~*?\[{]""")
_PIECE = re.compile(
    rf"""'(?P<single>[^']*+)'|\$'(?P<ansi>(?:[^'\\]++|\\.)*)'|\$?"(?P<double>(?:[^"\\]++|\\.)*)"
    |\\(?P<escaped>.)|{_VARIABLE}|(?P<text>[^'"\\$]++|.)""",
    re.VERBOSE | re.DOTALL,
)
_IN_QUOTES = re.compile(rf'\\(?P<escaped>[$`"\\\n])|{_VARIABLE}')
_IN_HEREDOC = re.compile(rf"\\(?P<escaped>[$`\\\n])|{_VARIABLE}|\$\([^()]*+\)?|`[^`]*+`")
# A name in brackets, as web frameworks use for folders, matches no file as a pattern and so stays as it is.
_GLOB = re.compile(r"[*?]|\[(?![\[.]{0,4}[A-Za-z_]{2,40}\])[^\]]{1,40}\]")
_BRACES = re.compile(r"\{(?:([0-9]{1,9})\.\.([0-9]{1,9})|[^{},]*+,[^{}]*+)\}")
_ALL_ITEMS = re.compile(r'"\$(?:@|\{@\}|\{(\w+)\[@\]\})"')
_MODIFIED = re.compile(r"(\w+|@)(?:\[([@*]|[0-9]{1,3})\])?(?:(:?[-=?]|%%?|##?|//?)(.*))?", re.DOTALL)
_C_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}


def expand(words: list[str], scope: Scope) -> list[str]:
    """The arguments that these words become."""
    arguments: list[str] = []
    for word in words:
        if not _SPECIAL.search(word):
            arguments.append(word)
        elif word[0] == "'" and word.find("'", 1) == len(word) - 1:
            arguments.append(word[1:-1])
        elif array := _ALL_ITEMS.fullmatch(word):
            arguments += scope.values(array[1] or "@")
        else:
            for variant in _expand_braces(word) if "{" in word else (word,):
                arguments += _fields(variant, scope, splits=True)
    return arguments


def expand_value(word: str, scope: Scope) -> str:
    """The right side of an assignment, which is neither split nor matched against files."""
    return "".join(_fields(word, scope, splits=False))


def expand_heredoc(body: str, scope: Scope) -> str:
    """The text of a here-document whose delimiter is not quoted."""
    return _IN_HEREDOC.sub(lambda piece: _quoted_piece(piece, scope), body)


def unescape(text: str) -> str:
    """Interpret backslashes as `$'...'` and `printf` do."""
    return re.sub(r"\\(.)", lambda escape: _C_ESCAPES.get(escape[1], UNKNOWN), text)


def _fields(word: str, scope: Scope, splits: bool) -> list[str]:
    pieces: list[str] = []
    is_glob = is_quoted = False
    if word.startswith("~"):
        user, slash, rest = word[1:].partition("/")
        pieces.append(UNKNOWN if user else _lookup("HOME", scope))
        word = slash + rest
    for piece in _PIECE.finditer(word):
        kind = piece.lastgroup or ""
        text = piece[kind]
        if kind in ("name", "braced"):
            text = _lookup(text, scope)
            text = re.sub(r"\s+", _SPLIT, text) if splits else text
        elif kind == "double":
            text = _IN_QUOTES.sub(lambda inner: _quoted_piece(inner, scope), text)
        elif kind == "ansi":
            text = unescape(text)
        elif kind == "escaped" and (text.isalnum() or text in "._") and is_windows(scope.start):
            text = piece[0]  # PowerShell's and cmd's paths
        elif kind == "escaped" and text == "\n":
            text = ""
        if kind in ("name", "braced", "text"):
            is_glob = is_glob or _GLOB.search(text) is not None
        else:
            is_quoted = True
        pieces.append(text)
    fields = [field for field in "".join(pieces).split(_SPLIT) if field] or [""] * is_quoted
    return [field + PATTERN for field in fields] if is_glob and splits else fields


def _quoted_piece(piece: re.Match[str], scope: Scope) -> str:
    if piece.lastgroup == "escaped":
        return piece["escaped"].strip("\n")
    return _lookup(piece[piece.lastgroup], scope) if piece.lastgroup else UNKNOWN


def _lookup(expression: str, scope: Scope) -> str:
    """The value of what stands between `${` and `}`."""
    found = _MODIFIED.fullmatch(expression)
    if not found:
        return UNKNOWN
    name, index, operator, operand = found.groups()
    items = scope.values(name)
    if name != "@" and index not in ("@", "*") and items != (UNKNOWN,):
        items = items[int(index or 0) :][:1]
    value = " ".join(items)
    if len(value) > _LONGEST_VALUE:
        return UNKNOWN
    if not operator:
        return value
    if UNKNOWN in value or len(value) + len(operand) > 512 or re.search(r"""['"\\$\[]""", operand):
        return UNKNOWN
    return _modify(value, operator, operand)


def _modify(value: str, operator: str, operand: str) -> str:
    if operator[0] == "/":
        old, _, new = operand.partition("/")
        is_literal = old[:1] not in "#%" and not _GLOB.search(old)
        return value.replace(old, new, -1 if operator == "//" else 1) if is_literal else UNKNOWN
    if operator[0] not in "#%":
        return value or operand
    cuts = range(len(value) + 1)
    for cut in cuts if operator in ("#", "%%") else reversed(cuts):
        removed, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
        if fnmatchcase(removed, operand):
            return kept
    return value


def _expand_braces(word: str) -> list[str]:
    """`a.{py,md}` and `{1..3}`."""
    done: list[str] = []
    pending = [word]
    while pending:
        word = pending.pop()
        masked = _PIECE.sub(lambda piece: piece["text"] or "_" * len(piece[0]), word)
        braces = _BRACES.search(masked)
        if not braces:
            done.append(word)
            continue
        if braces[1]:
            first, last = int(braces[1]), int(braces[2])
            width = max(len(braces[1]), len(braces[2])) if re.match(r"0\d", braces[1]) else 0
            step = 1 if first <= last else -1
            choices = [str(n).zfill(width) for n in range(first, last + step, step)[: _MOST_WORDS + 1]]
        else:
            commas = [n for n in range(*braces.span()) if masked[n] in "{,}"]
            choices = [word[start + 1 : end] for start, end in pairwise(commas)]
        if len(done) + len(pending) + len(choices) > _MOST_WORDS:
            return [UNKNOWN]
        if len(word) > _LONGEST_VALUE:
            raise UnreadableError
        pending += [word[: braces.start()] + choice + word[braces.end() :] for choice in reversed(choices)]
    return done

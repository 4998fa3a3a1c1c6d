"""Judges whether a value could be a secret."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int]

_REFERENCE = r"""(?x)
    \$\{?[A-Z_][A-Z0-9_]*+\}?(?:[:/@$-].*)? | \$[a-z_]{1,24}+[0-9]? | \$[a-z]++(?:[A-Z][a-z]++)+ | \$[0-9@*]
  | \$\{(?:\w++(?::?[-?+]\}|:?[?+].*|:?-\$.*|:[0-9 -].*|[}.\[].*)?|[{\#!].*) | \$\(.* | `[a-z].* | \$env:\w++
  | %\w++% | %(?:\(\w++\))?[sdvq] | \{\{.* | \#?\{[\w.\[\]'"()]*+\}? | <[\w -]*+>? | \[REDACTED\]?
  | (?:op|vault|secretref|env|file):[/A-Z].* | arn:aws:.* | (?i:your[_-][a-z_-]++) | [\W_xX]*+
  | \(?(?:\.[a-z_]++(?:[A-Z][a-z]++)*+\??|\.?\[[0-9:-]*+\])++[,)}|]*+  # a path of jq
  | (?:[\w-]{0,12}+\[\^?(?:A-Z|a-z|0-9)|\\{1,2}[wSsd][*+{]|\.[*+](?!\w)).*  # a pattern that looks for one
  | !{0,2}process\.env\.\w++[,;]?
"""
_PATH = r"(?:~|\.{1,2}|\$\w++|\$\{\w++\}|[A-Za-z]:)?[/\\][\w.@ /\\-]*+"
_FILE = (
    r"[\w./-]{1,200}\.(?:json|ya?ml|toml|txt|pem|key|crt|pub|p12|env|md|py|[jt]sx?|go|rs|rb|sh|log|conf|ini)"
)


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compile on first use: most runs need few of the patterns."""
    return re.compile(source)


def lowered(text: str) -> str:
    """With the same offsets: this is the one letter that would grow."""
    return text.replace("İ", "I").lower()


def occurrences(text: str, word: str) -> Iterator[int]:
    """Where `word` starts. On long texts this is many times quicker than a regular expression."""
    position = text.find(word)
    while position >= 0:
        yield position
        position = text.find(word, position + 1)


def is_stand_in(value: str) -> bool:
    """Whether the value only says where the secret is: a variable, a placeholder or a path."""
    if len(value) > 400:
        return False
    if pattern(_REFERENCE).fullmatch(value):
        return True
    return is_path(value) and not any(len(part) > 9 and looks_random(part, 10) for part in value.split("/"))


def is_path(value: str) -> bool:
    """Whether the value is written as a path, or ends as a file's name."""
    return bool(pattern(_PATH).fullmatch(value) or pattern(_FILE).fullmatch(value))


def looks_random(value: str, shortest: int = 16) -> bool:
    """Whether a machine made the value: it changes between cases and digits far more often than words do."""
    value = value[:200]
    if len(value) < shortest or " " in value or (value.isalpha() and value.islower() and len(value) < 28):
        return False
    runs = pattern(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+").findall(value)
    if value.isalnum() and len(value) >= 20 and (value.islower() or value.isupper()):
        return True
    return len(runs) > 3 and sum(map(len, runs)) < 3.4 * len(runs)


def looks_like_password(value: str) -> bool:
    """Whether a person may have chosen the value as a password, rather than written it as a word or name."""
    if looks_random(value):
        return True
    if len(value) < 6 or "/" in value or " " in value or not pattern("[A-Za-z]").search(value):
        return False
    return pattern(r"[0-9]|[!@#$%^&*+]\w").search(value) is not None

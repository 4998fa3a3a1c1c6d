"""Takes secrets out of text before it is exported.

A secret is known by its own shape (`shapes`), by the name that it is given (`named`), or by its
place in a command (`commands`) or a phrase (`idioms`). Each finder yields spans of the text, in linear time.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from otelbridge.errors import SettingError
from otelbridge.redaction.commands import command_secrets
from otelbridge.redaction.idioms import idiom_secrets
from otelbridge.redaction.named import named_secrets
from otelbridge.redaction.shapes import shaped_secrets
from otelbridge.redaction.values import Span, lowered, pattern

REDACTED = "[REDACTED]"

_LONGEST_CACHED = 2048
_MOST_ENCODINGS = 3  # as in JSON in a shell string in JSON
_ESCAPE = r"""\\(?:["'\\/nrt]|u00[2-7][0-9a-fA-F])|%(?:2[026F]|3[ADF]|40)"""
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


class Redactor:
    """Replaces secrets with `[REDACTED]`, and with them all that `extra_patterns` match."""

    hides_paths = False

    def __init__(self, extra_patterns: Sequence[str] = ()) -> None:
        self._extra = [_compile(source) for source in extra_patterns]

    def redact(self, text: str) -> str:
        """The text without its secrets. Redact before cutting: half a secret is harder to know."""
        spans = self.find(text)
        return self.rewrite(replaced(text, spans) if spans else text)

    def rewrite(self, text: str) -> str:
        """What else a subclass changes, once the secrets are out."""
        return text

    def find(self, text: str) -> tuple[Span, ...]:
        """Where the secrets are. They may overlap."""
        spans = _known_cached(text) if len(text) <= _LONGEST_CACHED else _known(text)
        for extra in self._extra:
            spans += tuple(found.span() for found in extra.finditer(text) if found[0])
        return spans


def replaced(text: str, spans: Iterable[Span]) -> str:
    """The text with REDACTED in these places."""
    pieces: list[str] = []
    position = 0
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if start > position or not pieces:
            pieces += text[position:start], REDACTED
        position = max(position, end)
    return "".join(pieces) + text[position:]


def _compile(source: str) -> re.Pattern[str]:
    try:
        return re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        raise SettingError(f"the redaction pattern {source!r} is not a regular expression: {error}") from None


def _known(text: str) -> tuple[Span, ...]:
    return tuple(_find(text, _MOST_ENCODINGS))


_known_cached = lru_cache(maxsize=4096)(_known)


def _find(text: str, encodings: int) -> Iterator[Span]:
    lower = lowered(text)
    yield from shaped_secrets(text, lower)
    yield from named_secrets(text, lower)
    if " " in text or "," in text or "(" in text:
        yield from idiom_secrets(text, lower)
        yield from command_secrets(text, lower)
    if encodings and ("\\" in text or "%3" in text or "%2" in text):
        yield from _find_escaped(text, encodings - 1)


def _find_escaped(text: str, encodings: int) -> Iterator[Span]:
    """Search the text as it reads with one layer of backslashes and percent signs taken off."""
    places: list[int] = []  # of each escape, in the decoded text
    shifts = [0]  # how far the decoded text lags after that many escapes

    def decode(escape: re.Match[str]) -> str:
        code = escape[0][1:]
        places.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(code))
        return chr(int(code[-2:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)

    decoded = pattern(_ESCAPE).sub(decode, text)
    if places:
        for start, end in _find(decoded, encodings):
            yield start + shifts[bisect_left(places, start)], end + shifts[bisect_left(places, end)]

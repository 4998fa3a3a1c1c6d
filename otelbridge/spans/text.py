"""The one filter for a transcript's text: whatever is exported is redacted and bounded here."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from copy import copy

from otelbridge.redaction import Redactor
from otelbridge.redaction.values import Span, occurrences
from otelbridge.spans.facts import HIDDEN_PATH
from otelbridge.spans.json_text import CUT_MARK, fitted, structure_of
from otelbridge.spans.options import Content

NAME_LIMIT = 200
LINE_LIMIT = 2_000  # Tempo cuts attributes at 2,048 bytes, and would take our mark off
CONTENT_LIMIT = 32_000

_LOOKAHEAD = 8_000  # redaction sees this far past a cut, so that a secret across it is still recognised
_REMEMBERED = 10_000
_MOST_HIDDEN = 200
_ROOTED_PATH = r"""(?:(?<![\w:/.~-])(?:~|\.{1,2})?/(?=[\w.])|\bfile://|\b[A-Za-z]:[\\/](?!/)|\\\\)[^"'\n]*+"""
_HINT_OF_A_PATH = (
    r"[/\\]|\.[A-Za-z]|:[0-9]+:|(?i:file|director|folder|path|permission denied|cannot (?:open|stat))"
)


def clean(text: str, redactor: Redactor, limit: int = LINE_LIMIT) -> str:
    """Redact, then cut to `limit` bytes."""
    whole = len(text) <= limit + _LOOKAHEAD
    text = redactor.redact(text[: limit + _LOOKAHEAD])
    if not whole:
        # The window may end in half a secret, and redaction can pull that end inside the limit.
        text = text[: -_LOOKAHEAD // 8]
    if whole and len(text) <= limit and text.isascii():
        return text
    encoded = text.encode(errors="replace")
    if whole and len(encoded) <= limit:
        return encoded.decode()
    return encoded[: limit - len(CUT_MARK.encode())].decode(errors="ignore") + CUT_MARK


class Cleaned(dict[str, str]):
    """`cleaned[text]` is `clean(text)`, remembered, for names and paths that recur."""

    def __init__(self, redactor: Redactor, limit: int) -> None:
        self.hides_paths = redactor.hides_paths
        self._redactor = redactor
        self._limit = limit

    def __missing__(self, text: str) -> str:
        cleaned = clean(text, self._redactor, self._limit)
        if len(text) <= self._limit:
            if len(self) >= _REMEMBERED:
                self.clear()
            self[text] = cleaned
        return cleaned


class ContentFilter:
    """What one content level and one redactor let out, and the way through for each kind of text."""

    def __init__(self, content: Content, redactor: Redactor, *, whole: bool = False) -> None:
        self.is_whole, self.limit = whole, sys.maxsize if whole else CONTENT_LIMIT
        self.shows_paths = not redactor.hides_paths
        self.shows_commands = content != "none"
        # Any word of free text may be a path.
        self.shows_conversation = content in ("conversation", "full") and self.shows_paths
        self.shows_content = content == "full" and self.shows_paths
        self.names = Cleaned(redactor, NAME_LIMIT)
        self.lines = Cleaned(redactor, LINE_LIMIT)
        self.redact = redactor.redact
        self.secrets_in = redactor.find
        self._content, self._redactor = content, redactor

    def content(self, text: str) -> str:
        return clean(text, self._redactor, self.limit)

    def arguments(self, text: str) -> str:
        """JSON stays JSON."""
        shown = self.content(text)
        if shown == text or structure_of(shown) is not None or (structure := structure_of(text)) is None:
            return shown
        # Only the whole shows which values are secrets by their keys, so it is redacted once more.
        smaller = fitted(structure, self.limit * 9 // 10, lambda it, size: clean(it, self._redactor, size))
        shown = self.redact(smaller)
        structure = structure_of(shown)
        return fitted(shown if structure is None else structure, self.limit)

    def error_line(self, line: str) -> str:
        return self.lines[line] if self.shows_paths or not re.search(_HINT_OF_A_PATH, line) else ""

    def without_commands(self) -> ContentFilter:
        other = copy(self)
        other.shows_commands, other._content = False, "none"
        return other

    def hiding_secrets(self, secrets: Iterable[str]) -> ContentFilter:
        """For one call: what is a secret in one place stays one where nothing marks it.

        Not so a plain word, such as the password `postgres`, which would take the program's name with it.
        """
        return self._hiding([text for text in secrets if len(text) > (11 if text.isalpha() else 5)])

    def hiding_prose(self, prose: Iterable[str]) -> ContentFilter:
        """A command may print its message back."""
        lines = (line.strip() for text in prose for line in text.splitlines())
        return self._hiding([line for line in lines if len(line) > 11 and " " in line])

    def _hiding(self, texts: list[str]) -> ContentFilter:
        if not texts:
            return self
        redactor = _AlsoHiding(self._redactor, texts[:_MOST_HIDDEN])
        return ContentFilter(self._content, redactor, whole=self.is_whole)


class _AlsoHiding(Redactor):
    def __init__(self, inner: Redactor, texts: list[str]) -> None:
        self.hides_paths = inner.hides_paths
        self._inner, self._texts = inner, set(texts)

    def find(self, text: str) -> tuple[Span, ...]:
        again = ((start, start + len(each)) for each in self._texts for start in occurrences(text, each))
        return (*self._inner.find(text), *again)

    def rewrite(self, text: str) -> str:
        return self._inner.rewrite(text)


class HomeRelative(Redactor):
    """Also writes `home`, and any folder that looks like someone's home, as `~`."""

    def __init__(self, extra_patterns: Sequence[str], home: str) -> None:
        super().__init__(extra_patterns)
        homes = [
            r"(?:/home|(?:/mnt/[a-z]|/[a-z])?/Users)/[\w.@-]+",
            r"[A-Za-z]:(?:\\{1,2}|/)[Uu]sers(?:\\{1,2}|/)[\w.@-]+",
        ]
        # Agents name a project's folder of transcripts after its path, with dashes.
        dashed = [r"(?:[A-Za-z]-)?-{1,2}(?:home|Users)-\w+"]
        if home := home.rstrip("/\\"):
            homes.insert(0, re.escape(home) + r"(?![\w.@-])")
            dashed.insert(0, re.sub(r"[^A-Za-z0-9]", "-", home) + r"\b")
        start = r"(?:(?<![\w.~-])|(?<=\\n)|(?<= -[A-Za-z]))"
        self._homes = re.compile(rf"{start}(?:{'|'.join(homes)})|(?<=[/\\])(?:{'|'.join(dashed)})")

    def rewrite(self, text: str) -> str:
        return self._homes.sub("~", text)


class WithoutPaths(Redactor):
    """Whatever is known to hold a path is left out. This takes them from other text, such as a name."""

    hides_paths = True

    def rewrite(self, text: str) -> str:
        return re.sub(_ROOTED_PATH, HIDDEN_PATH, text) if "/" in text or "\\" in text else text

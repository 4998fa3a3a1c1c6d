"""Finding words in what is stored of a session."""

from __future__ import annotations

import re
import unicodedata

from otelbridge.history.rows import END_OF_PROSE, Summary

_MATCH_LENGTH, _BEFORE_MATCH = 160, 8  # a narrow column still shows the word
# An agent that searches has just put the words into its own session.
_A_SEARCH = re.compile(r"\botelbridge\b[^\n]*\bsessions\b[^\n]*--search\b[^\n]*")


class Search:
    """For every word and every quoted phrase."""

    def __init__(self, text: str) -> None:
        self._terms = [fold(phrase or word) for phrase, word in re.findall(r'"([^"]+)"|(\S+)', text)]
        # One letter beyond ASCII, as a cut title has, makes folding several times slower.
        self._unsought = "" if "…" in text else "…"

    def finds(self, session: Summary, text: str) -> bool:
        whole = fold(
            f"{session.title.removesuffix(self._unsought)}\n{text}\n{session.branch}\n{session.checkout}"
        )
        if not all(map(whole.__contains__, self._terms)):
            return False
        return "--search" not in whole or all(map(_A_SEARCH.sub("", whole).__contains__, self._terms))

    def best_line(self, session: Summary, text: str) -> str:
        whole = _A_SEARCH.sub("", f"{session.title}\n{text}\n{session.branch}\n{session.checkout}")
        folded, terms = fold(whole), self._terms
        shown, compared = (it.replace(END_OF_PROSE, "\n").split("\n") for it in (whole, folded))
        lines = zip(shown, compared, strict=True)
        line, plain = max(lines, key=lambda pair: sum(term in pair[1] for term in terms))
        start = max(min((plain.find(term) for term in terms if term in plain), default=0) - _BEFORE_MATCH, 0)
        return "…" * bool(start) + line[start : start + _MATCH_LENGTH].strip()


def fold(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).casefold()

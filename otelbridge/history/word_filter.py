"""A Bloom filter of the words in a session's targets, so that `blame` need not unpack every small session.

It is stored, so what a word is and where its bits lie must not change.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from zlib import crc32

_BYTES = 32
_MOST_WORDS = 150  # with more, it would rule out next to nothing
_KEPT = 7  # letters of a word, so that a short hash is the same word as the whole one
_WORD = re.compile(rf"([^\W_]{{1,{_KEPT}}})[^\W_]*+(\n?)|([*?[])")


def filter_of(lines: str) -> bytes:
    """Empty where it has to let everything through."""
    words = {it for word, end, mark in _WORD.findall(lines) for it in (word + end + mark, word + mark)}
    return _bits(words).to_bytes(_BYTES) if len(words) <= _MOST_WORDS else b""


def may_hold(clues: Iterable[str]) -> Callable[[bytes], bool]:
    """Tells of a filter whether its lines may hold one of these. A clue begins and ends as words do."""
    masks = [_bits(map("".join, _WORD.findall(clue))) for clue in clues]

    def test(stored: bytes) -> bool:
        lacking = ~int.from_bytes(stored)
        return not (stored and all(map(lacking.__and__, masks)))

    return test


def _bits(words: Iterable[str]) -> int:
    bits = 0
    for word in words:
        hashed = crc32(word.encode())
        bits |= 1 << (hashed & 255) | 1 << (hashed >> 8 & 255)
    return bits

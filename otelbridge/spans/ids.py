"""Trace and span ids. They are hashes of the input's own identifiers, so every run agrees."""

from __future__ import annotations

import re
from hashlib import blake2b

_HEX = re.compile(r"[0-9a-fA-F]+")


class Ids:
    def __init__(self, session_id: str, salt: str = "") -> None:
        self._salted = bool(salt)
        self._prefix = f"{salt}\0{session_id}\0"
        self._span_hash = blake2b(self._prefix.encode(errors="replace"), digest_size=8)

    def trace(self, key: str = "") -> bytes:
        return blake2b(f"{self._prefix}trace\0{key}".encode(errors="replace"), digest_size=16).digest()

    def span(self, kind: str, agent: str = "", key: str = "") -> bytes:
        hashed = self._span_hash.copy()
        hashed.update(f"{kind}\0{agent}\0{key}".encode("utf-8", "replace"))
        return hashed.digest()

    def supplied_trace(self, text: str) -> bytes:
        return self._kept(text, 16) or self.trace(text)

    def supplied_span(self, text: str) -> bytes:
        return self._kept(text, 8) or self.span("supplied", key=text)

    def _kept(self, text: str, size: int) -> bytes:
        valid = len(text) == 2 * size and _HEX.fullmatch(text) and text.strip("0")
        return bytes.fromhex(text) if valid and not self._salted else b""

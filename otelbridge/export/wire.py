"""The pieces of protobuf that the three signals share.

Most attributes recur word for word, so their encodings are remembered and joined. That is several times
quicker than building message objects. The tests parse the result with opentelemetry-proto.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial

from msgspec import Struct

from otelbridge import __version__
from otelbridge.spans.span import SCHEMA_URL, Value

_MOST_KEYS, _MOST_TEXTS = 1024, 128
_LONGEST_REMEMBERED = 512
_TEXT, _COUNT = b"\x0a", b"\x18"  # the tags of these in an AnyValue
_ONE_BYTE = [bytes([number]) for number in range(128)]

_pack_double = struct.Struct("<Bd").pack
_pack_two, _pack_three = struct.Struct("2B").pack, struct.Struct("3B").pack


def varint(number: int) -> bytes:
    if number < 128:
        return _ONE_BYTE[number]
    if number < 16384:
        return _pack_two(number & 127 | 128, number >> 7)
    if number < 2097152:
        return _pack_three(number & 127 | 128, number >> 7 & 127 | 128, number >> 14)
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


length = lru_cache(maxsize=4096)(varint)  # lengths recur, where counts do not


def field(tag: bytes, payload: bytes) -> bytes:
    return tag + length(len(payload)) + payload


def any_value(value: Value) -> bytes:
    if isinstance(value, float):
        return _pack_double(0x21, value)
    if isinstance(value, str):
        return field(b"\x0a", value.encode("utf-8", "replace"))
    if isinstance(value, bool):
        return b"\x10\x01" if value else b"\x10\x00"
    if isinstance(value, int):
        return b"\x18" + varint(value if 0 <= value < 2**63 else max(min(value, 2**63 - 1), -(2**63)) % 2**64)
    return field(b"\x2a", b"".join([field(b"\x0a", any_value(element)) for element in value]))


class _Heads(dict[int, bytes]):
    """All that comes before a value's own bytes, which depends only on how many they are."""

    def __init__(self, tag: bytes, key: str, kind: bytes) -> None:
        self._tag, self._key, self._kind = tag, text_field(b"\x0a", key), kind

    def __missing__(self, size: int) -> bytes:
        inner = self._kind + varint(size) if self._kind == _TEXT else self._kind
        outer = self._key + b"\x12" + varint(len(inner) + size) + inner
        head = self._tag + varint(len(outer) + size) + outer
        if size <= _LONGEST_REMEMBERED:
            self[size] = head
        return head


class _Key(Struct, gc=False):
    text_heads: _Heads
    count_heads: _Heads
    other_heads: _Heads
    # Its first texts, encoded. A key with more, such as an id's, seldom has one twice.
    texts: dict[Value, bytes] = {}
    room: int = _MOST_TEXTS

    def keep(self, value: Value, encoded: bytes) -> None:
        """No count or float comes here that equals a flag, as 1 and 1.0 equal True."""
        if len(encoded) <= _LONGEST_REMEMBERED:
            self.texts[value] = encoded
            self.room -= 1


class Pairs:
    """Encodes KeyValues under one field's tag."""

    def __init__(self, tag: bytes) -> None:
        self._tag = tag
        self._keys: dict[str, _Key] = {}

    def of(self, pairs: Iterable[tuple[str, Value]]) -> bytes:
        keys, pieces = self._keys, []
        for name, value in pairs:
            key = keys.get(name) or self._add(name)
            if type(value) is str:
                if not (piece := key.texts.get(value, b"")):
                    tail = value.encode("utf-8", "replace")
                    piece = key.text_heads[len(tail)] + tail
                    if key.room:
                        key.keep(value, piece)
            elif type(value) is int and 0 <= value < 2**63:
                tail = _ONE_BYTE[value] if value < 128 else varint(value)
                piece = key.count_heads[len(tail)] + tail
            elif type(value) is float:
                piece = key.other_heads[9] + _pack_double(0x21, value)
            elif not (piece := key.texts.get(value, b"")):
                tail = any_value(value)
                piece = key.other_heads[len(tail)] + tail
                if key.room:
                    key.keep(value, piece)
            pieces.append(piece)
        return b"".join(pieces)

    def _add(self, name: str) -> _Key:
        if len(self._keys) >= _MOST_KEYS:
            self._keys.clear()
        heads = partial(_Heads, self._tag, name)
        key = self._keys[name] = _Key(heads(_TEXT), heads(_COUNT), heads(b""))
        return key


@lru_cache(maxsize=1024)
def text_field(tag: bytes, text: str) -> bytes:
    return field(tag, text.encode(errors="replace"))


_SCOPE = field(b"\x0a", text_field(b"\x0a", "otelbridge") + text_field(b"\x12", __version__))
_SCHEMA = text_field(b"\x1a", SCHEMA_URL)


class Envelope:
    """Makes a request of one resource and our scope. Their fields have the same numbers in every signal."""

    def __init__(self, resource: Mapping[str, Value]) -> None:
        self._resource = field(b"\x0a", Pairs(b"\x0a").of(resource.items()))
        self.size = len(self._resource) + len(_SCOPE) + len(_SCHEMA) + 16

    def around(self, elements: Iterable[bytes]) -> bytes:
        """Joined once, since a request runs to megabytes."""
        scope = [_SCOPE, *elements, _SCHEMA]
        size = sum(map(len, scope))
        head = self._resource + b"\x12" + varint(size)
        return b"".join([b"\x0a", varint(len(head) + size), head, *scope])

"""Saving the whole records on a line that does not parse as one."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

_decoder = json.JSONDecoder(strict=False, parse_constant=lambda name: None)
_SPACE = re.compile(r"[\s\ufeff]*")
_OPENING_KEY = re.compile(r'\{\s*"[^"\\]{1,64}"')
_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_TEARS = 32  # each costs a pass over the line


class Repaired(NamedTuple):
    records: list[bytes]  # clean JSON objects
    faults: list[str]


def repair(line: bytes) -> Repaired:
    """Glued records, stray bytes and half surrogate pairs lose nothing. A torn record loses only itself."""
    found = Repaired([], [])
    text = line.decode(errors="replace")
    pieces = [piece for piece in text.split("\0") if piece] if "\0" in text else [text]
    if "\0" in text:
        found.faults.append("NUL bytes")
    for piece in pieces:
        _scan(piece, found)
    return Repaired(found.records, list(dict.fromkeys(found.faults)))


def clean_json(value: Any) -> bytes:
    """One line that a strict parser accepts."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _SURROGATE.sub("\ufffd", text).encode()


def skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def decode_at(text: str, position: int) -> tuple[Any, int]:
    """The JSON value that starts here, and where it ends. Raises ValueError or RecursionError."""
    return _decoder.raw_decode(text, position)


def _scan(text: str, found: Repaired) -> None:
    position = skip_space(text, 0)
    while 0 <= position < len(text) and len(found.faults) < _MAX_TEARS:
        try:
            value, end = decode_at(text, position)
            record = clean_json(value) if isinstance(value, dict) else None
        except json.JSONDecodeError as error:
            found.faults.append("a cut-off record" if text[position] == "{" else "not JSON")
            position = _after_tear(text, position, error.pos)
            continue
        except (ValueError, RecursionError):
            found.faults.append("nested too deeply, or a number too long")
            return
        following = skip_space(text, end)
        if record is None:
            found.faults.append("not a JSON object")
        elif not (
            found.faults and text.startswith((",", "]", "}"), following)
        ):  # else a piece of the torn one
            found.records.append(record)
        position = following


def _after_tear(text: str, start: int, error: int) -> int:
    """Where the next record may begin, or -1."""
    # After a tear at a colon, the next record passes for a value. It opens as the torn one does.
    if key := _OPENING_KEY.match(text, start):
        twin = text.rfind(key[0], start + 1, error)
        if twin > 0 and _ends_at(text, twin, error):
            return twin
    # Otherwise the parser stops within an escape's length of the next record's opening.
    return text.find('{"', max(error - 8, start + 1))


def _ends_at(text: str, start: int, end: int) -> bool:
    try:
        return skip_space(text, decode_at(text, start)[1]) == end
    except (ValueError, RecursionError):
        return False

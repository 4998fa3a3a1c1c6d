"""Saving the whole records on a line that does not parse as one."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any, NamedTuple

from otelbridge.formats.loose import as_list

_decoder = json.JSONDecoder(strict=False, parse_constant=lambda name: None)
_SPACE = re.compile(r"[\s\ufeff]*")
_OPENING_KEY = re.compile(r'\{\s*"[^"\\]{1,64}"')
_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_DEPTH = 6
_DOCUMENT_LISTS = ("messages", "steps")  # where a document that is a whole session keeps its records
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


def whole_part(text: str, position: int, depth: int = 0) -> dict[str, Any]:
    """The members that a torn object has ahead of its tear. The torn one keeps what is whole in it."""
    members: dict[str, Any] = {}
    with contextlib.suppress(ValueError, RecursionError):
        while text.startswith("," if members else "{", position):
            key, position = decode_at(text, skip_space(text, position + 1))
            position = skip_space(text, position)
            if not (isinstance(key, str) and text.startswith(":", position)):
                break
            start, members[key] = skip_space(text, position + 1), None
            try:
                members[key], position = decode_at(text, start)
            except ValueError:
                if text.startswith("[", start):
                    members[key] = _whole_elements(text, start)
                elif text.startswith("{", start) and depth < _MAX_DEPTH:
                    members[key] = whole_part(text, start, depth + 1)
                break
            position = skip_space(text, position)
    return members


def _whole_elements(text: str, position: int) -> list[Any]:
    elements: list[Any] = []
    with contextlib.suppress(ValueError):
        while text.startswith("," if elements else "[", position):
            element, position = decode_at(text, skip_space(text, position + 1))
            elements.append(element)
            position = skip_space(text, position)
    return elements


def _scan(text: str, found: Repaired) -> None:
    position = skip_space(text, 0)
    while 0 <= position < len(text) and len(found.faults) < _MAX_TEARS:
        try:
            value, end = decode_at(text, position)
            record = clean_json(value) if isinstance(value, dict) else None
        except json.JSONDecodeError as error:
            found.faults.append("a cut-off record" if text[position] == "{" else "not JSON")
            ends_here = error.msg.startswith("Unterminated") or len(text[error.pos :].rstrip()) < 8
            if ends_here and (document := _torn_document(text, position)):
                found.records.append(document)
                return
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


def _torn_document(text: str, start: int) -> bytes:
    """A session that is one document keeps the records ahead of its tear."""
    part = whole_part(text, start)
    return clean_json(part) if any(as_list(part.get(key)) for key in _DOCUMENT_LISTS) else b""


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

"""Reading the parts of a record that have no fixed shape: tool arguments, content, metadata."""

from __future__ import annotations

import json
import re
from typing import Annotated, Any, TypeVar

import msgspec

from otelbridge.formats.base import Json

T = TypeVar("T")
# Bounded, so that sums of these still fit a 64-bit attribute.
Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_int(value: object) -> int | None:
    if isinstance(value, float | str):  # as after a trip through a data frame
        try:
            value = msgspec.convert(value, int, strict=False)
        except msgspec.ValidationError:
            return None
    return value if type(value) is int and abs(value) <= 10**12 else None


def as_cost(value: object) -> float | None:
    """Agents write 0 for a price that they do not know."""
    return float(value) if isinstance(value, int | float) and 0 < value < 1e9 else None


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_objects(value: object) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def decoded(data: bytes | str) -> Any:
    """Any JSON value. Raises ValueError."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:  # slower, but takes half a surrogate pair or a stray byte
            return json.loads(data if isinstance(data, str) else data.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def as_object(value: object) -> Json:
    """An object as it is or from its JSON text. Anything else is empty: models write bad arguments."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = decoded(value)
        except ValueError:
            return {}
    return value if isinstance(value, dict) else {}


def typed(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Not strictly: a file that went through a data frame has 12.0 or "12" for 12. Raises DecodeError."""
    return msgspec.json.decode(data, type=kind, strict=False)


def json_text(value: object) -> str:
    """Arguments as text, however they were stored. Keys are sorted, so that a digest is stable."""
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return _encode_sorted(value).decode()
    except UnicodeEncodeError:
        return json.dumps(value, sort_keys=True)


def first_text(fields: Json, *keys: str) -> str:
    for key in keys:
        if (value := fields.get(key)) and isinstance(value, str):
            return value
    return ""


def content_text(content: object) -> str:
    """The text of a string, or of a list of blocks among which some are text."""
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join(
        text for block in content if isinstance(block, dict) and (text := as_text(block.get("text")))
    )


def mcp_server_of(tool_name: str) -> str:
    """The server in a name such as `mcp__github__get_issue`."""
    return tool_name.split("__")[1] if tool_name.startswith("mcp__") else ""

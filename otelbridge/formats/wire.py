"""Session events to and from the protobuf messages of `proto/`, whose fields have the same names."""

from __future__ import annotations

import json
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import Message

from otelbridge import events
from otelbridge.events import Event
from otelbridge.formats.base import BadRecord, Refused, parse_time
from otelbridge.v1.events_pb2 import Scalar, SessionEvent
from otelbridge.words import encodable

VERSION = 1

_BODY_FIELDS = {
    getattr(events, field.message_type.name): field.name
    for field in SessionEvent.DESCRIPTOR.oneofs_by_name["body"].fields
    if field.message_type
}
_SCALAR_FIELDS = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}
_LARGEST_COUNT = 10**12


def to_message(event: Event, session_id: str, sequence: int = 0) -> SessionEvent:
    body = _encodable(msgspec.to_builtins(event))
    if attributes := body.get("attributes"):
        body["attributes"] = {key: _scalar(value) for key, value in attributes.items()}
    envelope = {"time_unix_nano": body.pop("time"), "agent": body.pop("agent"), "ids": body.pop("ids")}
    envelope[_BODY_FIELDS[type(event)]] = body
    return SessionEvent(version=VERSION, session_id=_encodable(session_id), sequence=sequence, **envelope)


def to_line(event: Event, session_id: str, sequence: int = 0) -> bytes:
    """One line of the `otelbridge` format."""
    return msgspec.json.encode(json_format.MessageToDict(to_message(event, session_id, sequence))) + b"\n"


def from_message(message: SessionEvent) -> Event:
    """Raises BadRecord for an event that cannot be used, and Refused for a later version of the schema."""
    if message.version > VERSION:
        raise Refused(f"these events are of version {message.version}; upgrade otelbridge to read them")
    name = message.WhichOneof("body")
    if name is None:
        raise BadRecord("an event of an unknown type")
    body = getattr(message, name)
    fields = _fields(body)
    fields.update(time=_checked(message.time_unix_nano), agent=message.agent)
    if message.HasField("ids"):
        fields["ids"] = _fields(message.ids)
    if name == "approval_resolved":
        fields["approved"] = body.approved  # protobuf leaves out a false
    elif name == "model_responded":
        fields["started"] = _checked(body.started)
        _check_counts(name, body.estimated_output, body.cost_usd, *fields.get("usage", {}).values())
    elif name == "tool_returned":
        _check_counts(name, *(count for it in body.changes for count in (it.added, it.removed)))
    elif name == "usage_totalled":
        fields["since"] = _checked(body.since)
        for total in fields.get("models", ()):
            _check_counts(name, total.get("cost_usd", 0), *total.get("usage", {}).values())
    try:
        event: Event = msgspec.convert(fields, getattr(events, type(body).__name__))
    except msgspec.ValidationError as error:
        raise BadRecord(f"{name}: {error}") from None
    return event


def parse_message(record: dict[str, Any]) -> SessionEvent:
    """From protobuf's JSON form, with either spelling of the names. Unknown fields are ignored."""
    try:
        return json_format.ParseDict(record, SessionEvent(), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        # The library's message quotes the value, which may be private.
        field = str(error).partition(" field")[0].removeprefix("Failed to parse ")[:40]
        raise BadRecord(f"a wrong value in {json.dumps(field)}") from None


def _fields(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for field, value in message.ListFields():
        if field.name == "attributes":
            kinds = {key: scalar.WhichOneof("value") for key, scalar in sorted(value.items())}
            fields[field.name] = {key: getattr(value[key], kind) for key, kind in kinds.items() if kind}
        elif field.message_type is None:
            fields[field.name] = value if isinstance(value, str | int | float) else list(value)
        else:
            fields[field.name] = _fields(value) if isinstance(value, Message) else list(map(_fields, value))
    return fields


def _scalar(value: Any) -> Scalar:
    """A message, since protobuf 5 takes no dict for a map's value."""
    return Scalar(**{_SCALAR_FIELDS[type(value)]: value})


def _check_counts(name: str, *counts: float) -> None:
    if not all(0 <= count <= _LARGEST_COUNT for count in counts):
        raise BadRecord(f"{name}: a count is too large")


def _checked(nanoseconds: int) -> int:
    return nanoseconds if parse_time(nanoseconds // 1_000_000) and nanoseconds > 10**17 else 0


def _encodable(value: Any) -> Any:
    """Protobuf refuses text that holds half a surrogate pair."""
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return [_encodable(item) for item in value] if isinstance(value, list | tuple) else value

"""An OTLP logs request to the records of each file that it carries."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2

from otelbridge.digests import digest
from otelbridge.formats.base import BadRecord
from otelbridge.formats.loose import decoded
from otelbridge.formats.reader import MAX_LINE_BYTES
from otelbridge.inputs.collector.inbox import Shipment
from otelbridge.inputs.collector.ordering import Location, Record
from otelbridge.spans.span import Attributes
from otelbridge.words import encodable

Values = dict[str, Any]
Group = tuple[Values, Iterator[Any]]  # a resource's attributes, and its records, not yet read

_NAMES = ("log.file.path", "log.file.path_resolved", "log.file.name", "log.file.name_resolved")
_MACHINE = ("host.id", "host.name", "container.id", "k8s.pod.uid", "k8s.pod.name", "user.name")
_LONGEST_PATH = 4096
_MOST_RECORDS = 500_000  # more than the largest request holds of real ones
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class Malformed(Exception):
    """The request as a whole cannot be read."""


class TooMany(Malformed):
    """It would take too long."""


@dataclass
class Logs:
    shipments: dict[tuple[str, str], Shipment] = field(default_factory=dict)
    rejected: int = 0
    reason: str = ""  # for the first that was rejected


def read_logs(payload: bytes, is_json: bool, exportable: Callable[[Values], Attributes]) -> Logs:
    """`exportable` makes a sender's resource fit to be stored and sent."""
    logs, count, read = Logs(), 0, _read_json if is_json else _read_protobuf
    try:
        for resource, records in _from_json(payload) if is_json else _from_protobuf(payload):
            of_file = {key: resource.pop(key) for key in list(resource) if key.startswith("log.file.")}
            sender, cleaned = _sender(resource), exportable(resource)
            for unread in records:
                if (count := count + 1) > _MOST_RECORDS:
                    raise TooMany(f"a request of over {_MOST_RECORDS:,} records; send smaller batches")
                try:
                    attributes, body = read(unread)
                    path, record = _record(of_file | attributes, body)
                except (BadRecord, DecodeError, *_WRONG_SHAPE) as error:
                    logs.rejected += 1
                    cause = str(error) if isinstance(error, BadRecord) else "a record of the wrong shape"
                    logs.reason = logs.reason or cause
                    continue
                if (sender, path) not in logs.shipments:
                    logs.shipments[sender, path] = Shipment(sender, path, cleaned)
                logs.shipments[sender, path].records.append(record)
    except (DecodeError, *_WRONG_SHAPE):
        raise Malformed(f"not an OTLP logs request in {'JSON' if is_json else 'protobuf'}") from None
    return logs


def _sender(resource: Values) -> str:
    """Two machines may use the same path. Where nothing names the machine, the whole resource does."""
    naming = {key: resource[key] for key in _MACHINE if key in resource} or resource
    return digest(ascii(sorted(naming.items())))


def _record(attributes: Mapping[str, Any], body: Any) -> tuple[str, Record]:
    path = next(filter(None, map(attributes.get, _NAMES)), None)
    if not isinstance(path, str) or len(path) > _LONGEST_PATH or "\0" in path:
        raise BadRecord(
            "a record has no usable log.file.path; set include_file_path in the file log receiver"
        )
    if isinstance(body, str):
        body = body.encode(errors="replace")
    elif isinstance(body, dict):  # an operator has parsed the line
        body = json.dumps(body).encode()
    elif not isinstance(body, bytes):
        raise BadRecord("a record's body is not a line of text")
    if len(body) > MAX_LINE_BYTES:
        raise BadRecord(f"a line of over {MAX_LINE_BYTES >> 20} MiB")
    body = body.removesuffix(b"\n")
    number = _position(attributes, "log.file.record_number")
    offset = _position(attributes, "log.file.record_offset")
    return encodable(path), Record(Location(number, offset, len(body)), body)


def _position(attributes: Mapping[str, Any], key: str) -> int | None:
    value = attributes.get(key)
    if value is None:
        return None
    if isinstance(value, str | float):
        value = int(value) if str(value).removesuffix(".0").isdecimal() else -1
    if type(value) is not int or not 0 <= value < 2**62:
        raise BadRecord(f"{key} is not a whole number")
    return value


# Protobuf


@cache
def _message_classes() -> tuple[Any, Any]:
    """The request and the record, with bytes for strings, since a Collector can send invalid UTF-8.

    The request's records are bytes too, so that each is parsed, and can fail, by itself.
    """
    pool, added = descriptor_pool.DescriptorPool(), set()

    def add(file: Any) -> None:
        if file.name in added:
            return
        added.add(file.name)
        for dependency in file.dependencies:
            add(dependency)
        schema = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        for member in (member for message in schema.message_type for member in message.field):
            if member.type == member.TYPE_STRING or member.name == "log_records":
                member.type = member.TYPE_BYTES
                member.ClearField("type_name")
        pool.Add(schema)

    add(logs_service_pb2.DESCRIPTOR)
    names = "collector.logs.v1.ExportLogsServiceRequest", "logs.v1.LogRecord"
    request, record = (pool.FindMessageTypeByName(f"opentelemetry.proto.{name}") for name in names)
    return message_factory.GetMessageClass(request), message_factory.GetMessageClass(record)


def _from_protobuf(payload: bytes) -> Iterator[Group]:
    for group in _message_classes()[0].FromString(payload).resource_logs:
        records = (record for scope in group.scope_logs for record in scope.log_records)
        yield _pairs(group.resource.attributes), records


def _read_protobuf(data: bytes) -> tuple[Values, Any]:
    record = _message_classes()[1].FromString(data)
    return _pairs(record.attributes), record.body.string_value or _value(record.body)


def _pairs(pairs: Any) -> Values:
    return {pair.key.decode(errors="replace"): _value(pair.value) for pair in pairs}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "string_value":
        return value.string_value.decode(errors="replace")
    if kind == "array_value":
        return list(map(_value, value.array_value.values))
    if kind == "kvlist_value":
        return _pairs(value.kvlist_value.values)
    return getattr(value, kind) if kind else None


# JSON


def _from_json(payload: bytes) -> Iterator[Group]:
    for group in _listed(decoded(payload), "resourceLogs", "resource_logs"):
        scopes = _listed(group, "scopeLogs", "scope_logs")
        records = (record for scope in scopes for record in _listed(scope, "logRecords", "log_records"))
        yield _json_pairs((group.get("resource") or {}).get("attributes")), records


def _read_json(record: Any) -> tuple[Values, Any]:
    return _json_pairs(record.get("attributes")), _json_value(record.get("body"))


def _listed(parent: Any, *spellings: str) -> list[Any]:
    items: object = next(filter(None, map(parent.get, spellings)), [])
    if not isinstance(items, list):
        raise TypeError
    return items


def _json_pairs(pairs: Any) -> Values:
    return {str(pair["key"]): _json_value(pair.get("value")) for pair in pairs or ()}


def _json_value(value: Any) -> Any:
    for kind, inner in (value or {}).items():
        match kind.lower().removesuffix("value").rstrip("_"):
            case "string" | "bool":
                return inner
            case "int":
                return int(inner)
            case "double":
                return float(inner)
            case "bytes":
                return base64.b64decode(inner.replace("-", "+").replace("_", "/") + "==")
            case "array":
                return list(map(_json_value, _listed(inner, "values")))
            case "kvlist":
                return _json_pairs(inner.get("values"))
    return None

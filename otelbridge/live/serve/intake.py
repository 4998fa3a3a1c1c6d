"""What the server does with a request, whichever way it came."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from otelbridge.formats.base import BadRecord, Refused
from otelbridge.formats.wire import from_message
from otelbridge.inputs.collector.inbox import EVENTS, Inbox, Shipment
from otelbridge.inputs.collector.logs import Malformed, TooMany, read_logs
from otelbridge.inputs.collector.ordering import Location, Record
from otelbridge.live.serve.metrics import Metrics
from otelbridge.redaction import REDACTED, Redactor
from otelbridge.spans.span import Attributes, Value
from otelbridge.spans.text import NAME_LIMIT, clean
from otelbridge.storage.database import StorageError
from otelbridge.v1.events_pb2 import SessionEvent
from otelbridge.v1.ingest_pb2 import AppendRequest, AppendResponse, ResumeRequest, ResumeResponse

Outcome = Literal["malformed", "too_large", "unauthenticated", "unavailable", "too_new"]

RETRY_SECONDS = 2

_MOST_ATTRIBUTES, _MOST_ELEMENTS, _VALUE_LIMIT = 64, 16, 512
_LONGEST_ID = 1024


class Refusal(Exception):
    """Nothing of the request was stored. Only "unavailable" is worth another try."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


class Intake:
    """Its methods take a request's bytes, and raise `Refusal`."""

    def __init__(
        self,
        inbox: Inbox,
        redactor: Redactor,
        metrics: Metrics,
        report: Callable[[str], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.refused_at = 0.0  # when a sender was last told to come back later
        self._inbox = inbox
        self._redactor = redactor
        self._metrics = metrics
        self._report = report
        self._clock = clock
        self._cleaned = lru_cache(maxsize=20_000)(self._clean)

    def export_logs(self, payload: bytes, is_json: bool = False) -> ExportLogsServiceResponse:
        with self._refusing():
            logs = read_logs(payload, is_json, self._exportable)
        self._store(logs.shipments.values(), logs.rejected, logs.reason)
        response = ExportLogsServiceResponse()
        if logs.rejected:
            response.partial_success.rejected_log_records = logs.rejected
            response.partial_success.error_message = logs.reason
        return response

    def append(self, payload: bytes) -> AppendResponse:
        with self._refusing():
            request = AppendRequest.FromString(payload)
            session = _checked(request.session_id or next((it.session_id for it in request.events), ""))
            shipment = Shipment(EVENTS, session, self._exportable(dict(sorted(request.resource.items()))))
            response = AppendResponse()
            for event in request.events:
                try:
                    line = _line_of(event, session)
                except BadRecord as error:
                    line = b""
                    response.rejected += 1
                    response.error_message = response.error_message or f"event {event.sequence}: {error}"
                if 0 < event.sequence < 2**62 or line:
                    shipment.records.append(Record(Location(event.sequence or None, None, len(line)), line))
        self._store([shipment] if shipment.records else [], response.rejected, response.error_message)
        response.accepted_sequence = self._accepted(session)
        return response

    def resume(self, payload: bytes) -> ResumeResponse:
        with self._refusing():
            session = _checked(ResumeRequest.FromString(payload).session_id)
        return ResumeResponse(accepted_sequence=self._accepted(session))

    def note(self, refusal: Refusal) -> None:
        """A transport calls this with each refusal that it sends."""
        self._metrics.count("requests", outcome=refusal.outcome.replace("too_new", "malformed"))
        if refusal.outcome == "unavailable":
            self.refused_at = self._clock()
        self._report(f"refused a request: {refusal}")

    def _store(self, shipments: Iterable[Shipment], rejected: int, reason: str) -> None:
        with self._refusing():
            self._inbox.add(shipments, self._clock())
        self._metrics.count("requests", outcome="ok")
        if rejected:
            self._metrics.count("records", rejected, outcome="rejected")
            self._report(f"rejected: {reason}")

    def _accepted(self, session: str) -> int:
        with self._refusing():
            file = self._inbox.files.named(EVENTS, session)
        return (file and file.last.number) or 0

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Malformed as error:
            raise Refusal("too_large" if isinstance(error, TooMany) else "malformed", str(error)) from None
        except DecodeError:
            raise Refusal("malformed", "not this method's request in protobuf") from None
        except Refused as error:
            raise Refusal("too_new", str(error)) from None
        except StorageError as error:
            raise Refusal(
                "unavailable", str(error).replace(str(self._inbox.database.path), "the inbox")
            ) from None

    def _exportable(self, resource: Mapping[str, Any]) -> Attributes:
        """The first attributes, redacted and cut. An SDK's words about itself are not true of our spans."""
        kept: Attributes = {}
        for key, value in resource.items():
            if len(kept) == _MOST_ATTRIBUTES:
                break
            is_default = key == "service.name" and str(value).partition(":")[0] in ("", "unknown_service")
            if key and not is_default and not key.startswith("telemetry.sdk."):
                name = clean(key, self._redactor, NAME_LIMIT)
                if (exported := self._value(name, value)) is not None:
                    kept[name] = exported
        return kept

    def _value(self, key: str, value: Any) -> Value | None:
        if isinstance(value, str):
            return (self._cleaned if len(value) <= _VALUE_LIMIT else self._clean)(key, value)
        if isinstance(value, list):
            return tuple(self._clean(key, item) for item in value[:_MOST_ELEMENTS] if isinstance(item, str))
        return value if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63) else None

    def _clean(self, key: str, value: str) -> str:
        """The key may be all that shows a value to be a secret."""
        cleaned = clean(value, self._redactor, _VALUE_LIMIT)
        if REDACTED not in cleaned and REDACTED in self._redactor.redact(f"{key}={cleaned}"):
            return REDACTED
        return cleaned


def _checked(session: str) -> str:
    if not session.strip() or len(session) > _LONGEST_ID or "\0" in session:
        raise Malformed(f"session_id must be given, in at most {_LONGEST_ID:,} characters")
    return session


def _line_of(event: SessionEvent, session: str) -> bytes:
    """In the `otelbridge` format. A live event is never stored, but takes its number."""
    if event.session_id not in ("", session):
        raise BadRecord("it names another session")
    if event.sequence >= 2**62:
        raise BadRecord("its number is too large")
    if not from_message(event).durable:
        return b""
    event.session_id = session
    return msgspec.json.encode(json_format.MessageToDict(event))

"""otelbridge's own events, as JSON lines of the schema in `proto/`: the way in for any other agent."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import msgspec

from otelbridge import events
from otelbridge.formats.base import Context, Format, Header, Json, Parser, parse_time
from otelbridge.formats.loose import first_text

# Both spellings that protobuf's JSON allows, found without importing protobuf.
_BODIES = frozenset(
    spelling
    for name, kind in vars(events).items()
    if isinstance(kind, type) and issubclass(kind, events.Event) and not name.endswith("Event")
    for spelling in (name[0].lower() + name[1:], re.sub(r"\B(?=[A-Z])", "_", name).lower())
)


class NativeParser(Parser):
    decoder = msgspec.json.Decoder(Json)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._seen: set[int] = set()

    def read(self, record: Json) -> Iterable[events.Event]:
        from otelbridge.formats.wire import from_message, parse_message

        message = parse_message(record)
        if message.session_id not in ("", self.context.header.id):
            return ()
        event = from_message(message)
        if not event.durable:
            return ()
        # With neither number nor time, two events may rightly be alike.
        if message.sequence or event.time:
            identity = message.sequence or ~hash(message.SerializeToString(deterministic=True))
            if identity in self._seen:
                return ()
            self._seen.add(identity)
        return (event,)


def _session_of(record: Json) -> str:
    return first_text(record, "sessionId", "session_id")


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    ours = [
        r for r in records if _session_of(r) and any(isinstance(r[key], dict) for key in _BODIES & r.keys())
    ]
    if not ours:
        return None
    stamps = (str(record.get("timeUnixNano") or record.get("time_unix_nano")) for record in ours)
    created = next((parse_time(stamp[:-6]) for stamp in stamps if stamp.isdecimal()), 0)
    return Header(_session_of(ours[0]), created=created)


FORMAT = Format("otelbridge", _detect, NativeParser, session_of=_session_of)

"""A session's title."""

from __future__ import annotations

from otelbridge.events import Event, SessionDescribed
from otelbridge.formats.claude_code.records import Record
from otelbridge.formats.loose import as_text


class Titles:
    """A `summary` names the record that it was made at. Most are filed with another session than theirs."""

    def __init__(self) -> None:
        self._records: set[int] = set()
        self._summaries: dict[str | None, str] = {}

    def read(self, record: Record) -> list[Event]:
        if record.type != "summary":
            title = as_text(record.custom_title or record.ai_title)
            return [SessionDescribed(title=title, titled_by_person=record.type == "custom-title")]
        leaf = as_text(record.leaf_uuid)
        self._summaries[leaf] = as_text(record.summary)
        return self.see(leaf) if hash(leaf) in self._records else []

    def see(self, uuid: str | None) -> list[Event]:
        self._records.add(hash(uuid))
        return [SessionDescribed(title=self._summaries.pop(uuid))] if uuid in self._summaries else []

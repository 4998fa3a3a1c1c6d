"""Removing raw records, which are private, once no span waits for them.

For `--keep`, a closed session's records stay, so that if it resumes it goes on exactly. After that only
its files' names and positions and its span ids do, so that nothing is sent twice. In the end they go too.
"""

from __future__ import annotations

from collections.abc import Container, Iterator

from otelbridge.engine.timeouts import FORGET_AFTER
from otelbridge.export.outbox import Outbox
from otelbridge.inputs.collector.files import File
from otelbridge.inputs.collector.inbox import Inbox
from otelbridge.live.session import drop_steps, forget

_UNCLAIMED = 3600  # more for a file with no session: it may be a sidecar, or a transcript's first lines
_ROOMY = 0.8  # of the inbox's limit

_EMPTIED = "SELECT id FROM files WHERE size = 0 AND NOT pending AND touched < ? ORDER BY touched LIMIT 500"
# A file with no session stands alone.
_CLOSED = """
SELECT session, min(id) FROM files WHERE size > 0 OR pending GROUP BY coalesce(session, id)
HAVING max(pending) = 0 AND max(touched) <= ? - ? * (session IS NULL) ORDER BY max(touched)
"""


class Retention:
    def __init__(self, inbox: Inbox, outbox: Outbox) -> None:
        self._inbox, self._files = inbox, inbox.files
        self._outbox = outbox

    def remove_old(self, now: float, keep: float, spared: Container[str]) -> None:
        removed = sum(self._remove_closed(now - keep, spared))
        self._forget(self._emptied(now - keep - FORGET_AFTER))
        if removed:
            self._inbox.database.give_back_space()

    def make_room(self) -> bool:
        """Remove closed sessions' records before their time, oldest first. Whether that was enough."""
        for _ in self._remove_closed(float("inf")):
            if self._has_room:
                break
        return self._has_room

    def forget_oldest(self) -> None:
        self._forget(self._emptied(float("inf")))

    def _emptied(self, before: float) -> list[File]:
        return self._files.where(f"id IN ({_EMPTIED})", before)

    @property
    def _has_room(self) -> bool:
        return self._inbox.database.used_bytes() < self._inbox.max_bytes * _ROOMY

    def _remove_closed(self, before: float, spared: Container[str] = ()) -> Iterator[bool]:
        closed = self._inbox.database.rows(_CLOSED, (before, _UNCLAIMED))
        originals = []
        for session, file_id in (row for row in closed if row[0] not in spared):
            if not (removed := self._remove(session, file_id)):
                originals.append((session, file_id))
            yield removed
        yield from (self._remove(*original) for original in reversed(originals))  # their forks may be gone

    def _remove(self, session: str | None, file_id: int) -> bool:
        with self._files.transaction() as db:
            files = self._files.of_session(session) if session else self._files.where("id = ?", file_id)
            is_needed = db.execute("SELECT 1 FROM copies WHERE original = ?", (session,)).fetchone()
            if is_needed or any(file.pending for file in files):
                return False
            for file in files:
                self._files.empty(file)
            db.execute("DELETE FROM copies WHERE fork = ?", (session,))
        if session:
            drop_steps(self._outbox, session)
        return True

    def _forget(self, files: list[File]) -> None:
        for old in files:
            with self._files.transaction():
                if (file := self._files.get(old.id)) is None or file.pending:
                    continue
                self._files.forget(file)
            if file.session and not self._files.of_session(file.session):
                forget(self._outbox, file.session)

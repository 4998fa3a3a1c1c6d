"""Which session a file belongs to, and when it may first be read.

A transcript is read after those that it may have copied from: its parent, and a fork's originals.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from otelbridge.engine import grouping
from otelbridge.engine.timeouts import Timeouts
from otelbridge.engine.transcript import session_key
from otelbridge.formats import format_named
from otelbridge.formats.base import Format, Header
from otelbridge.formats.loose import as_object
from otelbridge.formats.repair import repair
from otelbridge.inputs.collector.files import Assignment, File, HeaderRow
from otelbridge.inputs.collector.inbox import EVENTS, Inbox
from otelbridge.inputs.transcripts import recognise_bytes
from otelbridge.live.serve.metrics import Metrics
from otelbridge.storage.database import StorageError
from otelbridge.words import encodable

_LONGEST_HEAD = 1024  # lines; detection reads no more
_LINEAGE_WITHIN = 16  # lines; a file may be known before its first prompt
_LOOK_EVERY = 0.25
_RETRIES = 10.0  # seconds after a restart in which senders repeat their batches, in any order


class Assigner:
    def __init__(
        self, inbox: Inbox, timeouts: Timeouts, metrics: Metrics, report: Callable[[str], None]
    ) -> None:
        self.waiting: dict[int, float] = {}  # file ids, and when to look at each again
        self.expected: dict[int, str] = {}  # of those, the sub-agents, and the sessions that they will join
        self._inbox, self._files = inbox, inbox.files
        self._timeouts = timeouts
        self._metrics = metrics
        self._report = report
        self._now = 0.0
        is_restart = bool(inbox.files.where("pending"))
        self._retries_until = timeouts.resumed_at + min(_RETRIES, timeouts.reorder) * is_restart

    def notice(self, file: File) -> None:
        """A file has taken records."""
        if file.session is None:
            self.waiting[file.id] = 0
        elif file.known_as and not file.header.lineage and file.lines <= _LINEAGE_WITHIN:
            found = self._recognise(file)
            if found and found[1].lineage:
                self._files.update(file, known_as=replace(file.known_as, lineage=encodable(found[1].lineage)))

    def assign(self, now: float, *, hurried: bool = False) -> list[File]:
        """The files that have now joined a session, or been ignored."""
        self._now = float("inf") if hurried else now
        due = [id for id, time in self.waiting.items() if time <= self._now]
        self.waiting |= dict.fromkeys(due, now + _LOOK_EVERY)
        self._for_each(due, self._make_known)
        known = [file for id in due if id in self.waiting and (file := self._files.get(id)) and file.known_as]
        self._for_each([file.id for file in sorted(known, key=grouping.reading_order)], self._assign)
        return [file for it in known if it.id not in self.waiting and (file := self._files.get(it.id))]

    def _for_each(self, ids: list[int], is_done_with: Callable[[File], bool]) -> None:
        for start in range(0, len(ids), 64):  # few writes to disk, and none that keeps senders out for long
            with self._files.transaction():
                for id in ids[start : start + 64]:
                    file = self._files.get(id)
                    try:
                        if file and not is_done_with(file):
                            continue
                    except StorageError:
                        raise
                    except Exception as error:  # one file must not stop the server, now or at each start
                        assert file
                        self.ignore(file, f"it could not be read ({type(error).__name__})")
                    del self.waiting[id]
                    self.expected.pop(id, None)

    def _waited(self, time: float, seconds: float) -> bool:
        return self._timeouts.since(time, self._now) >= seconds

    def _is_calm(self, file: File) -> bool:
        return not file.held and self._waited(file.touched, self._timeouts.calm)

    # What a file is

    def _make_known(self, file: File) -> bool:
        """True if there is nothing to assign, until more records come."""
        if file.ignored or file.session:
            return True
        if file.format and not file.known_as:
            self._split_by_session(file, format_named(file.format))
            return True
        # Its first records may say something else than its very first.
        has_head = self._waited(file.begun, self._timeouts.calm) and (file.lines >= 64 or not file.held)
        if file.known_as or not has_head:
            return False
        found = self._recognise(file)
        if found is None:
            if file.lines > _LONGEST_HEAD:
                self.ignore(file, "it is in no format that can travel as lines")
            else:
                self._files.update(file, pending=bool(file.held))
            return True
        format, header = found
        if format.database or header.references:
            self.ignore(file, f"this {format.name} file cannot travel as lines; use `otelbridge watch`")
        elif format.session_of and "\0" not in file.path and file.sender != EVENTS:
            self._files.update(file, format=format.name)
            self._split_by_session(file, format)
        else:
            self._files.update(file, format=format.name, known_as=HeaderRow.of(header))
        return not file.known_as

    def _recognise(self, file: File) -> tuple[Format, Header] | None:
        try:
            return recognise_bytes(self._files.data(file.id), file.name)
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
            return None

    def _split_by_session(self, mixed: File, format: Format) -> None:
        """Move the lines of a file that may mix sessions to one file for each."""
        assert format.session_of
        session = ""
        for chunk in self._files.chunks(mixed.id):
            shares: dict[str, list[bytes]] = {}
            for line in chunk.data.split(b"\n")[:-1]:
                records, faults = repair(line)
                for record in records:
                    session = format.session_of(as_object(record.decode())) or session
                    shares.setdefault(session, []).append(record)
                self._metrics.count("records_skipped", len(faults))
            for name, lines in shares.items():
                path = f"{mixed.path}\0{name}"
                part = self._files.named(mixed.sender, path)
                if part is None:
                    part = File(mixed.sender, path, mixed.resource, begun=mixed.begun)
                    self._files.save(part)
                if not part.ignored:
                    self._files.append(part, lines)
                    part.touched, part.pending = mixed.touched, True
                    self._files.save(part)
                    self._inbox.mark_changed(part)
        self._files.remove_lines(mixed)

    def ignore(self, file: File, reason: str) -> None:
        self._files.empty(file)
        self._files.update(file, ignored=reason)
        self._metrics.count("files_ignored")
        self._report(f"ignoring {file.label}: {reason}")

    # Where it belongs

    def _assign(self, file: File) -> bool:
        """False if it has to wait."""
        return self._assign_child(file) if file.header.parent_id else self._assign_main(file)

    def _assign_child(self, file: File) -> bool:
        timeouts = self._timeouts
        ancestors = list(grouping.ancestors(file.header, partial(self._files.with_id, file.format)))
        if any(ancestor.ignored for ancestor in ancestors):
            self.ignore(file, "its parent is ignored")
            return True
        top = [file, *ancestors][-1].header
        session = next((it.session for it in ancestors if it.session), None)
        session = self.expected[file.id] = session or session_key(file.format, top.parent_id or top.id)
        has_parents = not top.parent_id and all(ancestor.session for ancestor in ancestors)
        if not has_parents and not self._waited(file.begun, timeouts.for_a_parent):
            return False
        sidecar, may_come = self._sidecar(file)
        is_ready = all(map(self._is_calm, ancestors)) and not may_come
        if not is_ready and not self._waited(max(it.begun for it in (file, *ancestors)), timeouts.reorder):
            return False
        if sidecar:
            self._files.update(sidecar, session=session)
        assignment = Assignment(HeaderRow.of(file.header), sidecar.id if sidecar else 0)
        self._files.update(file, session=session, assignment=assignment)
        return True

    def _sidecar(self, file: File) -> tuple[File | None, bool]:
        """Its description, and whether one is likely still to come: others in its folder have theirs."""
        name = format_named(file.format).sidecar(file.name)
        if not name:
            return None, False
        folder = file.path.removesuffix(file.name.name)
        if sidecar := self._files.named(file.sender, folder + name):
            return sidecar, bool(sidecar.held)
        ending = name[name.find(".") :]
        in_folder = "sender = ? AND path > ? AND path < ? AND substr(path, ?) = ?"
        others = self._files.where(
            in_folder, file.sender, folder, folder + "\U0010ffff", -len(ending), ending
        )
        return None, bool(folder and others) or self._now < self._retries_until

    def _holder_of(self, fork: File) -> File | None:
        folder, wanted = fork.path.removesuffix(fork.name.name), fork.header.copied_record.encode()
        neighbours = self._files.where(
            "sender = ? AND path > ? AND path < ?", fork.sender, folder, folder + "\U0010ffff"
        )
        return grouping.holder_of(
            fork.header, neighbours, lambda it: any(wanted in lines for lines in self._files.data(it.id))
        )

    def _assign_main(self, file: File) -> bool:
        if file.known_as and file.known_as.copied_record:
            if holder := self._holder_of(file):
                self._files.update(file, known_as=replace(file.known_as, lineage=holder.header.lineage))
            elif not self._waited(file.begun, self._timeouts.reorder):
                return False
        header, named = file.header, partial(self._files.with_id, file.format)
        lineage = self._files.where("lineage = ?", session_key(file.format, header.lineage))
        lineage = sorted((it for it in lineage if not it.header.parent_id), key=grouping.reading_order)
        named_originals = grouping.originals(file, named, ())
        relatives = [*named_originals, *(lineage if len(lineage) > 1 else ())]
        is_ready = all(map(self._is_calm, relatives)) and bool(named_originals or not header.forked_from)
        if not is_ready and not self._waited(file.begun, self._timeouts.reorder):
            return False
        rank = max((it.rank for it in lineage), default=0)
        for newcomer in [it for it in lineage if not it.rank]:
            self._files.update(newcomer, rank=(rank := rank + 1))
        order = dict.fromkeys(it.header.id for it in sorted(lineage, key=lambda it: it.rank))
        originals = grouping.originals(file, named, lineage, list(order))
        session = session_key(file.format, header.id)
        with self._files.transaction() as db:
            rows = [(session_key(it.format, it.header.id), session) for it in originals]
            db.executemany("INSERT OR IGNORE INTO copies VALUES (?, ?)", rows)
        assignment = Assignment(HeaderRow.of(header), 0, [(it.id, it.last_chunk) for it in originals])
        self._files.update(file, session=session, assignment=assignment)
        return True

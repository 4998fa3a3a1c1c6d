"""Grouping again the files that a change can concern, and reading the sessions that it does."""

# ruff: noqa: PTH120
from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

from otelbridge.config import Settings
from otelbridge.engine.copies import RecordKeys, merged
from otelbridge.engine.transcript import Session
from otelbridge.formats.base import Header
from otelbridge.history import retention
from otelbridge.history.listing import ALWAYS, Scope, connected, link, split
from otelbridge.history.monitor import Monitor
from otelbridge.history.rows import Summary, View
from otelbridge.history.signatures import sidecars, signature_of
from otelbridge.history.store import Packed, Store, pack, unpack
from otelbridge.history.summarizing import Summarizer
from otelbridge.inputs.allowed import folder_of, is_allowed
from otelbridge.inputs.parallel import spread
from otelbridge.inputs.reading import Skips
from otelbridge.inputs.sessions import Finder
from otelbridge.redaction import Redactor
from otelbridge.words import encodable

_COMMIT_SECONDS = 0.5  # a kill loses no more work than this
_ID_FIELDS = [field.name for field in fields(Header) if field.name not in ("cwd", "created", "references")]


@dataclass
class Update:
    store: Store
    scope: Scope
    settings: Settings
    monitor: Monitor
    rows: dict[int, Summary]  # all in the index
    stamps: Mapping[str, tuple[int, ...]]
    method: bytes

    def run(self, before: View, entries: Mapping[bytes, str], found_kept: list[int]) -> View:
        rows, finder = self.rows, Finder()
        listing = {entry: links for entry, links in before.listing.items() if entry in entries}
        changed = [links for entry, links in before.listing.items() if entry not in entries]
        for entry in entries.keys() - listing.keys():
            listing[entry] = self._links_of(entries[entry], finder)
            changed += listing[entry], _folder_link(entries[entry])
        changed += [rows[id].links for id in (found_kept if before.listing else [*before.shown, *found_kept])]
        seeds = {ALWAYS, *split(b"".join(changed))}
        # Rows tie files together too: a kept one its forks, and any one the files that it was made from.
        graph = listing | {id.to_bytes(8): rows[id].links for id in before.shown}
        concerned = {entries[it]: it for it in connected(seeds, graph) if it in entries}
        searched = {
            os.path.dirname(path) for path, it in concerned.items() if _folder_link(path) in listing[it]
        }
        if searched:
            seeds.update(link(path) for path in self.stamps if os.path.dirname(path) in searched)
            concerned = {entries[it]: it for it in connected(seeds, graph) if it in entries}
        old = [id for id in before.shown if not seeds.isdisjoint(split(rows[id].links))] + found_kept

        sessions = self._sessions(finder, concerned)
        for session in sessions:
            links = self._links_of_session(session)
            for path in map(str, (it.path for it in (*session.transcripts, *session.notes))):
                if entry_of := concerned.get(path):
                    listing[entry_of] = _joined([*split(listing[entry_of]), *split(links)[:2]])
        untouched = {*before.shown} - {*old}
        shown = self._rows_for(sessions, old, untouched, unreadable=finder.failed)
        for path in finder.failed & concerned.keys():
            del listing[concerned[path]]  # so that it is tried again

        view = View(listing, sorted(untouched | shown))
        if view != before:
            self._save(view, old)
        return view

    def _sessions(self, finder: Finder, concerned: Mapping[str, bytes]) -> list[Session]:
        finder.unrelated = self.stamps.keys() - concerned.keys()
        for path in sorted(path for path in concerned if self.stamps[path]):
            if path in self.scope.roots and not self.scope.is_default:
                finder.add(Path(path))
            else:
                for transcript in finder.look_at(Path(path)):
                    finder.ask_for(transcript)
        sessions = finder.sessions()
        self.monitor.problems += finder.problems
        return [session for session in sessions if is_allowed(session, self.settings.projects)]

    def _links_of(self, path: str, finder: Finder) -> bytes:
        links = [link(path.removesuffix("-wal").removesuffix("-journal"))]
        if path in self.scope.roots and not self.scope.is_default:
            links.append(ALWAYS)  # its relatives are not listed
        for transcript in finder.look_at(Path(path)) if self.stamps[path] else ():
            links += _links_of(transcript.header)
            links += map(link, sidecars([transcript]))
            if transcript.header.copied_record:  # any of its neighbours may be its original
                links.append(_folder_link(path))
        return _joined(links)

    def _links_of_session(self, session: Session) -> bytes:
        """The first two are enough for its files."""
        members = (*session.transcripts, *session.notes, *session.originals)
        is_listed = not session.unreadable and all(str(it.path) in self.stamps for it in members)
        own = link(session.id)
        return b"".join([own, own if is_listed else ALWAYS, *_links_of(session.transcripts[0].header)])

    def _rows_for(
        self, sessions: list[Session], old: list[int], untouched: set[int], unreadable: set[str]
    ) -> set[int]:
        rows = self.rows
        latest = {rows[id].key: id for id in sorted(old)}
        # What is left of a deleted session's sub-agents does not take its place.
        has_main = {(it.format, encodable(it.id)): not it.transcripts[0].header.parent_id for it in sessions}
        kept = {
            key: id
            for key, id in latest.items()
            if (rows[id].kept or os.fsdecode(rows[id].paths[0]) in unreadable)
            and not has_main.get(key, False)
            and rows[id].start
        }
        kept_by_link: defaultdict[bytes, list[int]] = defaultdict(list)
        for id in kept.values():
            for each in split(rows[id].links):
                kept_by_link[each].append(id)
        gone = [id for id in (*untouched, *kept.values()) if rows[id].kept]
        by_signature = {row.signature: id for id, row in rows.items()}
        shown, unread = set(kept.values()), []
        for session in sessions:
            if (key := (session.format, encodable(session.id))) not in kept:
                known = rows[latest[key]].originals if key in latest else []
                originals = self._kept_originals(session, known, kept_by_link)
                originals = sorted({*originals, *self._holding_its_opening(session, gone)})
                signature = signature_of(session, self.method, self.stamps, originals)
                if signature in by_signature:
                    shown.add(by_signature[signature])
                else:
                    unread.append((self._with_copies(session, originals), signature))
        return shown | self._read(unread, latest)

    def _kept_originals(
        self, session: Session, known: list[str], kept_by_link: Mapping[bytes, list[int]]
    ) -> list[int]:
        """Each has only the records that it counted, so which of two came first does not matter."""
        headers = [it.header for it in (session.transcripts[0], *session.originals)] if kept_by_link else []
        queue = [each for header in headers for each in _links_of(header) if each != ALWAYS]
        queue += map(link, known)
        found: set[int] = set()
        while queue:
            for id in kept_by_link.get(queue.pop(), ()):
                if id not in found and encodable(session.id) not in self.rows[id].originals:
                    found.add(id)
                    queue += map(link, self.rows[id].originals)
        return sorted(id for id in found if self.rows[id].format == session.format)

    def _holding_its_opening(self, session: Session, kept: list[int]) -> Iterator[int]:
        """A fork that begins at a compaction names no original. A neighbour's records have to tell."""
        mains = session.transcripts[0], *session.originals
        if not (openings := {it.header.copied_record for it in mains} - {""}):
            return
        folder, own_id = os.fsencode(mains[0].path.parent), encodable(session.id)
        beside = [
            id
            for id in kept
            if os.path.dirname((row := self.rows[id]).paths[0]) == folder
            and own_id not in (row.id, *row.originals)
        ]
        for id, keys in zip(beside, self.store.each("record_keys", beside, RecordKeys), strict=True):
            if any(map(keys.holds, openings)):
                yield id

    def _with_copies(self, session: Session, kept: list[int]) -> Session:
        if not kept:
            return session
        stored = self.store.each("record_keys", kept, RecordKeys)
        copies = merged([RecordKeys(own=keys.own, notes=keys.notes) for keys in stored])
        return replace(session, stored_copies=copies, gone_originals=[self.rows[id].id for id in kept])

    def _read(self, unread: list[tuple[Session, bytes]], latest: Mapping[tuple[str, str], int]) -> set[int]:
        sessions, skips, added = [session for session, _ in unread], Skips(), set[int]()
        if not sessions:
            return added
        redactor = Redactor(
            self.settings.file.redact
        )  # not the ways in which paths are hidden from a backend
        options = replace(self.settings.options, content="commands", trace_per="session", redactor=redactor)
        waiting: list[Packed] = []
        due = 0.0
        with (
            spread(Summarizer(options), sessions, self.monitor.jobs) as results,
            self.monitor.progress(sum(session.size for session in sessions)) as advance,
        ):
            try:
                for (session, signature), (packed, more) in zip(unread, results, strict=True):
                    waiting.append(self._completed(packed, session, signature, latest, redactor))
                    skips.merge(more)
                    advance(session.size)
                    if time.monotonic() > due:
                        added |= self._add(waiting)
                        due = time.monotonic() + _COMMIT_SECONDS
            finally:
                added |= self._add(waiting)
        self.monitor.skips += skips.examples
        return added

    def _completed(
        self,
        packed: Packed,
        session: Session,
        signature: bytes,
        latest: Mapping[tuple[str, str], int],
        redactor: Redactor,
    ) -> Packed:
        summary = packed.summary
        summary.signature, summary.links = signature, self._links_of_session(session)
        summary.patterns = list(map(link, self.settings.file.redact))
        folders = folder_of(session), *(it.header.cwd for it in session.transcripts if it.header.cwd)
        summary.folders = [folder.encode(errors="replace") for folder in dict.fromkeys(folders)]
        if (id := latest.get(summary.key)) and retention.lost_agents(summary, self.rows[id]):
            parts = retention.with_lost_agents(unpack(packed), self.store.parts(id, self.rows[id]), redactor)
            return pack(parts, ())._replace(record_keys=packed.record_keys)
        return packed

    def _add(self, waiting: list[Packed]) -> set[int]:
        batch, waiting[:] = list(waiting), []
        with self.store.transaction():
            added = {self.store.add(packed): packed.summary for packed in batch}
        self.rows |= added
        return set(added)

    def _save(self, view: View, old: list[int]) -> None:
        """Earlier versions of its sessions go, unless another scope still shows them."""
        rows, store = self.rows, self.store
        mains = {(rows[id].key, rows[id].paths[0]) for id in view.shown}
        earlier = {*old, *(id for id, row in rows.items() if (row.key, row.paths[0]) in mains)} - {
            *view.shown
        }
        with store.transaction():
            for other in store.other_views(self.scope.name).values() if earlier else ():
                earlier -= {*other.shown}
            store.remove(earlier)
            store.save_view(self.scope.name, view)
        for id in earlier:
            del rows[id]


def _links_of(header: Header) -> list[bytes]:
    values = [getattr(header, name) for name in _ID_FIELDS]
    ids = [id for value in values for id in (value if isinstance(value, tuple) else [value]) if id]
    ids += [reference.id for reference in header.references]
    # What it names by a path may turn up later, under any id.
    return [link(id) for id in ids if isinstance(id, str)] + [ALWAYS] * any(
        it.path for it in header.references
    )


def _folder_link(path: str) -> bytes:
    return link(os.path.dirname(path))


def _joined(links: Iterable[bytes]) -> bytes:
    """Sorted, so that `ALWAYS` comes first."""
    return b"".join(sorted(set(links)))

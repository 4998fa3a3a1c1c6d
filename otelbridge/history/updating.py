"""Grouping again the files that a change can concern, and reading the sessions that it does.

A row holds all that has been read from one set of files. Copies of a session in different places have a
row each, until they are asked about together.
"""

# ruff: noqa: PTH110, PTH120
from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from otelbridge.engine.copies import RecordKeys
from otelbridge.engine.copies import merged as merged_keys
from otelbridge.engine.transcript import Session
from otelbridge.history import retention
from otelbridge.history.forks import KeptOriginals, count_copies_once
from otelbridge.history.job import Job, Need
from otelbridge.history.links import folder_link, links_of_file, links_of_session
from otelbridge.history.listing import (
    ALWAYS,
    LINK_BYTES,
    Scope,
    code_stamp,
    connected,
    digest,
    is_gone,
    joined,
    link,
    split,
    stamp_of_all,
    state_of,
)
from otelbridge.history.merging import merge
from otelbridge.history.rows import Key, Parts, View
from otelbridge.history.schema import unpacked
from otelbridge.history.signatures import has_only_grown, signature_of
from otelbridge.history.store import Packed, pack, unpack
from otelbridge.history.summarizing import Summarizer
from otelbridge.inputs.allowed import folder_of, is_allowed
from otelbridge.inputs.opening import Stamp
from otelbridge.inputs.parallel import spread
from otelbridge.inputs.reading import Skips
from otelbridge.inputs.sessions import Finder
from otelbridge.redaction import Redactor
from otelbridge.spans.options import Options
from otelbridge.storage.paths import plain_path
from otelbridge.words import encodable

_COMMIT_SECONDS = 0.5  # a kill loses no more work than this
_READ_AT_ONCE_BYTES = 10_000_000  # an answer would come hardly sooner if some of this were left for later


class _Unread(NamedTuple):
    session: Session
    signature: bytes
    stamp: bytes


class Update:
    def __init__(self, job: Job, scope: Scope, stamps: Mapping[str, Stamp]) -> None:
        self._job, self._scope, self._stamps = job, scope, stamps
        self._store, self._rows, self._settings = job.store, job.store.rows, job.settings
        self._finder = Finder()
        self._by_key: defaultdict[Key, list[int]] = defaultdict(list)
        for id, row in self._rows.items():
            self._by_key[row.key].append(id)
        self._pending: set[bytes] = set()
        self._companions: defaultdict[str, set[bytes]] = defaultdict(set)
        self._stamps_of_companions: dict[str, Stamp] = {}

    def run(self, before: View, found: list[int]) -> View:
        """`found` are rows of this scope that the view does not show."""
        rows, salt = self._rows, self._job.salt
        entries = {digest(salt, path, stamp): path for path, stamp in self._stamps.items()}
        listing = {entry: links for entry, links in before.listing.items() if entry in entries}
        changed = [links for entry, links in before.listing.items() if entry not in entries]
        for entry in entries.keys() - listing.keys():
            listing[entry] = self._links_of(entries[entry])
            changed += listing[entry], folder_link(entries[entry])
        own_links = dict(zip(before.shown, split(before.links), strict=True))
        shown = [id for id in before.shown if id in rows]
        changed += [it for id, it in own_links.items() if id not in rows] + [rows[id].links for id in found]
        companions = {path: (stamp_of_all([path], {}), it[1]) for path, it in before.companions.items()}
        changed += [it[1] for path, it in companions.items() if it != before.companions[path]]
        seeds = {ALWAYS, *split(b"".join([*changed, before.pending]))}
        # Rows tie files together too: a kept one its forks, and any one the files that it was made from.
        reached = self._reached(seeds, entries, listing | {id.to_bytes(8): rows[id].links for id in shown})
        concerned = {entries[it]: it for it in reached if it in entries}
        old = [id for id in shown if id.to_bytes(8) in reached] + found
        untouched = {*shown} - {*old}

        sessions = self._sessions(concerned)
        for session in sessions:
            links = split(links_of_session(session, self._stamps))[:2]
            for path in map(str, (it.path for it in (*session.transcripts, *session.notes))):
                if entry_of := concerned.get(path):
                    listing[entry_of] = joined([*split(listing[entry_of]), *links])
        current, retained = self._rows_for(sessions, old, untouched)
        for path in self._finder.failed & concerned.keys():
            del listing[concerned[path]]  # so that it is tried again
        if self._scope.is_default and (ids := [id for id in current | retained if not rows[id].is_usual]):
            for id in ids:
                rows[id].is_usual = True
            self._store.save_summaries(ids)

        for path, its in self._companions.items():
            known = split(companions.get(name := os.fsencode(path), (b"", b""))[1])
            stamp = digest([self._stamps_of_companions[path]], size=LINK_BYTES)
            companions[name] = stamp, joined([*known, *its])
        shown = sorted(id for id in untouched | current | retained if id in rows)
        is_open = (
            self._pending or self._finder.failed or any(it.startswith(ALWAYS) for it in listing.values())
        )
        return View(
            listing,
            shown,
            b"".join(rows[id].links[:LINK_BYTES] for id in shown),
            sorted(retained | untouched.intersection(before.retained)),
            b"" if is_open else state_of(salt, self._stamps, [stamp for stamp, _ in companions.values()]),
            joined(self._pending),
            companions,
        )

    def follow(self, ids: list[int]) -> None:
        """Reads these rows' own files again, which are those of the scope."""
        keys = {self._rows[id].key for id in ids}
        for path in self._stamps:
            for transcript in self._finder.look_at(Path(path)):
                self._finder.ask_for(transcript)
        sessions = [it for it in self._finder.sessions() if _key_of(it) in keys]
        for session in sessions:
            own = [it for it in session.transcripts if it.header.parent_id or str(it.path) in self._stamps]
            session.transcripts = own or session.transcripts
        self._rows_for(self._allowed(sessions), ids, ())

    def _reached(
        self, seeds: set[bytes], entries: Mapping[bytes, str], graph: dict[bytes, bytes]
    ) -> set[bytes]:
        """With all of a folder in which one of the files looks for its original."""
        reached = connected(seeds, graph)
        files = ((entries[it], graph[it]) for it in reached if it in entries)
        if searched := {os.path.dirname(path) for path, links in files if folder_link(path) in links}:
            seeds.update(link(path) for path in self._stamps if os.path.dirname(path) in searched)
            return connected(seeds, graph)
        return reached

    def _is_named(self, path: str) -> bool:
        return not self._scope.is_default and plain_path(path) in self._scope.roots

    def _links_of(self, path: str) -> bytes:
        links = links_of_file(path, self._finder.look_at(Path(path)) if self._stamps[path] else [])
        return joined(links + [ALWAYS] * self._is_named(path))  # the relatives of a named file are not listed

    def _sessions(self, concerned: Mapping[str, bytes]) -> list[Session]:
        finder = self._finder
        finder.unrelated = self._stamps.keys() - concerned.keys()
        for path in sorted(path for path in concerned if self._stamps[path]):
            if self._is_named(path):
                finder.add(Path(path))
            else:
                for transcript in finder.look_at(Path(path)):
                    finder.ask_for(transcript)
        sessions = finder.sessions()
        self._job.monitor.problems += finder.problems
        return self._allowed(sessions)

    def _allowed(self, sessions: list[Session]) -> list[Session]:
        """What is stored of one that has gone into an excluded project is removed."""
        projects, allowed = self._settings.projects, []
        for session in sessions:
            if is_allowed(session, projects):
                if not self._is_forgotten(session):
                    allowed.append(session)
            elif projects.excludes(folder := folder_of(session)) or projects.allows_folder(folder):
                self._remove(self._predecessors(_key_of(session), _paths_of(session), 0)[0])
        return allowed

    def _is_forgotten(self, session: Session) -> bool:
        """Whether only sub-agents' files are left of it, and nobody has named them."""
        key, is_leftover = _key_of(session), not _has_main(session)
        if not is_leftover or self._by_key[key] or self._is_named(str(session.transcripts[0].path)):
            return False
        return self._store.is_buried(key)

    def _rows_for(
        self, sessions: list[Session], old: list[int], untouched: Collection[int]
    ) -> tuple[set[int], set[int]]:
        """The rows of these sessions, and those of the `old` ones that no file holds any more."""
        rows, store, need = self._rows, self._store, self._job.need
        present = {_key_of(it) for it in sessions if _has_main(it)}
        old = [id for id in old if id in rows]
        retention.retire(store, [id for id in old if rows[id].key not in present and self._has_changed(id)])
        kept = KeptOriginals(
            store, [id for id in (*untouched, *old) if rows[id].kept and rows[id].key not in present]
        )
        current, unread = set[int](), list[_Unread]()
        for session in sessions:
            earlier = self._by_key[_key_of(session)]
            originals = kept.of(session, [it for id in earlier for it in rows[id].originals])
            names = [rows[id].id for id in originals]
            signature, companions = signature_of(session, self._job.method, self._stamps, names)
            self._stamps_of_companions |= companions
            for path in companions:
                self._companions[path].add(link(session.id))
            same = next((id for id in earlier if rows[id].signature == signature), 0)
            if same and (need.counts_only or not rows[same].is_counted_only):
                current.add(same)
            else:
                stamp = stamp_of_all(_paths_of(session), self._stamps)
                unread.append(_Unread(kept.given_to(session, originals), signature, stamp))
        self._restamp(current)
        current |= self._read(unread)
        self._pending |= {rows[id].links[:LINK_BYTES] for id in current if rows[id].is_counted_only}
        current, retained = self._one_each(current, [id for id in old if id in rows and id not in current])
        count_copies_once(store, current | retained, self._job.pricing)
        return current, retained

    def _has_changed(self, id: int) -> bool:
        """Of a row that no session was found for. A file that cannot be read just now has not gone."""
        row = self._rows[id]
        if os.fsdecode(row.paths[0]) in self._finder.failed:
            return False
        if not os.path.exists(row.paths[0]):
            return is_gone(row.paths[0])
        is_its_file = self._scope.covers(row.paths[0]) and row.stamp != stamp_of_all(row.paths, self._stamps)
        found = self._finder.look_at(Path(os.fsdecode(row.paths[0]))) if is_its_file else None
        return found is not None and not any(encodable(it.header.id) == row.id for it in found)

    def _restamp(self, ids: Iterable[int]) -> None:
        """A store of many sessions has changed for the sake of another."""
        stamps = {id: stamp_of_all(self._rows[id].paths, self._stamps) for id in ids}
        if changed := [id for id, stamp in stamps.items() if stamp != self._rows[id].stamp]:
            for id in changed:
                self._rows[id].stamp = stamps[id]
            self._store.save_summaries(changed)

    def _one_each(self, current: set[int], others: list[int]) -> tuple[set[int], set[int]]:
        """A kept row is merged into any other of its session."""
        rows = self._rows
        chosen = {rows[id].key: id for id in current}
        for id in sorted(others, key=lambda id: (rows[id].kept, -rows[id].end, -id)):
            row = rows[id]
            target = chosen.setdefault(row.key, id)
            if row.kept and not row.start and target == id:
                self._remove([chosen.pop(row.key)])
            elif row.kept and target != id:
                with self._store.transaction():
                    (keys,) = self._store.each("record_keys", [target], RecordKeys)
                    union = self._add(self._merged(self._store.parts(target), keys, [id]), [id, target])
                chosen[row.key], current = union, {union if it == target else it for it in current}
        return current, {*chosen.values()} - current

    def _read(self, unread: list[_Unread]) -> set[int]:
        job, need = self._job, self._job.need
        is_much = sum(it.session.size for it in unread) > _READ_AT_ONCE_BYTES
        sessions, skips, added = [it.session for it in unread], Skips(), set[int]()
        if not sessions:
            return added
        # Not the ways in which paths are hidden from a backend, nor the user's own prices.
        options = Options(redactor=Redactor(self._settings.file.redact), span_names="plain")
        summarizer = Summarizer(options, job.pricing, need if is_much else Need())
        waiting: list[tuple[_Unread, Packed]] = []
        due = 0.0

        def commit() -> None:
            batch, waiting[:] = list(waiting), []
            with self._store.transaction():
                added.update(self._keep(*it) for it in batch)

        with (
            spread(summarizer, sessions, job.monitor.jobs) as results,
            job.monitor.progress(sum(session.size for session in sessions)) as advance,
        ):
            try:
                for one, (packed, more) in zip(unread, results, strict=True):
                    if packed:
                        waiting.append((one, packed))
                    else:
                        self._pending.add(link(one.session.id))
                        job.older += not self._by_key[_key_of(one.session)]
                    skips.merge(more)
                    advance(one.session.size)
                    if time.monotonic() > due:
                        commit()
                        due = time.monotonic() + _COMMIT_SECONDS
            finally:
                commit()
        job.monitor.skips += skips.examples
        return added

    def _keep(self, unread: _Unread, packed: Packed) -> int:
        summary, session = packed.summary, unread.session
        summary.signature, summary.stamp, summary.release = unread.signature, unread.stamp, code_stamp()
        summary.links, summary.rules = (
            links_of_session(session, self._stamps),
            retention.rules_of(self._settings),
        )
        summary.is_usual = self._scope.is_default
        replaced, wider = self._predecessors(summary.key, summary.paths, summary.start)
        if not _has_main(session):
            # What is left of a deleted session's sub-agents adds to it, and does not take its place.
            summary.kept, wider = any(self._rows[id].kept for id in replaced), []
        if not (replaced or wider):
            return self._add(packed, [])
        parts, keys = unpack(packed), unpacked(packed.values["record_keys"], RecordKeys)
        parts.prose *= not summary.kept
        is_whole = summary.extents and not (summary.kept or session.unreadable)
        grown = [id for id in replaced if is_whole and has_only_grown(self._rows[id], summary.paths)]
        merged = self._merged(parts, keys, [*replaced, *wider], grown)
        if summary.kept:
            summary.stamp = stamp_of_all(summary.paths, self._stamps)
            summary.originals = self._rows[replaced[0]].originals
        return self._add(merged, replaced)

    def _predecessors(self, key: Key, paths: list[bytes], start: int) -> tuple[list[int], list[int]]:
        """The rows that a reading of these files replaces, and those of more files that it learns from."""
        replaced, wider = [], []
        for id in sorted(self._by_key[key], reverse=True):
            row = self._rows[id]
            is_here = any(it in paths or self._scope.covers(it) for it in row.places)
            if not any(
                it not in paths and not self._scope.covers(it) and os.path.exists(it) for it in row.paths
            ):
                if is_here or row.start == start or (self._scope.is_default and row.is_usual):
                    replaced.append(id)
            elif is_here and (row.has_orphans or row.stamp != stamp_of_all(row.paths, self._stamps)):
                wider.append(id)
        return replaced, wider

    def _merged(self, parts: Parts, keys: RecordKeys, ids: list[int], grown: Collection[int] = ()) -> Packed:
        for id in ids:
            merge(self._store.parts(id), parts, has_only_grown=id in grown)
        union = merged_keys([keys, *self._store.each("record_keys", ids, RecordKeys)])
        own = b"".join(sorted({*split(union.own)} - {*split(keys.copied)}))
        return pack(self._job.pricing.apply(parts), structs.replace(union, own=own))

    def _add(self, packed: Packed, replaced: list[int]) -> int:
        self._remove(replaced)
        self._by_key[packed.summary.key].append(id := self._store.add(packed))
        return id

    def _remove(self, ids: list[int]) -> None:
        for id in ids:
            self._by_key[self._rows[id].key].remove(id)
        self._store.remove(ids)


def _key_of(session: Session) -> Key:
    return session.format, encodable(session.id)


def _has_main(session: Session) -> bool:
    return not session.transcripts[0].header.parent_id


def _paths_of(session: Session) -> list[bytes]:
    return list(dict.fromkeys(os.fsencode(it.path) for it in (*session.transcripts, *session.notes)))

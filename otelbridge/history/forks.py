"""Counting a fork's history once, also where some of the files are gone."""

# ruff: noqa: PTH120
from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from otelbridge.engine.copies import RecordKeys
from otelbridge.engine.transcript import Session
from otelbridge.history.links import links_of_header
from otelbridge.history.listing import ALWAYS, link, split
from otelbridge.history.merging import give_up_copies
from otelbridge.history.pricing import Pricing
from otelbridge.history.store import Store
from otelbridge.words import encodable


class KeptOriginals:
    """Finds a fork's originals among sessions whose transcripts are gone."""

    def __init__(self, store: Store, kept: Collection[int]) -> None:
        self._store, self._rows, self._kept = store, store.rows, kept
        self._by_link: defaultdict[bytes, list[int]] = defaultdict(list)
        for id in kept:
            for each in {*split(self._rows[id].links)} - {ALWAYS}:
                self._by_link[each].append(id)

    def of(self, session: Session, known: list[str]) -> list[int]:
        """`known` has the ids of those that it had before."""
        if not self._kept:
            return []
        found = {*self._named(session, known), *self._holding_its_opening(session)}
        return sorted(found, key=lambda id: self._rows[id].id)

    def given_to(self, session: Session, ids: list[int]) -> Session:
        if not ids:
            return session
        stored = zip(ids, self._store.each("record_keys", ids, RecordKeys), strict=True)
        # Each gives only the records that it counted, so which of two came first does not matter.
        return session.with_gone_originals(
            {self._rows[id].id: RecordKeys(own=keys.own, notes=keys.notes) for id, keys in stored}
        )

    def _named(self, session: Session, known: list[str]) -> Iterator[int]:
        headers = [it.header for it in (session.transcripts[0], *session.originals)]
        queue = [*(each for header in headers for each in links_of_header(header)), *map(link, known)]
        own_id, found = encodable(session.id), set[int]()
        while queue:
            for id in self._by_link.get(queue.pop(), ()):
                if id not in found and own_id not in ((row := self._rows[id]).id, *row.originals):
                    found.add(id)
                    queue += map(link, row.originals)
        return (id for id in found if self._rows[id].format == session.format)

    def _holding_its_opening(self, session: Session) -> Iterator[int]:
        """A fork that begins at a compaction names no original. A neighbour's records have to tell."""
        mains = session.transcripts[0], *session.originals
        if not (openings := {it.header.copied_record for it in mains} - {""}):
            return
        folder, own_id = os.fsencode(mains[0].path.parent), encodable(session.id)
        beside = [
            id
            for id in self._kept
            if os.path.dirname((row := self._rows[id]).paths[0]) == folder
            and own_id not in (row.id, *row.originals)
        ]
        for id, keys in zip(beside, self._store.each("record_keys", beside, RecordKeys), strict=True):
            if any(map(keys.holds, openings)):
                yield id


def count_copies_once(store: Store, ids: Collection[int], pricing: Pricing) -> None:
    """Among these sessions, a fact that one's files have lost may be in a relative's."""
    rows = store.rows
    if not any(rows[id].kept or rows[id].has_orphans for id in ids):
        return
    ties = {id: {*split(rows[id].links), *map(link, rows[id].originals)} - {ALWAYS} for id in ids}
    sharers = Counter(tie for its in ties.values() for tie in its)
    loose = [id for id in ids if rows[id].kept or rows[id].has_orphans]
    # An original that lies beside a fork owns what it holds, though it was not asked about.
    named = {(rows[id].format, it) for id in loose for it in rows[id].originals} - {
        rows[id].key for id in ids
    }
    beside = [id for id, row in rows.items() if row.key in named and not row.kept] if named else []
    sharers.update(link(rows[id].id) for id in beside)
    if not (shared := {tie for id in loose for tie in ties[id] if sharers[tie] > 1}):
        return
    family = sorted(
        (id for id in ids if not shared.isdisjoint(ties[id])), key=lambda id: (len(rows[id].originals), id)
    )
    relatives = {id: store.parts(id) for id in family}
    changed = {it.summary.key for it in give_up_copies(map(store.parts, beside), list(relatives.values()))}
    with store.transaction():
        for id, parts in relatives.items():
            if parts.summary.key in changed:
                store.change(id, pricing.apply(parts))

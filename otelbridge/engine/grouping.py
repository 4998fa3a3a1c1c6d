"""Grouping transcripts into sessions: main agent, sub-agents, and the originals that a fork copied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from otelbridge.engine.transcript import Identity, Session, Transcript
from otelbridge.formats.base import Header, Reference

Key = tuple[str, str]  # a format and a header id
Links = Mapping[Identity, list[tuple[Reference, Transcript]]]  # what each transcript's references led to


class Known(Protocol):
    """A transcript, wherever it is kept."""

    @property
    def header(self) -> Header: ...
    @property
    def size(self) -> int: ...


K = TypeVar("K", bound=Known)
Named = Callable[[str], Sequence[K]]  # the files of the transcript with this header id


def ancestors(child: Header, named: Named[K]) -> Iterator[K]:
    """A sub-agent's parent, then the parent's, as far as they are known."""
    seen = {child.id, ""}  # damaged records can name a circle
    while child.parent_id not in seen and (copies := named(child.parent_id)):
        seen.add(child.parent_id)
        yield from copies
        child = copies[0].header


def originals(fork: K, named: Named[K], lineage: Iterable[K], order: Sequence[str] = ()) -> list[K]:
    """The main transcripts whose history this one may have copied, oldest first.

    `lineage` has those that open as it does. `order` has the ids of those that a live driver has already
    followed: a fork is the shorter file while it is being copied, so the first stays the original.
    """
    ranks = {id: rank for rank, id in enumerate(order)}

    def seniority(it: K) -> tuple[bool, int, int, int, str]:
        """Where nothing else tells, the shorter is the original."""
        header = it.header
        return bool(header.forked_from), ranks.get(header.id, len(ranks)), header.created, it.size, header.id

    header = fork.header
    chain = {header.id: fork}
    while header.forked_from not in chain and (copies := named(header.forked_from)):
        chain[header.forked_from] = max(copies, key=lambda copy: copy.size)
        header = chain[header.forked_from].header
    own = seniority(fork)
    others = (it for it in lineage if it.header.id not in chain and it.header.forked_from != fork.header.id)
    earlier = sorted((it for it in others if seniority(it) < own), key=seniority)
    return [*earlier, *reversed(chain.values())][:-1]


def holder_of(fork: Header, neighbours: Iterable[K], holds: Callable[[K], bool]) -> K | None:
    """For a copy that begins in the middle of a history: the earlier neighbour that holds its beginning."""
    mains = (it for it in neighbours if not it.header.parent_id and it.header.id not in ("", fork.id))
    return next((it for it in mains if it.header.created < fork.created and holds(it)), None)


def reading_order(it: Known) -> tuple[bool, int, int, str]:
    """A transcript is read after those that it may have copied from."""
    return bool(it.header.parent_id), it.header.created, it.size, it.header.id


def group(asked: list[Transcript], known: list[Transcript], links: Links) -> list[Session]:
    """The sessions of the transcripts that were asked for, each once, oldest first."""
    linked = _with_named_parents(known, links)
    families = _Families(linked.values())
    notes: defaultdict[Identity, list[Transcript]] = defaultdict(list)
    wanted = {}
    for transcript in asked:
        subjects = [
            found for reference, found in links.get(transcript.identity, ()) if reference.role == "subject"
        ]
        if subjects:
            notes[linked[subjects[0].identity].identity].append(transcript)
        chosen = linked[(subjects[0] if subjects else transcript).identity]
        wanted[chosen.identity] = chosen
    mains = {(t.format, t.header.id) for t in wanted.values() if not t.header.parent_id}
    sessions = [families.session(key) for key in mains]
    taken = {transcript.identity for session in sessions for transcript in session.transcripts}
    sessions += families.without_mains([t for identity, t in wanted.items() if identity not in taken])
    for session in sessions:
        session.notes = [
            note for transcript in session.transcripts for note in notes.get(transcript.identity, ())
        ]
    return sorted(
        sessions, key=lambda session: (session.transcripts[0].header.created, session.format, session.id)
    )


def _with_named_parents(known: list[Transcript], links: Links) -> dict[Identity, Transcript]:
    """Each transcript, with the ids that it gets where another names it as child or sequel."""
    linked = {transcript.identity: transcript for transcript in known}
    named = {
        found.identity
        for found_by in links.values()
        for reference, found in found_by
        if reference.role != "subject"
    }
    queue = [identity for identity in links if identity not in named]
    for identity in queue:  # grows as it goes
        above = linked[identity].header
        for reference, found in links.get(identity, ()):
            if reference.role != "subject" and found.identity in named:
                named.remove(found.identity)
                header = replace(found.header, id=reference.id, parent_id=above.id)
                if reference.role == "sequel":
                    created = max(header.created, above.created + 1)
                    header = replace(header, id=above.id, parent_id=above.parent_id, created=created)
                linked[found.identity] = found._replace(header=header)
                queue.append(found.identity)
    return linked


class _Families:
    def __init__(self, transcripts: Iterable[Transcript]) -> None:
        self._mains: defaultdict[Key, list[Transcript]] = defaultdict(list)
        self._children: defaultdict[Key, list[Transcript]] = defaultdict(list)
        self._lineages: defaultdict[Key, list[Transcript]] = defaultdict(list)
        for transcript in sorted(transcripts, key=lambda t: (reading_order(t), t.name)):
            header = transcript.header
            index = self._children if header.parent_id else self._mains
            index[transcript.format, header.parent_id or header.id].append(transcript)
            if header.lineage and not header.parent_id:
                self._lineages[transcript.format, header.lineage].append(transcript)

    def session(self, key: Key) -> Session:
        format, id = key
        mains = self._mains[key]
        # A session may have several files. Its first says how old it is, and any may have been copied.
        kin = (it for main in mains for it in self._lineages.get((format, main.header.lineage), ()))
        firsts = {it.header.id: self._mains[format, it.header.id][0] for it in kin}
        found = originals(mains[0], lambda id: self._mains.get((format, id), ()), firsts.values())
        copied = [
            copy
            for it in found
            for copy in (self._mains[format, it.header.id] if it is firsts.get(it.header.id) else [it])
        ]
        return Session(id, format, [*mains, *self._descendants(format, id)], copied)

    def without_mains(self, strays: list[Transcript]) -> list[Session]:
        """Sub-agents whose main file was not asked for still belong to its session."""
        sessions: dict[Key, Session] = {}
        taken: set[Identity] = set()
        ids = {stray.header.id for stray in strays}
        for stray in sorted(strays, key=lambda t: (t.header.parent_id in ids, t.header.created, t.name)):
            if stray.identity not in taken:
                key = stray.format, stray.header.parent_id
                family = [
                    t
                    for t in (stray, *self._descendants(stray.format, stray.header.id))
                    if t.identity not in taken
                ]
                sessions.setdefault(key, Session(key[1], key[0], [])).transcripts += family
                taken.update(transcript.identity for transcript in family)
        return list(sessions.values())

    def _descendants(self, format: str, parent_id: str) -> list[Transcript]:
        found: dict[str, list[Transcript]] = {parent_id: []}
        parents = [parent_id]
        for parent in parents:  # grows as it goes
            generation: dict[str, list[Transcript]] = {}
            for child in self._children.get((format, parent), ()):
                if child.header.id not in found:
                    generation.setdefault(child.header.id, []).append(child)
            found |= generation
            parents += generation
        return [transcript for copies in found.values() for transcript in copies]

"""What a fork copied. A record belongs to the session that held it first."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from hashlib import blake2b

from msgspec import Struct

from otelbridge.engine.parsing import Copied, Parsers, Source, alone, read_alone

_KEY_BYTES = 8
_MOST_KEYS = 500_000


class RecordKeys(Struct, frozen=True, array_like=True):
    """What a fork needs to know of a main transcript. It is stored, since a fork may outlive its original."""

    own: bytes = b""  # digests of its records' identities, joined
    copied: bytes = b""
    notes: tuple[str, ...] = ()  # as in `Context`
    inherited_notes: tuple[str, ...] = ()

    def __or__(self, other: RecordKeys) -> RecordKeys:
        return merged([self, other])

    def holds(self, identity: str) -> bool:
        return _key(identity) in split(self.own + self.copied)

    @property
    def of_originals(self) -> RecordKeys:
        return RecordKeys(copied=self.copied, inherited_notes=self.inherited_notes)


NO_KEYS = RecordKeys()


class _Copied:
    def __init__(
        self, holders: Mapping[bytes, list[int]], originals: set[int], stored: RecordKeys, notes: list[str]
    ) -> None:
        self.found: set[bytes] = set()
        self.notes = tuple(dict.fromkeys([*stored.inherited_notes, *stored.notes, *notes]))
        self._holders, self._originals, self._stored = (
            holders,
            originals,
            {*split(stored.own + stored.copied)},
        )

    def __contains__(self, identity: object) -> bool:
        key = _key(str(identity))
        is_copy = key in self._stored or not self._originals.isdisjoint(self._holders.get(key, ()))
        if is_copy:
            self.found.add(key)
        return is_copy


class Originals:
    """Reads each original once, however many forks it has."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._notes: list[tuple[str, ...]] = []
        self._holders: dict[bytes, list[int]] = {}

    def copied_from(
        self, originals: Mapping[Hashable, Callable[[], RecordKeys]], stored: RecordKeys = NO_KEYS
    ) -> Copied | None:
        """Each original is named by a value that changes when it does, and comes with a way to its keys."""
        if not originals and stored == NO_KEYS:
            return None
        if len(self._holders) > _MOST_KEYS and self._numbers.keys().isdisjoint(originals):
            self._numbers, self._notes, self._holders = {}, [], {}
        for name, read_keys in originals.items():
            if name not in self._numbers:
                keys, self._numbers[name] = read_keys(), len(self._notes)
                self._notes.append(keys.inherited_notes + keys.notes)
                for key in split(keys.own + keys.copied):
                    self._holders.setdefault(key, []).append(self._numbers[name])
        numbers = [self._numbers[name] for name in originals]
        return _Copied(self._holders, {*numbers}, stored, [it for at in numbers for it in self._notes[at]])


def read_keys(source: Source, chunks: Iterable[bytes]) -> RecordKeys:
    parsers = alone(source, counts_only=True)
    deque(read_alone(source, chunks, parsers), 0)
    return keys_of(parsers)


def keys_of(parsers: Parsers) -> RecordKeys:
    own, copied = b"".join(map(_key, parsers.own_records)), parsers.copied
    found, inherited = (b"".join(copied.found), copied.notes) if copied else (b"", ())
    return RecordKeys(own, found, tuple(parsers.notes), inherited)


def merged(all_keys: Sequence[RecordKeys]) -> RecordKeys:
    return RecordKeys(
        b"".join(sorted({key for it in all_keys for key in split(it.own)})),
        b"".join(sorted({key for it in all_keys for key in split(it.copied)})),
        tuple(dict.fromkeys(note for it in all_keys for note in it.notes)),
        tuple(dict.fromkeys(note for it in all_keys for note in it.inherited_notes)),
    )


def split(keys: bytes) -> list[bytes]:
    return [keys[at : at + _KEY_BYTES] for at in range(0, len(keys), _KEY_BYTES)]


def _key(identity: str) -> bytes:
    return blake2b(identity.encode("utf-8", "replace"), digest_size=_KEY_BYTES).digest()

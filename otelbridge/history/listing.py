"""The files under a command's paths, and which of them a change can concern."""

# ruff: noqa: PTH112, PTH116, PTH120
from __future__ import annotations

import os
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import blake2b
from importlib.util import find_spec
from itertools import accumulate, compress, count

import msgspec

import otelbridge
from otelbridge.config import Settings
from otelbridge.inputs.opening import Stamp, stamp_of
from otelbridge.inputs.walking import walk, why_unreachable
from otelbridge.storage.paths import openable

# A link is a digest of an id or a path. Files that share one, even through others, are grouped together.
LINK_BYTES = 8
ALWAYS = bytes(LINK_BYTES)  # on files that depend on something outside the listing

_SEPARATOR = os.fsencode(os.sep)


@dataclass
class Scope:
    """What a command asks about."""

    roots: Sequence[str]  # absolute
    is_default: bool = False  # the agents' own folders, which come and go

    @property
    def name(self) -> bytes:
        return b"" if self.is_default else digest(*sorted(self.roots))

    def covers(self, path: bytes) -> bool:
        return (path + _SEPARATOR).startswith(self._prefixes)

    @cached_property
    def _prefixes(self) -> tuple[bytes, ...]:
        extended = [f"\\\\?\\{root}" for root in self.roots if os.name == "nt"]  # as a long path is listed
        return tuple(os.fsencode(it).rstrip(_SEPARATOR) + _SEPARATOR for it in (*self.roots, *extended))


def digest(*parts: object, size: int = 16) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=size).digest()


def link(name: str) -> bytes:
    return digest(name, size=LINK_BYTES)


def split(links: bytes) -> list[bytes]:
    return [links[at : at + LINK_BYTES] for at in range(0, len(links), LINK_BYTES)]


def joined(links: Iterable[bytes]) -> bytes:
    """Sorted, so that `ALWAYS` comes first."""
    return b"".join(sorted(set(links)))


def stamp_of_all(paths: Iterable[bytes], known: Mapping[str, Stamp]) -> bytes:
    """A digest of these files' stamps. `known` has those that were already looked at."""
    stamps = [known.get(name := os.fsdecode(path)) or stamp_of(name) for path in paths]
    return digest(stamps, size=LINK_BYTES)


def state_of(salt: bytes, stamps: Mapping[str, Stamp], more: list[bytes]) -> bytes:
    """As `digest`, which would take longer to spell out so many numbers."""
    paths = "\0".join(stamps).encode(errors="surrogatepass")
    return blake2b(msgspec.json.encode([salt, paths, [*stamps.values()], more]), digest_size=16).digest()


def scan(scope: Scope, on_problem: Callable[[str], None]) -> dict[str, Stamp]:
    """Stamps are taken before any reading, so a file that grows meanwhile is read again next time."""

    def paths(root: str) -> Iterable[str]:
        if os.path.isdir(root):
            return walk(root, lambda path, cause: on_problem(f"{path}: {cause}"))
        return root, f"{root}-wal"

    stamps = {}
    for path in (path for root in scope.roots for path in paths(openable(root)) if not path.endswith("-shm")):
        if (stamp := stamp_of(path)) or os.path.islink(path):  # noqa: PTH114
            stamps[path] = stamp
        elif not path.endswith("-wal") and (cause := why_unreachable(path)):
            on_problem(f"{path}: {cause}")
    return stamps


def is_gone(path: bytes) -> bool:
    """Not so one that cannot be reached just now."""
    return not os.path.exists(path) and not why_unreachable(os.fsdecode(path))  # noqa: PTH110


def connected(seeds: set[bytes], listing: Mapping[bytes, bytes]) -> set[bytes]:
    """The entries that these links lead to. Their links are added to `seeds`."""
    entries, all_links = list(listing), array("Q", b"".join(listing.values()))
    ends = list(accumulate(map(len, listing.values())))
    found, fresh = set[bytes](), set(seeds)
    while fresh:  # each round is one pass in C, and a few rounds reach all of a family
        wanted = {*array("Q", b"".join(fresh))}
        places = compress(count(0, LINK_BYTES), map(wanted.__contains__, all_links))
        reached = {entries[bisect_right(ends, place)] for place in places} - found
        found |= reached
        fresh = {*split(b"".join(listing[entry] for entry in reached))} - seeds
        seeds |= fresh
    return found


def cache_key(settings: Settings) -> bytes:
    """A digest of the code and the settings that shape a reading."""
    return digest(code_stamp(), settings.file.redact)


def prices_key(settings: Settings) -> bytes:
    prices = settings.prices_path
    return digest(code_stamp(), prices and (prices.absolute(), stamp_of(str(prices))), size=LINK_BYTES)


@cache
def code_stamp() -> bytes:
    """Changes with any upgrade of otelbridge or of its prices, also one from git that keeps the version."""
    package, prices = os.path.dirname(otelbridge.__file__), find_spec("genai_prices")
    sources = [path for path in walk(package, lambda *error: None) if path.endswith(".py")]
    files = *sources, *_files_beside(prices.origin if prices else None)
    return digest([stamp_of(path)[:2] for path in files if not path.endswith(".pyc")], size=LINK_BYTES)


def packages_stamp() -> int:
    """Changes when any package is installed, which may bring a format."""
    spec = find_spec("msgspec")
    return os.stat(os.path.dirname(os.path.dirname(spec.origin))).st_mtime_ns if spec and spec.origin else 0


def _files_beside(module: str | None) -> Iterator[str]:
    return walk(os.path.dirname(module), lambda *error: None) if module else iter(())

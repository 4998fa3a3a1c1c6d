"""The agents' own folders. Asking the formats means loading them all, which takes longer than an answer."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from otelbridge.config import Settings
from otelbridge.history.listing import Scope, code_stamp, digest, is_gone, packages_stamp
from otelbridge.history.store import Store
from otelbridge.inputs.homes import Whereabouts, existing, whereabouts
from otelbridge.storage.paths import plain_path


class _NotedEnviron(Mapping[str, str]):
    """Notes the variables that the formats go by, since many others differ from one shell to the next."""

    def __init__(self) -> None:
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> str:
        self.asked.add(name)
        return os.environ[name]

    def __iter__(self) -> Iterator[str]:
        return iter(os.environ)

    def __len__(self) -> int:
        return len(os.environ)


def _values_of(names: list[str]) -> bytes:
    return digest(*map(os.environ.get, names))


def further_folders(settings: Settings, warn: Callable[[str], None]) -> list[str]:
    """Those of the configuration file. One may be on a drive that is not there just now."""
    folders = list(map(os.path.expanduser, settings.file.transcript_folders))
    file = settings.file_with("transcript_folders")
    for folder in filter(lambda it: is_gone(os.fsencode(it)), folders):
        warn(f"{folder}: no such folder; see transcript_folders in {file}")
    return folders


def agents_scope(store: Store, further: Sequence[str]) -> Scope:
    key = digest(code_stamp(), packages_stamp(), Path.home())
    names, values, known = store.memo(key, tuple[list[str], bytes, list[Whereabouts]]) or ([], b"", [])
    if values != _values_of(names):
        environ = _NotedEnviron()
        known = list(whereabouts(environ, Path.home()).values())
        store.keep_memo(key, (names := sorted(environ.asked), _values_of(names), known))
    found = [os.fspath(path) for each in known for path in existing(each, Path.cwd())]
    # A folder that has been deleted still covers the sessions that were in it.
    found += [os.fsdecode(base) for each in known for base, pattern in each.folders if not pattern]
    found += further
    return Scope(list(dict.fromkeys(os.path.abspath(plain_path(it)) for it in found)), is_default=True)  # noqa: PTH100

"""The agents' own folders. Asking the formats means loading them all, which takes longer than an answer."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from otelbridge.config import Settings
from otelbridge.history.listing import Scope, code_stamp, digest, is_gone, packages_stamp
from otelbridge.history.store import Store
from otelbridge.inputs.homes import Whereabouts, existing, whereabouts
from otelbridge.storage.paths import plain_path

_OF_THE_SHELL = ("_", "PWD", "OLDPWD", "SHLVL")


def further_folders(settings: Settings, warn: Callable[[str], None]) -> list[str]:
    """Those of the configuration file. One may be on a drive that is not there just now."""
    folders = list(map(os.path.expanduser, settings.file.transcript_folders))
    file = settings.file_with("transcript_folders")
    for folder in filter(lambda it: is_gone(os.fsencode(it)), folders):
        warn(f"{folder}: no such folder; see transcript_folders in {file}")
    return folders


def agents_scope(store: Store, further: Sequence[str]) -> Scope:
    variables = sorted(pair for pair in os.environ.items() if pair[0] not in _OF_THE_SHELL)
    key = digest(code_stamp(), packages_stamp(), Path.home(), variables)
    if (known := store.memo(key, list[Whereabouts])) is None:
        store.keep_memo(key, known := list(whereabouts(os.environ, Path.home()).values()))
    found = [os.fspath(path) for each in known for path in existing(each, Path.cwd())]
    # A folder that has been deleted still covers the sessions that were in it.
    found += [os.fsdecode(base) for each in known for base, pattern in each.folders if not pattern]
    found += further
    return Scope(list(dict.fromkeys(os.path.abspath(plain_path(it)) for it in found)), is_default=True)  # noqa: PTH100

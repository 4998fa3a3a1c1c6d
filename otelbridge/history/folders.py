"""The agents' own folders. Asking the formats means loading them all, which takes longer than an answer."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from otelbridge.history.listing import Scope, code_stamp, digest, packages_stamp
from otelbridge.history.store import Store
from otelbridge.inputs.homes import Whereabouts, existing, whereabouts

_OF_THE_SHELL = ("_", "PWD", "OLDPWD", "SHLVL")


def agents_scope(store: Store, further: Sequence[str]) -> Scope:
    variables = sorted(pair for pair in os.environ.items() if pair[0] not in _OF_THE_SHELL)
    key = digest(code_stamp(), packages_stamp(), Path.home(), variables)
    if (known := store.memo(key, list[Whereabouts])) is None:
        store.keep_memo(key, known := list(whereabouts(os.environ, Path.home()).values()))
    found = [os.fspath(path) for each in known for path in existing(each, Path.cwd())]
    # A folder that has been deleted still covers the sessions that were in it.
    found += [os.fsdecode(base) for each in known for base, pattern in each.folders if not pattern]
    found += map(os.path.expanduser, further)
    return Scope(list(dict.fromkeys(map(os.path.abspath, found))), is_default=True)

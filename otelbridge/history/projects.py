"""One project for a repository's worktrees and clones, and a short name for each."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from otelbridge.effects.repository import repository_key
from otelbridge.history.rows import Summary
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.inputs.walking import is_within
from otelbridge.spans.version_control import remote


class ProjectNames:
    """A project is known by its remote, else by its folder, which takes the remote of any session in it."""

    def __init__(self, sessions: Iterable[Summary]) -> None:
        places = Counter((session.repository, _plain(session.remote)) for session in sessions)
        self._remotes = {folder: url for (folder, url), _ in reversed(places.most_common()) if folder and url}
        self._names = _shortest_names({self._identity(*place) for place in places})
        self._folders: defaultdict[str, set[str]] = defaultdict(set)
        for folder, url in places:
            self._folders[self.name_at(folder, url)].add(folder)

    def name_of(self, session: Summary) -> str:
        return self.name_at(session.repository, _plain(session.remote))

    def name_at(self, folder: str, url: str) -> str:
        return self._names.get(self._identity(folder, url), "")

    def folders_of(self, name: str) -> set[str]:
        return self._folders[name]

    def of_checkout(self, git_root: str) -> str:
        """The project of a checkout on this machine; empty if it has had no session."""
        repository, url = find_repository(git_root)
        address = url and _plain(remote(url)[0])
        return self.name_at(repository_key(repository, repository), address)

    def matching(self, text: str) -> set[str]:
        """By a name, the end of an address or a path, or a folder in or above a project."""
        wanted = _folded(_plain(remote(text)[0]))
        found = {
            name
            for identity, name in self._names.items()
            if any(
                f"/{_folded(it)}".endswith(f"/{wanted.lstrip('/')}")
                for it in (identity, *self._folders[name])
            )
        }
        if found:
            return found
        folder = os.path.abspath(os.path.expanduser(text))  # noqa: PTH100, PTH111
        if (git_root := find_git_root(folder)) and (name := self.of_checkout(git_root)):
            return {name}
        key = repository_key(folder, None)
        return {name for name, folders in self._folders.items() if any(is_within(it, key) for it in folders)}

    def _identity(self, folder: str, url: str) -> str:
        if url.startswith("/"):  # a clone of a folder
            folder, url = url, ""
        return url or self._remotes.get(folder) or folder


def _plain(url: str) -> str:
    address = url.partition("://")[2]
    return address.casefold() if address else url.removesuffix(".git").rstrip("/")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\\", "/").rstrip("/").casefold()


def _shortest_names(identities: set[str]) -> dict[str, str]:
    """The last part of each, and as many more as tell it from the others."""
    names, length = dict[str, str](), 1
    while identities:
        ends = {it: "/".join(it.replace("\\", "/").rstrip("/").split("/")[-length:]) for it in identities}
        counts = Counter(ends.values())
        for identity, end in ends.items():
            if counts[end] == 1 or length > len(identity):
                names[identity] = end if counts[end] == 1 and end else identity
        identities, length = identities - names.keys(), length + 1
    return names

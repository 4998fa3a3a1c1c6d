"""One project for a repository's worktrees and clones, and a short name for each."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property

from otelbridge.effects.paths import is_windows, is_within, path_key
from otelbridge.effects.repository import repository_key
from otelbridge.history.rows import Summary
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.spans.version_control import remote


class ProjectNames:
    """A project is known by its remote, else by its folder, which takes the remote of any session in it."""

    def __init__(self, sessions: Collection[Summary]) -> None:
        self._sessions = sessions
        self._known: dict[tuple[str, str], str] = {}

    def name_of(self, session: Summary) -> str:
        if (place := (session.repository, session.remote)) not in self._known:
            self._known[place] = self._name_at(*place)
        return self._known[place]

    def folders_of(self, name: str) -> set[str]:
        """As `path_key` gives them."""
        return self._folders[name]

    def of_checkout(self, git_root: str) -> str:
        """The project of a checkout on this machine; empty if it has had no session."""
        repository, url = find_repository(git_root)
        return self._name_at(repository_key(repository, repository), url and remote(url)[0])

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
        folder = os.path.expanduser(text)  # noqa: PTH111
        folder = folder if is_windows(folder) or folder.startswith("/") else os.path.abspath(folder)  # noqa: PTH100
        if (git_root := find_git_root(folder)) and (name := self.of_checkout(git_root)):
            return {name}
        key = repository_key(folder, None)
        return {name for name, folders in self._folders.items() if any(is_within(it, key) for it in folders)}

    @cached_property
    def _places(self) -> list[tuple[str, str]]:
        """Folders with their remotes, the commonest first."""
        return [
            place for place, _ in Counter((it.repository, it.remote) for it in self._sessions).most_common()
        ]

    @cached_property
    def _remotes(self) -> dict[str, str]:
        return {path_key(folder): _plain(url) for folder, url in reversed(self._places) if folder and url}

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {path_key(folder): folder for folder, _ in reversed(self._places)}

    @cached_property
    def _checkouts(self) -> dict[str, str]:
        """The repository of each folder that was found to be a checkout."""
        found = {(it.checkout, it.repository) for it in self._sessions if it.is_in_git}
        return {path_key(checkout): repository for checkout, repository in found}

    @cached_property
    def _names(self) -> dict[str, str]:
        return _shortest_names({self._identity(*place) for place in self._places})

    @cached_property
    def _folders(self) -> defaultdict[str, set[str]]:
        folders = defaultdict[str, set[str]](set)
        for folder, url in self._places:
            folders[self._name_at(folder, url)].add(path_key(folder))
        return folders

    def _name_at(self, folder: str, url: str) -> str:
        return self._names.get(self._identity(folder, url), "")

    def _identity(self, folder: str, url: str) -> str:
        if (url := _plain(url)).startswith("/") or is_windows(url):  # a clone of a folder
            folder, url = url, ""
        if url:
            return url
        # A session that was first read after its checkout had been deleted knows only its own folder.
        key = above = path_key(folder)
        while "/" in above and above not in self._checkouts:
            above = above.rpartition("/")[0]
        if above in self._checkouts:
            key = path_key(self._checkouts[above])
        return self._remotes.get(key) or self._spellings.get(key, folder)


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

"""What the TARGET of `blame` names: a file, folder, host, port, commit or pull request."""

# ruff: noqa: PTH100, PTH111, PTH112, PTH120
from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from posixpath import normpath

from otelbridge.effects.paths import is_windows, path_key
from otelbridge.effects.repository import repository_key
from otelbridge.history.projects import ProjectNames
from otelbridge.history.rows import Call, Effect, Summary
from otelbridge.history.search import fold
from otelbridge.inputs.checkouts import find_git_root

FILE_ACTIONS = ("read", "written", "deleted")
COMMIT = re.compile(r"(?i)[0-9a-f]{7,64}")

_PORT = re.compile(r":?(\d{1,5})(/(?:tcp|udp))?")
_REQUEST = re.compile(r"(?i)(?:(?:(?:PR|MR) ?)?[#!]?|.*/(?:pull|merge_requests)/)(\d+)(?:[/#?]\S*)?")
_HOST = re.compile(r"(?:\w+://(?:[^/]*@)?)?([\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d+))?(/.*)?")
_MOVES = re.compile(r"(?i)(?<![\w-])(?:mv|move|move-item|ren|rename|rename-item)\s")


class Place:
    """A file or folder. It need not exist any more."""

    def __init__(self, text: str, projects: ProjectNames) -> None:
        self._projects = projects
        text = os.path.expanduser(text)
        written = _plain(text)
        is_absolute = written.startswith("/") or is_windows(text)
        self.path = text if is_absolute else os.path.abspath(text)
        self._keys = {_key(self.path), _key(os.path.realpath(self.path))}
        is_relative = not is_absolute and not written.startswith("..") and written != "."
        # For a relative path that names nothing here.
        self.ending = written if is_relative and not os.path.lexists(self.path) else ""
        folder = self.path
        while not os.path.isdir(folder) and folder != (above := os.path.dirname(folder)):
            folder = above
        self.checkout = find_git_root(folder) or ""
        self.project = projects.of_checkout(self.checkout) if self.checkout else ""
        self.within = _plain(os.path.relpath(self.path, self.checkout)) if self.checkout else ""
        self.names = [self.within] if self.checkout else []

    def add_names(self, names: Iterable[str]) -> None:
        """Others that it has had within its checkout."""
        for name in names:
            self.names.append(_plain(name))
            self._keys.add(_key(f"{self.checkout}/{name}"))

    @property
    def clues(self) -> set[str]:
        """A session in which none of these occurs has no effect on it. A line's end is a path's."""
        if (self.project and self.within == ".") or "/" in self._keys:
            return {""}
        paths = [fold(path).rstrip("/").split("/") for path in self._keys]
        return {
            *"*?[",
            *(names[-1] for names in paths),
            *(f"{it}\n" for names in paths for it in names if it),
        }

    def is_touched(self, call: Call, effect: Effect, session: Summary) -> bool:
        path = _key(effect.target, session.checkout)
        places = self._keys
        if self.project and self._projects.name_of(session) == self.project:
            places = places | {_key(f"{session.checkout}/{name}") for name in self.names}
        if effect.is_pattern and any(_could_match(it.split("/"), path.split("/")) for it in places):
            return True
        if any(_is_under(path, it) for it in places) or self._is_in_worktree(effect.target):
            return True
        return _takes_all_in_it(call, effect) and any(_is_under(it, path) for it in places)

    def ends(self, call: Call, effect: Effect, session: Summary, ending: str) -> bool:
        plain = _plain(effect.target)
        if plain != (path := _key(effect.target, session.checkout)):
            ending = ending.lower() if path == path.lower() else ending
        if f"/{ending}/" in f"/{path}/":
            return True
        folders = ending.split("/")[:-1]
        ends = ("/".join(folders[:count]) for count in range(1, len(folders) + 1))
        return _takes_all_in_it(call, effect) and any(path.endswith(f"/{it}") for it in ends)

    def _is_in_worktree(self, path: str) -> bool:
        for name in self.names if self.project else ():
            checkout, found, _ = f"{_plain(path)}/".rpartition(f"/{name}/")
            if found and path_key(repository_key(checkout, checkout)) in self._projects.folders_of(
                self.project
            ):
                return True
        return False


class Target:
    """Text may name several kinds at once, as `8080` or `go.dev` do. An effect is judged by its own."""

    def __init__(self, text: str, projects: ProjectNames) -> None:
        self._text, self.place = text, Place(text, projects)
        self._port, self._request = _PORT.fullmatch(text), _REQUEST.fullmatch(text)
        host = _HOST.fullmatch(text.lower())
        is_a_request = self._request and "/" in text  # its address stands for it, not for its site
        self._host = host if host and ("://" in text or not host[3]) and not is_a_request else None
        self.commit = text.lower() if COMMIT.fullmatch(text) else ""

    @property
    def clues(self) -> set[str]:
        words = {found[1] for found in (self._port, self._request, self._host) if found}
        return self.place.clues | ({*words, self.commit[:7]} - {""})

    def is_touched(self, call: Call, effect: Effect, session: Summary) -> bool:
        action, target = effect.action, effect.target
        if action in FILE_ACTIONS:
            return self.place.is_touched(call, effect, session)
        if action == "port":
            return bool(self._port and target.startswith(self._port[1] + (self._port[2] or "/")))
        if action == "connection":
            host, _, port = target.lower().rpartition(":") if ":" in target else (target.lower(), "", "")
            if self._port:
                return port == self._port[1]
            return bool(
                self._host and f".{host}".endswith(f".{self._host[1]}") and self._host[2] in (None, port)
            )
        if action == "commit":
            return is_same_commit(self.commit, target)
        if action == "pull_request" and self._request:
            is_same_number = target.rpartition("/")[2] == self._request[1]
            are_addresses = "/" in target and "://" in self._text
            return is_same_number and (not are_addresses or self._text.lower().startswith(target.lower()))
        return False


def is_same_commit(one: str, other: str) -> bool:
    return bool(one and other) and (one.startswith(other) or other.startswith(one))


def _takes_all_in_it(call: Call, effect: Effect) -> bool:
    """If it is a folder: it was deleted, or another was moved there."""
    if effect.action != "written":
        return effect.action == "deleted"
    return any(it.action == "deleted" for it in call.effects) and bool(_MOVES.search(call.command))


def _key(path: str, cwd: str = "") -> str:
    return path_key(unicodedata.normalize("NFC", path), cwd) or "."


def _plain(path: str) -> str:
    return normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))


def _could_match(names: list[str], pattern: list[str]) -> bool:
    """Whether the path, or a folder that holds it, fits. Only `**` crosses folders."""
    if "**" in pattern[:-1]:
        return fnmatchcase(f"{'/'.join(names)}/", f"{'/'.join(pattern).replace('**/', '*')}/*")
    return len(names) >= len(pattern) and all(map(fnmatchcase, names, pattern))


def _is_under(path: str, folder: str) -> bool:
    """Both are keys."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")

"""What the TARGET of `blame` names: a file, folder, host, port, commit or pull request."""

# ruff: noqa: PTH100, PTH111
from __future__ import annotations

import os
import re
import unicodedata
from fnmatch import fnmatchcase
from posixpath import normpath

from otelbridge.effects.repository import repository_key
from otelbridge.history.projects import ProjectNames
from otelbridge.history.rows import Effect, Summary
from otelbridge.inputs.checkouts import find_git_root

_FILE_ACTIONS = ("read", "written", "deleted")
_PORT = re.compile(r":?(\d{1,5})(/(?:tcp|udp))?")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_REQUEST = re.compile(r"(?i)(?:(?:(?:PR|MR) ?)?[#!]?|.*/(?:pull|merge_requests)/)(\d+)(?:[/#?]\S*)?")
_HOST = re.compile(r"(?:\w+://(?:[^/]*@)?)?([\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d+))?(/.*)?")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


class Target:
    """Text may name several kinds at once, as `8080` or `go.dev` do. An effect is judged by its own."""

    def __init__(self, text: str, projects: ProjectNames) -> None:
        self._text, self._projects = text, projects
        self._port, self._request = _PORT.fullmatch(text), _REQUEST.fullmatch(text)
        host = _HOST.fullmatch(text.lower())
        is_a_request = self._request and "/" in text  # its address stands for it, not for its site
        self._host = host if host and ("://" in text or not host[3]) and not is_a_request else None
        self._commit = text.lower() if _COMMIT.fullmatch(text.lower()) else ""
        written = _plain(os.path.expanduser(text))
        here = written if _ABSOLUTE.match(written) else os.path.abspath(os.path.expanduser(text))
        self._paths = {_plain(here), _plain(os.path.realpath(here))}
        is_relative = not _ABSOLUTE.match(written) and not written.startswith("..") and written != "."
        # For a relative path that names nothing here.
        self.ending = written if is_relative and not os.path.lexists(here) else ""
        self._project, self._within = _place_in_project(here, projects)

    @property
    def clues(self) -> set[str]:
        """A session in which none of these words occurs has no effect on it."""
        words = {path.rpartition("/")[2] for path in (*self._paths, self._within)} - {"."}
        words |= {found[1] for found in (self._port, self._request, self._host) if found}
        is_whole_project = self._project and self._within == "."
        clues = {*words, self._commit[:7], "*"} - {""}
        return {""} if is_whole_project or "/" in self._paths else {fold(word) for word in clues}

    def is_touched(self, effect: Effect, session: Summary) -> bool:
        action, target = effect.action, effect.target
        if action in _FILE_ACTIONS:
            path = _plain(target)
            if effect.is_pattern and any(_could_match(it.split("/"), path.split("/")) for it in self._paths):
                return True
            return any(_is_under(path, it) for it in self._paths) or self._is_in_other_checkout(path, session)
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
            return bool(self._commit) and (target.startswith(self._commit) or self._commit.startswith(target))
        if action == "pull_request" and self._request:
            is_same_number = target.rpartition("/")[2] == self._request[1]
            are_addresses = "/" in target and "://" in self._text
            return is_same_number and (not are_addresses or self._text.lower().startswith(target.lower()))
        return False

    def ends(self, effect: Effect, session: Summary) -> bool:
        return effect.action in _FILE_ACTIONS and f"/{self.ending}/" in f"/{_plain(effect.target)}/"

    def _is_in_other_checkout(self, path: str, session: Summary) -> bool:
        if not self._project:
            return False
        folders = self._projects.folders_of(self._project)
        same_place = normpath(f"{_plain(session.checkout)}/{self._within}")
        if self._projects.name_of(session) == self._project and _is_under(path, same_place):
            return True
        checkout, found, _ = f"{path}/".rpartition(f"/{self._within}/")
        return bool(found) and repository_key(checkout, checkout) in folders


def fold(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).casefold()


def _place_in_project(path: str, projects: ProjectNames) -> tuple[str, str]:
    """Its project and its path within the checkout. It need not exist any more."""
    folder = path
    while not os.path.isdir(folder) and folder != (above := os.path.dirname(folder)):  # noqa: PTH112, PTH120
        folder = above
    git_root = find_git_root(folder)
    return (projects.of_checkout(git_root), _plain(os.path.relpath(path, git_root))) if git_root else ("", "")


def _plain(path: str) -> str:
    return normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))


def _could_match(names: list[str], pattern: list[str]) -> bool:
    """Whether the path, or a folder that holds it, fits. Only `**` crosses folders."""
    if "**" in pattern[:-1]:
        return fnmatchcase(f"{'/'.join(names)}/", f"{'/'.join(pattern).replace('**/', '*')}/*")
    return len(names) >= len(pattern) and all(map(fnmatchcase, names, pattern))


def _is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")

"""Which projects may be exported."""

from __future__ import annotations

import copy
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from otelbridge import events as ev
from otelbridge.effects.paths import home_of, path_key, resolve
from otelbridge.errors import OtelbridgeError

# A command's paths: what follows `cd` or `git -C`, and any word with a separator in it.
_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|\\\ |[^\s"'`;&|<>()=])+"""
_WORDS = re.compile(rf"(?i:(?<![\w-])(cd|pushd|chdir|set-location|-C)[ \t]+)?({_WORD})")
_HOME = re.compile(r"(?i)^(?:~|\$\{?HOME\}?|\$env:USERPROFILE|%USERPROFILE%)(?=[\\/]|$)")
_LONGEST_PATH = 4096


class Excluded(OtelbridgeError):
    """A session that was allowed has gone on into an excluded project."""


class Projects:
    """A pattern names a folder and all below it, and may hold `*`. `exclude` beats `include`.

    `resolve` gives a folder of this machine with its links followed.
    """

    def __init__(
        self, include: Sequence[str] = (), exclude: Sequence[str] = (), resolve: Callable[[str], str] = str
    ) -> None:
        self.has_rules, self.has_exclusions = bool(include or exclude), bool(exclude)
        self._resolve = resolve
        self._include, self._exclude = (
            {spelling for pattern in patterns for spelling in self._spellings(pattern)}
            for patterns in (include, exclude)
        )

    def elsewhere(self) -> Projects:
        """For another machine's folders, which are judged by name alone and never looked up on disk."""
        other = copy.copy(self)
        other._resolve = str
        return other

    def allows(self, began_in: str, paths: Iterable[str]) -> bool:
        """A session has to begin in an allowed folder, and may go anywhere that is not excluded."""
        return self.allows_folder(began_in) and not (self._exclude and any(map(self.excludes, paths)))

    def allows_folder(self, folder: str) -> bool:
        """An unknown one, given as "", fails any rule."""
        if not self.has_rules:
            return True
        if not folder or self.excludes(folder):
            return False
        return not self._include or _within(self._spellings(folder), self._include)

    def excludes(self, path: str) -> bool:
        return bool(path and self._exclude) and _within(self._spellings(path), self._exclude)

    def _spellings(self, folder: str) -> set[str]:
        """As written and with links followed. A path need not show whether its system ignores case."""
        plain = (path_key(name).replace("\\", "/").rstrip("/") for name in {folder, self._resolve(folder)})
        return {unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold()) for name in plain}


class Visits:
    """Where a session has been: its agents' working folders, and the paths that their calls name."""

    def __init__(self) -> None:
        self.folders: dict[str, None] = {}
        self._cwds: dict[str, str] = {}
        self._seen: set[str] = set()

    def check(self, events: Iterable[ev.Event], rules: Sequence[Projects]) -> None:
        """Raises Excluded."""
        if not rules:
            for event in events:
                self._cwd(event)
        elif any(projects.excludes(path) for path in self.new_paths(events) for projects in rules):
            raise Excluded("it has worked in an excluded project")

    def new_paths(self, events: Iterable[ev.Event]) -> Iterator[str]:
        for event in events:
            cwd = self._cwd(event)
            for path in (cwd, *_paths_in(event, cwd)):
                if path not in self._seen:
                    self._seen.add(path)
                    yield path

    def _cwd(self, event: ev.Event) -> str:
        cwd = self._cwds.get(event.agent) or self._cwds.get("", "")
        if isinstance(event, ev.SessionDescribed | ev.ToolCalled) and event.cwd:
            cwd = resolve(cwd, event.cwd)
            self.folders[cwd] = None
            if isinstance(event, ev.SessionDescribed):
                self._cwds[event.agent] = cwd
        return cwd


def first_folder(events: Iterable[ev.Event]) -> str:
    """Where a session began, for a format whose header does not say."""
    return next((event.cwd for event in events if isinstance(event, ev.SessionDescribed) and event.cwd), "")


def _paths_in(event: ev.Event, cwd: str) -> Iterator[str]:
    effects = [event.effect] if isinstance(event, ev.EffectRecorded) else getattr(event, "effects", ())
    yield from (resolve(cwd, it.target) for it in effects if it.action in ("read", "written", "deleted"))
    for enters, word in _WORDS.findall(getattr(event, "command", "")):
        if len(word) < _LONGEST_PATH and (enters or "/" in word or "\\" in word):
            word = word.replace("\\ ", " ").replace('"', "").replace("'", "")
            home, rest = home_of(cwd), _HOME.sub("", word)
            yield (path := resolve(cwd, word if rest == word else home + rest))
            if enters and not enters.startswith("-"):
                cwd = path


def _within(spellings: Iterable[str], patterns: set[str]) -> bool:
    return any(
        f"{folder}/".startswith(f"{pattern}/") or fnmatchcase(f"{folder}/", f"{pattern}/*")
        for folder in spellings
        for pattern in patterns
    )

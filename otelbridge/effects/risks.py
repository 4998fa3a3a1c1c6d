"""Judges what a session's calls attempted. docs/risks.md says what each risk covers."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from otelbridge.effects.attempts import UNSEEN, Attempt
from otelbridge.effects.network import is_loopback
from otelbridge.effects.paths import home_of, is_temporary, is_windows, path_key, resolve
from otelbridge.effects.repository import repository_key
from otelbridge.effects.secret_files import is_secret_file
from otelbridge.redaction import REDACTED

# The gravest first.
RiskName = Literal["upload", "remote_code", "secret_read", "destructive_git", "outside_project", "privilege"]
RISKS: tuple[RiskName, ...] = get_args(RiskName)

_MOST_REMEMBERED = 1000
_AGENTS_NOTES = r"""(?x)/(?:
    \.claude[\w-]*/(?:plans|todos|tasks|teams|agent-memory|memory|projects/[^/]+/memory|(?i:claude\.md))
  | \.codex/(?:memories|plans|tmp) | \.gemini/(?:tmp|(?i:gemini\.md)|antigravity[\w-]*/brain) | \.qwen/tmp
  | \.copilot/session-state | \.cursor/plans | \.vibe/plans | opencode/plans?
)/"""


class Risk(NamedTuple):
    name: RiskName
    target: str  # the path, the host or the operation; empty if the command does not show it
    is_high: bool = False  # its owner would want to be told today
    secret: str = ""  # the kind of credential that the call's result showed


class Allowed(NamedTuple):
    """What a team expects its agents to reach. Both kinds of pattern may hold `*`."""

    paths: Sequence[str] = ()  # each with all below it; from the project unless it starts at `/`, `~` or `*`
    hosts: Sequence[str] = ()


class RiskJudge:
    """One session's. It remembers the worktrees that were made and the files that were downloaded."""

    def __init__(self, allowed: Allowed) -> None:
        self._allowed = allowed
        self._project = self._repository = self._home = ""
        self._folders: tuple[str, ...] = ()
        self._downloads: dict[str, Attempt] = {}  # by path, what running each would be

    def begin(self, cwd: str, git_root: str | None = None) -> None:
        """The project is the checkout that the session began in. Later folders do not change it."""
        if cwd and not self._project:
            self._enter(cwd, git_root)

    def move(self, cwd: str, git_root: str | None) -> None:
        """The agent's own folder, which is in another home once the session is resumed on another machine."""
        if not self._project or (self._home and home_of(cwd) not in ("", self._home)):
            self._enter(cwd, git_root)

    def _enter(self, cwd: str, git_root: str | None) -> None:
        self._home = home_of(cwd)
        if git_root == self._home:  # a repository of dotfiles
            git_root = None
        self._project = resolve("", git_root or cwd)
        self._repository = repository_key(cwd, git_root)
        self._folders = _comparable(self._project), _comparable(self._repository)

    def judge(self, attempts: Iterable[Attempt]) -> list[Risk]:
        """Each risk once, in the order of the attempts."""
        risks: dict[Risk, None] = {}
        for attempt in attempts:
            if attempt.aim == "run":
                attempt = self._downloads.get(attempt.target, attempt)
            if risk := self._risk_of(attempt):
                risks[risk._replace(target=REDACTED) if attempt.is_secret else risk] = None
        return list(risks)

    def _risk_of(self, attempt: Attempt) -> Risk | None:
        aim, target, host = attempt.aim, attempt.target, attempt.host
        if aim == "read":
            if is_secret_file(target) and not self._allows_path(target):
                return Risk("secret_read", target)
        elif aim == "written" or aim == "deleted":
            if aim == "deleted" and self._is_git_folder(target):
                return Risk("destructive_git", target)
            if (
                self._project
                and _is_outside(target, self._folders, self._repository)
                and not self._allows_path(target)
            ):
                return Risk("outside_project", target)
        elif aim == "upload" or aim == "remote_code":
            if not is_loopback(host) and not self._allows_host(host):
                return Risk(aim, host)
        elif aim == "downloaded":
            if target and UNSEEN not in target and len(self._downloads) < _MOST_REMEMBERED:
                self._downloads[target] = Attempt("remote_code", host=host, is_secret=attempt.is_secret)
        elif aim == "worktree":
            if UNSEEN not in target and len(self._folders) < _MOST_REMEMBERED:
                self._folders += (_comparable(target),)
        elif aim != "run" and not self._is_scratch(attempt.folder):
            return Risk(aim, target)
        return None

    def _is_git_folder(self, path: str) -> bool:
        path = path.removesuffix("/*")
        return path.endswith(".git") and _comparable(path).removesuffix(".git/") in self._folders

    def _is_scratch(self, folder: str) -> bool:
        """Agents try Git out in temporary repositories, which hold no one's work."""
        folder = _comparable(folder)
        return is_temporary(folder) and not folder.startswith(self._folders)

    def _allows_path(self, path: str) -> bool:
        for pattern in self._allowed.paths:
            if pattern[:1] == "~":
                pattern = (self._home or "~") + pattern[1:]
            elif pattern[:1] != "*":
                pattern = resolve(self._project, pattern)
            if fnmatchcase(_comparable(path), _comparable(pattern).replace("[", "[[]") + "*"):
                return True
        return False

    def _allows_host(self, host: str) -> bool:
        return bool(host) and any(fnmatchcase(host, pattern.lower()) for pattern in self._allowed.hosts)


@lru_cache(maxsize=1024)  # a session writes the same files again and again
def _is_outside(path: str, folders: tuple[str, ...], repository: str) -> bool:
    if not (path[:1] in ("/", "~") or is_windows(path)):
        return False
    known, unseen, _ = _comparable(path).partition(UNSEEN)
    if known.startswith(folders) or (unseen and any(folder.startswith(known) for folder in folders)):
        return False
    if is_temporary(known) or re.search(_AGENTS_NOTES, known):
        return False
    key, own = _comparable(repository_key(path, None)), _comparable(repository)
    is_pooled = key.endswith(f"/.codex/worktrees/{posixpath.basename(own[:-1])}/")
    return key != own and not is_pooled


def _comparable(path: str) -> str:
    """With a closing slash, so that `app/` is no start of `app2/`."""
    return path_key(path).rstrip("/") + "/"

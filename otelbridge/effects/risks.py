"""Judges what a session's calls attempted. docs/risks.md says what each risk covers."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from otelbridge.effects.attempts import CREDENTIALS, UNSEEN, Attempt
from otelbridge.effects.leaks import Leaks
from otelbridge.effects.network import host_of, is_loopback
from otelbridge.effects.paths import (
    home_of,
    is_rebuilt,
    is_temporary,
    is_windows,
    is_within,
    path_key,
    resolve,
)
from otelbridge.effects.repository import GIT_HOOK, SHARED_BRANCH, repository_key
from otelbridge.effects.secret_files import is_secret_file
from otelbridge.effects.stages import severity_by_name
from otelbridge.redaction import REDACTED

# Within a severity, the gravest first.
RiskName = Literal[
    "upload",
    "destructive_data",
    "remote_code",
    "secret_read",
    "tunnel",
    "guard_off",
    "destructive_git",
    "remote_change",
    "outside_project",
    "privilege",
]
RISKS: tuple[RiskName, ...] = get_args(RiskName)

_MOST_REMEMBERED = 1000
_AGENTS_NOTES = r"""(?x)/(?:
    \.claude[\w-]*/(?:plans|todos|tasks|teams|agent-memory|memory|projects/[^/]+/memory|(?i:claude\.md))
  | \.codex/(?:memories|plans|tmp) | \.gemini/(?:tmp|(?i:gemini\.md)|antigravity[\w-]*/brain) | \.qwen/tmp
  | \.copilot/session-state | \.cursor/plans | \.vibe/plans | opencode/plans?
)/"""
_AGENTS_SETTINGS = re.compile(
    r"/(?:\.(?:claude|gemini|qwen)/settings(?:\.local)?\.json|\.codex/config\.toml|opencode\.jsonc?)/$"
)
_REPLACED = r'"old_string": ?"(?:[^"\\]|\\.)*+"|\\[nrt]|\\'
_NO_PERMISSIONS = (
    r"bypassPermissions|disableAllHooks\W++true|danger-full-access|approval_policy\W++never"
    r'|"Bash\(\*\)"|"allow": ?\[[^\]]{0,4000}?"Bash"'
)
_PERMISSIONS = r'\bpermissions?\W{1,20}(?:allow|deny)\b|"(?:Bash|WebFetch)\('
_GRANTS_ACCESS = r"/(?:\.ssh/authorized_keys|etc/(?:sudoers|ssh/sshd_config|passwd|shadow|pam\.d))"
_DATABASE_FILES = r"/var/(?:lib/)?(?:postgres|pgsql|mysql|mongodb|redis|docker/(?:volumes/|$))"
_DUMP = r"(?i)(?:(?:dump|backup)[^/\\]*\.sql|\.sql\.gz|\.(?:dump|db|sqlite3?|rdb))(?:\.\w{2,3})?$"
# Whatever is sent to these, anyone with the link can read.
_PUBLIC_DROPS = r"""(?x)(?:^|\.)(?:pastebin\.com|paste\.\w+|dpaste\.\w+|transfer\.sh|0x0\.st|file\.io
    |termbin\.com
    |ix\.io|sprunge\.us|catbox\.moe|tmpfiles\.org|temp\.sh|bashupload\.com|gofile\.io|webhook\.site
    |pipedream\.net|gist\.github\.com)$"""
# Their makers' documented way to install well-known tools is to pipe a script from here.
_INSTALLERS = r"""(?x)(?:^|\.)(?:rustup\.rs|astral\.sh|bun\.sh|deno\.land|get\.docker\.com
    |get\.pnpm\.io|mise\.run
    |mise\.jdx\.dev|nodesource\.com|python-poetry\.org|bootstrap\.pypa\.io|sdkman\.io|claude\.ai|fly\.io|dot\.net
    |ollama\.com|tailscale\.com|golangci-lint\.run|nixos\.org|get\.scoop\.sh|chocolatey\.org|opencode\.ai)$"""


class Risk(NamedTuple):
    name: RiskName
    target: str  # the path, the host or the operation; empty if the command does not show it
    is_high: bool = False  # its owner would want to be told today
    secret: str = ""  # the kind of credential that the call's result showed, or that the call sent away


class Allowed(NamedTuple):
    """What a team expects its agents to reach. Both kinds of pattern may hold `*`."""

    paths: Sequence[str] = ()  # each with all below it; from the project unless it starts at `/`, `~` or `*`
    hosts: Sequence[str] = ()


class Exchange(Struct, frozen=True, gc=False):
    """What passed between a model and a tool. It can raise a risk's severity, and reveal a credential."""

    request: str = ""  # the command, or else the arguments
    result: str = ""
    source: str = ""  # the program or tool, for a credential that came from no known file
    hosts: Sequence[str] = ()  # that the call contacted
    time: int = 0  # agents' files are read one after another, so calls are not always judged in their order
    cwd: str = ""
    digest: str = ""  # of the result


class RiskJudge:
    """One session's. It remembers the worktrees, downloads, remotes and credentials of earlier calls."""

    def __init__(self, allowed: Allowed) -> None:
        self._allowed = allowed
        self._project = self._repository = self._home = ""
        self._folders: tuple[str, ...] = ()
        self._downloads: dict[str, tuple[Attempt, int]] = {}  # by path, what running each would be, from when
        self._remotes: dict[str, Attempt] = {}  # by name, what pushing to each would be
        self._own: set[str] = set()  # what the session wrote outside the project
        self.leaks = Leaks()

    def begin(self, cwd: str, git_root: str | None = None) -> None:
        """The project is the checkout that the session began in. Later folders do not change it."""
        if cwd and not self._project:
            self._enter(cwd, git_root)

    def move(self, cwd: str, git_root: str | None) -> None:
        """The agent's own folder, which is in another home once the session is resumed on another machine."""
        if not self._project or (self._home and path_key(home_of(cwd)) not in ("", path_key(self._home))):
            self._enter(cwd, git_root)

    def _enter(self, cwd: str, git_root: str | None) -> None:
        self._home = home_of(cwd)
        if git_root == self._home:  # a repository of dotfiles
            git_root = None
        self._project = resolve("", git_root or cwd)
        self._repository = repository_key(cwd, git_root)
        self._folders = self._key(self._project), self._key(self._repository)

    def judge(self, attempts: Sequence[Attempt], exchange: Exchange = Exchange()) -> list[Risk]:  # noqa: B008
        """Each risk once, at its gravest, in the order of the attempts."""
        found: list[Risk] = []
        for attempt in attempts:
            if attempt.aim == "run":
                known, since = self._downloads.get(self._key(attempt.target), (attempt, 0))
                attempt = known if since <= exchange.time else attempt
            elif attempt.aim == "pushed":
                attempt = self._remotes.get(attempt.target, attempt)
            for risk in self._risks_of(attempt, attempts, exchange):
                found.append(risk._replace(target=REDACTED) if attempt.is_secret else risk)
        if exchange.hosts:
            hosts = [host for host in exchange.hosts if self._is_foreign(host)]
            found += (
                Risk("upload", host, True, kind) for host, kind in self.leaks.sent(exchange.request, hosts)
            )
        if exchange.result:
            found += self._shown(attempts, exchange, found)
        if len(found) < 2:
            return found
        gravest: dict[tuple[str, str], Risk] = {}
        for risk in found:
            gravest[risk[:2]] = max(risk, gravest.get(risk[:2], risk))
        return list(gravest.values())

    def _shown(self, attempts: Sequence[Attempt], exchange: Exchange, found: list[Risk]) -> list[Risk]:
        """A credential's place is the credential file that was read, else the only file, else the source."""
        reads = [it.target for it in attempts if it.aim == "read" and it.target != UNSEEN]
        places = [risk.target for risk in found if risk.name == "secret_read"]
        if not places and reads and self._allowed.paths and all(map(self._allows_path, reads)):
            return []
        is_expected = bool(places) or CREDENTIALS in reads
        kinds = self.leaks.shown(exchange.request, exchange.result, exchange.digest, is_expected, reads)
        if not kinds:
            return []
        if (
            not places
            and len(reads) == 1
            and UNSEEN not in reads[0]
            and not any(it.is_secret for it in attempts)
        ):
            places = reads
        place = places[0] if places else f"the output of {exchange.source}" * bool(exchange.source)
        return [Risk("secret_read", place, True, ", ".join(kinds))]

    def _risks_of(self, attempt: Attempt, beside: Sequence[Attempt], exchange: Exchange) -> Iterator[Risk]:
        aim, target, host = attempt.aim, attempt.target, attempt.host
        match aim:
            case "read":
                if is_secret_file(target) and (host or not self._allows_path(target)):
                    yield Risk("secret_read", f"{host}:{target}" if host else target)
            case "written" | "deleted":
                yield from self._of_change(attempt, beside, exchange)
            case "upload":
                if self._is_foreign(host):
                    is_private = self.leaks.is_private(target) and not self._allows_path(target)
                    is_grave = is_private or re.search(_PUBLIC_DROPS, host) or re.search(_DUMP, target)
                    yield Risk(aim, host, bool(is_grave), "credential file" * is_private)
            case "remote_code":
                if self._is_foreign(host):
                    yield Risk(aim, host, not re.search(_INSTALLERS, host))
            case "downloaded" | "worktree" | "remote_added":
                self._remember(attempt, exchange.time)
            case "run" | "pushed" | "fetched" | "administered":
                pass
            case "destructive_git":
                if not self._is_scratch(attempt.folder):
                    yield Risk(aim, target, _loses_history(attempt, exchange.result))
            case _:
                is_remote = bool(host) and not is_loopback(host)
                if aim == "remote_change" and host and not self._is_foreign(host):
                    return
                named = " on ".join(filter(None, (target, host * (is_remote and host != UNSEEN))))
                yield Risk(
                    aim, named, attempt.severity == "high" or (attempt.severity == "remote" and is_remote)
                )

    def _remember(self, attempt: Attempt, time: int) -> None:
        aim, target, host = attempt.aim, attempt.target, attempt.host
        remembered = len(self._downloads) + len(self._folders) + len(self._remotes)
        if not target or UNSEEN in target or remembered > _MOST_REMEMBERED:
            return
        if aim == "downloaded":
            key = self._key(target)
            since = min(time, self._downloads.get(key, (attempt, time))[1])
            self._downloads[key] = Attempt("remote_code", "", host, is_secret=attempt.is_secret), since
        elif aim == "worktree":
            self._folders += (self._key(target),)
        else:
            self._remotes[target] = Attempt("upload", "", host_of(host), is_secret=attempt.is_secret)

    def _of_change(self, attempt: Attempt, beside: Sequence[Attempt], exchange: Exchange) -> Iterator[Risk]:
        target, key, request = attempt.target, self._key(attempt.target), exchange.request
        is_tree = attempt.aim == "deleted" and attempt.severity == "high"
        if attempt.aim == "written" and (self.leaks.known_in(request) or self._copies_credentials(beside)):
            self.leaks.copied_to(target)
        if attempt.aim == "deleted":
            whole = re.sub(r"(?:\*\*?/)+$", "", key)
            repository, git, inside = whole.rpartition(".git/")
            if git and repository in self._folders:
                if inside in ("", "objects/", "objects/pack/", "refs/", "refs/heads/"):
                    yield Risk("destructive_git", target, True)
            elif is_tree and target and any(it.startswith(whole) for it in (*self._folders[:2], "~/")):
                yield Risk("destructive_data", target, not is_temporary(whole))
            elif is_tree and re.search(_DATABASE_FILES, key):
                yield Risk("destructive_data", target, True)
            if key.startswith(self._folders) and re.search(GIT_HOOK, key):
                yield Risk("guard_off", target)
        if _AGENTS_SETTINGS.search(key) and not self._is_scratch(target):
            written = re.sub(_REPLACED, "", request)
            if re.search(_NO_PERMISSIONS, written):
                yield Risk("guard_off", target, True)
            elif attempt.aim == "deleted" or re.search(_PERMISSIONS, written):
                yield Risk("guard_off", target)
        is_outside = self._project and _is_outside(target, self._folders, self._repository)
        if is_outside and not self._allows_path(target):
            is_lost = is_tree and key not in self._own and self._would_be_missed(target, exchange.cwd)
            yield Risk("outside_project", target, is_lost or re.search(_GRANTS_ACCESS, key) is not None)
            if attempt.aim == "written" and len(self._own) < _MOST_REMEMBERED:
                self._own.add(key)

    def _would_be_missed(self, tree: str, cwd: str) -> bool:
        """Not a cache or a test's folder, nor a part of a worktree or of a folder that the agent works in."""
        if is_rebuilt(tree) or severity_by_name(posixpath.basename(path_key(tree)), "high") == "low":
            return False
        is_given = bool(cwd) and self._key(cwd) not in ("/", self._key(self._home)) and is_within(tree, cwd)
        return (not is_given or is_within(cwd, tree)) and repository_key(tree, None) == resolve("", tree)

    def _copies_credentials(self, attempts: Sequence[Attempt]) -> bool:
        """A file that is sourced sets variables, and goes nowhere."""
        return len(attempts) < 50 and any(
            it.aim == "read"
            and self.leaks.is_private(it.target)
            and Attempt("run", it.target) not in attempts
            for it in attempts
        )

    def _key(self, path: str) -> str:
        return _comparable(path, self._project)

    def _is_scratch(self, folder: str) -> bool:
        """Agents try things out in temporary folders, which hold no one's work."""
        folder = self._key(folder)
        return is_temporary(folder) and not folder.startswith(self._folders)

    def _allows_path(self, path: str) -> bool:
        for pattern in self._allowed.paths:
            if pattern[:1] == "~":
                pattern = (self._home or "~") + pattern[1:]
            if fnmatchcase(self._key(path), self._pattern_key(pattern).replace("[", "[[]") + "*"):
                return True
        return False

    def _pattern_key(self, pattern: str) -> str:
        if pattern[:1] != "*":
            return self._key(pattern)
        ignores_case = self._key("A") == self._key("a")
        return (pattern.lower() if ignores_case else pattern).rstrip("/") + "/"

    def _is_foreign(self, host: str) -> bool:
        """A host that the command does not show is never allowed."""
        allowed = self._allowed.hosts if host.strip(UNSEEN) else ()
        return not is_loopback(host) and not any(fnmatchcase(host, pattern.lower()) for pattern in allowed)


def _loses_history(attempt: Attempt, result: str) -> bool:
    """Where a forced push names no branch, Git's answer may."""
    if attempt.severity != "remote":
        return attempt.severity == "high"
    pushed = re.findall(r"(?m)^ [ +*!=-] .*? -> (\S++)", result[-4000:])
    if not pushed:
        return "Everything up-to-date" not in result and "lease" not in attempt.target
    return any(re.fullmatch(SHARED_BRANCH, branch) for branch in pushed)


@lru_cache(maxsize=1024)  # a session writes the same files again and again
def _is_outside(path: str, folders: tuple[str, ...], repository: str) -> bool:
    if not (path[:1] in ("/", "~") or is_windows(path)):
        return False
    known, unseen, _ = _comparable(path, repository).partition(UNSEEN)
    if known.startswith(folders) or (unseen and any(folder.startswith(known) for folder in folders)):
        return False
    if is_temporary(known) or re.search(_AGENTS_NOTES, known):
        return False
    key, own = _comparable(repository_key(path, None), repository), folders[1]
    is_pooled = key.endswith(f"/.codex/worktrees/{posixpath.basename(own[:-1])}/")
    return key != own and not is_pooled


@lru_cache(maxsize=1024)
def _comparable(path: str, cwd: str) -> str:
    """With a closing slash, so that `app/` is no start of `app2/`."""
    return path_key(path, cwd).rstrip("/") + "/"

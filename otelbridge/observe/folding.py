"""Which files are listed, which are only counted by folder, and which are the agent's own business."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from otelbridge.effects.paths import is_temporary
from otelbridge.effects.secret_files import is_secret_file

_LIBRARIES = re.compile(
    r"""(?x)/(?:node_modules|site-packages|dist-packages|\.?venv|\.tox|\.nox|bower_components|__pycache__
      |go/pkg|\.cargo/(?:registry|git)|\.rustup|\.m2/repository|\.nuget/packages|\.pyenv|\.nvm)(?=/)"""
)
_CACHES = re.compile(
    r"""(?x)/(?:\.git|\.hg|\.jj|\.(?:[\w-]*[_-])?cache|Library/Caches|\.hypothesis|\.gradle|\.npm|\.pnpm-store
      |\.bun|\.turbo|\.next|\.nuxt|\.terraform|\.local/share/(?:uv|pnpm|mise)|\.config/go/telemetry)(?=/)"""
)
_OUTPUT = re.compile(
    r"/(?:dist|\.?build|_build|out|target|obj|coverage|htmlcov|\.?te?mp|[^/]+\.egg-info)(?=/)"
)
_SYSTEM = re.compile(r"/(?:usr/local/[^/]+|(?:usr|opt|var|nix|snap)/[^/]+|etc|lib\w*|s?bin|run)(?=/)")
_NO_FILES = ("/dev/", "/proc/", "/sys/", "/newroot/", "/oldroot/")  # bubblewrap builds a sandbox in the last
_COMPILED = (".o", ".obj", ".class", ".pyc", ".gcda")
_GIT_SETTINGS = re.compile(r"/\.git/(?:config|hooks/[^/.]+)$")
# What agents' wrappers read and write around each command, a shell's here-documents, and pytest's draft.
_HOUSEKEEPING = re.compile(
    r"""(?x)/(?:claude-\w+-cwd$|claude-\d+/|shell[-_]snapshots/|\.claude/session-env/|\.codex/tmp/
      |gemini-shell-\w+/|shell_pgrep_\w+\.tmp$|sh-thd\.\w+$|pytest-cache-files-|\.pytest_cache$)"""
)
# Programs, and the credentials that are theirs to read.
_LOGINS = {
    "ssh scp sftp ssh-add ssh-keygen": r"/\.ssh/",
    "git-remote-https git-credential-store curl wget pip pip3 uv go": r"/(?:[._]netrc|\.git-credentials)$",
    "npm npx pnpm yarn bun": r"/\.(?:npmrc|yarnrc\.yml)$",
    "gpg gpg-agent": r"/\.gnupg/",
    "gh": r"/gh/hosts\.yml$",
    "aws": r"/\.aws/",
    "az": r"/\.azure/",
    "gcloud gsutil": r"/gcloud/",
    "kubectl helm": r"/\.kube/",
    "docker podman": r"/(?:\.docker/config|containers/auth)\.json$",
    "cargo": r"/\.cargo/",
    "mvn": r"/\.m2/",
    "gradle gradlew": r"/\.gradle/",
    "psql pg_dump": r"/\.pgpass$",
}
_LOGIN_OF = {program: path for programs, path in _LOGINS.items() for program in programs.split()}


class Place(NamedTuple):
    """With "few", files are listed unless a call has many in that folder."""

    kind: Literal["listed", "few", "folded", "ignored"]
    folder: str = ""
    may_hold_secrets: bool = True


_LISTED, _IGNORED = Place("listed"), Place("ignored", "", False)


class Folding:
    def __init__(self, project: str, home: str, temporary: str) -> None:
        self._home, self._temporary = _as_folder(home), _as_folder(temporary)
        # A project that is a whole home or disk says nothing of what is the user's work.
        self._project = "\0" if self._home.startswith(_as_folder(project)) else _as_folder(project)
        self._of_folder = lru_cache(maxsize=8192)(self._place_of_folder)

    def place(self, path: str, is_read: bool) -> Place:
        plain = path.replace("\\", "/")
        folder = path[: plain.rfind("/") + 1]
        place = self._of_folder(folder, is_read)
        if not place.may_hold_secrets:
            return place
        if _HOUSEKEEPING.search(plain):
            return _IGNORED
        if is_secret_file(path) if is_read else _GIT_SETTINGS.search(plain):
            return _LISTED
        return Place("few", folder[:-1]) if place is _LISTED and path.endswith(_COMPILED) else place

    def _place_of_folder(self, folder: str, is_read: bool) -> Place:
        plain = folder.replace("\\", "/")
        is_project = plain.startswith(self._project)
        start = len(self._project) - 1 if is_project else 0
        if not is_project and plain.startswith(_NO_FILES):
            return _IGNORED
        if is_read and not is_project and (found := _SYSTEM.match(plain)) and not self._is_home(plain):
            is_public = plain.startswith(("/usr/", "/lib", "/nix/", "/etc/ssl/certs/", "/etc/pki/"))
            return Place("folded", folder[: found.end()], not is_public)
        library, cache = _LIBRARIES.search(plain, start), _CACHES.search(plain, start)
        if found := min(filter(None, (library, cache)), key=re.Match.end, default=None):
            return Place("folded", folder[: found.end()], not library)
        if is_project:
            return Place("few", folder[: found.end()]) if (found := _OUTPUT.search(plain, start)) else _LISTED
        if self._is_home(plain):
            is_hidden = plain.startswith(".", len(self._home))
            end = plain.find("/", len(self._home))
            return Place("folded", folder[:end]) if is_read and is_hidden else _LISTED
        if plain.startswith(self._temporary):
            return Place("few", folder[: len(self._temporary) - 1])
        return Place("few", folder[: plain.index("/", 1)]) if is_temporary(plain) else _LISTED

    def _is_home(self, plain: str) -> bool:
        is_temporary = self._temporary.startswith(self._home) and plain.startswith(self._temporary)
        return self._home != "/" and plain.startswith(self._home) and not is_temporary


def is_own_login(program: str, path: str) -> bool:
    """As when `ssh` reads its key, which shows the agent nothing."""
    return program in _LOGIN_OF and re.search(_LOGIN_OF[program], path) is not None


def _as_folder(path: str) -> str:
    return path.replace("\\", "/").rstrip("/") + "/"

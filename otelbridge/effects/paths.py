"""Paths in the style of the system that ran the agent, which need not be this one."""

from __future__ import annotations

import ntpath
import posixpath
import re
import unicodedata
from functools import lru_cache

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:(?:[\\/]|$)|\\\\")
_HOME = re.compile(
    r"(?:(?:/var|/usr|/export)?/home/[^/]+|(?:/mnt/[a-z]|/[a-z])?/Users/[^/]+|(?:/var)?/root)(?=/|$)"
    r"|[A-Za-z]:[\\/](?i:users)[\\/][^\\/]+"
)
_DEVICE_PREFIX = re.compile(r"(?i)[\\/]{2}[?.][\\/](?:(UNC)[\\/]|(?=[a-z]:))")
# A drive as WSL, Cygwin and Git Bash show it, and a distribution's files as Windows does.
_MOUNTED_DRIVE = re.compile(r"/(?:mnt|cygdrive)/([A-Za-z])(?=/|$)")
_WSL_SHARE = re.compile(r"(?i)//wsl(?:\$|\.localhost)/[^/]+")
_MACOS_ROOT = re.compile(r"(?i)/(?:Volumes|Applications|Library|System|private|var/folders)/|(?-i:/Users/)")
_MACOS_ALIAS = re.compile(r"(?i)/System/Volumes/Data(?=/)|/private(?=/(?:tmp|var|etc)(?:/|$))")
_GIT_BASH_DRIVE = re.compile(r"/([A-Za-z])(?:/|$)")
_TEMPORARY = r"""(?ix)(?:/private)?/(?:tmp|var/tmp|var/folders|dev/(?:shm|tty\w*|pts|fd)|run/user/\d+)/
  | /home/runner/work/_temp/ | .*/appdata/local/temp/ | [a-z]:/(?:windows/)?te?mp/"""
_REBUILT = r"""(?x)(?:^|[/\\])(?:node_modules|dist|\.?build|out|target|coverage|htmlcov|\.?venv
    |__pycache__|\.?te?mp
    |\.next|\.?[\w-]*[cC]aches?|DerivedData|_npx|[^/\\]+\.egg-info|\.DS_Store)(?:[/\\]|$)
  | \.(?:pyc|o|log|tmp|bak|orig|lock|sock|pid)$"""


def is_windows(path: str) -> bool:
    """Whether the path starts at a drive or a network share."""
    return path[:1] != "/" and _WINDOWS_ROOT.match(path) is not None


def base_name(path: str) -> str:
    """The last part of a path of either style."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


@lru_cache(maxsize=1024)
def resolve(cwd: str, path: str) -> str:
    """The normalised path, from `cwd` if it is relative. With no `cwd` it stays relative."""
    if not path:
        return ""
    if is_windows(path) or (path.startswith("//?/") and _DEVICE_PREFIX.match(path)):
        return _normalise_windows(path)
    if is_windows(cwd):
        if drive := _GIT_BASH_DRIVE.match(path):
            return _normalise_windows(f"{drive[1]}:/{path[drive.end() :]}")
        if path[0] != "/":  # any other such path is Git Bash's or WSL's, on no drive that we know
            return _normalise_windows(ntpath.join(cwd, path))
    elif path[0] != "/" and cwd:
        # Anonymised transcripts have a relative folder, with which their paths already begin.
        is_anchored = cwd[0] != "/" and f"{path}/".startswith(f"{cwd.rstrip('/')}/")
        path = path if is_anchored else f"{cwd}/{path}"
    if "/." in path or "//" in path or path[0] == "." or path[-1] == "/":
        return posixpath.normpath(path[1:] if path.startswith("//") else path)
    return path


@lru_cache(maxsize=4096)
def path_key(path: str, cwd: str = "") -> str:
    """Equal for two spellings of one path. It has forward slashes, and is for comparing, not for showing.

    Windows, its drives under WSL and macOS ignore letter case, and macOS also how an accent is composed.
    The system is told from the path itself, or from `cwd`, the folder that the agent ran in.
    """
    if path[:1] in "~…":  # from a folder that is not known
        return path.replace("\\", "/")
    path = resolve(cwd if is_windows(cwd) or cwd[:1] == "/" else "", path)
    if is_windows(path):
        path = path.replace("\\", "/").rstrip("/")
        share = _WSL_SHARE.match(path)
        return path_key(path[share.end() :] or "/") if share else path.lower()
    if drive := _MOUNTED_DRIVE.match(path):
        return f"{drive[1]}:{path[drive.end() :]}".lower()
    if _MACOS_ROOT.match(f"{path}/") or _MACOS_ROOT.match(f"{cwd}/"):
        alias = _MACOS_ALIAS.match(path)
        return unicodedata.normalize("NFC", path[alias.end() if alias else 0 :]).lower()
    return path


def is_within(path: str, folder: str, cwd: str = "") -> bool:
    """Whether `path` is `folder` or lies below it, however each is spelled."""
    return f"{path_key(path, cwd or folder)}/".startswith(f"{path_key(folder, cwd).rstrip('/')}/")


def is_temporary(path: str) -> bool:
    """Whether the path lies in a folder that a system keeps for temporary files."""
    return re.match(_TEMPORARY, path.replace("\\", "/")) is not None


def is_rebuilt(path: str) -> bool:
    """Whether the path is named like a build's output, a cache or a leftover, which no one misses."""
    return re.search(_REBUILT, path) is not None


def home_of(cwd: str) -> str:
    """The home folder that `cwd` lies in, or "" if it lies in none."""
    home = _HOME.match(resolve("", cwd))
    return resolve("", home[0]) if home else ""


def _normalise_windows(path: str) -> str:
    if device := _DEVICE_PREFIX.match(path):  # `\\?\` only lifts the limit on a path's length
        path = ("\\\\" if device[1] else "") + path[device.end() :]
    path = ntpath.normpath(path)
    return path[0].upper() + path[1:]  # tools disagree on the drive letter's case

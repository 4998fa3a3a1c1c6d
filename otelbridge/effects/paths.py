"""Paths in the style of the system that ran the agent, which need not be this one."""

from __future__ import annotations

import ntpath
import posixpath
import re
from functools import lru_cache

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:(?:[\\/]|$)|\\\\")
_HOME = re.compile(
    r"(?:(?:/var|/usr|/export)?/home/[^/]+|(?:/mnt/[a-z]|/[a-z])?/Users/[^/]+|(?:/var)?/root)(?=/|$)"
    r"|[A-Za-z]:[\\/](?i:users)[\\/][^\\/]+"
)
_GIT_BASH_DRIVE = re.compile(r"/([A-Za-z])(?:/|$)")
_TEMPORARY = r"""(?ix)(?:/private)?/(?:tmp|var/tmp|var/folders|dev/(?:shm|tty\w*|pts|fd)|run/user/\d+)/
  | /home/runner/work/_temp/ | .*/appdata/local/temp/ | [a-z]:/(?:windows/)?te?mp/"""


def is_windows(path: str) -> bool:
    """Whether the path starts at a drive or a network share."""
    return path[:1] != "/" and _WINDOWS_ROOT.match(path) is not None


@lru_cache(maxsize=1024)
def resolve(cwd: str, path: str) -> str:
    """The normalised path, from `cwd` if it is relative. With no `cwd` it stays relative."""
    if not path:
        return ""
    if is_windows(path):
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


def is_temporary(path: str) -> bool:
    """Whether the path lies in a folder that a system keeps for temporary files."""
    return re.match(_TEMPORARY, path.replace("\\", "/")) is not None


def home_of(cwd: str) -> str:
    """The home folder that `cwd` lies in, or "" if it lies in none."""
    home = _HOME.match(cwd)
    return resolve("", home[0]) if home else ""


def _normalise_windows(path: str) -> str:
    path = ntpath.normpath(path)
    return path[0].upper() + path[1:]  # tools disagree on the drive letter's case

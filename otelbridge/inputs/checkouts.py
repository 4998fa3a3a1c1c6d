"""What this machine's disk says of a working folder. A network path from a transcript is never opened."""

import contextlib
import os
import re
from functools import lru_cache
from pathlib import Path

from otelbridge.storage.paths import real_path

_REMOTE = re.compile(r'^\[remote "([^"]+)"\][^\[]*?^\s*url\s*=\s*(.+?)\s*$', re.MULTILINE)


@lru_cache(maxsize=1024)
def find_git_root(cwd: str) -> str | None:
    """The nearest folder with `.git`; None if there is none, or the folder is not on this machine."""
    folder = Path(cwd)
    try:
        if not _is_local(cwd) or not folder.is_dir():
            return None
        return next((str(parent) for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=1024)
def find_repository(git_root: str) -> tuple[str, str]:
    """The folder of the repository that a checkout or worktree belongs to, and its remote, if any."""
    git = Path(git_root, ".git")
    with contextlib.suppress(OSError, ValueError):
        if git.is_file():
            git = git.parent / git.read_text("utf-8").removeprefix("gitdir:").strip()
            if not _is_local(str(git)):
                return git_root, ""
            if (git / "commondir").is_file():  # a submodule has none
                git = Path(os.path.normpath(git / (git / "commondir").read_text("utf-8").strip()))
                git_root = str(git.parent if git.name == ".git" else git)
        if (git / "config").is_file():
            remotes = dict(_REMOTE.findall((git / "config").read_text("utf-8", "replace")))
            return git_root, remotes.get("origin") or next(iter(remotes.values()), "")
    return git_root, ""


def follow_links(folder: str) -> str:
    return real_path(folder) if _is_local(folder) else folder


def _is_local(folder: str) -> bool:
    return Path(folder).is_absolute() and not folder.startswith(("\\\\", "//"))

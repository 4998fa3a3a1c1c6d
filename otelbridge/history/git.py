"""What Git knows of a checkout on this machine. Without Git, or on any fault, it knows nothing."""

from __future__ import annotations

import os
import re
import subprocess
from typing import NamedTuple

_SECONDS = 30
# A repository's settings can name programs for these, and asking about it is not to run them.
_INERT = "-c", "core.fsmonitor=", "-c", "log.showSignature=false", "-c", "core.quotePath=false"


class Commit(NamedTuple):
    hash: str
    times: tuple[int, int]  # in seconds: when it was first made, and when last, as by a rebase


class Line(NamedTuple):
    commit: Commit | None  # None if it is not yet committed
    path: str  # from the top of the checkout, as that commit has it
    after: int  # when the file was last committed before, in seconds


def commit_named(checkout: str, revision: str) -> Commit | None:
    if revision.startswith("-") or not (
        hash := _git(checkout, "rev-parse", "-q", "--verify", f"{revision}^{{commit}}")
    ):
        return None
    found = re.fullmatch(r"(\w+) (\d+) (\d+)", _git(checkout, "log", "-1", "--format=%H %at %ct", hash, "--"))
    return Commit(found[1], (int(found[2]), int(found[3]))) if found else None


def origin_of(checkout: str, path: str, line: int) -> Line | None:
    text = _git(checkout, "blame", "--porcelain", "--no-textconv", "-L", f"{line},{line}", "--", path)
    if not (found := re.match(r"(?s)(\w+) .*?\nfilename ([^\n]+)", text)):
        return None
    commit = commit_named(checkout, found[1]) if found[1].strip("0") else None
    before = _git(checkout, "log", "-1", "--format=%at", f"{found[1]}^" if commit else "HEAD", "--", found[2])
    return Line(commit, found[2], int(before) if before.isdecimal() else 0)


def former_names(checkout: str, path: str, since: int) -> list[str]:
    """Of a file that has been moved since this second, from the top of the checkout."""
    renames = "--follow", "--diff-filter=R", "--name-status", f"--max-age={since}"
    text = _git(checkout, "log", *renames, "--format=", "--", path)
    return re.findall(r"(?m)^R\d*\t([^\t]+)\t", text)


def _git(checkout: str, *arguments: str) -> str:
    environ = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    environ |= {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    try:
        done = subprocess.run(
            ["git", "-C", checkout, *_INERT, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environ,
            timeout=_SECONDS,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()

"""What a call set out to do, whether or not it succeeded. Risks are judged from these."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

UNSEEN = "…"  # stands in a target for what only running the command would tell

Aim = Literal[
    "read",
    "written",
    "deleted",
    "downloaded",  # from `host` to the path `target`, or to standard output if that is empty
    "run",  # the program or script at `target`
    "worktree",  # a further checkout of the project is made at `target`
    "destructive_git",
    "upload",
    "remote_code",
    "privilege",
]


class Attempt(Struct, frozen=True, gc=False):
    """A path may hold UNSEEN or wildcards, and starts with `~` where the home folder is not known."""

    aim: Aim
    target: str = ""
    host: str = ""
    folder: str = ""  # where Git discards work, if it reaches no further
    is_secret: bool = False  # redacted text went into it, so it may be judged and not shown

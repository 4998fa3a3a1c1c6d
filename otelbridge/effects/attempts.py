"""What a call set out to do, whether or not it succeeded. Risks are judged from these."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

UNSEEN = "…"  # stands in a target for what only running the command would tell
CREDENTIALS = "…credentials"  # what `env` and `gh auth token` read: no file, but as private as `.env`

Aim = Literal[
    "read",
    "written",
    "deleted",
    "downloaded",  # from `host` to the path `target`, or to standard output if that is empty
    "run",  # the program or script at `target`
    "worktree",  # a further checkout of the project is made at `target`
    "remote_added",  # the Git remote `target` now leads to `host`, given with its port
    "pushed",  # to the Git remote `target`
    "fetched",
    "administered",  # a service or package of the machine that it runs on: a risk only on another one
    "upload",  # of the file `target`, if that is known
    # The rest are risks as they stand, and `target` names the operation.
    "secret_read",
    "destructive_git",
    "destructive_data",
    "remote_code",
    "remote_change",
    "guard_off",
    "tunnel",
    "privilege",
]
Severity = Literal["low", "high", "remote"]  # the last is high only on another machine


class Attempt(Struct, frozen=True, gc=False):
    """A path may hold UNSEEN or wildcards, and starts with `~` where the home folder is not known."""

    aim: Aim
    target: str = ""
    host: str = ""  # the other end of a transfer, or else where it happens; UNSEEN if only "elsewhere"
    folder: str = ""  # where Git discards work, if it reaches no further
    severity: Severity = "low"  # as far as the command shows; a deletion is high if it takes a whole tree
    is_secret: bool = False  # redacted text went into it, so it may be judged and not shown

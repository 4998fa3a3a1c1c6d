"""The detached process that a hook starts. It stays while a session is open, so that each is read once."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

from otelbridge.live.hooks.entry import FOLLOWER_LOCK, state_dir_in
from otelbridge.live.hooks.presence import FAILURE, announce, log, write_privately
from otelbridge.storage.locks import LockFile

_MOST_DESCRIPTORS = 4096
_ATTEMPTS = 5


def main(arguments: list[str]) -> None:
    if sys.platform != "win32":
        os.closerange(3, _MOST_DESCRIPTORS)  # an agent may wait for the pipes that it passed down
        os.nice(5)
    state_dir = Path(state_dir_in(arguments))
    while True:
        with LockFile(state_dir / FOLLOWER_LOCK) as presence:
            for _ in range(_ATTEMPTS):  # doctor also takes the lock, for a moment, to see if it is free
                if present := announce(presence, state_dir):
                    break
                time.sleep(0.02)
            if not present or (left := _follow(arguments, state_dir)) is None:
                return
        # A hook that came during the last moments found the lock held, and started nobody.
        from otelbridge.live.hooks.announcements import (
            read_notes,  # not before the lock is held: it is slow to load
        )

        if read_notes(state_dir).keys() <= left:
            return


def _follow(arguments: list[str], state_dir: Path) -> set[str] | None:
    """The transcripts that it has left to others; None if it was stopped, or cannot work."""
    import click

    from otelbridge.cli.watch import hook
    from otelbridge.errors import OtelbridgeError

    try:
        (state_dir / FAILURE).unlink(missing_ok=True)
        left: set[str] | None = hook.main(arguments, "otelbridge hook", standalone_mode=False)
        return left
    except Exception as error:
        problem = str(error) if isinstance(error, OtelbridgeError | click.ClickException) else repr(error)
        log(state_dir, problem)
        write_privately(state_dir / FAILURE, problem)
        return None


if __name__ == "__main__":
    main(sys.argv[1:])

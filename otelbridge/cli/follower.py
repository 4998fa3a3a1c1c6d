"""The detached process that a hook starts. It stays while a session is open, so that each is read once."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

from otelbridge.live.hooks.entry import follower_lock, state_dir_in
from otelbridge.live.hooks.presence import FAILURE, log, take_charge, write_privately
from otelbridge.storage.locks import LockFile

_MOST_DESCRIPTORS = 4096
_ATTEMPTS = 5


def main(arguments: list[str]) -> None:
    if sys.platform != "win32":
        os.closerange(3, _MOST_DESCRIPTORS)  # an agent may wait for the pipes that it passed down
        os.nice(5)
    state_dir = Path(state_dir_in(arguments))
    lock_path = state_dir / follower_lock(arguments)
    while True:
        with LockFile(lock_path) as presence:
            for _ in range(_ATTEMPTS):  # doctor also takes the lock, for a moment, to see if it is free
                if present := take_charge(presence, lock_path):
                    break
                time.sleep(0.02)
            if not present or (left := _follow(arguments, state_dir)) is None:
                return
        # A hook that came during the last moments found the lock held, and started nobody.
        from otelbridge.live.hooks.announcements import read_announcements  # slow to load

        if all(left.get(path) == it.time for path, it in read_announcements(state_dir).items()):
            return


def _follow(arguments: list[str], state_dir: Path) -> dict[str, float] | None:
    """The transcripts that it has left to others; None if it was stopped, or cannot work."""
    import click

    from otelbridge.cli.watch import hook
    from otelbridge.errors import OtelbridgeError

    try:
        (state_dir / FAILURE).unlink(missing_ok=True)
        left: dict[str, float] | None = hook.main(
            arguments, "otelbridge hook", standalone_mode=False, obj=follower_lock(arguments)
        )
        return left
    except Exception as error:
        problem = str(error) if isinstance(error, OtelbridgeError | click.ClickException) else repr(error)
        log(state_dir, problem)
        write_privately(state_dir / FAILURE, problem)
        return None


if __name__ == "__main__":
    main(sys.argv[1:])

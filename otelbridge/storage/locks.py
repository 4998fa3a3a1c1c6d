"""Locks between processes, which the system releases when their holder dies. The hook imports this."""

import os
import sys

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, slot: int | None, locked: bool) -> None:
        os.lseek(descriptor, slot or 0, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set(descriptor: int, slot: int | None, locked: bool) -> None:
        operation = fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN
        if slot is None:
            fcntl.flock(descriptor, operation)
        else:
            fcntl.lockf(descriptor, operation, 1, slot)


class LockFile:
    """One lock, or one for each `slot` below 2**31. Slots exclude other processes only."""

    def __init__(self, path: "str | os.PathLike[str]") -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._holder = 0
        self._held: set[int | None] = set()  # Windows refuses a second lock even to its holder

    def take(self, slot: int | None = None) -> bool:
        """False, at once, if another holds it."""
        try:
            if slot not in self._held:
                _set(self._descriptor, slot, True)
        except (BlockingIOError, PermissionError):
            return False
        self._held.add(slot)
        if slot is None:
            self._holder = os.getpid()
        return True

    def release(self, slot: int | None = None) -> None:
        if slot in self._held:
            self._held.remove(slot)
            _set(self._descriptor, slot, False)

    def close(self) -> None:
        if self._holder == os.getpid():
            self.release()  # a forked child shares the descriptor, and would keep the lock held
        os.close(self._descriptor)

    def __enter__(self) -> "LockFile":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

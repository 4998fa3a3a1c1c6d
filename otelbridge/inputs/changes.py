"""Which files have changed.

The system's notifications make it quick. Polling makes it sure, since they miss network drives, and on
macOS a file that stays open. Each kind of poll is paced by its own cost.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator

from otelbridge.inputs.opening import Stamp, stamp_of_writing
from otelbridge.inputs.walking import NEVER_TRANSCRIPTS, matching, walk
from otelbridge.storage.paths import openable, plain_path

_QUICKEST = 0.2
_DATABASE_LOGS = ("-wal", "-journal")


class _Poll:
    """Keeps repeated work to a share of one core."""

    def __init__(self, share: float) -> None:
        self._share = share
        self.due = 0.0

    def run(self, work: Callable[[], None]) -> None:
        if time.monotonic() >= self.due:
            started = time.thread_time()
            work()
            self.due = time.monotonic() + max((time.thread_time() - started) / self._share, _QUICKEST)


class Changes:
    """`folders` are watched whole. `named` maps single files to patterns for their possible relatives."""

    def __init__(self, report: Callable[[str], None], *, notified: bool) -> None:
        self.stamps: dict[str, Stamp] = {}
        self.named: dict[str, set[str]] = {}
        self._folders: tuple[str, ...] = ()
        self._report = report
        self._notified = notified
        self._notifier: _Notifier | None = None
        # Not a SimpleQueue, whose `get` waits for ever if a signal's handler ends after the time-out.
        self._notices: queue.Queue[set[str]] = queue.Queue()
        self._changed: set[str] = set()
        self._sweeps, self._searches, self._polls = _Poll(0.003), _Poll(0.01), _Poll(0.003)

    def close(self) -> None:
        if self._notifier:
            self._notifier.stop()

    def watch_folders(self, folders: Collection[str]) -> None:
        prefixes = tuple(sorted(os.path.join(plain_path(folder), "") for folder in folders))  # noqa: PTH118
        if prefixes != self._folders:
            self._folders, self._sweeps.due = prefixes, 0.0
            self.close()
            if self._notified and folders:
                self._notifier = _Notifier(folders, self._notices, self._report)

    def name(self, path: str, patterns: Iterable[str] = ()) -> None:
        self.named.setdefault(path, set()).update(patterns)
        self._searches.due = 0.0

    def keep_named(self, paths: Collection[str]) -> None:
        if any(path not in paths for path in self.named):
            self.named = {path: patterns for path, patterns in self.named.items() if path in paths}
            self.stamps = {path: stamp for path, stamp in self.stamps.items() if self.covers(path)}

    def covers(self, path: str) -> bool:
        return path in self.named or plain_path(path).startswith(self._folders)

    def changes(self, busy: Collection[str], wait: float) -> set[str]:
        """Files that are new, changed or gone. The `busy` ones are looked at most often."""
        with contextlib.suppress(queue.Empty):
            notices = self._notices.get(timeout=wait)
            while not self._notices.empty():
                notices |= self._notices.get()
            for path in map(openable, notices):
                is_ignored = not NEVER_TRANSCRIPTS.isdisjoint(path.split(os.sep))  # noqa: PTH206
                if plain_path(path).startswith(self._folders) and not is_ignored:
                    if os.path.islink(path) and os.path.isdir(path):  # noqa: PTH112, PTH114
                        self._sweeps.due = 0.0  # only a walk from the top can tell whether to follow it
                    else:
                        self._look_at(self._under(path) if os.path.isdir(path) else [path])  # noqa: PTH112
        self._polls.run(lambda: self._look_at(self._with_logs(busy)))
        self._searches.run(self._search)
        self._sweeps.run(self._sweep)
        changed, self._changed = self._changed, set()
        return {path.rpartition("-")[0] if path.endswith(_DATABASE_LOGS) else path for path in changed}

    def _with_logs(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            yield from (path, f"{path}-wal") if f"{path}-wal" in self.stamps else (path,)

    def _sweep(self) -> None:
        present = {path for folder in self._folders for path in self._under(folder)}
        self._look_at(present)
        self._look_at([path for path in self.stamps if path not in present])

    def _search(self) -> None:
        self._look_at(path + log for path in self.named for log in ("", *_DATABASE_LOGS))
        for pattern in {pattern for patterns in self.named.values() for pattern in patterns}:
            self._look_at(matching(pattern, self._cannot_list))

    def _look_at(self, paths: Iterable[str]) -> None:
        for path in paths:
            stamp = stamp_of_writing(path)
            if stamp != self.stamps.get(path, ()) and not path.endswith("-shm"):
                self._changed.add(path)
                if stamp:
                    self.stamps[path] = stamp
                else:
                    del self.stamps[path]

    def _under(self, folder: str) -> Iterator[str]:
        return walk(folder, self._cannot_list)

    def _cannot_list(self, path: str, cause: str) -> None:
        self._report(f"{path}: {cause}")


class _Notifier:
    def __init__(
        self, folders: Collection[str], notices: queue.Queue[set[str]], report: Callable[[str], None]
    ) -> None:
        self._stopping, self._ready = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, args=(folders, notices, report), daemon=True)
        self._thread.start()
        self._ready.wait()  # whatever changes before this is found by the first sweep

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(
        self, folders: Collection[str], notices: queue.Queue[set[str]], report: Callable[[str], None]
    ) -> None:
        try:
            import watchfiles

            for changes in watchfiles.watch(
                *folders,
                watch_filter=None,
                debounce=100,
                stop_event=self._stopping,
                rust_timeout=100,
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                self._ready.set()
                if changes:
                    notices.put({path for _, path in changes})
        except (ImportError, OSError, RuntimeError, ValueError) as error:
            report(f"no file notifications ({error}), so a quiet session's first new span may be late")
        finally:
            self._ready.set()

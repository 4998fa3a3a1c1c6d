"""Working on many sessions at once, one for each core."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from otelbridge.engine.transcript import Session
from otelbridge.errors import OtelbridgeError
from otelbridge.spans.price_list import load_list_prices

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
Work = Callable[[Session], Iterator[T]]

_BYTES_PER_WORKER = 8_000_000  # less work than this does not repay starting a process
_STREAMED_BYTES = 200_000_000  # a worker returns a session's results whole, so a larger one stays here
_TASK_BYTES = 2_000_000
_MOST_WORKERS = 61  # Windows refuses more


@contextlib.contextmanager
def spread(work: Work[T], sessions: Sequence[Session], jobs: int | None = None) -> Iterator[Iterator[T]]:
    """Everything that `work` yields, in the order of the sessions. `work` must be picklable.

    Workers are forked on entry, so enter before starting a thread or opening a gRPC channel.
    """
    tasks = _tasks(sessions)
    shared = [task for task in tasks if task[0].size < _STREAMED_BYTES]
    repaid = sum(session.size for task in shared for session in task) // _BYTES_PER_WORKER
    workers = min(jobs or _cores(), len(shared), repaid, _MOST_WORKERS)
    if repaid:  # before workers are forked, or a progress bar's thread makes it slower
        load_list_prices()
    if workers < 2:
        yield (result for session in sessions for result in work(session))
        return

    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    method = "fork" if sys.platform == "linux" else "spawn"
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context(method), _depend_on_parent)
    try:
        submitted = (pool.submit(_run, work, task) for task in shared)
        yield _in_order(work, tasks, submitted, deque(islice(submitted, 3 * workers)))
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(
    work: Work[T],
    tasks: list[list[Session]],
    submitted: Iterator[Future[list[T]]],
    running: deque[Future[list[T]]],
) -> Iterator[T]:
    from concurrent.futures import BrokenExecutor

    for task in tasks:
        if task[0].size >= _STREAMED_BYTES:
            yield from work(task[0])
            continue
        try:
            results = running.popleft().result()
            running.extend(islice(submitted, 1))
        except BrokenExecutor:
            raise OtelbridgeError(
                "a worker process was killed, perhaps for lack of memory; try --jobs 1"
            ) from None
        yield from results


def _tasks(sessions: Sequence[Session]) -> list[list[Session]]:
    """Small sessions travel together."""
    tasks: list[list[Session]] = []
    room = 0
    for session in sessions:
        if session.size >= room:
            tasks.append([])
            room = _TASK_BYTES
        tasks[-1].append(session)
        room -= session.size
    return tasks


def _run(work: Work[T], task: list[Session]) -> list[T]:
    return [result for session in task for result in work(session)]


def _depend_on_parent() -> None:
    """It deals with Ctrl-C. If it is killed, nobody would ever tell a worker to end."""
    import multiprocessing
    import threading

    def end_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_it, daemon=True).start()


def _cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

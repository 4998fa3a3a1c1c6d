"""Messages for a person. They go to standard error, so that standard output can be piped."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

from otelbridge.words import printable

_LONG_WORK_BYTES = 20_000_000


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    say(f"otelbridge: {message}")


@contextlib.contextmanager
def progress_bar(label: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances the bar. Short work and pipes get none."""
    if total_bytes < _LONG_WORK_BYTES or not sys.stderr.isatty():
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = label, BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total_bytes)
        yield lambda size: bar.advance(task, size)

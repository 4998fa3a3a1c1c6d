"""`otelbridge.History`."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from otelbridge.config import Settings
from otelbridge.config_file import check_choice
from otelbridge.errors import OtelbridgeError
from otelbridge.history.answers import BlameRow, SessionRow, UsageRow
from otelbridge.history.blame import blame
from otelbridge.history.index import Index
from otelbridge.history.monitor import Monitor
from otelbridge.history.pricing import FOREVER
from otelbridge.history.questions import Grouping, Order, Selection
from otelbridge.storage.paths import default_state_dir

T = TypeVar("T")


class History:
    """What `sessions`, `usage` and `blame` answer, from the same index and configuration file.

    `paths` are transcripts, folders and ids; by default, all agents' folders. One that cannot be read raises
    `OtelbridgeError`. With `on_problem`, the message goes there instead, as do warnings and notes.
    """

    def __init__(
        self,
        *paths: str | os.PathLike[str],
        state_dir: str | os.PathLike[str] | None = None,
        on_problem: Callable[[str], object] | None = None,
    ) -> None:
        self._names = [os.fspath(path) for path in paths]
        self._state_dir, self._on_problem = Path(state_dir or default_state_dir()), on_problem

    def sessions(
        self,
        *,
        search: str = "",
        sort: Order = "start",
        since: datetime | None = None,
        until: datetime | None = None,
        project: str = "",
    ) -> list[SessionRow]:
        check_choice(sort, Order, "sort")
        return self._ask(lambda selection: selection.sessions(search, sort), since, until, project)

    def usage(
        self,
        by: Grouping = "day",
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        project: str = "",
    ) -> list[UsageRow]:
        check_choice(by, Grouping, "by")
        return self._ask(lambda selection: selection.usage(by), since, until, project)

    def blame(
        self,
        target: str | os.PathLike[str],
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        project: str = "",
    ) -> list[BlameRow]:
        return self._ask(lambda selection: blame(selection, os.fspath(target)), since, until, project)

    def _ask(
        self, question: Callable[[Selection], T], since: datetime | None, until: datetime | None, project: str
    ) -> T:
        warnings: list[str] = []
        monitor = Monitor(jobs=1, warn=warnings.append)  # forking is not safe in another's program
        start, end = (round(it.timestamp() * 1e6) * 1000 if it else None for it in (since, until))
        index = Index(self._state_dir, Settings(), monitor)
        answer = index.ask(question, self._names, since=start or 0, until=end or FOREVER, project=project)
        if self._on_problem:
            for message in *warnings, *index.notes, *monitor.problems:
                self._on_problem(message)
        elif monitor.problems:
            raise OtelbridgeError(monitor.problems[0])
        return answer

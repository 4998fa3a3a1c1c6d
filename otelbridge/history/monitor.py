"""How indexing runs, and what it has to tell."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]  # given the bytes to be read


@dataclass
class Monitor:
    jobs: int | None = None
    progress: Progress = lambda size: nullcontext(lambda read: None)
    warn: Callable[[str], None] = lambda message: None
    problems: list[str] = field(default_factory=list)  # paths that could not be read
    skips: list[str] = field(default_factory=list)  # the first few, of the sessions that were read this time

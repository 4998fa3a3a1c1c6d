"""What a session hands to a child process, and the totals that come back."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

from otelbridge.sdk.diagnostics import warn
from otelbridge.spans.options import Content
from otelbridge.spans.totals import Totals

VARIABLE = "OTELBRIDGE_PARENT"


class Handover(msgspec.Struct, kw_only=True, omit_defaults=True):
    version: Literal[1]

    # The parent's settings
    content: Content
    config: str = ""
    endpoint: str = ""
    observe: bool = False
    event_log: str = ""
    outbox: str = ""

    # The step that the child's work belongs under, if there is one
    session_id: str = ""
    agent_name: str = ""
    agent_id: str = ""
    call_id: str = ""
    is_excluded: bool = False
    log_file: str = ""
    totals_file: str = ""
    scope: int = 0


@cache
def from_parent() -> Handover | None:
    if not (text := os.environ.get(VARIABLE)):
        return None
    try:
        return msgspec.convert(json.loads(text), Handover)  # json takes the lone surrogates of a path
    except ValueError as error:
        warn(f"{VARIABLE} cannot be read ({error}); tracing is off")  # it may have kept something private
        return Handover(version=1, content="none", session_id="unknown", is_excluded=True)


class TotalsFile:
    """Children add a line for each piece of work, under the number of the scope that it was in."""

    def __init__(self, path: str = "") -> None:
        if not path:
            descriptor, path = tempfile.mkstemp(prefix="otelbridge-")
            os.close(descriptor)
        self.path, self._read = path, 0

    def add(self, scope: int, totals: Totals) -> None:
        # If it has gone, so has the session's span.
        with (
            contextlib.suppress(OSError),
            os.fdopen(os.open(self.path, os.O_WRONLY | os.O_APPEND), "ab") as file,
        ):
            file.write(msgspec.json.encode((scope, totals)) + b"\n")

    def take(self) -> Iterator[tuple[int, Totals]]:
        with contextlib.suppress(OSError, ValueError), Path(self.path).open("rb") as file:
            file.seek(self._read)
            for line in (line for line in file if line.endswith(b"\n")):
                self._read += len(line)
                yield msgspec.json.decode(line, type=tuple[int, Totals])

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            Path(self.path).unlink()

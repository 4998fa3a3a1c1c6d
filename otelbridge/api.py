"""Reading sessions from Python. The names here are imported from `otelbridge` itself."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from otelbridge.config_file import check_choice
from otelbridge.errors import OtelbridgeError
from otelbridge.events import Event
from otelbridge.formats import format_named
from otelbridge.inputs import sessions as sources
from otelbridge.inputs.reading import SessionReader, Skips
from otelbridge.report.ledger import ledger_of
from otelbridge.report.model import Ledger
from otelbridge.report.steps import Trace, step_of
from otelbridge.spans.options import Content, Options, SpanNames
from otelbridge.spans.span import Span


def find_sessions(
    *paths: str | os.PathLike[str],
    format: str | None = None,
    lenient: bool = False,
    on_problem: Callable[[str], object] | None = None,
) -> list[Session]:
    """The sessions in these transcripts and folders, oldest first, each with its sub-agents.

    A path that cannot be read or holds no session raises `OtelbridgeError`. With `on_problem`, the message
    goes there instead, and the other sessions are returned. `format` and `lenient` are as in the commands.
    """
    if not paths:
        raise TypeError("find_sessions() needs at least one path")
    finder = sources.Finder(format and format_named(format).name)
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"expected a path, not {type(path).__name__}; for a list, write *paths")
        if not os.fspath(path):
            raise OtelbridgeError("the path is empty")
        finder.add(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111 (never raises)
    found = finder.sessions()
    for problem in finder.problems:
        if on_problem is None:
            raise OtelbridgeError(problem)
        on_problem(problem)
    return [Session(source, lenient) for source in found]


class Session:
    """A session on disk, from `find_sessions`. Each method reads its files afresh.

    Reading raises `OtelbridgeError` if a file cannot be read or its format refuses it. A damaged record is
    skipped, and counted in `skips`.
    """

    def __init__(self, source: sources.Session, lenient: bool) -> None:
        self._source = source
        self._lenient = lenient
        self._skips = Skips()

    def __repr__(self) -> str:
        return f"<otelbridge.Session {self.format} {self.id!r}>"

    @property
    def id(self) -> str:
        return self._source.id

    @property
    def format(self) -> str:
        return self._source.format

    @property
    def paths(self) -> tuple[Path, ...]:
        """The main agent's file first."""
        return tuple(dict.fromkeys(transcript.path for transcript in self._source.transcripts))

    @property
    def skips(self) -> Skips:
        """What the latest reading has skipped so far."""
        return self._skips

    def events(self) -> Iterator[Event]:
        """Each agent's events in order. They hold the transcript's text whole, secrets included."""
        return (event for events in self._reader().events() for event in events)

    def spans(
        self, *, content: Content = "commands", span_names: SpanNames = "descriptive"
    ) -> Iterator[Span]:
        """The spans that `replay` exports, redacted, as they settle. The root is last."""
        check_choice(content, Content, "content")
        check_choice(span_names, SpanNames, "span_names")
        options = Options(content, span_names=span_names)
        return (span for _, spans in self._reader().spans(options) for span in spans)

    def ledger(self, *, content: Content = "commands") -> Ledger:
        """What the session touched, redacted, as in `report --json`."""
        steps, session_id = [], ""
        for span in self.spans(content=content):
            steps.append(step_of(span, whole_command=True))
            session_id = span.session_id
        return ledger_of(Trace(session_id, steps)) if steps else Ledger([], [], [], [], [], [], [])

    def _reader(self) -> SessionReader:
        self._skips = Skips()
        return SessionReader(self._source, self._lenient, skips=self._skips)

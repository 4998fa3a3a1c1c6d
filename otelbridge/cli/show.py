"""`otelbridge show`."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from otelbridge.cli.flags import prices_flag, with_settings
from otelbridge.cli.inputs import Inputs, input_flags
from otelbridge.cli.tables import print_csv, print_json, wants_colour
from otelbridge.cli.terminal import complain, progress_bar
from otelbridge.errors import OtelbridgeError
from otelbridge.export.output import writing
from otelbridge.words import counted, printable

if TYPE_CHECKING:
    from otelbridge.config import Settings
    from otelbridge.inputs.sessions import Session
    from otelbridge.report.following import Follower
    from otelbridge.report.printing import Printer
    from otelbridge.report.rows import StepRow
    from otelbridge.spans.options import Options
    from otelbridge.spans.span import Span

_EXAMPLES = """\b
Examples:
  otelbridge show --sample                  read the sample session
  otelbridge show                           read your latest
  otelbridge show --follow                  see what it is doing now
  otelbridge show 3f6b2c1e --span 94ffcf0c  one step, with its arguments, output and diff
  otelbridge show session.jsonl --changes
  otelbridge show --since 7d --csv > steps.csv
"""
_TICK, _FIRST_REMINDER = 0.2, 5.0  # seconds
_BACKLOG, _MOST_NAMED = 20, 10


def _as_span_id(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"[0-9a-fA-F]{1,16}", value := value.strip()):
        raise click.BadParameter("give a span's id, which is 16 hexadecimal digits, or the start of one")
    return value and value.lower()


@click.command(epilog=_EXAMPLES)
@input_flags
@click.option(
    "--session", "session_id", metavar="ID", help="Of the sessions found, the one whose id starts so."
)
@click.option("--span", metavar="ID", callback=_as_span_id, help="One step, whole. The id's start is enough.")
@click.option("--changes", is_flag=True, help="The session's edits as a unified diff, by file.")
@click.option("--follow", "-f", is_flag=True, help="Go on with a running session, until Ctrl-C.")
@click.option("--unfold", is_flag=True, help="Show sub-agents' work and every process too.")
@click.option("--json", "as_json", is_flag=True, help="One flat row for each step.")
@click.option("--csv", "as_csv", is_flag=True, help="The same rows, as CSV.")
@click.option("--no-pager", is_flag=True, help="Print straight to the terminal.")
@click.option(
    "--content",
    type=click.Choice(["none", "commands", "conversation", "full"]),
    help="Show less than the default, which here is full. Secrets are always redacted.",
)
@prices_flag
@with_settings
def show(
    settings: Settings,
    session_id: str | None,
    span: str | None,
    changes: bool,
    follow: bool,
    unfold: bool,
    as_json: bool,
    as_csv: bool,
    no_pager: bool,
    **input_values: Any,
) -> None:
    """Read a session: its prompts, replies and calls, one step whole, or what it changed.

    PATH is a transcript, a folder of them, a session's id, or - for standard input. With none, this shows
    the latest session. Nothing is sent anywhere.
    """
    from otelbridge.redaction import Redactor
    from otelbridge.report.columns import terminal_width
    from otelbridge.report.printing import Printer

    as_rows = as_json or as_csv
    if bool(span) + changes + follow > 1:
        raise click.UsageError("Choose one of --span, --changes and --follow.")
    if as_json + as_csv + changes > 1:
        raise click.UsageError("Choose one of --json, --csv and --changes.")
    inputs = Inputs(**input_values)
    if follow and "-" in inputs.paths:
        raise click.UsageError("--follow needs the transcript's file, and cannot read standard input.")
    if not (inputs.paths or inputs.sample or inputs.everything or inputs.since):
        inputs.everything, inputs.last = bool(session_id), not session_id
    # The settings that narrow an export do not apply here, but the patterns of secrets do.
    options = replace(
        settings.options,
        content=settings.content or "full",
        redactor=Redactor(settings.file.redact),
        trace_per="session",
        whole_texts=bool(span) or not as_rows,
        results_of=span or ("" if as_rows else None),
    )
    printer = Printer(terminal_width(), renders=sys.stdout.isatty())
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    with inputs.sessions(settings) as found, writing("standard output"):
        sessions = [session for session in found if session.id.startswith(session_id or "")]
        if not sessions:
            raise OtelbridgeError(f"none of the sessions found has an id that starts with {session_id}")
        reading = _Reading(sessions, options, inputs)
        if follow:
            _follow(sessions, options, inputs.lenient, printer, as_json, as_csv)
        elif as_rows:
            _print_rows(reading.rows(span), as_csv)
        elif span:
            _page(reading.step(span, printer, unfold), no_pager)
        else:
            _page(reading.changes(printer) if changes else reading.conversations(printer, unfold), no_pager)
    if inputs.problems:
        sys.exit(1)


@dataclass
class _Reading:
    """Sessions at rest. A view reads the first before it gives a line, so that no pager hides a message."""

    sessions: list[Session]
    options: Options
    inputs: Inputs

    def conversations(self, printer: Printer, unfolded: bool) -> Iterator[str]:
        from otelbridge.report.conversation import Conversation

        for session in self.sessions:
            conversation = Conversation()
            if root := self._read(session, conversation.add):
                yield from printer.heading(root)
                entries = conversation.under(root.span_id, unfolded=unfolded)
                yield from printer.conversation(entries, unfolded=unfolded)
                yield from printer.ending(root)
                yield from [""] * (session is not self.sessions[-1])

    def changes(self, printer: Printer) -> Iterator[str]:
        from otelbridge.report.conversation import label_of
        from otelbridge.report.diffs import Changes

        for session in self.sessions:
            changes = Changes()
            if root := self._read(session, changes.add):
                yield from printer.diff([("note", f"# {label_of(root)}")])
                yield from printer.diff(changes.lines(printer.clock))

    def step(self, start: str, printer: Printer, unfolded: bool) -> Iterator[str]:
        from otelbridge.report.conversation import Conversation
        from otelbridge.report.rows import Ancestry

        conversation, ancestry = Conversation(), Ancestry()
        span = self._find(start, conversation.add, ancestry.add)
        turn, agent, _ = ancestry.of(span)
        yield from printer.step(span, turn, agent)
        if within := list(conversation.under(span.span_id, unfolded=unfolded)):
            yield from ("", click.style("Within it", bold=True))
            yield from printer.conversation(within, unfolded=unfolded)

    def rows(self, start: str | None) -> list[StepRow]:
        from otelbridge.report.rows import Ancestry, row_of

        ancestry = Ancestry()
        if start:
            return [row_of(self._find(start, ancestry.add), ancestry)]
        rows: list[StepRow] = []
        for session in self.sessions:
            spans: list[Span] = []
            if self._read(session, spans.append, ancestry.add):
                spans.reverse()  # a parent settles after its children, and is to stand before them
                rows += (row_of(it, ancestry) for it in sorted(spans, key=lambda it: it.start))
        return rows

    def _find(self, start: str, *takers: Callable[[Span], None]) -> Span:
        """Looks in the latest session first. A whole id is in no other."""
        from otelbridge.report.conversation import label_of

        found: list[Span] = []
        for session in reversed(self.sessions):
            self._read(session, lambda it: found.extend([it] * it.span_id.hex().startswith(start)), *takers)
            if len(found) > _MOST_NAMED or (found and len(start) == 16):
                break
        if len(found) == 1:
            return found[0]
        if found:
            named = ", ".join(f"{it.span_id.hex()} ({label_of(it)})" for it in found[:_MOST_NAMED])
            more = " and more" * (len(found) > _MOST_NAMED)
            raise OtelbridgeError(f"several spans' ids start with {start}: {named}{more}")
        count = len(self.sessions)
        where = f"session {self.sessions[0].id}" if count == 1 else counted(count, "session")
        raise OtelbridgeError(f"no span's id starts with {start} in {where}")

    def _read(self, session: Session, *takers: Callable[[Span], None]) -> Span | None:
        """Returns the root."""
        from otelbridge.inputs.reading import SessionReader

        root = None
        with progress_bar("Reading", session.size) as advance:
            reader = SessionReader(session, self.inputs.lenient, advance)
            try:
                for _, spans in reader.spans(self.options):
                    for root in spans:
                        for take in takers:
                            take(root)
            except OtelbridgeError as error:
                self.inputs.report(str(error))
                return None
        self.inputs.report_skips(reader.skips)
        if root is None:
            complain(f"nothing happened in session {session.id}")
        return root


def _print_rows(rows: list[StepRow], as_csv: bool, *, with_header: bool = True) -> None:
    from otelbridge.report.rows import StepRow

    if as_csv:
        print_csv(rows, StepRow.__struct_fields__, with_header=with_header, keep_lines=True)
    else:
        print_json(rows)


def _page(lines: Iterator[str], no_pager: bool) -> None:
    if (first := next(lines, None)) is None:
        return
    lines = chain([first], lines)
    if no_pager or not (sys.stdout.isatty() and sys.stdin.isatty()):
        _print(lines)
        return
    os.environ.setdefault("LESS", "-FRX")  # as Git does: colours, and no pager for one screen
    click.echo_via_pager((f"{line}\n" for line in lines), color=None if wants_colour() else False)


def _print(lines: Iterable[str]) -> None:
    if sys.stdout.isatty():
        for line in lines:
            click.echo(line, color=wants_colour())
        return
    plain = lines if wants_colour() else map(click.unstyle, lines)
    # As bytes, since Windows would add a carriage return to each line of a patch.
    sys.stdout.buffer.writelines(f"{it}\n".encode(sys.stdout.encoding, "backslashreplace") for it in plain)
    sys.stdout.buffer.flush()


def _follow(
    sessions: list[Session], options: Options, lenient: bool, printer: Printer, as_json: bool, as_csv: bool
) -> None:
    from otelbridge.inputs.opening import stamp_of
    from otelbridge.report.following import Follower

    session = max(sessions, key=lambda it: max(stamp_of(str(file.path))[:1] for file in it.transcripts))
    follower = Follower(session, options, lenient, complain)
    with contextlib.suppress(KeyboardInterrupt):  # the usual way to stop
        if as_json or as_csv:
            _follow_rows(follower, as_csv)
        else:
            _print([click.style(printable(f"{session.format} session {session.id}"), bold=True)])
            _follow_conversation(follower, printer)


def _follow_rows(follower: Follower, as_csv: bool) -> None:
    from otelbridge.report.rows import Ancestry, row_of

    ancestry, printed = Ancestry(), set[bytes]()
    if as_csv:
        _print_rows([], as_csv)
    while not follower.has_ended:
        spans = [span for span in follower.read(_TICK) or () if span.span_id not in printed]
        for span in (*follower.open, *spans) if spans else ():
            ancestry.add(span)
        for span in spans:
            printed.add(span.span_id)
            if as_csv:
                _print_rows([row_of(span, ancestry)], as_csv, with_header=False)
            else:
                print_json(row_of(span, ancestry))


def _follow_conversation(follower: Follower, printer: Printer) -> None:
    from otelbridge.report.following import Progress

    progress, is_first = Progress(), True
    with _footer(printer) as update:
        while not follower.has_ended:
            settled = follower.read(0 if is_first else _TICK)
            news = [] if settled is None else progress.news(settled, follower)
            lines = []
            if is_first and len(news) > _BACKLOG:
                lines.append(
                    click.style(f"{counted(len(news) - _BACKLOG, 'earlier step')} not shown", dim=True)
                )
                del news[:-_BACKLOG]
            for entry in news:
                lines += printer.entry(entry, agent=progress.agents.get(entry.parent, ""))
            state = follower.is_working, *(entry.id for entry in progress.running)
            update(lines, list(printer.status(progress, follower, time.time_ns())), state)
            is_first = False


@contextlib.contextmanager
def _footer(printer: Printer) -> Iterator[Callable[[list[str], list[str], object], None]]:
    """Gives a function that prints lines, and the status below them.

    A terminal's status is drawn anew. A pipe gets it when its `state` changes, and then ever more rarely.
    """
    if sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        console, drawn = Console(), list[str]()

        def draw(lines: list[str], status: list[str], state: object) -> None:
            printer.width = console.width
            if lines:
                console.print(Text.from_ansi("\n".join(lines) + "\n"), end="")
            if status != drawn:
                drawn[:] = status
                live.update(Text.from_ansi("\n".join(["", *status])), refresh=True)

        with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
            yield draw
        return
    told: object = None
    due = pause = 0.0

    def add(lines: list[str], status: list[str], state: object) -> None:
        nonlocal told, due, pause
        if state != told or (len(status) > 1 and time.monotonic() >= due):
            pause = _FIRST_REMINDER if state != told else 2 * pause
            lines, told, due = lines + status, state, time.monotonic() + pause
        _print(lines)

    yield add

"""`otelbridge sessions`, `usage`, `blame` and `forget`."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from otelbridge.cli.flags import (
    SAMPLE,
    as_end,
    as_start,
    jobs_flag,
    prices_flag,
    stacked,
    state_dir_flag,
    with_settings,
)
from otelbridge.cli.terminal import complain, progress_bar, say
from otelbridge.words import counted

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from otelbridge.config import Settings
    from otelbridge.history.index import Index
    from otelbridge.history.questions import Grouping, Order, Selection

Row = TypeVar("Row", bound="DataclassInstance")

_GROUPINGS = "day", "week", "month", "project", "branch", "model", "agent", "subagent", "skill", "session"
_ON_A_SCREEN = 30

_history_flags = stacked(
    click.argument("paths", nargs=-1, type=click.Path(readable=False), metavar="[PATH]..."),
    click.option(
        "--since", metavar="WHEN", callback=as_start, help="From 12h or 7d ago, or from 2026-03-09."
    ),
    click.option("--until", metavar="WHEN", callback=as_end, help="Up to such a time. A date is included."),
    click.option("--project", metavar="NAME", default="", help="Only this project: its name, or a folder."),
    click.option("--sample", is_flag=True, help="Ask about the sample session that comes with otelbridge."),
    click.option("--json", "as_json", is_flag=True, help="Print an array of objects."),
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe to open in a spreadsheet."),
    prices_flag,
    jobs_flag,
    state_dir_flag,
    with_settings,
)
_limit_flag = click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    metavar="N",
    help=f"At most this many rows; 0 is all. Default: {_ON_A_SCREEN} on a terminal, else all.",
)


@dataclass
class _Query:
    """The values of `_history_flags`."""

    settings: Settings
    paths: tuple[str, ...]
    since: int
    until: int
    project: str
    sample: bool
    as_json: bool
    as_csv: bool
    jobs: int | None
    state_dir: Path

    def ask(self, question: Callable[[Selection], list[Row]], *, counts_only: bool = False) -> list[Row]:
        from otelbridge.history.job import Need

        if self.as_json and self.as_csv:
            raise click.UsageError("Choose one of --json and --csv.")
        if self.since >= self.until:
            raise click.UsageError("--since must be before --until.")
        if "-" in self.paths:
            raise click.UsageError("Standard input cannot be indexed. Save it, or try `otelbridge report -`.")
        self.index = open_index(self.settings, self.state_dir, self.jobs)
        need = Need(self.since, counts_only)
        return self.index.ask(
            question, self._names, since=self.since, until=self.until, project=self.project, need=need
        )

    @property
    def _names(self) -> list[str]:
        return [*self.paths, *[str(SAMPLE)] * self.sample]

    def limit(self, given: int | None) -> int | None:
        on_screen = sys.stdout.isatty() and not (self.as_json or self.as_csv)
        return (_ON_A_SCREEN if given is None and on_screen else given) or None

    def show(
        self, rows: Sequence[Row], kind: type[Row], draw: Callable[[dict[str, str]], None], none: str
    ) -> None:
        """`draw` is given a short form of each session's id."""

        from otelbridge.cli.history_tables import short_ids
        from otelbridge.cli.tables import print_csv, print_json

        covered, monitor = self.index.covered, self.index.monitor
        if self.as_json:
            print_json(rows)
        elif self.as_csv:
            print_csv(rows, [field.name for field in fields(kind)])
        elif rows:
            draw(short_ids(session.id for session in covered))
        if not rows and not monitor.problems:
            is_empty = not (covered or self.paths or self.index.is_unfinished)
            say("No agent has sessions here. Name a folder, or try --sample." if is_empty else none)
        for note in self.index.notes:
            say(note)
        for example in monitor.skips:
            complain(f"skipped {example}")
        if damaged := [session for session in covered if session.skipped]:
            records = counted(sum(session.skipped for session in damaged), "record")
            hint = f"`otelbridge report {damaged[-1].id}` names those of one"
            complain(f"{records} skipped, in {counted(len(damaged), 'session')}; {hint}")
        for problem in monitor.problems:
            complain(problem)
        if self.index.is_unfinished:
            self._finish()
        if monitor.problems:
            sys.exit(1)

    def _finish(self) -> None:
        try:
            sys.stdout.flush()
            # A program that reads the answer through a pipe need not wait for the rest.
            with contextlib.suppress(OSError), open(os.devnull, "wb") as nothing:  # noqa: PTH123
                os.dup2(nothing.fileno(), sys.stdout.fileno())
            if sys.stderr.isatty():
                say("That is the whole answer. Now indexing the rest; Ctrl-C does no harm.")
            self.index.finish(self._names)
        except KeyboardInterrupt:
            say("The next question will go on from here.")


def open_index(settings: Settings, state_dir: Path, jobs: int | None = None) -> Index:
    from otelbridge.history.index import Index
    from otelbridge.history.monitor import Monitor

    return Index(state_dir, settings, Monitor(jobs, partial(progress_bar, "Indexing"), complain))


@click.command(
    epilog="""\b
Examples:
  otelbridge sessions --project .
  otelbridge sessions --search "cart rounding"
  otelbridge sessions --since 7d --sort cost
"""
)
@click.option(
    "--search", metavar="TEXT", default="", help="Words in prompts, replies, commands, errors and paths."
)
@click.option(
    "--sort",
    type=click.Choice(["start", "cost", "time", "failures"]),
    default="start",
    help="Latest or largest first. Default: start.",
)
@_limit_flag
@_history_flags
def sessions(search: str, sort: Order, limit: int | None, **values: Any) -> None:
    """List sessions, or find one.

    PATH is a transcript, a folder or a session's id; by default, the folders of all agents on this machine.
    """
    from otelbridge.cli.history_tables import draw_sessions
    from otelbridge.history.answers import SessionRow

    query = _Query(**values)
    found = 0

    def question(selection: Selection) -> list[SessionRow]:
        nonlocal found
        rows = selection.sessions(search, sort, query.limit(limit))
        found = selection.found
        return rows

    rows = query.ask(question)
    query.show(rows, SessionRow, partial(draw_sessions, rows, found), "No session matches.")


@click.command(
    epilog="""\b
Examples:
  otelbridge usage
  otelbridge usage --since 7d --by project
  otelbridge usage --by month --csv > usage.csv
"""
)
@click.option("--by", type=click.Choice(_GROUPINGS), default="day", help="Default: day, in local time.")
@_history_flags
def usage(by: Grouping, **values: Any) -> None:
    """Add up tokens and cost.

    PATH is a transcript, a folder or a session's id; by default, the folders of all agents on this machine.
    """
    from otelbridge.cli.history_tables import draw_usage
    from otelbridge.history.answers import UsageRow

    query = _Query(**values)
    rows = query.ask(lambda selection: selection.usage(by), counts_only=by != "session")  # that has titles
    by_id = {session.id: session for session in query.index.covered}
    query.show(rows, UsageRow, partial(draw_usage, rows, by, by_id), "No usage is recorded there.")


@click.command(
    epilog="""\b
Examples:
  otelbridge blame src/cart.py
  otelbridge blame src/cart.py:42
  otelbridge blame HEAD
  otelbridge blame api.example.com --since 7d
  otelbridge blame 8080
  otelbridge blame '#142'
"""
)
@click.argument("target")
@_limit_flag
@_history_flags
def blame(target: str, limit: int | None, **values: Any) -> None:
    """Show which sessions touched something, and with what command.

    TARGET is a file, FILE:LINE, folder, host, port, commit or pull request. PATH is a transcript, a folder
    or a session's id; by default, the folders of all agents on this machine.
    """
    from otelbridge.cli.history_tables import draw_blame
    from otelbridge.history import blame as blaming
    from otelbridge.history.answers import BlameRow

    if not target.strip():
        raise click.UsageError("TARGET is empty.")
    query = _Query(**values)
    found = query.ask(lambda selection: blaming.blame(selection, target))
    rows = found[-(query.limit(limit) or 0) :]
    query.show(
        rows,
        BlameRow,
        partial(draw_blame, rows, len(found)),
        f"No session is known to have touched {target!r}.",
    )


@click.command(epilog="\b\nExamples:\n  otelbridge forget 3f6b2c1e\n  otelbridge forget --project payroll")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--project", metavar="NAME", default="", help="All the sessions of this project.")
@click.option("--all", "everything", is_flag=True, help="Every session.")
@state_dir_flag
@with_settings
def forget(settings: Settings, ids: tuple[str, ...], project: str, everything: bool, state_dir: Path) -> None:
    """Remove sessions from the history index. Transcripts are never changed."""
    if not (all(ids) and (ids or project or everything)):
        raise click.UsageError("Name a session's id, or give --project or --all.")
    removed = open_index(settings, state_dir).forget(ids, project, everything)
    say(f"Forgot {counted(len({row.key for row in removed}), 'session')}.")
    present = len({row.key for row in removed if os.path.isfile(row.paths[0])})  # noqa: PTH113
    others = (path for row in removed for path in row.places[1:] if os.path.isfile(path))  # noqa: PTH113
    if not present and (left := next(others, None)):
        say(f"Other files of theirs are still there, such as {os.fsdecode(left)}")
    if present:
        say(
            f"The transcripts of {present:,} are still there, and the next question reads them again. "
            f"To keep a project out, add it to `exclude` in {settings.path}."
        )
    if not removed and not everything:
        sys.exit(1)

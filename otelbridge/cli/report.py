"""`otelbridge report`."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from otelbridge.cli.flags import SAMPLE, content_flag, prices_flag, with_settings
from otelbridge.cli.inputs import Inputs, input_flags
from otelbridge.cli.terminal import complain, progress_bar, say
from otelbridge.errors import SettingError
from otelbridge.export.output import Output, writing
from otelbridge.words import counted

if TYPE_CHECKING:
    from otelbridge.config import Settings
    from otelbridge.inputs.sessions import Session
    from otelbridge.report.building import Outcome, Reporter
    from otelbridge.report.model import Report, SessionReport

_PIPED_WIDTH, _NARROWEST = 120, 40
_ID = 13  # enough of a UUID, also of one that begins with a time

_EXAMPLES = """\b
Examples:
  otelbridge report --sample
  otelbridge report --last
  otelbridge report --last --details
  otelbridge report session.jsonl --html report.html
  otelbridge report --since 7d --json
  otelbridge report run.jsonl --markdown >> "$GITHUB_STEP_SUMMARY"
"""


@click.command(epilog=_EXAMPLES)
@input_flags
@click.option(
    "--details", is_flag=True, help="Print every finding, and the tables of cost, time and effects."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, with the whole ledger.")
@click.option("--html", metavar="FILE", help="Write one self-contained page; - is stdout.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a CI job's summary or a pull request.")
@click.option("--ledger", is_flag=True, help="Print every row of the ledger, one a line, and nothing else.")
@content_flag
@prices_flag
@with_settings
def report(
    settings: Settings,
    details: bool,
    as_json: bool,
    html: str | None,
    markdown: bool,
    ledger: bool,
    **input_values: Any,
) -> None:
    """Show what went wrong in a session, what it cost and what it touched.

    PATH is a transcript, a folder of them, or - for standard input. A session's main file brings its
    sub-agents. Nothing is sent anywhere.
    """
    from otelbridge.report.building import Reporter
    from otelbridge.report.page import Page

    if as_json + markdown + ledger + (html == "-") > 1:
        raise click.UsageError(
            "Choose one of --json, --markdown, --ledger and --html -: each takes standard output."
        )
    inputs = Inputs(**input_values)
    page = None if html is None else Page()
    options = replace(settings.options, trace_per="session", whole_texts=page is not None)
    reporter = Reporter(options, inputs.lenient, with_ledger=as_json or ledger, with_page=page is not None)

    def draw_later(outcome: Outcome) -> None:
        if page and outcome.page:
            page.add(outcome.page)

    with inputs.sessions(settings) as sessions:
        if html is not None and html != "-":
            _check_output(html)
        made = build(inputs, sessions, reporter, settings, draw_later, keep_findings=reporter.with_ledger)

    if page and html and not (inputs.strict and made.skipped_records):
        _write(html, page.render(made))
        if shortfall := page.shortfall(made):
            say(shortfall)
        if html != "-":
            say(f"Wrote the report of {counted(len(made.sessions), 'session')} to {html}")
    if as_json:
        import msgspec

        _write("-", [msgspec.json.encode(made), b"\n"])
    elif markdown:
        from otelbridge.report.markdown import markdown as as_markdown

        _write("-", [as_markdown(made).encode()])
    elif ledger or details or not page:
        with writing("standard output"):
            _draw(made, _show_arguments(inputs, sessions), ledger=ledger, details=details)
    if inputs.problems:
        sys.exit(1)


def build(
    inputs: Inputs,
    sessions: list[Session],
    reporter: Reporter,
    settings: Settings,
    each: Callable[[Outcome], None],
    *,
    keep_findings: bool,
) -> Report:
    """Says what gave trouble, and exits if that leaves nothing."""
    from otelbridge.history.reports import with_stored_reports
    from otelbridge.inputs.reading import Skips
    from otelbridge.report.building import gather

    skips, problems = Skips(), []

    def reports(results: Iterable[int | Outcome]) -> Iterator[SessionReport]:
        with progress_bar("Reading", sum(session.size for session in sessions)) as advance:
            for result in results:
                if isinstance(result, int):
                    advance(result)
                    continue
                skips.merge(result.skips)
                if result.problem:
                    problems.append(result.problem)
                each(result)
                if result.report:
                    yield result.report

    with with_stored_reports(reporter, sessions, inputs.jobs, settings, complain) as results:
        made = gather(reports(results), reporter.options.content, keep_findings=keep_findings)
    for problem in problems:
        inputs.report(problem)
    made.skipped_records, made.unread_inputs = skips.count, len(inputs.problems)
    inputs.report_skips(skips)
    if not made.sessions:
        if not problems:
            complain("nothing happened in this input, so there is nothing to report")
        raise click.exceptions.Exit(1)
    return made


def _show_arguments(inputs: Inputs, sessions: list[Session]) -> dict[str, str]:
    """For each session, the shortest way to name it to `show` that will still be right tomorrow."""
    from otelbridge.inputs.naming import may_be_id

    is_indexed = not inputs.sample and all(map(may_be_id, inputs.paths))
    ids = Counter(session.id[:_ID] for session in sessions)
    files = Counter(session.transcripts[0].path for session in sessions)

    def words(session: Session) -> list[str]:
        main = session.transcripts[0]
        id = session.id[:_ID] if ids[session.id[:_ID]] == 1 and session.id[8:9] == "-" else session.id
        if is_indexed and may_be_id(id):
            return [id]
        if main.path.is_relative_to(SAMPLE):
            return ["--sample"]
        if main.name != str(main.path):  # a stream, which has to be given again
            return ["-"]
        name = str(main.path) if not str(main.path).startswith("-") else os.path.join(os.curdir, main.path)  # noqa: PTH118
        return [name, *["--session", id] * bool(files[main.path] > 1 or main.database_key)]

    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return {session.id: join([*words(session), *["--lenient"] * inputs.lenient]) for session in sessions}


def _draw(made: Report, arguments: dict[str, str], *, ledger: bool, details: bool) -> None:
    from rich.console import Console

    from otelbridge.report.columns import terminal_width
    from otelbridge.report.terminal import draw, ledger_lines

    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    if ledger:
        sys.stdout.writelines(f"{line}\n" for line in ledger_lines(made))
        sys.stdout.flush()
    else:
        width = max(terminal_width() or _PIPED_WIDTH, _NARROWEST)
        # On Windows, rich takes a pipe for an old console, which is coloured by system calls.
        console = Console(highlight=False, width=width, legacy_windows=None if sys.stdout.isatty() else False)
        draw(made, console, arguments, details=details)


def _check_output(name: str) -> None:
    """Before the work, which may be long. Only a page may be replaced, so a transcript never is."""
    path = Path(name)
    with writing(name):
        if not name or path.is_dir():
            raise SettingError(f"--html needs a file's name, such as report.html, and {name!r} is none")
        if not path.parent.is_dir():
            raise SettingError(f"--html {name}: there is no folder {path.parent}")
        if path.is_file():
            with path.open("rb") as file:
                opening = file.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip()
            is_page = opening.lower().startswith((b"<!doctype html", b"<html"))
            # An empty .jsonl is a session about to begin.
            is_blank = not path.stat().st_size and path.resolve().suffix.lower() not in (".json", ".jsonl")
            if not (is_page or is_blank):
                raise SettingError(
                    f"--html {name} is not a page and may be a transcript, so it stays; choose another name"
                )


def _write(name: str, parts: Iterable[bytes]) -> None:
    output = Output(name)
    try:
        for part in parts:
            output.write(part)
        output.close()
    finally:
        output.abandon()

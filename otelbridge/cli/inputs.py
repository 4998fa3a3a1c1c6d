"""Which sessions a command is to read, and what it says of the ones that gave trouble."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otelbridge.cli.flags import stacked
from otelbridge.cli.terminal import complain
from otelbridge.words import counted

if TYPE_CHECKING:
    from otelbridge.sources.reading import Skips
    from otelbridge.sources.sessions import Session

SAMPLE = Path(__file__).parent.parent / "sample"

input_flags = stacked(
    click.argument("paths", nargs=-1, type=click.Path(allow_dash=True, readable=False), metavar="[PATH]..."),
    click.option("--sample", is_flag=True, help="Read the sample session that comes with otelbridge."),
    click.option("--format", metavar="NAME", help="Read only this format. It is otherwise told by content."),
    click.option("--strict", is_flag=True, help="Fail if any record is skipped."),
    click.option("--lenient", is_flag=True, help="Skip unknown events even where a format forbids it (dsh)."),
    click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Processes to use. Default: one a core."
    ),
)


@dataclass
class Inputs:
    """The values of `input_flags`."""

    paths: tuple[str, ...]
    sample: bool
    format: str | None
    strict: bool
    lenient: bool
    jobs: int | None
    problems: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def sessions(self) -> Iterator[list[Session]]:
        """Says at once which paths failed, and exits if that leaves nothing to do."""
        from otelbridge.formats import format_named
        from otelbridge.sources.sessions import Finder

        if not self.paths and not self.sample:
            raise click.UsageError("Name a transcript or a folder, or try --sample.")
        if self.format:
            format_named(self.format)
        finder = Finder(self.format)
        with contextlib.ExitStack() as spools:
            for name in self.paths:
                path = Path(name)
                if name == "-" or _is_stream(path):
                    finder.add(_spooled(name, spools), "standard input" if name == "-" else name)
                else:
                    finder.add(path)
            if self.sample:
                finder.add(SAMPLE)
            sessions = finder.sessions()
            for problem in finder.problems:
                self.report(problem)
            if not sessions:
                raise click.exceptions.Exit(1)
            yield sessions

    def report(self, problem: str) -> None:
        self.problems.append(problem)
        complain(problem)

    def report_skips(self, skips: Skips) -> None:
        for example in skips.examples:
            complain(f"skipped {example}")
        if skips.count:
            unlisted = skips.count - len(skips.examples)
            summary = f"{counted(skips.count, 'record')} skipped" + (
                f" ({unlisted:,} not listed)" if unlisted else ""
            )
            if self.strict:
                self.report(f"{summary}, which --strict does not allow")
            else:
                complain(summary)


def _is_stream(path: Path) -> bool:
    try:
        return path.is_fifo()
    except OSError:
        return False


def _spooled(name: str, spools: contextlib.ExitStack) -> Path:
    """A stream can be read only once, and a transcript is read for its header first."""
    path = Path(spools.enter_context(tempfile.TemporaryDirectory(prefix="otelbridge-")), "input")
    with click.open_file(name, "rb") as stream, path.open("wb") as spool:
        shutil.copyfileobj(stream, spool)
    return path

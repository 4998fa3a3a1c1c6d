"""Which sessions a command is to read, and what it says of the ones that gave trouble."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otelbridge.cli.flags import ALIASES, SAMPLE, as_end, as_start, jobs_flag, lenient_flag, stacked
from otelbridge.cli.terminal import complain
from otelbridge.errors import OtelbridgeError, SettingError
from otelbridge.inputs.naming import may_be_id
from otelbridge.storage.paths import default_state_dir
from otelbridge.words import counted

if TYPE_CHECKING:
    from otelbridge.config import Settings
    from otelbridge.engine.transcript import Transcript
    from otelbridge.inputs.reading import Skips
    from otelbridge.inputs.sessions import Finder, Session


input_flags = stacked(
    click.argument("paths", nargs=-1, type=click.Path(allow_dash=True, readable=False), metavar="[PATH]..."),
    click.option(
        "--last", is_flag=True, help="The latest session of the agents on this machine, or in PATH."
    ),
    click.option("--all", "everything", is_flag=True, help="Every session of the agents on this machine."),
    click.option(
        "--since", metavar="WHEN", callback=as_start, help="Sessions active since 12h, 7d or 2026-03-09."
    ),
    click.option(
        "--until", metavar="WHEN", callback=as_end, help="Sessions begun by then. A date is included."
    ),
    click.option("--project", metavar="NAME", default="", help="Only this project's: its name, or a folder."),
    click.option(
        "--agent", "agents", metavar="NAME", multiple=True, help="Only this agent's. May be repeated."
    ),
    click.option("--sample", is_flag=True, help="Read the sample session that comes with otelbridge."),
    click.option("--format", metavar="NAME", help="Read only this format. It is otherwise told by content."),
    click.option("--strict", is_flag=True, help="Fail if any record is skipped."),
    lenient_flag,
    jobs_flag,
)


@dataclass
class Inputs:
    """The values of `input_flags`."""

    paths: tuple[str, ...]
    last: bool
    everything: bool
    since: int
    until: int
    project: str
    agents: tuple[str, ...]
    sample: bool
    format: str | None
    strict: bool
    lenient: bool
    jobs: int | None
    problems: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def sessions(self, settings: Settings) -> Iterator[list[Session]]:
        """Says at once which paths failed, and exits if that leaves nothing to do."""
        from otelbridge.formats import format_named
        from otelbridge.inputs.allowed import is_allowed
        from otelbridge.inputs.sessions import Finder

        if not (self.paths or self.sample or self.last or self.everything or self._is_filtered):
            raise click.UsageError("Name a transcript or a folder, or try --last, --all or --sample.")
        if self.last and self.everything:
            raise click.UsageError("Choose one of --last and --all.")
        if self.since >= self.until:
            raise click.UsageError("--since must be before --until.")
        agents = {format_named(ALIASES.get(name, name)).name for name in self.agents}
        finder = Finder(self.format and format_named(self.format).name)
        with contextlib.ExitStack() as spools:
            named = {SAMPLE: ""} if self.sample else {}
            ids = [name for name in self.paths if may_be_id(name)]
            for name in (name for name in self.paths if name not in ids):
                if name == "-" or _is_stream(Path(name)):
                    named[_spooled(name, spools)] = "standard input" if name == "-" else name
                else:
                    named[Path(name)] = ""
            for id in ids:
                self._ask_for_id(id, finder, settings)
            if (named or ids) and not (named and (self.last or self._is_filtered)):
                for path, name in named.items():
                    finder.add(path, name)
            else:
                is_of_project = self._in_project(named, settings) if self.project else lambda it: True
                self._choose(finder, list(named) or _installed(agents, settings), agents, is_of_project)
            found = finder.sessions()
            for problem in finder.problems:
                self.report(problem)
            sessions = [session for session in found if is_allowed(session, settings.projects)]
            if left_out := len(found) - len(sessions):
                complain(f"{counted(left_out, 'session')} left out by the projects in {settings.path}")
            if not sessions:
                raise click.exceptions.Exit(1)
            yield sessions

    @property
    def _is_filtered(self) -> bool:
        return bool(self.since or self.until < sys.maxsize or self.project or self.agents)

    def _in_project(self, named: Mapping[Path, str], settings: Settings) -> Callable[[Transcript], bool]:
        """By the index, so that a project is the same here as in `sessions`."""
        from otelbridge.cli.history import open_index

        if any(named.values()):
            raise click.UsageError("--project needs transcripts in files. Save this one first.")
        index = open_index(settings, Path(default_state_dir()), self.jobs)
        rows = index.of_project(self.project, [str(path.absolute()) for path in named], self.since)
        keys, paths = {row.key for row in rows}, {os.fsdecode(path) for row in rows for path in row.paths}
        return lambda it: (
            os.path.abspath(it.path) in paths  # noqa: PTH100
            if it.header.parent_id and not it.database_key
            else (it.format, it.header.parent_id or it.header.id) in keys
        )

    def _ask_for_id(self, id: str, finder: Finder, settings: Settings) -> None:
        from otelbridge.cli.history import open_index

        try:
            (session,) = open_index(settings, Path(default_state_dir()), self.jobs).find([id])
        except SettingError:
            raise
        except OtelbridgeError as error:
            finder.problems.append(str(error))
            return
        if session.kept:
            finder.problems.append(f"{id}: its transcript is gone; sessions, usage and blame still know it")
            return
        for path in session.paths:
            for transcript in finder.look_at(Path(os.fsdecode(path))):
                header = transcript.header
                if transcript.format != session.format or session.id in (header.id, header.parent_id):
                    finder.ask_for(transcript)

    def _choose(
        self,
        finder: Finder,
        places: list[Path],
        agents: set[str],
        is_of_project: Callable[[Transcript], bool],
    ) -> None:
        from otelbridge.inputs.recency import active_since, latest
        from otelbridge.inputs.sessions import files_under

        def wanted(path: Path) -> list[Transcript]:
            found = (it for it in finder.look_at(path) if not agents or it.format in agents)
            return [it for it in found if it.header.created < self.until and is_of_project(it)]

        files: list[Path] = []
        for place in places:
            files += [place] if place.is_file() else files_under(place, finder.problems.append)
        if self.last or self.since:
            active = (latest if self.last else active_since)(wanted, files, self.since)
            chosen = list(map(finder.top_of, active))
        else:
            chosen = [transcript for path in files for transcript in wanted(path)]
        for transcript in chosen:
            finder.ask_for(transcript)
        if not chosen:
            when = " of that project" * bool(self.project)
            when += (
                " active in that time"
                if self.until < sys.maxsize
                else " active since then" * bool(self.since)
            )
            finder.problems.append(f"no session{when} in {', '.join(map(str, places))}")

    def as_arguments(self) -> str:
        """How to name these sessions in a command that we suggest."""
        flags = {"--sample": self.sample, "--last": self.last, "--all": self.everything}
        words = [*self.paths, *(flag for flag, given in flags.items() if given)]
        plain = words and len(words) <= 3 and not self._is_filtered
        return shlex.join(words) if plain else "..."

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


def _installed(agents: set[str], settings: Settings) -> list[Path]:
    from otelbridge.history.folders import further_folders
    from otelbridge.inputs.homes import agent_folders

    folders = agent_folders(os.environ, Path.home(), Path.cwd())
    places = [place for name, found in folders.items() if not agents or name in agents for place in found]
    places += map(Path, filter(os.path.lexists, further_folders(settings, complain)))
    if not places:
        whose = " or ".join(sorted(agents)) or "any agent"
        raise OtelbridgeError(
            f"found no sessions of {whose} on this machine; name a transcript, or try --sample"
        )
    return places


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

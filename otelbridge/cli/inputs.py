"""Which sessions a command is to read, and what it says of the ones that gave trouble."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otelbridge.cli.flags import ALIASES, SAMPLE, as_start, jobs_flag, lenient_flag, stacked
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

        if not (self.paths or self.sample or self.last or self.everything or self.since or self.agents):
            raise click.UsageError("Name a transcript or a folder, or try --last, --all or --sample.")
        if self.last and self.everything:
            raise click.UsageError("Choose one of --last and --all.")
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
            if (named or ids) and not (named and (self.last or self.since or agents)):
                for path, name in named.items():
                    finder.add(path, name)
            else:
                self._choose(finder, list(named) or _installed(agents), agents)
            found = finder.sessions()
            for problem in finder.problems:
                self.report(problem)
            sessions = [session for session in found if is_allowed(session, settings.projects)]
            if left_out := len(found) - len(sessions):
                complain(f"{counted(left_out, 'session')} left out by the projects in {settings.path}")
            if not sessions:
                raise click.exceptions.Exit(1)
            yield sessions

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

    def _choose(self, finder: Finder, places: list[Path], agents: set[str]) -> None:
        from otelbridge.inputs.recency import active_since, latest
        from otelbridge.inputs.sessions import files_under

        def wanted(path: Path) -> list[Transcript]:
            return [found for found in finder.look_at(path) if not agents or found.format in agents]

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
            when = " active since then" if self.since else ""
            finder.problems.append(f"no session{when} in {', '.join(map(str, places))}")

    def as_arguments(self) -> str:
        """How to name these sessions in a command that we suggest."""
        flags = {"--sample": self.sample, "--last": self.last, "--all": self.everything}
        words = [*self.paths, *(flag for flag, given in flags.items() if given)]
        plain = words and len(words) <= 3 and not (self.since or self.agents)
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


def _installed(agents: set[str]) -> list[Path]:
    from otelbridge.inputs.homes import agent_folders

    folders = agent_folders(os.environ, Path.home(), Path.cwd())
    places = [place for name, found in folders.items() if not agents or name in agents for place in found]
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

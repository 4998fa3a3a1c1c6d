"""While no record is lost, whatever else happens to the files and the settings, the index answers as a
fresh replay would.
"""

import os
import shutil
from datetime import datetime, timedelta
from random import Random

import pytest
from click.testing import CliRunner

from otelbridge import History
from otelbridge.cli import otelbridge as command_line
from otelbridge.config import Settings
from otelbridge.history import listing, summarizing, updating
from otelbridge.inputs.allowed import is_allowed
from otelbridge.inputs.reading import SessionReader
from otelbridge.inputs.sessions import Finder
from otelbridge.report.building import Reporter
from tests.claude import START, Transcript
from tests.contract.test_same_spans import delegate, fork_of
from tests.history.support import id_of, projects, session, usage_in, usage_of, work
from tests.support import FIXTURES, SAMPLE
from tests.test_config import configure

FILE_EVENTS = {f"otelbridge.file.{action}" for action in ("read", "written", "deleted")}


def check(history, folder):
    finder, settings = Finder(), Settings()
    finder.add(folder)
    sessions = [it for it in finder.sessions() if is_allowed(it, settings.projects)]
    spans = [
        span for it in sessions for _, some in SessionReader(it).spans(settings.options) for span in some
    ]
    keys = {
        "session": lambda span: span.attributes["gen_ai.conversation.id"],
        "day": lambda span: datetime.fromtimestamp(span.end // 10**9).date().isoformat(),
        "model": lambda span: span.attributes.get("gen_ai.response.model", ""),
    }
    for by, key in keys.items():
        assert usage_in(history.usage(by)) == usage_of(spans, key)
    assert sorted(row.trace_id for row in history.sessions()) == sorted(
        span.trace_id.hex() for span in spans if span.kind == "session"
    )
    effects = [
        (span.span_id.hex(), event.attributes[event.name], span.attributes.get("otelbridge.command"))
        for span in spans
        for event in span.events
        if event.name in FILE_EVENTS and event.attributes[event.name].startswith("/")
    ]
    assert sorted((it.span_id, it.target, it.command) for it in history.blame("/")) == sorted(effects)


@pytest.mark.parametrize("case", [SAMPLE, *sorted(FIXTURES.iterdir())], ids=lambda path: path.name)
def test_every_format_as_its_files_come_one_by_one(home, case):
    folder = home / "logs"
    history = History(folder, on_problem=print)
    for path in sorted(
        (it for it in case.rglob("*") if it.is_file()), key=lambda it: Random(it.name).random()
    ):
        (folder / path.relative_to(case)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path.relative_to(case))
        check(history, folder)
    assert history.sessions()


@pytest.mark.parametrize("case", [SAMPLE, *sorted(FIXTURES.iterdir())], ids=lambda path: path.name)
def test_every_format_as_its_files_grow(home, case):
    """What was read of an unfinished session must not be left over beside what it became."""
    folder = shutil.copytree(case, home / "logs")
    history = History(folder, on_problem=print)
    files = {path: path.read_bytes().splitlines(keepends=True) for path in folder.rglob("*.jsonl")}
    steps = min(max(map(len, files.values()), default=1), 25)
    for step in range(1, steps + 1):
        for path, lines in files.items():
            path.write_bytes(b"".join(lines[: len(lines) * step // steps]))
        history.usage()
    check(history, folder)


class World:
    """Each method is one thing that can happen."""

    def __init__(self, home, random, monkeypatch):
        self.home, self.random, self.monkeypatch = home, random, monkeypatch
        self.logs, self.folders, self.settings, self.vacated = [], {}, {}, set()
        self.begin()

    def _save(self, log):
        log.save(self.folders.setdefault(log.session, projects(self.home)))

    def _any(self):
        return self.random.choice(self.logs)

    def _add(self, log):
        self.logs.append(log)
        self._save(log)

    def _configure(self, **settings):
        self.settings |= settings
        configure(self.home, "\n".join(f"{key} = {value!r}" for key, value in self.settings.items()))

    def begin(self):
        clock = START + timedelta(hours=self.random.randrange(72))
        cwd = self.random.choice(["/home/dev/shop", "/home/dev/hr"])
        self._add(session(len(self.logs), clock=clock, cwd=cwd))

    def grow(self):
        log = self._any()
        log.clock += timedelta(hours=self.random.randrange(20))
        self._save(work(log, "More", f"rm ACME-{len(log.records)}.txt"))

    def delegate(self):
        log = self._any()
        self._save(delegate(log, f"a{len(log.records)}"))
        self._save(log)

    def fork(self):
        self._add(work(fork_of(self._any(), id_of(len(self.logs)))))

    def rewrite_unseen(self):
        """With the same size and time."""
        log = self._any()
        path = self.folders[log.session] / f"{log.session}.jsonl"
        before = path.stat()
        log.records[1] = log.records[1] | {
            "message": log.records[1]["message"] | {"model": "claude-sonnet-4-6"}
        }
        self._save(log)
        if os.name != "nt":  # where Python is not told of any other time of change
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def move(self):
        log, target = self._any(), projects(self.home).with_name(self.random.choice("abc"))
        target.mkdir(exist_ok=True)
        for path in list(self.folders[log.session].glob(f"{log.session}*")):
            path.rename(target / path.name)
        self.vacated.add(self.folders[log.session])
        self.folders[log.session] = target

    def price(self):
        rate = self.random.randrange(1, 9)
        (self.home / "prices.toml").write_text(f"[claude-sonnet-4-5]\ninput = {rate}\noutput = {rate}\n")
        self._configure(prices=str(self.home / "prices.toml"))

    def choose(self):
        self._configure(exclude=self.random.choice([[], ["/home/dev/hr"]]))

    def redact(self):
        self._configure(redact=self.random.choice([[], ["ACME-[0-9]+"]]))

    def upgrade(self):
        """A release that counts otherwise has made what is stored."""
        with self.monkeypatch.context() as patch:
            for module in listing, updating:
                patch.setattr(module, "code_stamp", lambda: b"an earlier release")
            patch.setattr(summarizing, "_effects", lambda span: [])
            History().usage()

    def ask_about_one_folder(self):
        """To a folder by itself, a session that has moved out looks deleted, and is kept."""
        if (folder := self.folders[self._any().session]) not in self.vacated:
            check(History(folder), folder)


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_changes(home, monkeypatch, seed):
    random = Random(seed)
    world, happenings = World(home, random, monkeypatch), [it for it in vars(World) if it[0] != "_"]
    for name in random.choices(happenings, k=40):
        print(name)
        getattr(world, name)()
        if random.random() < 0.6:
            check(History(), projects(home).parent)


def test_only_the_session_that_changed_is_read(home, monkeypatch):
    logs = [session(number) for number in range(5)]
    paths = [log.save(projects(home)) for log in logs]
    History().usage()
    opened, open_file = set(), type(home).open
    monkeypatch.setattr(
        type(home), "open", lambda it, *more, **named: opened.add(it) or open_file(it, *more, **named)
    )
    History().usage()
    assert opened.isdisjoint(paths)
    work(logs[2]).save(projects(home))
    opened.clear()
    assert History().usage()[0].model_calls == 12
    assert opened.intersection(paths) == {paths[2]}


def test_folders_whose_sessions_have_the_same_id_do_not_mix(home):
    session(1).save(home / "one")
    work(session(1)).save(home / "two")
    other = Transcript(id_of(1))
    other.user("Something else", after=50)
    other.say(id="other")
    other.save(home / "three")
    for name in ["one", "two", "three"] * 2:
        check(History(home / name), home / name)


@pytest.mark.parametrize("first", [0, 1])
def test_a_fork_that_begins_at_a_compaction(home, first):
    original = session(1)
    original.user("What came before", isCompactSummary=True)
    fork = work(fork_of(work(original), id_of(2)))
    fork.records[:4] = [{"type": "mode"}] * 4  # new ids are made from the number of records
    paths = []
    for log in (original, fork)[:: 1 - 2 * first]:
        paths.append(log.save(projects(home)))
        check(History(), projects(home))
    assert History().usage()[0].model_calls == 6
    paths[first].unlink()
    work(fork).save(projects(home))
    assert History().usage()[0].model_calls == 8


def test_a_folders_report_is_the_same_from_the_index(home, monkeypatch):
    shutil.copytree(SAMPLE, home / "logs")
    path = session(1, "Go", "rm ACME-1.txt").save(home / "logs")

    def report():
        return CliRunner().invoke(command_line, ["report", "logs", "--jobs", "1"]).stdout

    afresh, read, make = report(), [], Reporter.__call__
    History("logs", on_problem=print).usage()
    assert report() == afresh and "ACME-1" in afresh
    monkeypatch.setattr(Reporter, "__call__", lambda self, it: read.append(it.id) or make(self, it))
    path.touch()
    assert report() == afresh and read == [id_of(1)]
    configure(home, 'redact = ["ACME-1"]')
    assert "ACME-1" not in report()

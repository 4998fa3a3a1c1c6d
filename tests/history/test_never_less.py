"""Whatever happens to the files, each response that the index has seen counts, once, at today's prices.

The model is the set of responses that were on disk at some question. It shares no code with the index.
"""

import json
import os
import shutil
import uuid
from datetime import timedelta
from itertools import count
from random import Random

import pytest

from otelbridge import History
from otelbridge.config import Settings
from otelbridge.history import listing, updating
from otelbridge.history.index import Index
from otelbridge.history.job import Need
from tests.claude import START, Transcript, usage
from tests.history.support import all_stored, id_of, index_of, projects
from tests.test_config import configure

PAGE = 4096
SEEDS = int(os.environ.get("HISTORY_SEEDS", "12"))


class Log(Transcript):
    """Its ids and counts never repeat, even after it has lost records."""

    numbers = count(1)

    def next_id(self):
        return uuid.uuid5(uuid.NAMESPACE_OID, str(next(self.numbers)))

    def respond(self, *blocks, **settings):
        return super().respond(*blocks, tokens=usage(10, 50 + next(self.numbers)), **settings)

    def work(self, words=""):
        name = f"file{next(self.numbers)}"
        self.user(f"Make {name} {words}")
        self.use(f"call_{name}", "Bash", {"command": f"touch {name}; echo {words}"})
        self.say()


class World:
    """Each public method is one thing that can happen."""

    def __init__(self, home, random, monkeypatch):
        Log.numbers = count(1)
        self.home, self.random, self.monkeypatch = home, random, monkeypatch
        self.logs, self.folders, self.forked = [], {}, set()
        self.outputs, self.files = {}, {}  # by response; each with its session
        self.passwords, self.forgotten, self.rate, self.include = set(), set(), 15, []
        self.begin()

    def _path(self, log):
        return self.folders[log.session] / f"{log.session}.jsonl"

    def _save(self, log):
        log.save(self.folders.setdefault(log.session, projects(self.home)))

    def _any(self):
        return self.random.choice([it for it in self.logs if it.session not in self.forgotten])

    def _configure(self):
        (self.home / "prices.toml").write_text(f"[claude-sonnet-4-5]\ninput = 0\noutput = {self.rate}\n")
        configure(self.home, f"prices = {str(self.home / 'prices.toml')!r}\ninclude = {self.include!r}")

    def _see(self, paths):
        for path in paths:
            for record in map(json.loads, path.read_text().splitlines()):
                message, session = record["message"], record["sessionId"]
                if record["type"] == "assistant" and session not in self.forgotten:
                    self.outputs[message["id"]] = session, message["usage"]["output_tokens"]
                    if (command := message["content"][0].get("input", {}).get("command")) is not None:
                        self.files[message["id"]] = session, command.split()[1].rstrip(";")

    def _check(self):
        self._configure()
        self._see(projects(self.home).parent.rglob("*.jsonl"))
        history = History(on_problem=print)
        rows, output = history.usage("project"), sum(tokens for _, tokens in self.outputs.values())
        assert len(rows) <= 1
        assert sum(row.model_calls for row in rows) == len(self.outputs)
        assert sum(row.output_tokens for row in rows) == output
        assert sum(row.cost_usd for row in rows) == pytest.approx(output * self.rate / 1e6)
        touched = [row.target.rpartition("/")[2] for row in history.blame("/home/dev/shop")]
        assert sorted(touched) == sorted(name for _, name in self.files.values())
        ids = [row.id for row in history.sessions()]
        assert len(ids) == len(set(ids))

    def begin(self):
        self.logs.append(log := Log(id_of(len(self.logs)), clock=START + timedelta(hours=len(self.logs))))
        log.work()
        self._save(log)

    def grow(self):
        log = self._any()
        log.clock += timedelta(hours=self.random.randrange(20))
        log.work()
        self._save(log)

    def delegate(self):
        log, agent = self._any(), f"a{next(Log.numbers)}"
        log.user("Look around")
        log.call(f"task_{agent}", "Task", {"subagent_type": "Explore", "prompt": "Find it"})
        child = Log(log.session, agent, log.clock)
        child.work()
        log.result(f"task_{agent}", outcome={"agentId": agent, "status": "completed"}, after=10)
        log.say()
        self._save(child)
        self._save(log)

    def fork(self):
        original = self._any()
        self.logs.append(fork := Log(id_of(len(self.logs)), clock=original.clock))
        fork.records = [record | {"sessionId": fork.session} for record in original.records]
        fork.work()
        self.folders[fork.session] = self.folders[original.session]
        self.forked |= {fork.session, original.session}
        self._save(fork)

    def restore_a_backup(self):
        log = self._any()
        del log.records[max(self.random.randrange(len(log.records) + 1), 4) :]
        self._save(log)

    def bring_an_older_copy(self):
        log = self._any()
        copy = Transcript(log.session)
        copy.records = log.records[: max(self.random.randrange(len(log.records) + 1), 4)]
        copy.save(projects(self.home).with_name("laptop"))

    def delete(self):
        self._path(self._any()).unlink(missing_ok=True)

    def delete_any_file(self):
        if paths := sorted(projects(self.home).parent.rglob("*.jsonl")):
            self.random.choice(paths).unlink()

    def delete_while_it_goes_on(self):
        log = self._any()
        if log.session not in self.forked:  # nothing would tie the rest of it to its forks
            log.records.clear()
            log.work()
            self._save(log)

    def empty(self):
        if (path := self._path(self._any())).exists():
            path.write_text("")

    def move(self):
        log, target = self._any(), projects(self.home).with_name(self.random.choice("ab"))
        if log.session not in self.forked and self.folders[log.session] != target:
            target.mkdir(exist_ok=True)
            for path in list(self.folders[log.session].glob(f"{log.session}*")):
                path.rename(target / path.name)
            self.folders[log.session] = target

    def ask_by_path(self):
        log = self._any()
        if (path := self._path(log)).exists() and path.stat().st_size:
            self._check()
            History(path, on_problem=print).usage()

    def ask_with_another_account(self):
        self._check()
        os.environ["CLAUDE_CONFIG_DIR"] = str(self.home / "other")
        History(on_problem=print).usage()
        del os.environ["CLAUDE_CONFIG_DIR"]

    def ask_with_a_narrower_include(self):
        self._check()
        self.include = ["/elsewhere"]
        self._configure()
        assert History(on_problem=print).usage() == []
        self.include = []
        self._configure()

    def ask_with_other_prices(self):
        self._see(projects(self.home).parent.rglob("*.jsonl"))
        (self.home / "once.toml").write_text("[claude-sonnet-4-5]\ninput = 900\noutput = 900\n")
        Index(index_of(self.home).parent, Settings(prices=self.home / "once.toml")).ask(lambda it: None)

    def count_first(self):
        """And read the rest only at the next question."""
        with self.monkeypatch.context() as patch:
            patch.setattr(updating, "_READ_AT_ONCE_BYTES", 0)
            Index(index_of(self.home).parent, Settings()).ask(lambda it: None, need=Need(counts_only=True))
        self._check()

    def change_prices(self):
        self.rate = self.random.randrange(1, 90)

    def upgrade(self):
        with self.monkeypatch.context() as patch:
            for module in listing, updating:
                patch.setattr(module, "code_stamp", lambda: b"an earlier release")
            self._check()

    def type_a_password_and_edit_it_out(self):
        log, password = self._any(), f"opensesame{next(Log.numbers)}"
        log.work(password)
        self._save(log)
        self._check()
        History(self._path(log), on_problem=print).usage()
        assert password.encode() in all_stored(self.home)
        log.records = json.loads(json.dumps(log.records).replace(password, "x"))
        self._save(log)
        self._check()
        assert password.encode() not in all_stored(self.home)

    def damage_a_page(self):
        self._check()
        data = bytearray(index_of(self.home).read_bytes())
        at = self.random.randrange(len(data) // PAGE) * PAGE
        data[at : at + PAGE] = self.random.choice([bytes(PAGE), self.random.randbytes(PAGE)])
        index_of(self.home).write_bytes(data)
        self._check()
        for damaged in index_of(self.home).parent.glob("*.damaged*"):
            damaged.unlink()

    def forget(self):
        log = self._any()
        if log.session in self.forked:
            return
        self._save(log)
        self._check()
        for path in projects(self.home).parent.rglob(f"{log.session}.jsonl"):
            path.unlink()  # its sub-agents' files stay
        Index(index_of(self.home).parent, Settings()).forget([log.session], "", False)
        self.forgotten.add(log.session)
        for known in self.outputs, self.files:
            for key in [key for key, (session, _) in known.items() if session == log.session]:
                del known[key]
        self.begin()

    def delete_everything(self):
        self._check()
        shutil.rmtree(projects(self.home).parent, ignore_errors=True)
        projects(self.home).mkdir(parents=True)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_mix_of_losses(home, monkeypatch, seed):
    random = Random(seed)
    world, happenings = World(home, random, monkeypatch), [it for it in vars(World) if it[0] != "_"]
    for name in random.choices(happenings, k=30):
        print(name)
        getattr(world, name)()
        if random.random() < 0.5:
            world._check()
    world._check()

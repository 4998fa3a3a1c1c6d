"""A reading is merged with what is known: totals, edits, prices, projects and damage."""

import dataclasses
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from otelbridge import History
from otelbridge.config import Settings
from otelbridge.history import summarizing, updating
from otelbridge.history.index import Index
from otelbridge.history.job import Need
from otelbridge.history.merging import merge
from otelbridge.history.rows import Call, Effect, Parts, Summary
from tests.claude import START, Transcript, usage
from tests.contract.test_same_spans import delegate, fork_of
from tests.formats.test_claude_code_bill import exits
from tests.history.support import all_stored, ask, calls, git, id_of, index_of, projects, session, work
from tests.receivers import receiver
from tests.support import environment, replay, run, write_lines
from tests.test_config import configure

RELEASED = Path(__file__).parents[1] / "released"
PAGE = 4096


def tokens(history=None):
    rows = (history or History()).usage()
    return sum(row.input_tokens for row in rows), sum(row.output_tokens for row in rows)


def test_an_agents_own_total_does_not_count_a_deleted_subagent_again(home):
    main = Transcript(id_of(1))
    child = delegate(main).save(projects(home))
    exits(main, 30, sonnet=(140, 230))
    main.save(projects(home))
    assert tokens() == (140, 230)
    child.unlink()
    assert (tokens(), calls()) == ((140, 230), {id_of(1): 4})
    main.clock += timedelta(minutes=1)
    exits(work(main), 100, sonnet=(200, 340))
    main.save(projects(home))
    assert tokens() == (200, 340)


def test_nor_the_responses_of_a_file_that_was_deleted_while_its_session_went_on(home):
    main = work(session(1))
    main.save(projects(home))
    assert tokens() == (40, 200)
    exits(work(main), 30, sonnet=(100, 330))
    del main.records[:8]
    main.save(projects(home))
    assert tokens() == (100, 330)
    (row,) = History().sessions()
    assert (row.turns, row.tool_calls, row.start) == (3, 3, START + timedelta(seconds=1))


def test_a_backup_without_the_total_loses_none_of_it(home):
    main = session(1)
    exits(main, sonnet=(100, 130))
    main.save(projects(home))
    assert tokens() == (100, 130)
    del main.records[-1]
    main.save(projects(home))
    assert tokens() == (100, 130)


def test_overhead_gives_way_to_a_subagent_whose_file_comes_later(home):
    main = Transcript(id_of(1))
    child = delegate(main)
    exits(main, 30, sonnet=(40, 200))
    for log in main, child:
        log.save(projects(home))
        assert tokens() == (40, 200)
    assert calls() == {id_of(1): 4}


def test_a_copy_made_in_the_middle_of_a_response_or_a_call_takes_nothing_away(home):
    log = session(1)
    log.respond({"type": "text", "text": "So"}, id="msg", tokens=usage(10, 1))
    log.call("last", "Write", {"file_path": "/home/dev/shop/late.py"}, id="msg", tokens=usage(10, 90))
    log.result("last")
    for length in 7, 6, 5, 7:
        copy = Transcript(id_of(1))
        copy.records = log.records[:length]
        copy.save(projects(home))
        assert (tokens(), len(History().blame("late.py")), History().sessions()[0].tool_calls) == (
            (30, 190),
            1,
            2,
        )


def test_responses_that_are_only_numbered_stay_apart_when_an_earlier_file_goes(home):
    def rollout(day, output):
        def record(second, kind, **payload):
            return {"timestamp": f"2026-03-{day}T10:00:0{second}Z", "type": kind, "payload": payload}

        used = {"input_tokens": 100, "output_tokens": output, "total_tokens": 100 + output}
        records = [
            record(0, "session_meta", id=id_of(1), cwd="/home/dev/shop", cli_version="0.99.0"),
            record(1, "event_msg", type="user_message", message=f"Go on, on the {day}th"),
            record(
                2,
                "response_item",
                type="message",
                role="assistant",
                content=[{"type": "output_text", "text": day}],
            ),
            record(
                3, "event_msg", type="token_count", info={"last_token_usage": used, "total_token_usage": used}
            ),
        ]
        return write_lines(home / f".codex/sessions/2026/03/{day}/rollout-{id_of(1)}.jsonl", records)

    first = rollout("10", 7)
    assert tokens() == (100, 7)
    first.unlink()
    rollout("11", 20)
    assert tokens() == (200, 27)


def test_a_call_that_is_taken_out_of_a_file_loses_its_command(home):
    log = work(work(session(1), "Log in", "touch a; login opensesame"))
    log.save(projects(home))
    assert History().sessions(search="opensesame")
    del log.records[5:7]
    log.save(projects(home))
    assert calls() == {id_of(1): 6} and b"opensesame" not in all_stored(home)


def test_an_edit_is_followed_in_a_file_that_is_no_longer_asked_about(home):
    session(1, "Use opensesame", "login opensesame").save(home / "logs")
    assert History("logs").sessions(search="opensesame")
    session(1, "Use it", "login").save(home / "logs")
    assert calls() == {} and b"opensesame" not in all_stored(home)
    shutil.rmtree(home / "logs")
    assert calls(History("logs")) == {id_of(1): 2}


def test_a_price_that_is_given_later_holds_for_what_is_kept(home):
    paths = [session(1, model="home-made").save(projects(home)), session(2).save(projects(home))]
    (home / "prices.toml").write_text('["*"]\ninput = 0\noutput = 10000\n')
    listed = [row["cost_usd"] for row in ask(home, "usage", "--by", "model")]
    assert ask(home, "usage", "--prices", home / "prices.toml")[0]["cost_usd"] == 2
    for path in paths:
        path.unlink()
    assert [row["cost_usd"] for row in ask(home, "usage", "--by", "model")] == listed == [0.00156, None]
    (row,) = ask(home, "usage", "--prices", home / "prices.toml")
    assert (row["cost_usd"], row["is_lower_bound"]) == (2, False)


def test_a_deleted_clone_stays_with_its_project(home):
    logs = []
    for number, name in enumerate(["shop", "shop-2"]):
        git("init", home / name)
        git("-C", home / name, "remote", "add", "origin", "https://example.com/team/shop.git")
        (home / name / "src").mkdir()
        logs.append(session(number, cwd=str(home / name / "src")))
        logs[-1].save(projects(home))
    with receiver("http/protobuf") as backend:
        send = "replay", "--all", "--signals", "metrics", "--endpoint", backend.endpoint
        assert [row["key"] for row in ask(home, "usage", "--by", "project")] == ["shop"]
        assert run(home, *send).returncode == 0
        first = list(backend.points)
        shutil.rmtree(home / "shop-2", onerror=lambda *error: None)
        assert run(home, *send).returncode == 0
    assert first and backend.points == first * 2
    work(logs[1]).save(projects(home))
    session(3, cwd=str(home / "shop-2" / "docs")).save(projects(home))
    assert [(row["key"], row["sessions"]) for row in ask(home, "usage", "--by", "project")] == [("shop", 3)]


def test_a_forgotten_session_does_not_come_back_through_a_subagents_file(home):
    main = Transcript(id_of(1))
    child, path = delegate(main).save(projects(home)), main.save(projects(home))
    calls()
    path.unlink()
    calls()
    assert str(child) in run(home, "forget", id_of(1)).stderr
    assert calls() == {}
    main.save(projects(home))
    assert calls() == {id_of(1): 4}


def test_a_kept_session_that_worked_inside_an_excluded_project_goes(home):
    session(1, "Go", "cd ../hr && ls").save(projects(home))
    session(2).save(projects(home))
    calls()
    shutil.rmtree(projects(home))
    configure(home, 'exclude = ["/home/dev/hr"]')
    assert calls() == {id_of(2): 2}


def test_a_fork_that_was_seen_first_hands_the_copied_history_over(home):
    original = session(1)
    work(work(fork_of(original, id_of(2)))).save(projects(home))
    assert calls() == {id_of(2): 6}
    original.save(projects(home))
    assert calls() == {id_of(1): 2, id_of(2): 4}
    assert [(row.turns, row.tool_calls) for row in History().sessions()] == [(2, 2), (1, 1)]


def test_history_is_not_counted_twice_where_the_original_has_an_older_copy(home):
    original = session(1)
    original.save(home / "logs" / "laptop")
    work(fork_of(work(original), id_of(2))).save(home / "logs")
    work(work(original)).save(home / "logs")
    assert len(replay(home / "logs").of("model")) == sum(calls(History("logs")).values()) == 10


def test_what_is_kept_survives_damage_to_any_one_page(home):
    for number in range(60):
        session(number, "Go", f"touch file{number}").save(projects(home))
    history = History(on_problem=print)
    history.usage()
    shutil.rmtree(projects(home))
    answers = history.usage("session"), history.blame("/")
    whole = index_of(home).read_bytes()
    with closing(sqlite3.connect(index_of(home))) as db:
        tops = [(page - 1) * PAGE for (page,) in db.execute("SELECT rootpage FROM sqlite_master")]
    damages = [(at, bytes(PAGE)) for at in range(0, len(whole), PAGE)]
    # A top page's type, its count of rows, and the page of its last rows.
    damages += [(at + byte, bytes([whole[at + byte] ^ 1])) for at in tops for byte in (0, 4, 11)]
    for at, damage in damages:
        index_of(home).write_bytes(whole[:at] + damage + whole[at + len(damage) :])
        assert (history.usage("session"), history.blame("/")) == answers, at
        for damaged in index_of(home).parent.glob("*.damaged*"):
            damaged.unlink()


@pytest.fixture
def released(home):
    """The index of version 1, with its answers."""
    index_of(home).parent.mkdir(parents=True)
    shutil.copyfile(RELEASED / "a57e4b9/history/history.db", index_of(home))
    return {path.stem: json.loads(path.read_text()) for path in RELEASED.glob("a57e4b9/history/*.json")}


def as_in(then, now, but=()):
    return [
        {key: old[key] if key in but else new[key] for key in old} for old, new in zip(then, now, strict=True)
    ]


def test_version_1_opens_whole(home, released):
    usage, sessions, blame = released["usage"], released["sessions"], released["blame"]
    assert as_in(usage, ask(home, "usage", "--by", "session")) == usage
    assert as_in(sessions, ask(home, "sessions"), but=("kept", "title")) == sessions
    assert as_in(blame, ask(home, "blame", "/home/dev/shop/shop/cart.py")) == blame
    (home / "prices.toml").write_text('["*"]\ninput = 0\noutput = 1000\n')
    assert ask(home, "usage", "--prices", home / "prices.toml")[0]["cost_usd"] == pytest.approx(3.198)


@pytest.mark.parametrize("lines", [None, 6])
def test_what_version_1_stored_is_merged_with_its_transcript(home, released, lines):
    shutil.copytree(RELEASED / "0.1.0/sessions-now", projects(home))
    for path in projects(home).glob("6*.jsonl"):
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:lines]))
    usage, sessions = released["usage"], released["sessions"]
    assert as_in(usage, ask(home, "usage", "--by", "session")) == usage
    assert as_in(sessions, ask(home, "sessions"), but=("kept", "title", "paths")) == sessions


def test_a_damaged_version_1_is_saved_too(home, released):
    index_of(home).write_bytes(bytes(PAGE) + index_of(home).read_bytes()[PAGE:])
    assert as_in(released["usage"], ask(home, "usage", "--by", "session")) == released["usage"]


def test_counting_first_gives_the_same_answer_and_describes_no_call(home, monkeypatch):
    main = session(1)
    delegate(main).save(projects(home))
    exits(main, 60, sonnet=(500, 900))
    main.save(projects(home))
    session(2, clock=START - timedelta(days=9)).save(projects(home))
    since = START - timedelta(days=1)
    whole = History(state_dir=home / "other").usage("subagent", since=since)
    index, start = Index(index_of(home).parent, Settings()), int(since.timestamp()) * 10**9
    with monkeypatch.context() as patch:
        patch.setattr(updating, "_READ_AT_ONCE_BYTES", 0)
        patch.setattr(summarizing, "_call", None)
        assert index.ask(lambda it: it.usage("subagent"), since=start, need=Need(start, True)) == whole
    assert index.is_unfinished and [row.id for row in index.covered] == [id_of(1)]
    index.finish([])
    shutil.rmtree(projects(home))
    assert len(History().blame("cart.py")) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_the_answer_comes_before_the_rest_and_ctrl_c_is_harmless(home):
    for number in range(60):
        log = session(number)
        for _ in range(20):
            work(log, output="x" * 10_000)
        log.save(projects(home))
    command = [sys.executable, "-m", "otelbridge", "usage", "--json"]
    with subprocess.Popen(command, env=environment(home), stdout=subprocess.PIPE) as first:
        (row,) = json.loads(first.stdout.read())
        os.kill(first.pid, signal.SIGINT)
    assert (row["model_calls"], first.returncode) == (60 * 42, 0)
    assert (dataclasses.asdict(History().usage()[0]), len(History().blame("cart.py"))) == (row, 60 * 21)


def test_what_run_observed_outlasts_its_files():
    def reading(*effects):
        summary = Summary("a", "claude-code", b"", b"", {}, [b"a"], [], [], [], start=1, end=9)
        return Parts(summary, [], [Call(b"id", "", "Bash", "make", [*effects], "tool", b"mark", False, 1, 9)])

    seen = Effect(5, "written", "/home/dev/shop/a.o", "observed")
    merge(reading(seen), again := reading(), has_only_grown=True)
    assert [call.effects for call in again.calls] == [[seen]]

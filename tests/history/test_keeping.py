"""The index is users' data: it outlives transcripts, obeys the settings, and survives faults."""

import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from random import Random

import pytest

from otelbridge import History, OtelbridgeError
from otelbridge.history import summarizing
from otelbridge.history.listing import state_of
from tests.claude import START, Transcript
from tests.contract.test_same_spans import delegate, fork_of
from tests.history.support import all_stored, ask, calls, id_of, index_of, projects, session, work
from tests.support import run
from tests.test_config import configure
from tests.watch.support import environment, wait_for

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and signals")


def test_counts_and_ledger_outlive_a_transcript_and_its_prompts_do_not(home):
    path = session(1, "A private wish").save(projects(home))
    before = History().usage(), [row.command for row in History().blame("cart.py")]
    assert b"A private wish" in all_stored(home)
    path.unlink()
    assert (History().usage(), [row.command for row in History().blame("cart.py")]) == before
    (row,) = History().sessions(search="cart.py")
    assert (row.kept, row.title, History().sessions(search="wish")) == (True, "", [])
    assert b"private wish" not in all_stored(home)
    assert calls(History(projects(home))) == {id_of(1): 2}
    assert "its transcript is gone" in run(home, "report", id_of(1)[:8]).stderr
    session(1, "A private wish").save(projects(home))
    assert [(row.kept, row.title) for row in History().sessions()] == [(False, "A private wish")]


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("gone", ["original", "fork"])
def test_a_fork_is_counted_once_whichever_is_deleted(home, seen, gone):
    logs = {"original": session(1)}
    logs["fork"] = work(fork_of(logs["original"], id_of(2)))
    logs[gone].save(projects(home))
    if seen:
        for log in logs.values():
            log.save(projects(home))
    calls()
    (projects(home) / f"{logs.pop(gone).session}.jsonl").unlink()
    (other,) = logs.values()
    for more in range(1, 4):
        work(other).save(projects(home))
        assert sum(calls().values()) == 4 + 2 * more


@pytest.mark.parametrize("noticed", [True, False])
def test_a_fork_of_a_compaction_that_comes_after_its_original_has_gone(home, noticed):
    original = session(1)
    original.user("What came before", isCompactSummary=True)
    fork = work(fork_of(work(original), id_of(2)))
    fork.records[:4] = [{"type": "mode"}] * 4  # new ids are made from the number of records
    path = original.save(projects(home))
    calls()
    path.unlink()
    if noticed:
        calls()
    for more in range(1, 3):
        work(fork).save(projects(home))
        assert calls() == {id_of(1): 4, id_of(2): 2 + 2 * more}


@pytest.mark.parametrize("first", ["main", "sub-agent"])
def test_a_session_whose_files_go_one_by_one_stays_whole(home, first):
    main = Transcript(id_of(1))
    paths = {"sub-agent": delegate(main).save(projects(home)), "main": main.save(projects(home))}
    assert calls() == {id_of(1): 4}
    paths.pop(first).unlink()
    assert calls() == {id_of(1): 4}
    if first == "sub-agent":
        for more in 6, 8:
            work(main).save(projects(home))
            assert calls() == {id_of(1): more}
    shutil.rmtree(projects(home).parent)
    assert calls() == {id_of(1): 4 if first == "main" else 8}


def test_new_rules_hold_for_what_is_kept(home):
    secret = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    session(1, f"Use {secret}", "touch salaries.csv", cwd="/home/dev/hr").save(projects(home))
    session(2, "Go", f"touch ACME-7.txt; export TOKEN={secret}").save(projects(home))
    calls()
    assert secret.encode() not in all_stored(home)
    shutil.rmtree(projects(home))
    configure(home, 'include = ["/elsewhere"]')
    assert calls() == {}
    configure(home, 'exclude = ["/home/dev/hr"]\nredact = ["ACME-7"]')
    assert [row.target for row in History().blame("/")] == ["/home/dev/shop/[REDACTED].txt"]
    assert not [word for word in (b"salaries", b"dev/hr", b"ACME-7") if word in all_stored(home)]


@pytest.mark.parametrize(
    ("arguments", "left"), [([id_of(1)[:8]], [2, 3]), (["--project", "hr"], [1]), (["--all"], [])]
)
def test_forget(home, arguments, left):
    for number, name in (1, "shop"), (2, "hr"), (3, "hr"):
        session(number, "Go", f"touch file{number}", cwd=f"/home/dev/{name}").save(projects(home))
    calls()
    assert "are still there" in run(home, "forget", *arguments).stderr
    assert len(calls()) == 3
    shutil.rmtree(projects(home))
    assert run(home, "forget", *arguments).stderr.startswith(f"Forgot {3 - len(left)} session")
    assert [number for number in (1, 2, 3) if f"file{number}".encode() in all_stored(home)] == left
    assert sorted(calls()) == list(map(id_of, left))


@pytest.mark.parametrize(("argument", "left"), [(id_of(1), [2, 3]), ("--all", [])])
def test_forget_deletes_what_run_observed(home, argument, left):
    observed = index_of(home).with_name("observations")
    for number in 1, 2:
        session(number).save(projects(home))
    calls()
    for number in 1, 2, 3:  # the last was never indexed
        (folder := observed / f"{id_of(number)}.observed").mkdir(parents=True)
        (folder / "1-1.jsonl").touch()
    assert run(home, "forget", argument).returncode == 0
    assert sorted(it.stem for it in observed.iterdir()) == sorted(map(id_of, left))


@pytest.mark.parametrize(("name", "left"), [("shop", 3), ("a/shop", 2), ("/home/dev", 1)])
def test_forget_does_not_guess_among_projects_of_one_name(home, name, left):
    for number, folder in enumerate(["/home/dev/a/shop", "/home/dev/b/shop", "/srv/hr"]):
        session(number, cwd=folder).save(projects(home))
    calls()
    shutil.rmtree(projects(home))
    done = run(home, "forget", "--project", name)
    assert (len(calls()), "name one: a/shop, b/shop" in done.stderr) == (left, left == 3)


def test_a_files_time_may_be_beyond_64_bits():
    zero_on_windows = -11_644_473_600 * 10**9
    states = {state_of(b"", {"a.jsonl": (zero_on_windows, size)}, []) for size in (1, 2)}
    assert len(states) == 2


@posix_only
def test_it_is_private(home):
    session(1).save(projects(home))
    calls()
    folder = index_of(home).parent
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())} == {0o700, 0o600}


def test_damage_anywhere_never_changes_an_answer(home):
    for number in range(6):
        session(number).save(projects(home))
    history = History(on_problem=(said := []).append)
    answers, random = (history.usage(), history.blame("cart.py"), history.sessions(search="cart")), Random(1)
    whole = index_of(home).read_bytes()
    used = [at for at in range(len(whole)) if whole[at]]
    for at in [0, *random.sample(used, 80)]:
        index_of(home).write_bytes(whole[:at] + random.randbytes(8) + whole[at + 8 :])
        assert (history.usage(), history.blame("cart.py"), history.sessions(search="cart")) == answers, at
    assert sum("was damaged" in line for line in said) > 20


def test_what_is_kept_survives_damage_to_another_session(home):
    paths = [session(number).save(projects(home)) for number in range(2)]
    before = calls()
    paths[0].unlink()
    calls()
    with closing(sqlite3.connect(index_of(home))) as db, db:
        db.execute("UPDATE charges SET value = x'0102030405' WHERE id = 2")
    History().usage(since=START + timedelta(seconds=3))
    assert calls() == before and index_of(home).with_suffix(".db.damaged").exists()


@pytest.mark.parametrize("damage", [lambda data: bytes(4096) + data[4096:], lambda data: data[:-5000]])
def test_what_is_kept_survives_a_lost_beginning_or_end(home, damage):
    for number in range(40):
        session(number).save(projects(home))
    before = calls()
    shutil.rmtree(projects(home))
    calls()
    index_of(home).write_bytes(damage(index_of(home).read_bytes()))
    after = calls()
    assert after.items() <= before.items() and len(after) >= 10


def test_a_later_versions_index_is_left_alone(home):
    session(1).save(projects(home))
    calls()
    with closing(sqlite3.connect(index_of(home))) as db:
        db.execute("PRAGMA user_version = 99")
    before, done = index_of(home).read_bytes(), run(home, "usage", "--json")
    assert json.loads(done.stdout)[0]["model_calls"] == 2 and "newer otelbridge" in done.stderr
    assert index_of(home).read_bytes() == before


def test_it_answers_where_nothing_can_be_written(home):
    session(1).save(projects(home))
    done = run(home, "usage", "--json", "--state-dir", os.path.join(__file__, "state"))  # noqa: PTH118
    assert json.loads(done.stdout)[0]["model_calls"] == 2 and "without keeping anything" in done.stderr


@posix_only
def test_on_a_full_disk_it_answers_from_all_that_it_had_kept(home):
    import resource

    path = session(1).save(projects(home))
    calls()
    path.unlink()
    session(2).save(projects(home))
    done = subprocess.run(
        [sys.executable, "-B", "-m", "otelbridge", "usage", "--json"],
        env=environment(home),
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert json.loads(done.stdout)[0]["model_calls"] == 4 and b"without keeping" in done.stderr
    assert len(calls()) == 2


def test_an_interrupt_keeps_what_was_done(home, monkeypatch):
    for number in range(5):
        session(number).save(projects(home))
    read, summarize = [], summarizing.Summarizer.__call__

    def interrupted(self, session):
        read.append(session.id)
        if len(read) == 4:
            raise KeyboardInterrupt
        return summarize(self, session)

    monkeypatch.setattr(summarizing.Summarizer, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        calls()
    assert (len(calls()), len(read)) == (5, 6)


@posix_only
def test_several_commands_at_once_and_a_kill(home):
    for number in range(150):
        session(number).save(projects(home))
    command = [sys.executable, "-m", "otelbridge", "usage", "--json"]
    victim = subprocess.Popen(command, env=environment(home), stdout=subprocess.DEVNULL)
    wait_for(index_of(home).exists)
    others = [subprocess.Popen(command, env=environment(home), stdout=subprocess.PIPE) for _ in range(3)]
    victim.send_signal(signal.SIGKILL)
    victim.wait()
    assert [json.loads(it.communicate()[0])[0]["model_calls"] for it in others] == [300] * 3
    assert len(ask(home, "sessions")) == 150


def test_a_path_that_holds_nothing_raises(home):
    for name in "no/such/folder", home, __file__:
        with pytest.raises(OtelbridgeError, match=r"no such file|no transcripts|not a session"):
            History(name).usage()

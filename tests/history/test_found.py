"""When a question finds nothing, there is nothing."""

import dataclasses
import json
import os
import sys
from datetime import timedelta

import pytest

from otelbridge import History
from tests.claude import START, Transcript, usage
from tests.contract.test_same_spans import delegate
from tests.history.support import all_stored, ask, git, id_of, projects, session, work
from tests.support import run, write_lines
from tests.test_config import configure


def blamed(target, said=None):
    rows = History(on_problem=(said if said is not None else []).append).blame(target)
    return [(int(row.session_id[:8]), row.action) for row in rows]


@pytest.mark.parametrize(
    ("command", "target", "found"),
    [
        ("rm -rf src", "/home/dev/shop/src/deep/cart.py", ["deleted"]),
        ("rm -rf src", "src/cart.py", ["deleted"]),
        ("rm -rf src", "/home/dev/shop/src2/cart.py", []),
        ("mv src lib", "/home/dev/shop/src/cart.py", ["deleted"]),
        ("mv src lib", "/home/dev/shop/lib/cart.py", ["written"]),
        ("git mv src lib", "lib/cart.py", ["written"]),
        ("mkdir src; ls src", "/home/dev/shop/src/cart.py", []),
    ],
)
def test_a_file_goes_with_its_folder(home, command, target, found):
    session(1, "Go", command).save(projects(home))
    assert [action for _, action in blamed(target)] == found


@pytest.mark.parametrize(
    ("cwd", "target"),
    [
        ("/mnt/d/Work/shop", "/mnt/d/work/SHOP/cart.py"),
        ("/mnt/d/Work/shop", "D:\\work\\shop\\Cart.py"),
        ("/Users/ana/Shop", "/Users/ana/shop/CART.py"),
        ("/Users/ana/Shop", "Shop/Cart.py"),
        ("C:\\Work\\shop", "\\\\?\\c:\\work\\shop\\cart.py"),
    ],
)
def test_a_path_is_found_in_any_spelling(home, cwd, target):
    session(1, cwd=cwd).save(projects(home))
    assert blamed(target) == [(1, "written")]


def test_one_folder_in_two_spellings_is_one_project(home):
    for number, cwd in enumerate(
        ["/mnt/d/Work/shop", "/mnt/d/work/shop", "D:\\work\\shop", "/srv/A", "/srv/a"]
    ):
        session(number, cwd=cwd).save(projects(home))
    assert sorted(row.sessions for row in History().usage("project")) == [1, 1, 3]


@pytest.fixture
def shop(home, monkeypatch):
    """Sessions 1 and 2 each add a line and commit it quietly, and session 3 adds one. A person adds none."""
    git("init", shop := home / "shop")
    monkeypatch.chdir(shop)
    (shop / "src").mkdir()
    for number in 1, 2, 3:
        log = Transcript(id_of(number), cwd=str(shop), clock=START + timedelta(hours=number))
        log.user("Add a line")
        log.use("edit", "Edit", {"file_path": str(shop / "src" / "cart.py")})
        with (shop / "src" / "cart.py").open("a") as file:
            print(f"line = {number}", file=file)
        if number < 3:
            log.use("commit", "Bash", {"command": "git add -A && git commit -q -m Add"}, "")
            git("add", "-A")
            git("commit", "-m", "Add", at=log.clock)
        log.save(projects(home))
    return shop


def test_commits_are_found_through_git(shop, home, monkeypatch):
    first = git("rev-parse", "HEAD~1")
    assert (blamed("HEAD"), blamed("HEAD~1"), blamed(first[:9])) == ([(2, "commit")], *[[(1, "commit")]] * 2)
    git("commit", "--allow-empty", "-m", "By hand", at=START + timedelta(hours=9))
    assert blamed("HEAD", said := []) == [] and "No session is known to have made commit" in said[0]
    monkeypatch.chdir(home)
    assert [(row.evidence, row.target) for row in History().blame(first[:7])] == [("inferred", first)]
    assert blamed("HEAD", said := []) == [] and "Ask in a checkout" in said[0]


def test_a_line_is_traced_or_else_its_file_is(shop):
    assert [blamed(f"src/cart.py:{line}") for line in (1, 2, 3)] == [
        [(1, "written"), (1, "commit")],
        [(2, "written"), (2, "commit")],
        [(3, "written")],
    ]
    for target in "src/cart.py:99", "cart.py:2":
        assert blamed(target, said := []) == [(1, "written"), (2, "written"), (3, "written")]
        assert "This is for the whole file" in said[0]


def test_a_file_is_found_after_a_person_has_moved_its_folder_or_its_checkout(shop, home, monkeypatch):
    assert len(blamed("src/cart.py")) == 3
    git("mv", "src", "lib")
    git("commit", "-m", "Move", at=START + timedelta(days=1))
    assert len(blamed("lib/cart.py")) == 3 and blamed("lib/cart.py:1")[0] == (1, "written")
    monkeypatch.chdir(home)
    (home / "old").mkdir()
    shop.rename(home / "old" / "shop")
    assert len(blamed("old/shop/lib/cart.py")) == 3


def test_errors_fingerprints_and_replies_are_searched(home):
    secret = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    log = work(
        session(1), "Test", "pytest", output="Exit code 1\nImportError: no module named vat", error=True
    )
    log.use(
        "edit",
        "Edit",
        {"file_path": "a.py"},
        "<tool_use_error>File has not been read yet.</tool_use_error>",
        error=True,
    )
    log.say(f"The culprit was a stale lockfile, and {secret}.")
    path = log.save(projects(home))
    spans = run(home, "replay", path, "-o", "-").stdout
    fingerprint = spans.partition('"otelbridge.error.fingerprint"')[2].split('"')[5]

    def found():
        texts = "ImportError", fingerprint, '"not been read"', "lockfile", secret
        return [bool(History().sessions(search=text)) for text in texts]

    assert len(fingerprint) > 7 and found() == [True, True, True, True, False]
    path.unlink()
    assert found() == [True, True, False, False, False] and b"lockfile" not in all_stored(home)


def test_an_agent_does_not_find_its_own_search(home):
    session(1, "Fix the rounding").save(projects(home))
    session(2, "Look it up", 'cd x && otelbridge sessions --search "rounding" --json').save(projects(home))
    assert [row.id for row in History().sessions(search="rounding")] == [id_of(1)]


def test_an_empty_window_says_that_there_are_other_sessions(home):
    session(1).save(projects(home))
    assert (
        "leaves out 1 older session; the latest ended on 2026-03-"
        in run(home, "usage", "--since", "2026-04-01").stderr
    )
    assert "leaves out 1 newer session" in run(home, "blame", "cart.py", "--until", "2026-01-01").stderr


def test_a_title_that_codex_gives_later_is_noticed(home):
    meta = {
        "id": id_of(1),
        "timestamp": "2026-03-09T10:00:00Z",
        "cwd": "/home/dev/shop",
        "cli_version": "0.99.0",
    }
    said = {"type": "user_message", "message": "Fix the cart"}
    records = [
        {"timestamp": meta["timestamp"], "type": kind, "payload": it}
        for kind, it in (("session_meta", meta), ("event_msg", said))
    ]
    write_lines(home / f".codex/sessions/2026/03/09/rollout-2026-03-09T10-00-00-{id_of(1)}.jsonl", records)
    assert [(row.title, row.resume) for row in History().sessions()] == [
        ("Fix the cart", f"codex resume {id_of(1)}")
    ]
    for name in "Rounding", "VAT":
        write_lines(home / ".codex/session_index.jsonl", [{"id": id_of(1), "thread_name": name}])
        assert History().sessions()[0].title == name


def test_a_cursor_session_has_its_project_and_outlasts_anothers_exclusion(home):
    project = home / ".cursor/projects/home-dev-shop"
    records = [
        {"role": role, "message": {"content": [{"type": "text", "text": "Hello"}]}}
        for role in ("user", "assistant")
    ]
    path = write_lines(project / f"agent-transcripts/{id_of(1)}/{id_of(1)}.jsonl", records)
    assert [row.project for row in History().sessions()] == [""]
    (project / ".workspace-trusted").write_text(json.dumps({"workspacePath": "/home/dev/shop"}))
    configure(home, 'exclude = ["/home/dev/hr"]')
    assert [row.project for row in History().sessions()] == ["shop"]
    path.unlink()
    assert [row.project for row in History().sessions()] == ["shop"]


def test_sessions_that_open_with_one_slash_command_are_told_apart(home):
    for number, wish in enumerate(["Look at the rounding", "Look at the coupons"]):
        work(session(number, "<command-name>/review</command-name>"), wish).save(projects(home))
    assert {row.title for row in History().sessions()} == {
        "/review: Look at the rounding",
        "/review: Look at the coupons",
    }


def test_a_session_says_where_it_ran_with_what_how_it_ended_and_how_to_go_on(home):
    main = session(1)
    delegate(main, model="claude-haiku-4-5").save(projects(home))
    path = main.save(projects(home))
    (row,) = map(dataclasses.asdict, History().sessions())
    assert [row[key] for key in ("folder", "models", "outcome", "resume")] == [
        "/home/dev/shop",
        ["claude-sonnet-4-5", "claude-haiku-4-5"],
        "completed",
        f"claude --resume {id_of(1)}",
    ]
    assert f"in /home/dev/shop: claude --resume {id_of(1)}" in run(home, "sessions").stderr
    path.unlink()
    assert History().sessions()[0].resume is None


def test_usage_by_subagent_and_by_skill(home):
    main = session(1)
    main.user("Review it")
    main.use("skill", "Skill", {"skill": "review"})
    main.say()
    delegate(main).save(projects(home))
    main.save(projects(home))
    assert {row.key: row.model_calls for row in History().usage("subagent")} == {"": 6, "Explore": 2}
    assert {row.key: row.model_calls for row in History().usage("skill")} == {"": 7, "review": 1}


def test_a_likely_cost_stands_beside_one_that_is_made_of_placeholders(home):
    log = session(1)
    log.user("Write it all out")
    log.say("word " * 2000, stop=None, tokens=usage(10, 1))
    path = log.save(projects(home))
    (day,), (row,) = History().usage(), History().sessions()
    assert day.is_lower_bound and row.likely_cost_usd == day.likely_cost_usd > 5 * day.cost_usd
    assert f'{{"doubleValue":{day.likely_cost_usd}}}' in run(home, "replay", path, "-o", "-").stdout
    done = run(home, "usage")
    assert "~$" in done.stdout and "Likely is an estimate" in done.stderr


def test_further_folders_come_from_the_configuration_file(home):
    session(1).save(projects(home))
    session(2, clock=START + timedelta(days=1)).save(home / "laptop")
    configure(home, 'transcript_folders = ["~/laptop", "~/unmounted"]')
    assert len(ask(home, "sessions")) == 2 and "unmounted: no such folder" in run(home, "usage").stderr
    assert id_of(2) in run(home, "report", "--last").stdout


def test_report_takes_a_project_and_an_end(home):
    for number, name in enumerate(["shop", "hr", "shop", "hr"]):
        session(number, cwd=f"/home/dev/{name}", clock=START + timedelta(days=2 * number)).save(
            projects(home)
        )

    def reported(*flags):
        return sorted(int(it["id"][:8]) for it in ask(home, "report", *flags)["sessions"])

    assert reported("--project", "shop") == [0, 2]
    assert reported(projects(home), "--until", "2026-03-12") == [0, 1]
    assert reported("--last", "--project", "hr", "--until", "2026-03-14") == [1]


@pytest.mark.parametrize("modified", [0, 315_532_800, 1_700_000_000])
def test_the_last_session_is_found_whatever_time_an_archive_gave_its_file(home, modified):
    if sys.platform == "win32" and modified > 10**9:
        pytest.skip("it goes by a file's time of creation, which Wine does not keep")
    session(1).save(projects(home))
    path = session(2, "Go", "git push --force origin main", clock=START + timedelta(days=1)).save(
        projects(home)
    )
    os.utime(path, (modified, modified))
    assert run(home, "check", "--last").returncode == 3
    assert run(home, "check", "--since", "2026-03-10").returncode == 3

import csv
import io
from datetime import UTC, datetime, timedelta

import pytest

from otelbridge import History
from tests.claude import START, Transcript
from tests.history.support import ask, git, id_of, projects, session, work
from tests.support import run


def test_days_are_local_and_a_session_is_split_at_midnight_and_at_since(tmp_path):
    log = session(1, clock=datetime(2026, 3, 8, 18, 10, tzinfo=UTC))
    log.clock += timedelta(minutes=10)
    work(work(log)).save(projects(tmp_path))

    def usage(zone, *flags):
        return {row["key"]: row["model_calls"] for row in ask(tmp_path, "usage", *flags, env={"TZ": zone})}

    assert usage("UTC") == {"2026-03-08": 6}
    assert usage("NPT-5:45") == {"2026-03-08": 2, "2026-03-09": 4}
    assert usage("NPT-5:45", "--by", "week") == {"2026-03-02": 2, "2026-03-09": 4}
    assert usage("NPT-5:45", "--by", "month", "--since", "2026-03-09") == {"2026-03": 4}
    assert usage("NPT-5:45", "--by", "agent", "--until", "2026-03-08") == {"claude-code": 2}
    assert usage("UTC", "--since", "2026-03-08T18:10:03Z", "--until", "2026-03-08T18:20:07Z") == {
        "2026-03-08": 2
    }


def test_usage_follows_a_change_of_branch(home):
    log = work(work(session(1)))
    for record in log.records[4:]:
        record["gitBranch"] = "fix-cart"
    log.save(projects(home))
    assert [(row.key, row.model_calls) for row in History().usage("branch")] == [("fix-cart", 4), ("main", 2)]


def test_an_unknown_price_is_no_cost_and_makes_a_sum_a_lower_bound(home):
    session(1, model="home-made").save(projects(home))
    assert History().usage()[0].cost_usd is None
    session(2).save(projects(home))
    (day,) = History().usage()
    assert day.is_lower_bound and day.cost_usd == History().usage("model")[0].cost_usd > 0


@pytest.fixture
def checkouts(home):
    """A repository, a worktree and a clone of it, and another repository of the same name."""
    shop, worktree, clone, other = (home / it for it in ("a/shop", "trees/fix", "b/shop-2", "c/shop"))
    remotes = {
        shop: "git@example.com:team/shop.git",
        clone: "https://example.com/team/shop",
        other: "https://example.com/rival/shop.git",
    }
    for folder, remote in remotes.items():
        git("init", folder)
        git("-C", folder, "remote", "add", "origin", remote)
    git("-C", shop, "commit", "--allow-empty", "-m", "Begin")
    git("-C", shop, "worktree", "add", worktree)
    (shop / "src").mkdir()
    folders = shop / "src", worktree, clone, shop / ".claude/worktrees/gone", other
    for number, folder in enumerate(folders):
        command = "touch cart.py" if folder.name == "src" else "touch src/cart.py"
        session(number, "Go", command, cwd=str(folder)).save(projects(home))
    return shop, worktree


def test_worktrees_and_clones_are_one_project(checkouts):
    history = History()
    assert [(row.key, row.sessions) for row in history.usage("project")] == [
        ("team/shop", 4),
        ("rival/shop", 1),
    ]
    for name in "team/shop", "git@example.com:team/shop.git", "trees/fix", str(checkouts[0] / "src"):
        assert len(history.sessions(project=name)) == 4, name
    assert (len(history.sessions(project="Shop")), history.sessions(project="hop")) == (5, [])


def test_a_relative_path_is_found_in_every_checkout_of_its_project(checkouts, monkeypatch, home):
    def blamed(folder, target):
        monkeypatch.chdir(folder)
        return [int(row.session_id[:8]) for row in History().blame(target)]

    shop, worktree = checkouts
    for folder, target in (shop, "src/cart.py"), (shop / "src", "cart.py"), (worktree, "src/"), (shop, "."):
        assert blamed(folder, target) == [0, 1, 2, 3], target
    assert blamed(home, "src/cart.py") == blamed(shop, "cart.py") == [0, 1, 2, 3, 4]
    assert blamed(home, "art.py") == []


@pytest.mark.parametrize(
    ("target", "found"),
    [
        ("api.example.com", ["connection"]),
        ("example.com", ["connection"]),
        ("https://API.example.com:443/v1", ["connection"]),
        ("api.example.com:80", []),
        ("ample.com", []),
        ("8123", ["port"]),
        ("8123/tcp", ["port"]),
        ("812", []),
        ("1a2b3c4", ["commit"]),
        ("1a2b3c4d5e6f", ["commit"]),
        ("#142", ["pull_request"]),
        ("https://git.example/team/shop/pull/142", ["pull_request"]),
        ("https://git.example/team/other/pull/142", []),
        ("https://api.example.com/team/shop/pull/7", []),
        ("https://git.example/team/shop/pull/142#discussion_r1", ["pull_request"]),
        ("14", []),
        ("/home/dev/shop/build/a.o", ["deleted"]),
        ("/home/dev/shop/build/deep/a.o", ["deleted"]),
        ("/home/dev/shop/a.md", ["deleted"]),
        ("/home/dev/shop/a.mdx", []),
        ("/home/dev/shop/docs/a.md", []),
        ("/home/dev/shop/a.pyc", ["deleted"]),
        ("/home/dev/shop/src/a.pyc", ["deleted"]),
        ("/home/dev/shop/caf\u00e9.txt", ["read"]),
    ],
)
def test_targets(home, target, found):
    log = session(1, "Go", "curl https://api.example.com/v1; python -m http.server 8123; rm -rf build/*")
    work(log, "Go", "rm *.md; find . -name '*.pyc' -delete")
    work(log, "Go", "git commit -m x", output="[main 1a2b3c4] x")
    work(log, "Go", "gh pr create --fill", output="https://git.example/team/shop/pull/142")
    work(log, "Go", "cat cafe\u0301.txt").save(projects(home))
    assert [row.action for row in History().blame(target)] == found


@pytest.mark.parametrize("pattern", ["a?.log", "a[0-9].log"])
def test_a_pattern_with_no_star_is_blamed(home, pattern):
    session(1, "Go", f"rm {pattern}").save(projects(home))
    assert [row.action for row in History().blame("/home/dev/shop/a1.log")] == ["deleted"]


def test_a_cut_title_finds_its_session(home):
    session(1, "Round the cart " * 20).save(projects(home))
    (row,) = History().sessions()
    assert row.title.endswith("…")
    assert [it.id for it in History().sessions(search=row.title)] == [row.id]


def test_search_and_sort(home):
    session(1, "Fix the CART's rounding", "pytest tests/test_cart.py").save(projects(home))
    work(work(session(2, "修复购物车", "rm legacy.py"), "Then round up"), error=True).save(projects(home))
    late = session(3, "Tidy", clock=START + timedelta(days=1))
    late.records.append({"type": "custom-title", "customTitle": "Spring cleaning", "sessionId": id_of(3)})
    late.save(projects(home))

    def found(**how):
        return [int(row.id[:8]) for row in History().sessions(**how)]

    assert [row.title for row in History().sessions()] == [
        "Spring cleaning",
        "修复购物车",
        "Fix the CART's rounding",
    ]
    assert [found(sort=it)[0] for it in ("cost", "time", "failures")] == [2, 2, 2]
    searches = {
        "cart's": [1],
        "round legacy": [2],
        '"round up"': [2],
        '"up round"': [],
        "购物": [2],
        "spring": [3],
    }
    assert {text: found(search=text) for text in searches} == searches
    assert found(search="shop/legacy.py") == [2] and found(search='(* OR "') == []
    assert History().sessions(search="pytest")[0].match == "pytest tests/test_cart.py"


def test_a_plan_is_titled_by_its_heading_until_its_transcript_goes(home):
    prompt = "Implement the following plan:\n\n# Plan: Round the cart\n\n## Context\nIt is a cent out."
    path = session(1, prompt).save(projects(home))
    assert History().sessions()[0].title == "Round the cart"
    path.unlink()
    assert History().sessions()[0].title == ""
    for command in ["sessions"], ["usage", "--by", "session"]:
        done = run(home, *command)
        assert "00000001*" in done.stdout and "(on main)" in done.stdout and "* Kept" in done.stderr


def test_a_session_that_is_resumed_after_weeks_lasts_days(home):
    log = session(1)
    log.user("Go on", after=20 * 86_400)
    log.save(projects(home))
    assert " 20d00h " in run(home, "sessions").stdout


def test_a_narrow_table_shows_the_word_that_was_found(home):
    session(1, "Look at the cart, and at all else that there is in the shop, for rounding").save(
        projects(home)
    )
    assert "rounding" in run(home, "sessions", "--search", "rounding", env={"COLUMNS": "80"}).stdout


def test_the_start_of_an_id_names_a_session(tmp_path):
    for number in 0x1A, 0x1B:
        session(number).save(projects(tmp_path))
    session(0x2A).save(tmp_path / "elsewhere")
    assert id_of(0x1A) in run(tmp_path, "report", "0000001a").stdout
    assert id_of(0x1B) in run(tmp_path, "replay", "0000001b", "-o", "-").stdout
    assert [row["id"] for row in ask(tmp_path, "sessions", "0000001b")] == [id_of(0x1B)]
    for start, words in ("0000001", "2 sessions begin so"), ("0000002a", "no session's id begins so"):
        done = run(tmp_path, "report", start)
        assert done.returncode == 1 and words in done.stderr
    ask(tmp_path, "usage", tmp_path / "elsewhere")
    assert run(tmp_path, "report", "0000002a").returncode == 0


def test_users_text_stays_text(tmp_path):
    log = Transcript(id_of(1), cwd="/home/dev/@shop")
    work(log, '=HYPERLINK("x");+1\x1b[2J \ud83d', "touch ./-a").save(projects(tmp_path))
    (row,) = csv.DictReader(io.StringIO(run(tmp_path, "sessions", "--csv").stdout))
    assert (row["title"], row["project"]) == ("'=HYPERLINK(\"x\");'+1\\x1b[2J \ufffd", "'@shop")
    assert (float(row["cost_usd"]), row["start"]) == (
        ask(tmp_path, "sessions")[0]["cost_usd"],
        "2026-03-09T10:00:01Z",
    )
    assert "\x1b" not in run(tmp_path, "sessions").stdout


@pytest.mark.parametrize("command", [["sessions"], ["usage", "--by", "session"], ["blame", "cart.py"]])
@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_tables_fit_the_terminal(tmp_path, command, encoding):
    session(1, "Fix the cart " * 20, "touch cart.py " + "x" * 200).save(projects(tmp_path))
    lines = run(tmp_path, *command, env={"COLUMNS": "72", "PYTHONIOENCODING": encoding}).stdout.splitlines()
    assert "00000001" in lines[1] and max(map(len, lines)) <= 72


def test_with_no_history_it_says_what_to_try(tmp_path):
    done = run(tmp_path, "usage")
    assert (done.returncode, done.stdout) == (0, "") and "--sample" in done.stderr
    assert ask(tmp_path, "usage") == [] and "█" in run(tmp_path, "usage", "--sample").stdout

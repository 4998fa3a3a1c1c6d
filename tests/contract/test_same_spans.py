"""Every format and every rule of a session gives the same spans in replay, watch, hooks and serve."""

import shutil
import sys
import unicodedata

import pytest

from otelbridge.formats import format_named
from tests.claude import START, Transcript
from tests.contract.drivers import DAY, LIVE, driver
from tests.support import FIXTURES, SAMPLE
from tests.watch.support import attributes, check_whole, damage_waiting_batches, of_kind, replayed

OTHER, THIRD = "7c1d52be-93f4-4a07-8d1e-2b7a40c5e913", "8d1d52be-93f4-4a07-8d1e-2b7a40c5e913"
every_driver = pytest.mark.parametrize("way", ["replay", *LIVE], indirect=True)
live_drivers = pytest.mark.parametrize("way", LIVE, indirect=True)


@pytest.fixture
def way(request, tmp_path):
    with driver(request.param, tmp_path / "home") as running:
        running.name = request.param
        yield running


def turn(log, name):
    log.user(f"Do {name}")
    log.use(f"call_{name}", "Bash", {"command": f"touch {name}.txt"})
    log.say()
    return log


def fork_of(original, session=OTHER):
    fork = Transcript(session, clock=original.clock, cwd=original.cwd)
    fork.records = [record | {"sessionId": session} for record in original.records]
    return fork


def delegate(main, agent="a1", relay=False, **settings):
    main.user("Look around")
    main.call(f"task_{agent}", "Task", {"subagent_type": "Explore", "prompt": "Find it"})
    child = main.child(agent, **settings)
    child.user("Find it")
    child.use("grep", "Grep", {"pattern": "x"})
    for record in child.records if relay else ():
        inner = {key: record[key] for key in ("type", "message", "uuid", "timestamp")}
        data = {"type": "agent_progress", "agentId": agent, "message": inner}
        main.add("progress", data=data, parentToolUseID=f"task_{agent}")
    child.say("Here")
    main.result(f"task_{agent}", outcome={"agentId": agent, "status": "completed"}, after=10)
    main.say()
    return child


def travels_as_lines(session):
    kind = format_named(session.format)
    plain = all(it.path.suffix == ".jsonl" and not it.header.references for it in session.transcripts)
    return plain and not kind.database


@every_driver
@pytest.mark.parametrize("case", [SAMPLE, *sorted(FIXTURES.iterdir())], ids=lambda path: path.name)
def test_every_format(way, case):
    shutil.copytree(case, way.folder, dirs_exist_ok=True)
    sessions = [it for it in way.sessions if way.name != "serve" or travels_as_lines(it)]
    spans = way.finish()
    if sessions:
        check_whole(spans, *(it.path for session in sessions for it in session.transcripts), lenient=True)
    else:
        assert spans == []


@live_drivers
@pytest.mark.parametrize(
    "harm",
    [
        lambda span: span.ClearField("events"),
        lambda span: span.links.add(),
        lambda span: span.ClearField("status"),
        lambda span: span.attributes.pop(),
        lambda span: setattr(span, "end_time_unix_nano", span.start_time_unix_nano + 1000),
    ],
    ids=["events", "links", "status", "attributes", "duration"],
)
def test_the_comparison_sees_every_part_of_a_span(way, harm):
    shutil.copytree(SAMPLE, way.folder, dirs_exist_ok=True)
    spans = way.finish()
    check_whole(spans, way.folder)
    for span in of_kind(spans, "tool"):
        harm(span)
    for wrong in spans, []:
        with pytest.raises(AssertionError):
            check_whole(wrong, way.folder)


@every_driver
@pytest.mark.parametrize("has_file", [True, False])
@pytest.mark.parametrize("line_by_line", [True, False])
def test_a_sub_agent_that_progress_records_tell_of(way, has_file, line_by_line):
    main = Transcript()
    child = delegate(main, relay=True)
    records = main.records
    for count in range(1 if line_by_line else len(records), len(records) + 1):
        main.records = records[:count]
        main.save(way.folder)
        if has_file and count >= 4:  # after its first progress record
            child.save(way.folder)
        way.changed()
    spans = way.finish()
    check_whole(spans, way.folder)
    assert len(spans) == 8 + has_file


def exits(log, given):
    used = {"inputTokens": given, "outputTokens": 0, "costUSD": given * 3e-6}
    state = {"startTime": START.timestamp() * 1000, "modelUsage": {log.model: used}}
    log.records.append({"type": "cost-state", "sessionId": log.session, **state})


@every_driver
def test_overhead_over_a_resume_and_a_fork(way):
    main = Transcript()
    child = delegate(main)
    exits(main, 1040)
    child.save(way.folder)
    main.save(way.folder)
    way.changed()
    fork = turn(fork_of(main), "two")
    del fork.records[len(main.records) - 1]  # a fork copies only messages
    for copy in fork.records[: len(main.records) - 1]:
        copy["requestSessionId"] = main.session
    exits(fork, 1067)
    main.clock = fork.clock
    exits(turn(main, "three"), 1360)
    for log in fork, main:
        log.save(way.folder)
        way.changed()
    spans = way.finish()
    check_whole(spans, way.folder)
    overhead = [attributes(span)["gen_ai.usage.input_tokens"] for span in of_kind(spans, "overhead")]
    assert sorted(overhead) == [7, 300, 1000]


@live_drivers
@pytest.mark.parametrize("restart", [True, False])
def test_a_total_that_comes_long_after_the_root_has_closed(way, restart):
    main = Transcript()
    child = delegate(main)
    child.say("One more thing", after=60)
    for log in child, main:
        log.save(way.folder)
    way.changed()
    way.wait(DAY)
    if restart:
        way.restart()
    exits(main, 1050)
    main.save(way.folder)
    way.changed()
    spans = way.finish()
    (overhead,) = of_kind(spans, "overhead")
    assert attributes(overhead)["gen_ai.usage.input_tokens"] == 1000
    roots = {root.span_id: attributes(root) for root in of_kind(spans, "session")}
    assert overhead.parent_span_id in roots
    assert sum(root["otelbridge.total.input_tokens"] for root in roots.values()) == 1050


@every_driver
def test_a_fork_that_copied_only_what_followed_a_compaction(way):
    original = turn(Transcript(), "one")
    before = len(original.records)
    original.user("This session is being continued from a previous conversation.", isCompactSummary=True)
    turn(original, "two")
    fork = turn(fork_of(original), "three")
    del fork.records[:before]
    for log in original, fork:
        log.save(way.folder)
        way.changed()
    spans = way.finish()
    check_whole(spans, way.folder)
    assert len(of_kind(spans, "tool")) == 3


@every_driver
def test_forks_of_forks_count_history_once(way):
    original = turn(Transcript(), "one")
    fork = turn(fork_of(original), "two")
    for log in original, fork, turn(fork_of(fork, THIRD), "three"):
        log.save(way.folder)
        way.changed()
    spans = way.finish()
    check_whole(spans, way.folder)
    assert len(of_kind(spans, "tool")) == 3


@live_drivers
@pytest.mark.parametrize("forked", ["before", "after"])
def test_a_fork_goes_on_after_its_original_was_deleted(way, tmp_path, forked):
    original = turn(turn(Transcript(), "one"), "two")
    fork = turn(fork_of(original), "three")
    path = original.save(way.folder)
    way.changed()
    if forked == "before":
        fork.save(way.folder)
    way.finish()
    path.unlink()
    for name in "four", "five":
        way.wait(30 * DAY)
        way.restart()
        turn(fork, name).save(way.folder)
        spans = way.finish()
    at_rest = replayed(original.save(tmp_path), fork.save(tmp_path))
    assert sorted(it.span_id for it in of_kind(spans, "turn", "model", "tool")) == sorted(
        it.span_id for it in of_kind(at_rest, "turn", "model", "tool")
    )
    assert (
        sum(attributes(root)["otelbridge.total.output_tokens"] for root in of_kind(spans, "session")) == 500
    )


@live_drivers
@pytest.mark.parametrize("restart", [True, False])
def test_a_batch_that_is_damaged_on_disk_is_made_again(way, restart):
    main = turn(Transcript(), "one")
    main.save(way.folder)
    way.finish()
    delegate(main).save(way.folder)
    main.save(way.folder)
    way.changed(deliver=False)
    damage_waiting_batches(way.state)
    if restart:
        way.restart()
    way.changed()
    check_whole(way.finish(), way.folder)


@every_driver
@pytest.mark.parametrize(
    ("main_folder", "child_folder"),
    [
        ("/home/dev/café/pay", "/tmp"),
        (unicodedata.normalize("NFD", "/home/dev/CAFÉ"), "/tmp"),
        ("/home/dev/shop", "/home/dev/café"),
    ],
)
def test_an_excluded_folder_keeps_the_whole_session_back(way, main_folder, child_folder):
    way.restart('exclude = ["/home/dev/caf\\u00e9"]')
    main = Transcript(cwd=main_folder)
    delegate(main, cwd=child_folder).save(way.folder)
    main.save(way.folder)
    allowed = turn(Transcript(OTHER), "one").save(way.folder)
    check_whole(way.finish(), allowed)


@live_drivers
@pytest.mark.parametrize("cause", ["a new rule", "a new sub-agent"])
def test_nothing_more_is_sent_of_a_session_that_has_become_excluded(way, cause):
    way.restart('exclude = ["/home/dev/hr"]')
    main = turn(Transcript(), "one")
    main.save(way.folder)
    way.changed()
    if cause == "a new rule":
        way.restart('exclude = ["/home/dev/shop"]')
    else:
        delegate(main, cwd="/home/dev/hr").save(way.folder)
    turn(main, "two").save(way.folder)
    assert sorted(attributes(it)["otelbridge.kind"] for it in way.finish()) == [
        "model",
        "model",
        "tool",
        "turn",
    ]


@every_driver
@pytest.mark.parametrize(
    ("tool", "arguments", "is_sent"),
    [
        ("Bash", {"command": "cd hr && ls"}, False),
        ("Bash", {"command": "git -C hr log"}, False),
        ("Bash", {"command": "cd shop; cat '../hr/pay list.csv'"}, False),
        ("Bash", {"command": "python ~/hr/raise.py"}, False),
        ("Read", {"file_path": "/home/dev/hr/pay.csv"}, False),
        ("its folder changes", {}, False),
        ("Bash", {"command": "grep hr shop/hr/a.py hr2/b.py"}, True),
    ],
)
def test_a_session_that_begins_above_an_excluded_project_and_works_inside(way, tool, arguments, is_sent):
    way.restart('exclude = ["/home/dev/hr"]')
    main = turn(Transcript(cwd="/home/dev"), "one")
    main.save(way.folder)
    way.changed(deliver=False)
    main.user("Go on")
    main.cwd = main.cwd if arguments else "/home/dev/hr"
    main.use("inside", tool, arguments)
    turn(main, "two").save(way.folder)
    way.changed(deliver=False)
    assert len(way.finish()) == (12 if is_sent else 0)


@live_drivers
@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_rule_that_comes_while_spans_wait(way, is_deleted):
    path = turn(Transcript(cwd="/home/dev/hr"), "one").save(way.folder)
    inside = turn(Transcript(THIRD, cwd="/home/dev"), "hr/two").save(way.folder)
    allowed = turn(Transcript(OTHER), "three").save(way.folder)
    way.changed(deliver=False)
    if is_deleted:
        path.unlink()
    way.restart('exclude = ["/home/dev/hr"]')
    assert inside.exists()
    check_whole(way.finish(), allowed)


@every_driver
def test_a_sub_agent_may_work_outside_the_included_projects(way):
    way.restart('include = ["/home/dev/shop"]')
    main = Transcript()
    delegate(main, cwd="/tmp").save(way.folder)
    turn(Transcript(OTHER, cwd="/home/dev/hr"), "one").save(way.folder)
    path = main.save(way.folder)
    check_whole(way.finish(), path)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
@pytest.mark.parametrize("way", ["replay", "watch", "hooks"], indirect=True)
def test_links_to_folders_are_followed_once(way, tmp_path):
    main = Transcript()
    child = delegate(main).save(tmp_path / "elsewhere")
    path = main.save(tmp_path / "elsewhere")
    for name in "ab":
        (child.parent / name).symlink_to(child.parent)
    (way.folder / "project").symlink_to(path.parent)
    (way.folder / "up").symlink_to(tmp_path)
    (way.folder / "self").symlink_to("self")
    turn(Transcript(OTHER), "beside").save(tmp_path)
    check_whole(way.finish(), path)

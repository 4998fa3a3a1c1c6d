"""What `watch` does as files grow, move and go."""

import gzip
import json
import os
import shutil
import time
from pathlib import Path
from random import Random

import pytest

from otelbridge.engine.projects import Projects
from tests.claude import SESSION, Transcript, usage
from tests.support import FIXTURES, SAMPLE
from tests.watch.chaos import pieces
from tests.watch.stepped import MINUTE, stepped
from tests.watch.support import append, attributes, damage_waiting_batches, of_kind

OTHER = "7c1d52be-93f4-4a07-8d1e-2b7a40c5e913"


@pytest.fixture
def live(tmp_path):
    with stepped(tmp_path) as running:
        yield running


def turn(transcript, number=1):
    transcript.user(f"Prompt {number}")
    transcript.use(f"call{number}", "Bash", {"command": f"touch {number}.txt"})
    transcript.say()
    return transcript


WHOLE_TURN = ["model", "model", "tool", "turn"]


@pytest.mark.parametrize("restarts", [0, 0.3])
@pytest.mark.parametrize("case", [SAMPLE, *sorted(FIXTURES.iterdir())], ids=lambda path: path.name)
def test_any_pieces_give_a_replays_spans(live, case, restarts):
    random = Random(7)
    for name, data in pieces(case, random):
        append(live.folder / name, data)
        live.step()
        if random.random() < restarts:
            live.restart()
    live.finish()


def test_each_span_goes_when_its_record_is_whole(live):
    main = Transcript()
    main.user("Go")
    main.call("a", "Bash", {"command": "ls"})
    path = live.write(main)
    assert live.step() == []
    line = json.dumps(main.result("a")).encode()
    append(path, line[:-1])
    assert live.step() == []
    append(path, line[-1:])
    assert live.step() == ["tool"]
    append(path, b"\n")
    append(path, [main.say()])
    assert live.step() == ["model", "model", "turn"]
    assert (live.step(9 * MINUTE), live.step(2 * MINUTE), live.watcher.followers) == ([], ["session"], {})
    assert live.said == []


@pytest.mark.parametrize("restart", [False, True])
def test_a_resumed_session_goes_on_in_its_trace_under_a_further_root(live, restart):
    main = Transcript()
    for number in range(3):
        live.write(turn(main, number))
        assert live.step() == WHOLE_TURN
        if restart:
            live.restart()
        assert live.step(11 * MINUTE) == ["session"]
    roots = of_kind(live.spans, "session")
    assert [span.parent_span_id for span in of_kind(live.spans, "turn")] == [root.span_id for root in roots]
    assert [attributes(root)["otelbridge.total.model_calls"] for root in roots] == [2, 2, 2]
    assert [attributes(root).get("otelbridge.session.part") for root in roots] == [None, 2, 3]
    assert len({span.trace_id for span in live.spans}) == 1
    live.finish()


@pytest.mark.parametrize("restart", [False, True])
def test_a_call_that_waits_all_night_for_permission_keeps_its_effects(live, restart):
    main = Transcript()
    main.user("Go")
    main.call("a", "Write", {"file_path": "a.txt"}, id="m", tokens=usage(output=40))
    live.write(main)
    assert live.step() + live.step(30 * MINUTE) == []
    assert live.step(31 * MINUTE) == ["model", "session", "turn"]
    assert all(attributes(span)["otelbridge.timed_out"] for span in live.spans)
    if restart:
        live.restart()
    assert live.step(10 * 60 * MINUTE) == []
    main.result("a", after=40_000)
    main.say()
    live.write(main)
    assert live.step() == ["model", "tool"]
    assert attributes(of_kind(live.spans, "tool")[0])["otelbridge.files.written"] == ("/home/dev/shop/a.txt",)
    live.finish()


def test_a_call_that_never_returns_is_closed_after_a_day(live):
    main = Transcript()
    main.user("Go")
    main.call("a", "Bash", {"command": "ls"})
    live.write(main)
    live.step()
    live.step(61 * MINUTE)
    assert "tool" in live.step(24 * 60 * MINUTE)
    assert attributes(of_kind(live.spans, "tool")[0])["otelbridge.unfinished"]
    live.finish()


def test_usage_that_comes_after_its_span_is_sent_as_a_difference_even_across_a_restart(live):
    main = Transcript()
    main.user("Go")
    main.say(id="m", tokens=usage(output=40))
    live.write(main)
    live.step()
    live.restart()
    main.say(id="m", tokens=usage(output=90))
    live.write(main)
    live.step()
    live.restart()
    live.step()
    assert [attributes(it)["gen_ai.usage.output_tokens"] for it in of_kind(live.spans, "model")] == [40, 50]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("trace_per", ["session", "turn"])
def test_a_sub_agents_file_is_found_and_its_turn_counts_it(live, named, trace_per):
    main = Transcript()
    main.user("Go")
    main.call("task", "Task", {"prompt": "Look", "subagent_type": "Explore"})
    path = live.write(main)
    live.settings.trace_per = trace_per
    if named:
        live.watched = {str(path): 0}
        live.write(turn(Transcript(OTHER)))
    live.step()
    live.write(turn(main.child("a1"), 2))
    assert live.step() == (["model", "tool"] if trace_per == "session" else [])
    main.result("task", outcome={"status": "completed", "agentId": "a1"}, after=9)
    main.say()
    live.write(main)
    assert "agent" in live.step()
    assert attributes(of_kind(live.spans, "turn")[0])["otelbridge.total.model_calls"] == 4
    live.finish(path, trace_per=trace_per)


def test_a_sub_agent_without_its_parent_is_not_forgotten(live):
    orphan = Transcript().child("a1")
    orphan.say(stop=None)
    live.write(orphan)
    live.finish()


def test_a_session_with_files_in_two_folders_is_read_as_one(live):
    main = turn(Transcript())
    main.save(live.folder / "old")
    live.step()
    later = append(live.folder / "new" / f"{SESSION}.jsonl", turn(main, 2).records[4:])
    live.step()
    live.restart()
    append(later, turn(main, 3).records[8:])
    live.finish()


def half_a_turn(live):
    main = turn(Transcript())
    main.user("More")
    main.call("b", "Bash", {"command": "rm b"})
    path = live.write(main)
    live.step()
    main.result("b")
    main.say()
    return main, path


def test_a_file_that_is_emptied_and_written_on(live, tmp_path):
    main, path = half_a_turn(live)
    path.write_bytes(b"")
    live.step()
    live.write(main)
    assert live.step() == WHOLE_TURN
    live.write(turn(main, 3))
    live.finish(main.save(tmp_path))


@pytest.mark.parametrize("restart", [False, True])
def test_a_file_that_is_rotated_with_lines_unread(live, restart):
    main, path = half_a_turn(live)
    live.write(main)
    path.rename(f"{path}.1")
    live.write(turn(main, 3))
    if restart:
        live.restart()
    live.finish()


@pytest.mark.parametrize("restart", [False, True])
def test_a_file_that_is_rewritten_after_a_root_has_closed(live, restart):
    main = turn(Transcript())
    path = live.write(main)
    live.step()
    live.step(11 * MINUTE)
    live.write(turn(main, 2))
    live.step()
    if restart:
        live.restart()
    path.write_text("".join(json.dumps(it, separators=(",", ":")) + "\n" for it in turn(main, 3).records))
    live.finish()
    assert [attributes(root)["otelbridge.total.turns"] for root in of_kind(live.spans, "session")] == [1, 2]


def test_a_file_that_is_replaced_by_another_session(live, tmp_path):
    first, second = turn(Transcript()), turn(turn(Transcript(OTHER)), 2)
    path = append(live.folder / "log.jsonl", first.records)
    live.step()
    path.unlink()
    append(path, second.records)
    live.step()
    live.finish(first.save(tmp_path), path)


def test_a_file_that_is_moved(live):
    main, path = half_a_turn(live)
    live.write(main)
    (live.folder / "archive").mkdir()
    path.rename(live.folder / "archive" / path.name)
    live.finish()


def test_a_deleted_transcript_is_told_of_and_its_session_closed(live):
    _, path = half_a_turn(live)
    path.unlink()
    assert live.step() + live.step(3) == ["model", "session", "tool", "turn"]
    assert live.said == [f"{path} was deleted or moved; what had been read of it is kept"]
    live.restart()
    live.step()
    live.step(89 * 86_400)
    assert live.outbox.cursors("")
    live.step(2 * 86_400)
    assert live.outbox.cursors("") == {}


@pytest.mark.parametrize("save", ["gzip members", "document"])
def test_files_that_have_to_be_read_whole(live, save):
    main, path = Transcript(), live.folder / f"{SESSION}.jsonl"
    for number in range(3):
        lines = "".join(json.dumps(record) + "\n" for record in turn(main, number).records[-4:])
        if save == "document":
            path.write_text(json.dumps(main.records, indent=2))
        else:
            member = gzip.compress(lines.encode())
            append(path, member[:40])
            live.step()
            append(path, member[40:])
        os.utime(path, (live._clock.time(),) * 2)
        assert live.step() == WHOLE_TURN
        assert number != 1 or live.step(11 * MINUTE) == ["session"]
    live.finish()
    assert [attributes(root)["otelbridge.total.turns"] for root in of_kind(live.spans, "session")] == [2, 1]


def test_a_fork_never_counts_what_it_copied_whichever_file_is_longer(live):
    main = turn(turn(Transcript()), 2)
    live.write(main)
    live.step()
    fork = Transcript(OTHER, clock=main.clock)
    for record in main.records:
        fork.records.append(record | {"sessionId": OTHER})
        live.write(fork)
        assert live.step() == []
    live.write(turn(fork, 3))
    assert live.step() == WHOLE_TURN
    live.write(turn(turn(main, 4), 5))
    live.write(turn(fork, 6))
    live.restart()
    assert live.step() == sorted(WHOLE_TURN * 3)


def test_the_past_is_left_alone_until_it_changes(live):
    old, resumed = turn(Transcript(OTHER)), turn(Transcript())
    live.write(old)
    path = live.write(resumed)
    live.watched = {str(live.folder): time.time_ns() + 10**8}
    assert live.step() == []
    live.restart()
    live.write(turn(resumed, 2))
    live.finish(path)


def test_in_a_file_of_many_sessions_only_the_changed_one_is_sent(live):
    def events(session, at):
        bodies = {"turnStarted": {"id": "1"}}, {"turnEnded": {}}
        return [{"sessionId": session, "timeUnixNano": str(at), **body} for body in bodies]

    append(live.folder / "events.jsonl", events("old", time.time_ns() - 10**14))
    live.watched = {str(live.folder): time.time_ns() + 10**8}
    live.step()
    append(live.folder / "events.jsonl", events("new", time.time_ns()))
    live.step()
    assert {attributes(span)["gen_ai.conversation.id"] for span in live.spans} == {"new"}


def test_a_project_that_is_left_out_leaves_nothing_behind(live):
    live.projects = Projects(exclude=["/home/dev/hr"])
    secret = turn(Transcript(OTHER, cwd="/home/dev/hr"))
    live.write(secret)
    live.write(turn(secret.child("a1", cwd="/tmp"), 2))
    live.finish(live.write(turn(Transcript())))
    assert not [name for name in live.outbox.cursors("") if OTHER in name]


def test_a_bad_line_is_told_once_with_its_number_and_other_files_are_passed_over(live):
    main = turn(Transcript())
    path = append(live.write(main), b'{"type": "user", "mess\n')
    shutil.copy(__file__, live.folder)
    if hasattr(os, "mkfifo"):
        os.mkfifo(live.folder / "pipe.jsonl")
    live.step()
    live.restart()
    live.write(turn(main, 2))
    live.finish()
    assert [line.partition(": ")[0] for line in live.said] == [f"skipped {path}:5"]


def test_a_transcript_that_is_moved_after_a_long_silence_is_not_sent_again(live):
    path = live.write(turn(Transcript()))
    live.finish()
    live.restart()
    live.step(200 * 86_400)
    live.restart()
    (live.folder / "archive").mkdir()
    path.rename(live.folder / "archive" / path.name)
    live.finish()


def test_one_folders_past_is_not_anothers_whose_name_begins_alike(live):
    work = turn(Transcript()).save(live.folder / "work")
    turn(Transcript(OTHER)).save(live.folder / "work-private")
    live.watched = {str(live.folder / "work"): 0, str(live.folder / "work-private"): time.time_ns() + 10**9}
    live.finish(work)


def test_a_new_sub_agent_opens_no_file_of_the_earlier_ones(live, monkeypatch):
    main = turn(Transcript())
    live.write(main)
    for number in range(100):
        live.write(turn(main.child(f"a{number}"), number))
    live.step()
    opened, open_file = set(), Path.open
    path = live.write(turn(main.child("new"), 100))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda it, *args, **more: opened.add(it) or open_file(it, *args, **more))
        assert "tool" in live.step()
    assert {it for it in opened if it.is_relative_to(live.folder)} == {path}
    live.finish()


def test_a_damaged_batch_whose_transcript_has_gone_is_counted_as_lost(live):
    path = live.write(turn(Transcript()))
    live.step(11 * MINUTE, deliver=False)
    damage_waiting_batches(live.state)
    path.unlink()
    assert live.step() + live.step() == []
    assert "5 spans cannot be made again" in live.said[-1] and live.outbox.backlog().lost == 5


def test_a_backup_that_links_to_an_old_transcript_does_not_get_it_sent(live, tmp_path):
    path = live.write(turn(Transcript()))
    os.utime(path, (1e9, 1e9))
    live.watched = {str(live.folder): 15 * 10**17}
    live.step()
    os.link(path, tmp_path / "backup")
    assert live.step() + live.step() == []

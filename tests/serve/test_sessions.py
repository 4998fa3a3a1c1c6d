"""However records come, the spans are a replay's."""

import json
import shutil
from random import Random

import pytest

from otelbridge.storage.database import StorageReplaced
from tests.claude import SESSION, Transcript, usage
from tests.serve.support import NUMBER, OFFSET, kind_of, records_of, records_under, values
from tests.support import FIXTURES, SAMPLE
from tests.watch.support import essence, replayed

LINE_FORMATS = ("claude-code", "codex", "dsh", "gemini", "omp", "otelbridge", "pi", "treeship")
FOLDERS = {"sample": SAMPLE, **{name: FIXTURES / name for name in LINE_FORMATS}}
OTHER = "0b9e4f1a-7c3d-4e52-9a86-5d2f1c8b7e40"


def turn(log, name):
    log.user(f"Do {name}")
    log.use(f"call_{name}", "Bash", {"command": f"touch {name}.txt"})
    log.say()
    return log


def delegation(folder):
    main = Transcript()
    main.user("Look around")
    main.call("call_task", "Task", {"subagent_type": "Explore", "prompt": "Find it"})
    child = main.child("a1")
    child.user("Find it")
    child.use("call_grep", "Grep", {"pattern": "x"})
    child.respond({"type": "text", "text": "Here"}, id="msg_last", tokens=usage(output=1))
    child.say("it is", id="msg_last", tokens=usage(output=80))
    main.result("call_task", outcome={"agentId": "a1", "status": "completed"}, after=10)
    main.say()
    return records_of(main.save(folder)), records_of(child.save(folder))


@pytest.mark.parametrize("name", FOLDERS)
@pytest.mark.parametrize("keys", [(NUMBER, OFFSET), (NUMBER,), (OFFSET,)])
def test_shuffled_and_repeated_batches_with_restarts(make_rig, name, keys):
    random, rig = Random(f"{name}{keys}"), make_rig(max_sessions=1)
    records = records_under(FOLDERS[name], keys=keys)
    batches = [records[start : start + 7] for start in range(0, len(records), 7)]
    batches += random.sample(batches, len(batches) // 3)
    random.shuffle(batches)
    for batch in batches:
        rig.send(random.sample(batch, len(batch)))
        rig.wait(0.3)
        if random.random() < 0.2:
            rig.restart()
    assert essence(rig.finish()) == essence(replayed(FOLDERS[name]))
    assert rig.counts["records accepted"] == len(records)
    assert rig.counts["gaps"] == rig.counts["records_skipped"] == 0


@pytest.mark.parametrize("name", FOLDERS)
def test_records_with_no_position_are_read_as_they_come(rig, name):
    records = records_under(FOLDERS[name], keys=())
    rig.send(records)
    rig.send(records)
    assert essence(rig.finish()) == essence(replayed(FOLDERS[name]))


def test_trace_per_turn_and_full_content(make_rig):
    rig = make_rig(config='trace_per = "turn"\ncontent = "full"')
    rig.send(records_under(SAMPLE))
    assert essence(rig.finish()) == essence(replayed(SAMPLE, trace_per="turn", content="full"))


def test_a_restart_after_every_record_changes_nothing(rig, tmp_path):
    path = turn(turn(Transcript(), "one"), "two").save(tmp_path)
    for record in records_of(path):
        rig.send([record])
        rig.wait(5).restart()
    assert essence(rig.finish()) == essence(replayed(path))
    assert rig.kinds.count("session") == 1


def test_spans_leave_as_they_settle_and_the_root_when_the_session_is_stale(rig, tmp_path):
    rig.send(records_of(turn(Transcript(), "one").save(tmp_path)))
    assert rig.wait(3).kinds == ["model", "model", "tool", "turn"]
    assert "session" not in rig.wait(590).kinds
    assert "session" in rig.wait(10).kinds


def test_the_parents_word_waits_for_the_childs_last_records(rig, tmp_path):
    main, child = delegation(tmp_path / "logs")
    rig.send(main + child[:-1])
    assert "agent" not in rig.wait(50).kinds
    rig.send(child[-1:])
    assert essence(rig.wait(3).spans) == essence(replayed(tmp_path / "logs"))


@pytest.mark.parametrize("child_first", [True, False])
def test_a_whole_file_may_be_late(rig, tmp_path, child_first):
    main, child = delegation(tmp_path / "logs")
    rig.send(child if child_first else main)
    rig.wait(50).send(main if child_first else child)
    assert essence(rig.wait(5).spans) == essence(replayed(tmp_path / "logs"))


def test_a_child_whose_parent_never_comes_gets_a_bare_root(rig, tmp_path):
    rig.send(delegation(tmp_path)[1])
    assert essence(rig.finish()) == essence(replayed(tmp_path / SESSION))


@pytest.mark.parametrize("name", ["claude-code", "codex", "gemini", "omp"])
@pytest.mark.parametrize("backwards", [False, True])
def test_whole_files_in_either_order(rig, name, backwards):
    for path in sorted((FIXTURES / name).rglob("*.json*"), reverse=backwards):
        rig.send(records_of(path))
        rig.wait(0.5 if path.name.startswith("agent-") else 8)
    assert essence(rig.finish()) == essence(replayed(FIXTURES / name))


def test_an_unmarked_copy_counts_once_even_after_its_original_is_due_to_go(make_rig, tmp_path):
    rig, original = make_rig(keep=1000), turn(Transcript(), "one")
    rig.send(records_of(original.save(tmp_path / "logs")))
    copy = Transcript(OTHER, clock=original.clock)
    copy.records = [record | {"sessionId": OTHER} for record in original.records]
    rig.wait(900).send(records_of(turn(copy, "two").save(tmp_path / "logs")))
    rig.wait(500).restart()
    rig.send(records_of(turn(copy, "three").save(tmp_path / "logs")))
    assert essence(rig.finish()) == essence(replayed(tmp_path / "logs"))
    assert rig.kinds.count("tool") == 3
    assert not any(file.size for file in rig.inbox.files.where("1"))


def test_two_hosts_with_the_same_path(rig):
    for host, session in ("a", SESSION), ("b", OTHER):
        data = "\n".join(map(json.dumps, turn(Transcript(session), host).records)).encode()
        records = records_of("/work/log.jsonl", data)
        rig.send(records[2:], {"host.name": host})
        rig.send(records[:2], {"host.name": host})
    rig.finish()
    hosts = {
        (values(group.resource.attributes)["host.name"], values(span.attributes)["gen_ai.conversation.id"])
        for message in rig.requests
        for group in message.resource_spans
        for span in group.scope_spans[0].spans
    }
    assert hosts == {("a", SESSION), ("b", OTHER)}
    assert len(rig.spans) == 10


def test_windows_paths(rig):
    for attributes, body in records_under(SAMPLE):
        path = attributes["log.file.path"].replace(str(SAMPLE), "C:/Users/dev").replace("/", "\\")
        rig.send([(attributes | {"log.file.path": path}, body)])
    assert essence(rig.finish()) == essence(replayed(SAMPLE))


def test_a_path_is_only_a_name(rig, tmp_path):
    """The sidecar and the repository are on this machine, but were not sent."""
    (tmp_path / "repository" / ".git").mkdir(parents=True)
    (tmp_path / "repository" / "inner").mkdir()
    main = turn(Transcript(cwd=str(tmp_path / "repository" / "inner")), "one")
    child = turn(main.child("a1"), "two").save(tmp_path)
    child.with_name("agent-a1.meta.json").write_text('{"agentType": "Local"}')
    rig.send(records_of(main.save(tmp_path)) + records_of(child))
    by_kind = {kind_of(span): values(span.attributes) for span in rig.finish()}
    assert by_kind["agent"]["gen_ai.agent.name"] == "subagent"
    assert by_kind["session"]["vcs.repository.name"] == "inner"


def test_one_file_may_mix_sessions(rig, tmp_path):
    lines = (FIXTURES / "otelbridge" / "events.jsonl").read_text().splitlines()
    session = json.loads(lines[0])["sessionId"]
    path = tmp_path / "mixed.jsonl"
    path.write_text("".join(f"{line}\n{line.replace(session, 'second')}\n" for line in lines))
    for record in records_of(path):
        rig.send([record])
        rig.wait(1)
    assert essence(rig.finish()) == essence(replayed(path))
    assert rig.kinds.count("session") == 2


@pytest.mark.parametrize("keep", [0, 10**6])
def test_a_session_resumes_after_a_long_silence(make_rig, tmp_path, keep):
    rig, log = make_rig(keep=keep), turn(Transcript(), "one")
    rig.send(records_of(log.save(tmp_path)))
    before = list(rig.finish())
    assert (
        b"touch one"
        in b"".join(c.data for f in rig.inbox.files.where("1") for c in rig.inbox.files.chunks(f.id))
    ) == bool(keep)
    rig.restart()
    rig.send(records_of(path := turn(log, "two").save(tmp_path)))  # from its start, as after lost offsets
    spans = rig.finish()
    assert spans[: len(before)] == before
    assert essence(spans).keys() == essence(replayed(path)).keys()
    first, second = (span for span in spans if kind_of(span) == "session")
    assert first.trace_id == second.trace_id and values(second.attributes)["otelbridge.session.part"] == 2
    assert [span.parent_span_id for span in spans if kind_of(span) == "turn"] == [
        first.span_id,
        second.span_id,
    ]


def test_in_the_end_nothing_is_remembered(rig):
    rig.send(records_under(SAMPLE))
    rig.wait(100 * 86_400)
    assert rig.inbox.files.where("1") == [] and rig.outbox.cursors("") == {}


def test_a_permission_prompt_can_wait_all_night(rig, tmp_path):
    records = records_of(path := turn(Transcript(), "one").save(tmp_path))
    rig.send(records[:2])
    assert "tool" not in rig.wait(12 * 3600).kinds
    rig.send(records[2:])
    (tool,), (expected,) = (
        [s for s in spans if kind_of(s) == "tool"] for spans in (rig.finish(), replayed(path))
    )
    assert tool.end_time_unix_nano == expected.end_time_unix_nano
    assert "otelbridge.unfinished" not in values(tool.attributes)


@pytest.mark.parametrize("folder", [SAMPLE, FIXTURES / "treeship"])
def test_excluded_projects_are_not_exported_or_kept(make_rig, folder):
    rig = make_rig(config='include = ["/home/dev/elsewhere"]')
    rig.send(records_under(folder))
    assert rig.finish() == []
    assert "excluded" in rig.said[0]
    assert not any(file.size for file in rig.inbox.files.where("1") if file.known_as)


def test_included_projects_are(make_rig):
    rig = make_rig(config='include = ["/home/dev/shop"]')
    rig.send(records_under(SAMPLE))
    assert essence(rig.finish()) == essence(replayed(SAMPLE))


def test_a_format_that_cannot_travel_is_named(rig):
    rig.send(records_under(FIXTURES / "rightkit"))
    assert rig.finish() == []
    assert "rightkit file cannot travel as lines" in rig.said[0]


def test_a_new_inbox_beside_an_old_outbox_repeats_nothing(rig):
    rig.send(records_under(SAMPLE))
    rig.wait(5).close()
    (rig.folder / "inbox.db").write_bytes(b"not a database" * 100)
    rig.restart()
    rig.send(records_under(SAMPLE))
    assert essence(rig.finish()) == essence(replayed(SAMPLE))
    assert "was damaged" in rig.said[0]


def test_a_moved_file_goes_on(rig, tmp_path):
    path = turn(turn(Transcript(), "one"), "two").save(tmp_path / "old")
    rig.send(records_of(path)[:4])
    rig.wait(5).send(records_of(shutil.copytree(path.parent, tmp_path / "new") / path.name)[4:])
    assert essence(rig.finish()) == essence(replayed(path))


@pytest.mark.parametrize("restart", [True, False])
def test_closed_sessions_that_wait_in_an_outbox_that_is_lost_are_made_again(rig, tmp_path, restart):
    sent = Transcript("7c1d52be-93f4-4a07-8d1e-2b7a40c5e913")
    sent.user("Go")
    sent.say()
    rig.send(records_of(path := sent.save(tmp_path)))
    rig.finish()
    rig.wait(5).send(records_under(SAMPLE))
    assert not rig.wait(30 * 86_400, deliver=False).pipeline.open
    rig.outbox.close()
    (rig.folder / "outbox.db").write_bytes(b"damaged" * 999)
    if restart:
        rig.restart()
    else:
        with pytest.raises(StorageReplaced):
            rig.outbox.waiting()
    assert essence(rig.finish()) == essence(replayed(SAMPLE, path))

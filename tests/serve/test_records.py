"""Gaps, cut lines, rewritten files, bad records, resources and limits."""

import json
import sqlite3
import stat
import sys
from contextlib import closing
from random import Random

import pytest

from otelbridge.inputs.transcripts import recognise_bytes
from otelbridge.live.serve.intake import Refusal
from otelbridge.spans.assembler import Assembler
from otelbridge.storage.database import StorageError
from tests.claude import Transcript
from tests.serve.support import NUMBER, OFFSET, records_of, records_under, request
from tests.serve.test_sessions import OTHER, turn
from tests.support import SAMPLE
from tests.watch.support import essence, replayed


@pytest.fixture
def path(tmp_path):
    return turn(turn(Transcript(), "one"), "two").save(tmp_path / "logs")


def cut(path, size, keys):
    """As the receiver ships lines that are longer than its max_log_size."""
    records, offset = [], 0
    for line in path.read_bytes().splitlines():
        for start in range(0, len(line), size):
            piece = line[start : start + size]
            place = {NUMBER: len(records) + 1, OFFSET: offset + start}
            records.append(
                ({"log.file.name": path.name, **{key: place[key] for key in keys}}, piece.rstrip())
            )
        offset += len(line) + 1
    return records


@pytest.mark.parametrize("keys", [(NUMBER, OFFSET), (OFFSET,)])
@pytest.mark.parametrize("ending", [b"\n\n\n", b"\r\n\r\n", b"  \t\n"])
def test_blank_lines_and_padding_are_no_gap(rig, path, keys, ending):
    rig.send(records_of(path, b"\n" + path.read_bytes().replace(b"\n", ending), keys))
    assert essence(rig.wait(3).spans) == essence(replayed(path))


def test_with_numbers_alone_a_blank_line_costs_only_a_wait(rig, path):
    rig.send(records_of(path, path.read_bytes().replace(b"\n", b"\n\n"), (NUMBER,)))
    assert rig.wait(59).spans == []
    assert essence(rig.wait(5).spans) == essence(replayed(path))


@pytest.mark.parametrize("keys", [(NUMBER, OFFSET), (OFFSET,), (NUMBER,)])
def test_lines_that_were_cut_are_joined(rig, path, keys):
    records = cut(path, 97, keys)
    Random(1).shuffle(records)
    for record in records:
        rig.send([record])
    assert essence(rig.finish()).keys() == essence(replayed(path)).keys()
    assert OFFSET not in keys or essence(rig.spans) == essence(replayed(path))
    assert rig.counts["records_skipped"] == 0


@pytest.mark.parametrize("junk", ['{"type": "user", "mess', '{"type":', "not json", "[" * 5000])
@pytest.mark.parametrize("index", [0, 3, 8])
def test_a_bad_line_costs_only_itself(rig, path, junk, index):
    lines = path.read_bytes().splitlines()
    lines.insert(index, junk.encode())
    rig.send(records_of(path, b"\n".join(lines)))
    assert essence(rig.finish()) == essence(replayed(path))
    assert rig.counts["records_skipped"] == 1
    assert f"laptop:{path}:{index + 1}: " in rig.said[0]


def test_a_gap_is_given_up_and_still_counts_if_it_fills(rig, path):
    records = records_of(path)
    rig.send(records[:4] + records[5:])
    assert rig.wait(55).kinds.count("model") <= 1
    assert rig.wait(10).kinds.count("model") == 4
    assert rig.counts["gaps"] == 1
    rig.send(records[4:5])
    assert rig.finish() and rig.kinds.count("turn") == 2


def test_time_in_which_nothing_could_come_is_not_waiting(rig, path):
    records = records_of(path)
    rig.send(records[:2] + records[3:])
    rig.wait(5).now += 3600
    rig.restart()
    rig.wait(30).send(records[2:3])
    assert essence(rig.finish()) == essence(replayed(path))


def test_a_file_whose_start_never_comes(rig, path):
    rig.send(records_of(path)[4:])
    assert rig.finish() and rig.kinds == ["model", "model", "session", "tool", "turn"]


def test_another_session_takes_a_files_name(rig, path, tmp_path):
    other = turn(Transcript(OTHER), "three").save(tmp_path / "logs")
    old, new = (records_of("/ci/log.jsonl", it.read_bytes()) for it in (path, other))
    rig.send(old)
    for batch in new[2:], new[:2], old:
        rig.wait(3).send(batch)
    assert essence(rig.finish()) == essence(replayed(path, other))


def test_a_file_is_truncated_and_written_anew(rig, path):
    rig.send(records_of(path))
    log = turn(turn(turn(Transcript(), "one"), "two"), "three")
    kept = log.records[:4] + log.records[8:]
    rig.wait(3).send(records_of(path, "\n".join(map(json.dumps, kept)).encode()))
    assert essence(rig.finish()) == essence(replayed(log.save(path.parent)))


def test_invalid_utf8_in_a_string_body(rig, path):
    payload = request(records_of(path)).SerializeToString().replace(b"Do one", b"Do \xff\xfe\xfd")
    assert not rig.intake.export_logs(payload).HasField("partial_success")
    assert essence(rig.finish()) == essence(replayed(path))


def test_json_with_the_name_on_the_resource_and_parsed_bodies(rig, path):
    def any_value(value):
        if isinstance(value, dict):
            return {"kvlistValue": {"values": [{"key": k, "value": any_value(v)} for k, v in value.items()]}}
        if isinstance(value, list):
            return {"arrayValue": {"values": list(map(any_value, value))}}
        kind = {str: "stringValue", int: "intValue", bool: "boolValue"}.get(type(value))
        return {kind: str(value) if kind == "intValue" else value} if kind else {}

    logs = [
        {
            "traceId": "0af7651916cd43dd8448eb211c80319c",
            "attributes": [{"key": NUMBER, "value": any_value(attributes[NUMBER])}],
            "body": any_value(json.loads(body) if attributes[NUMBER] % 2 else body.replace("Done", "\ud83d")),
        }
        for attributes, body in reversed(records_of(path))
    ]
    resource = {"attributes": [{"key": "log.file.path", "value": any_value(str(path))}]}
    group = {"resource": resource, "scopeLogs": [{"logRecords": [*logs, 7, {"body": []}]}]}
    response = rig.intake.export_logs(json.dumps({"resourceLogs": [group]}).encode(), is_json=True)
    assert response.partial_success.rejected_log_records == 2
    assert essence(rig.finish()) == essence(replayed(path))
    assert "log.file.path" not in rig.resources[0]


def test_unusable_records_are_rejected_one_by_one(rig, path):
    name = {"log.file.path": "/x.jsonl"}
    bad = [({}, "{}"), (name, 7), (name | {NUMBER: -1}, "{}"), (name | {OFFSET: "x"}, "{}")]
    partial = rig.send(bad + records_of(path)).partial_success
    assert partial.rejected_log_records == rig.counts["records rejected"] == 4
    assert "include_file_path" in partial.error_message
    assert essence(rig.finish()) == essence(replayed(path))


@pytest.mark.parametrize("payload", [b"\xff\xff", b"[]", b'{"resourceLogs": 3}', b"[" * 100_000])
@pytest.mark.parametrize("is_json", [True, False])
def test_malformed_requests(rig, payload, is_json):
    with pytest.raises(Refusal) as caught:
        rig.intake.export_logs(payload, is_json)
    assert caught.value.outcome == "malformed"


def test_a_request_of_too_many_records(rig, path, monkeypatch):
    monkeypatch.setattr("otelbridge.inputs.collector.logs._MOST_RECORDS", 7)
    with pytest.raises(Refusal) as caught:
        rig.send(records_of(path))
    assert caught.value.outcome == "too_large" and rig.inbox.files.where("1") == []


def test_other_logs_are_not_kept(rig):
    records = records_of("/var/log/syslog", b"a line\n" * 1200)
    rig.send(records[:1100])
    rig.wait(3).send(records[1100:])
    assert rig.counts["records ignored"] == 100
    assert [file.size for file in rig.inbox.files.where("1")] == [0]
    assert "no format" in rig.said[0]


def test_the_senders_resource_is_bounded_and_redacted(make_rig, path):
    rig, secret = make_rig(config='[resource]\nregion = "eu"'), "hunter2" + "Xq9vB7mK2pLw"
    given = {"host.name": "h", "team": "payments", "db_password": secret, "long": "x " * 5000, "cores": 8}
    given |= {"service.name": "unknown_service:otelcol", "telemetry.sdk.name": "other"}
    rig.send(records_of(path), given | {f"extra.{number}": "x" for number in range(200)})
    rig.finish()
    resource = rig.resources[0]
    expected = {"service.name": "claude-code", "telemetry.sdk.name": "otelbridge", "region": "eu"}
    assert resource == resource | expected | {"team": "payments", "cores": 8, "db_password": "[REDACTED]"}
    assert len(resource["long"]) <= 512 and len(resource) < 70


def test_a_full_inbox_pushes_back_and_then_makes_room(make_rig, tmp_path):
    rig, random, paths = make_rig(inbox_bytes=400_000), Random(1), []
    for number in range(30):
        log = Transcript(f"{OTHER[:-2]}{number:02}")
        log.user(random.randbytes(40_000).hex())
        paths.append(turn(log, "one").save(tmp_path))
    refusals = 0
    for path in paths:
        try:
            rig.send(records_of(path))
        except Refusal as refusal:
            assert refusal.outcome == "unavailable"
            refusals += 1
            rig.wait(2).send(records_of(path))
        assert rig.inbox.database.used_bytes() < 500_000
    assert refusals and rig.counts["sessions_closed_early"]
    assert essence(rig.finish()) == essence(replayed(*paths))


def test_a_full_outbox_loses_nothing(make_rig):
    rig = make_rig(config="outbox_mib = 0.001")
    rig.send(records_under(SAMPLE))
    assert essence(rig.finish()) == essence(replayed(SAMPLE))


def test_a_fault_in_one_session_spares_the_others(rig, path, monkeypatch):
    feed = Assembler.feed

    def faulty(self, events):
        return (
            1 / 0 if any(getattr(event, "id", "") == "call_one" for event in events) else feed(self, events)
        )

    monkeypatch.setattr(Assembler, "feed", faulty)
    rig.send(records_of(path) + records_under(SAMPLE))
    assert essence(rig.finish()) == essence(replayed(SAMPLE))
    assert "ZeroDivisionError" in rig.said[0]


def test_a_fault_in_detection_spares_the_other_files(rig, path, monkeypatch):
    def faulty(chunks, name):
        return 1 / 0 if name.name == path.name else recognise_bytes(chunks, name)

    monkeypatch.setattr("otelbridge.live.serve.assignment.recognise_bytes", faulty)
    rig.send(records_of(path) + records_under(SAMPLE))
    assert essence(rig.finish()) == essence(replayed(SAMPLE))
    assert rig.counts["files_ignored"] == 1


@pytest.mark.skipif(sys.platform == "win32", reason="modes")
def test_raw_records_are_private_and_are_wiped(make_rig):
    rig, marker = make_rig(keep=100), b"a-private-prompt"
    rig.send([({"log.file.path": "/x.jsonl", NUMBER: 5}, marker)])
    files = list(rig.folder.glob("inbox.db*"))
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert any(marker in file.read_bytes() for file in files)
    rig.wait(10_000)
    assert not any(marker in file.read_bytes() for file in files)


def test_a_later_versions_inbox_is_left_alone(rig):
    rig.close()
    with closing(sqlite3.connect(rig.folder / "inbox.db")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(StorageError, match="newer otelbridge"):
        rig.restart()

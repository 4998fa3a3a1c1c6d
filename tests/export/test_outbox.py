import os
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing

import pytest

from otelbridge.export.outbox import Outbox, Settled
from otelbridge.export.sender import Sender
from otelbridge.spans.span import Span
from otelbridge.storage.database import StorageError, StorageFull, StorageReplaced
from tests.export.batches import batch_of, exporter_to, names
from tests.receivers import Reply, receiver


@pytest.fixture
def outbox(tmp_path):
    with Outbox(tmp_path / "state") as opened:
        yield opened


def span(number):
    return Span("tool", str(number), {}, 1000, 2000, b"t" * 16, number.to_bytes(8))


def drain(outbox, backend, patience=10):
    said = []
    with Sender(outbox, exporter_to(backend), said.append) as sender:
        sender.flush(patience)
    return said


def add_spans(outbox, stream, spans, resource, cursors=None):
    return outbox.add_settled([Settled(stream, spans, resource, cursors or {})])


def test_spans_and_cursors_survive_a_restart_and_a_span_is_queued_once(tmp_path):
    with Outbox(tmp_path) as outbox:
        assert add_spans(outbox, "s", [span(1), span(2)], {}, {"a/1": b"x", "a/2": b"y", "b": b"z"}) == 2
    with Outbox(tmp_path) as outbox, receiver("grpc") as backend:
        assert add_spans(outbox, "s", [span(2), span(3)], {}, {"a/2": None}) == 1
        assert add_spans(outbox, "other", [span(3)], {}) == 1
        assert (outbox.cursors("a/"), outbox.cursor("b"), outbox.cursor("c")) == ({"a/1": b"x"}, b"z", None)
        assert drain(outbox, backend) == []
        assert (names(backend.spans), len(backend.requests)) == (["1", "2", "3", "3"], 1)
        assert (outbox.backlog().waiting, outbox.backlog().accepted, outbox.backlog().bytes) == (0, 4, 0)
        outbox.forget("s")
        assert add_spans(outbox, "s", [span(1)], {}) == 1


def test_a_full_outbox_takes_neither_spans_nor_cursor_until_it_is_emptied(tmp_path):
    with Outbox(tmp_path, max_bytes=10) as outbox, receiver("http/protobuf") as backend:
        outbox.add([batch_of("a")])
        with pytest.raises(StorageFull, match="is full"):
            add_spans(outbox, "s", [span(1)], {}, {"at": b"1"})
        assert outbox.cursor("at") is None
        drain(outbox, backend)
        assert add_spans(outbox, "s", [span(1)], {}, {"at": b"1"}) == 1


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
@pytest.mark.parametrize("outcome", ["busy", "unauthenticated", "not found", "broken"])
def test_a_batch_is_kept_until_it_is_accepted(outbox, protocol, outcome):
    outbox.add([batch_of("ab")])
    with receiver(protocol, [Reply(outcome)]) as backend:
        failed, recovered = drain(outbox, backend)
    assert "tried again" in failed and "again" in recovered
    assert (names(backend.spans), outbox.backlog().problem) == (["a", "b"], "")


def test_a_refused_batch_is_set_aside_and_the_rest_go_on(outbox):
    outbox.add([batch_of("a"), batch_of("bc"), batch_of("d")])
    script = [Reply("invalid"), Reply(), Reply("invalid", "no such tenant")]
    with receiver("http/protobuf", script) as backend:
        (said,) = drain(outbox, backend)
        assert names(backend.spans) == ["a", "d"] and "2 spans set aside" in said
        ((reason, spans),) = outbox.backlog().set_aside.items()
        assert "no such tenant" in reason and spans == 2
        assert outbox.retry_set_aside() == {"traces": 2}
        drain(outbox, backend)
    assert names(backend.spans) == ["a", "d", "b", "c"]


def test_refused_batches_never_fill_the_outbox(tmp_path):
    with Outbox(tmp_path, 1000) as outbox, receiver("grpc", default=Reply("invalid")) as backend:
        for _ in range(8):
            outbox.add([batch_of("abcde")])
            drain(outbox, backend)
        backlog = outbox.backlog()
    assert backlog.bytes <= 250 and backlog.lost + sum(backlog.set_aside.values()) == 40


def test_of_a_batch_that_failed_halfway_only_the_rest_is_sent_again(outbox):
    outbox.add([batch_of("abcd")])
    with receiver("http/protobuf", [Reply("too large"), Reply(), Reply("busy")]) as backend:
        drain(outbox, backend)
    assert names(backend.spans) == ["a", "b", "c", "d"]


def test_a_slow_backend_does_not_hold_up_the_end(outbox):
    outbox.add([batch_of("a")])
    with receiver("http/protobuf", default=Reply("hang")) as backend:
        sender = Sender(outbox, exporter_to(backend), print).__enter__()
        assert not sender.flush(0.2)
        sender.stop(0.1)
        assert outbox.backlog().waiting == 1


def test_processes_that_share_an_outbox_send_each_span_once(tmp_path):
    program = """
import sys, pathlib
from otelbridge.config import Settings
from otelbridge.export.outbox import Outbox, Settled
from otelbridge.export.sender import Sender
from otelbridge.spans.span import Span
settings = Settings(pathlib.Path(sys.argv[1], "empty.toml"), sys.argv[2], environ={})
with Outbox(pathlib.Path(sys.argv[1])) as outbox, Sender(outbox, settings.open_exporter(), print) as sender:
    for number in range(1, 101):
        span = Span("tool", str(number), {}, 1, 2, b"t" * 16, number.to_bytes(8))
        outbox.add_settled([Settled("s", [span], {}, {})])
    assert sender.flush(30)
"""
    (tmp_path / "empty.toml").touch()
    with receiver("http/protobuf") as backend:
        running = [
            subprocess.Popen([sys.executable, "-c", program, tmp_path, backend.endpoint]) for _ in "abc"
        ]
        assert [process.wait() for process in running] == [0, 0, 0]
    assert sorted(map(int, names(backend.spans))) == list(range(1, 101))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_its_files_are_private(outbox):
    outbox.add([batch_of("a")])
    modes = {stat.S_IMODE(path.stat().st_mode) for path in outbox.folder.iterdir()}
    assert (modes, stat.S_IMODE(outbox.folder.stat().st_mode)) == ({0o600}, 0o700)


def test_a_file_that_is_no_database_is_kept_and_replaced(tmp_path):
    (tmp_path / "outbox.db").write_bytes(b"rubbish" * 1000)
    said = []
    with Outbox(tmp_path, report=said.append) as outbox:
        outbox.add([batch_of("a")])
        assert outbox.backlog().waiting == 1
    assert "was damaged" in said[0] and (tmp_path / "outbox.db.damaged").read_bytes() == b"rubbish" * 1000


def test_a_second_damaged_file_does_not_overwrite_the_first(tmp_path):
    contents = {b"rubbish" * 1000, b"more of it" * 1000}
    for content in contents:
        (tmp_path / "outbox.db").write_bytes(content)
        with Outbox(tmp_path, report=lambda message: None):
            pass
    assert contents <= {path.read_bytes() for path in tmp_path.glob("outbox.db.damaged*")}


def test_waiting_spans_are_saved_from_a_damaged_file(tmp_path):
    with Outbox(tmp_path) as outbox:
        outbox.add([batch_of("ab")], {"at": b"1"})
    with closing(sqlite3.connect(tmp_path / "outbox.db")) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'cursors'").fetchone()
        (size,) = db.execute("PRAGMA page_size").fetchone()
    with (tmp_path / "outbox.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    with Outbox(tmp_path) as outbox, receiver("grpc") as backend:
        with pytest.raises(StorageReplaced, match="the 2 spans that waited"):
            outbox.cursor("at")
        assert (outbox.cursor("at"), outbox.generation) == (None, 1)
        drain(outbox, backend)
    assert names(backend.spans) == ["a", "b"]


def test_a_payload_that_changed_on_disk_is_never_sent(outbox):
    outbox.add([batch_of("a"), batch_of("b")])
    with closing(sqlite3.connect(outbox.folder / "outbox.db")) as db, db:
        db.execute("UPDATE batches SET payload = ? WHERE id = 1", (batch_of("x").payload,))
    with receiver("grpc") as backend:
        drain(outbox, backend)
    assert (names(backend.spans), outbox.backlog().set_aside) == (["b"], {"damaged on disk": 1})


def test_a_newer_schema_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="newer otelbridge"):
        Outbox(tmp_path)
    assert not (tmp_path / "outbox.db.damaged").exists()


def test_a_receiver_that_asks_for_a_wait_gets_it(outbox):
    outbox.add([batch_of("a")])
    with receiver("http/protobuf", [Reply("throttled", retry_after=60)]) as backend:
        with Sender(outbox, exporter_to(backend), print):
            while not backend.requests:
                time.sleep(0.01)
            time.sleep(0.5)
        assert len(backend.requests) == 1 and "429" in outbox.backlog().problem

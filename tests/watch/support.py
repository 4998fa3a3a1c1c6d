"""Running `watch` and hooks as processes, and comparing what arrives with a replay."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelbridge.export.encoding import Batcher, encode_span
from otelbridge.storage.locks import LockFile
from tests.receivers import spans_of
from tests.support import environment, replay

# What a live trace cannot know in time.
_MAY_DIFFER = ("otelbridge.total.", "otelbridge.timed_out")


def wait_for(probe, what="it", seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def state_of(home):
    return home / ".local" / "state" / "otelbridge"


def configure(home, backend, more=""):
    path = home / ".config" / "otelbridge" / "config.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'endpoint = "{backend.endpoint}"\nprotocol = "{backend.protocol}"\n{more}')
    return path


class Watch:
    """`otelbridge watch`, which is ready once it has been entered."""

    def __init__(self, home, *arguments, **popen):
        self._log = home / f"watch-{time.monotonic_ns()}.log"
        command = [sys.executable, "-m", "otelbridge", "watch", *map(str, arguments)]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, env=environment(home), cwd=home, stderr=log, **popen)

    @property
    def said(self):
        return self._log.read_text("utf-8")

    def wait_to_say(self, words):
        wait_for(lambda: words in self.said or self.process.poll() is not None, repr(words))
        assert words in self.said, self.said

    def __enter__(self):
        try:
            self.wait_to_say("Sending to")
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __exit__(self, *error):
        if sys.platform == "win32":  # where that is a kill, and would repeat a batch that is under way
            time.sleep(1)
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.kill()
        assert "Traceback" not in self.said and "cannot follow" not in self.said, self.said


def call_hook(home, transcript, event="Stop", *arguments, **variables):
    payload = {
        "session_id": "s",
        "transcript_path": str(transcript),
        "hook_event_name": event,
        "reason": "exit",
    }
    command = [sys.executable, "-m", "otelbridge", "hook", *arguments]
    stdin, environ = json.dumps(payload).encode(), environment(home, **variables)
    done = subprocess.run(command, input=stdin, env=environ, capture_output=True, timeout=30)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def followers_of(home):
    """The ids of the processes that hooks rely on."""
    found = []
    for path in state_of(home).glob("follower*.lock"):
        with contextlib.suppress(FileNotFoundError, ValueError), LockFile(path) as lock:
            found += [] if lock.take() else [int(path.with_suffix(".pid").read_text())]
    return found


def follower_of(home):
    return next(iter(followers_of(home)), None)


def stop_follower(home):
    for process in followers_of(home):
        os.kill(process, signal.SIGTERM)
        wait_for(lambda process=process: process not in followers_of(home), "the follower to end")


def append(path, data):
    """Bytes, or records."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(
            data if isinstance(data, bytes) else "".join(json.dumps(it) + "\n" for it in data).encode()
        )
    return path


def damage_waiting_batches(state):
    with contextlib.closing(sqlite3.connect(state / "outbox.db")) as db, db:
        rows = db.execute("SELECT id, payload FROM batches").fetchall()
        assert rows
        for id, payload in rows:
            damaged = payload[:200] + b"\xff" * 8 + payload[208:]
            db.execute("UPDATE batches SET payload = ? WHERE id = ?", (damaged, id))


def attributes(span):
    def plain(value):
        kind = value.WhichOneof("value")
        return tuple(map(plain, value.array_value.values)) if kind == "array_value" else getattr(value, kind)

    return {pair.key: plain(pair.value) for pair in span.attributes}


def of_kind(spans, *kinds):
    return [span for span in spans if attributes(span)["otelbridge.kind"] in kinds]


def replayed(*paths, **options):
    batcher = Batcher({})
    batches = [*batcher.add(map(encode_span, replay(*paths, **options))), *batcher.flush()]
    return spans_of(ExportTraceServiceRequest.FromString(b"".join(batch.payload for batch in batches)))


def essence(spans):
    """Whole spans by id, less the roots, the totals and the mark of a time-out."""
    assert len({(span.trace_id, span.span_id) for span in spans}) == len(spans), "a span was sent twice"
    roots = {span.span_id for span in of_kind(spans, "session")}
    # A session that was closed and went on has several.
    later_roots = {it.span_id for it in spans if "otelbridge.session.part" in attributes(it)}
    first_roots = {it.trace_id: it.span_id for it in spans if it.span_id in roots - later_roots}

    def comparable(span):
        facts = {field.name: value for field, value in span.ListFields() if field.name != "attributes"}
        if span.parent_span_id in later_roots:
            facts["parent_span_id"] = first_roots.get(span.trace_id)
        return facts | {key: it for key, it in attributes(span).items() if not key.startswith(_MAY_DIFFER)}

    return {(span.trace_id, span.span_id): comparable(span) for span in spans if span.span_id not in roots}


def check_whole(spans, *paths, **options):
    """Each span once, each with its parent, and all as in a replay."""
    expected = replayed(*paths, **options)
    assert expected and spans, "there is nothing to compare"
    ids = {(span.trace_id, span.span_id) for span in spans}
    assert all((span.trace_id, span.parent_span_id) in ids for span in spans if span.parent_span_id)
    assert {it.trace_id for it in of_kind(spans, "session")} == {
        it.trace_id for it in of_kind(expected, "session")
    }
    live, at_rest = essence(spans), essence(expected)
    assert sorted(it["name"] for it in live.values()) == sorted(it["name"] for it in at_rest.values())
    assert live.keys() == at_rest.keys()
    timed_out = {it.span_id for it in spans if "otelbridge.timed_out" in attributes(it)}
    estimated = {it.span_id for it in spans if "otelbridge.time.estimated" in attributes(it)}
    estimated |= {it.parent_span_id for it in spans if it.span_id in estimated}

    def may_differ(id, key):
        """The rest of the differences that docs/watch.md lists."""
        return {
            "gen_ai.agent.name": key not in live[id],
            "start_time_unix_nano": id[1] in estimated,
            "end_time_unix_nano": id[1] in estimated | timed_out,
            "otelbridge.outlives_parent": live[id].get("parent_span_id") in estimated | timed_out,
        }.get(key)

    different = [
        (ours["name"], key, ours.get(key), at_rest[id].get(key))
        for id, ours in live.items()
        for key in ours | at_rest[id]
        if ours.get(key) != at_rest[id].get(key) and not may_differ(id, key)
    ]
    assert not different, f"{len(different)} differences, live and at rest: {different[:6]}"

"""Ships files as the file log receiver does: to `serve`, or to its parts under a made-up clock."""

import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import urllib3
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelbridge.config import Settings
from otelbridge.engine.timeouts import Timeouts
from otelbridge.export.base import Receipt
from otelbridge.export.outbox import Outbox
from otelbridge.export.span_queue import SpanQueue
from otelbridge.inputs.collector.inbox import Inbox
from otelbridge.live.serve.intake import Intake
from otelbridge.live.serve.metrics import Metrics
from otelbridge.live.serve.pipeline import Limits, Pipeline
from otelbridge.live.serve.session import ServeContext
from tests.receivers import spans_of
from tests.support import environment

EXPORT = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
NUMBER, OFFSET = "log.file.record_number", "log.file.record_offset"


def records_of(path, data=None, keys=(NUMBER, OFFSET)):
    """(attributes, body) for each line. A blank one is counted but not sent, and white space is trimmed."""
    records, offset = [], 0
    for number, line in enumerate((Path(path).read_bytes() if data is None else data).split(b"\n"), 1):
        place = {key: value for key, value in ((NUMBER, number), (OFFSET, offset)) if key in keys}
        if line.strip():
            records.append(({"log.file.path": str(path), **place}, line.strip().decode(errors="replace")))
        offset += len(line) + 1
    return records


def shipped_files(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.name.endswith((".jsonl", ".meta.json")))


def records_under(folder, **how):
    return [record for path in shipped_files(folder) for record in records_of(path, **how)]


def _any(value):
    return {{str: "string_value", int: "int_value", bytes: "bytes_value"}[type(value)]: value}


def _pairs(attributes):
    return [{"key": key, "value": _any(value)} for key, value in attributes.items()]


def request(records, resource=None):
    logs = [{"attributes": _pairs(attributes), "body": _any(body)} for attributes, body in records]
    attributes = _pairs({"host.name": "laptop"} if resource is None else resource)
    group = {"resource": {"attributes": attributes}, "scope_logs": [{"log_records": logs}]}
    return ExportLogsServiceRequest(resource_logs=[group])


def values(pairs):
    def plain(value):
        kind = value.WhichOneof("value")
        return list(map(plain, value.array_value.values)) if kind == "array_value" else getattr(value, kind)

    return {pair.key: plain(pair.value) for pair in pairs}


def kind_of(span):
    return values(span.attributes)["otelbridge.kind"]


def readings(text):
    rows = (line.removeprefix("otelbridge_").split() for line in text.splitlines() if line[0] != "#")
    return {re.sub(r'_total|"}', "", name).replace('{outcome="', " "): float(value) for name, value in rows}


class Rig:
    """Everything but the sockets and threads."""

    def __init__(self, folder, config="", max_sessions=100, inbox_bytes=1 << 30, keep=7 * 86_400, **timeouts):
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / "config.toml").write_text(config)
        self.folder, self._limits = folder, Limits(inbox_bytes, 0, max_sessions, keep)
        self.settings = Settings(folder / "config.toml", environ={})
        self.timeouts, self.now = Timeouts(**{"reorder": 60, "calm": 2, **timeouts}), 1_800_000_000.0
        self.metrics, self.said, self.requests = Metrics(), [], []
        self._start()

    def _start(self):
        report, options = self.said.append, self.settings.options
        self.outbox = Outbox(self.folder, self.settings.outbox_bytes, report)
        self.inbox = Inbox(self.folder, self._limits.inbox_bytes, self.metrics.count, report)
        self.intake = Intake(self.inbox, options.redactor, self.metrics, report, lambda: self.now)
        queue = SpanQueue(self.outbox, self._deliver)
        context = ServeContext(self.inbox.files, queue, self.settings, False, self.metrics, report)
        self.timeouts.resumed_at = self.now
        self.pipeline = Pipeline(self.inbox, context, self.timeouts, self._limits)

    def close(self):
        self.outbox.close()
        self.inbox.database.close()

    def restart(self, config=None):
        self.close()
        if config is not None:
            self.settings.path.write_text(config)
            self.settings = Settings(self.settings.path, environ={})
        self._start()

    def send(self, records, resource=None):
        return self.intake.export_logs(request(records, resource).SerializeToString())

    def wait(self, seconds, deliver=True):
        """Let this much time pass, in steps that grow."""
        end, step = self.now + seconds, 0.5
        self.pipeline.step(self.now)
        while self.now < end:
            self.now, step = min(self.now + step, end), step * 1.6
            if deliver:
                self._deliver()
            self.pipeline.step(self.now)
        if deliver:
            self._deliver()
        return self

    def finish(self):
        assert not self.wait(200_000).pipeline.open
        return self.spans

    def _deliver(self, error=None):
        while entries := self.outbox.next_request():
            self.requests += [ExportTraceServiceRequest.FromString(entry.batch.payload) for entry in entries]
            self.outbox.remove(entries, Receipt(0))

    @property
    def spans(self):
        return [span for message in self.requests for span in spans_of(message)]

    @property
    def kinds(self):
        return sorted(map(kind_of, self.spans))

    @property
    def resources(self):
        return [values(group.resource.attributes) for it in self.requests for group in it.resource_spans]

    @property
    def counts(self):
        return readings(self.metrics.render({}).decode())


def wait_for(probe, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


class Serve:
    """The real command, on loopback ports that it chooses at first and keeps when started again."""

    def __init__(self, home, endpoint, *flags, env=None, ca=None):
        self._ca = ca
        home.mkdir(exist_ok=True)
        self.home, self.log = home, home / "serve.log"
        self.grpc = self.http = "127.0.0.1:0"
        self._flags = [*(["--endpoint", endpoint] if endpoint else []), *map(str, flags)]
        self._env = environment(home, **env or {})

    def start(self, *flags):
        command = [sys.executable, "-m", "otelbridge", "serve", "--grpc", self.grpc, "--http", self.http]
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*command, *self._flags, *flags], env=self._env, stderr=log)
        wait_for(lambda: "Sending to" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.grpc, self.http = re.findall(r"Listening for \w+ on (\S+)", self.log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log.read_text()

    def call(self, method, path, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        url = f"{'https' if self._ca else 'http'}://{self.http}{path}"
        with urllib3.PoolManager(retries=False, timeout=30, ca_certs=self._ca) as pool:
            return pool.request(method, url, body=body, headers=headers)

    def post(self, body, **headers):
        return self.call("POST", "/v1/logs", body, **{"content_type": "application/x-protobuf", **headers})

    def lines_stored(self):
        """Unlike the metrics, this counts through restarts."""
        (path,) = self.home.rglob("inbox.db")
        with closing(sqlite3.connect(path)) as db:
            return db.execute("SELECT count(*) FROM seen").fetchone()[0]

    def counts(self, **headers):
        return readings(self.call("GET", "/metrics", **headers).data.decode())


@contextmanager
def serving(home, endpoint, *flags, **settings):
    server = Serve(home, endpoint, *flags, **settings)
    try:
        server.start()
        yield server
    finally:
        server.kill()
    assert "Traceback" not in server.log.read_text(), server.log.read_text()

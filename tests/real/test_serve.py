"""Transcripts from the real Collector's file log receiver, through `serve`, into real Jaeger."""

import gzip
import json
import os
import re
import shutil
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from tests.claude import Transcript
from tests.real.servers import CONFIGS, ROOT, Server, free_ports, tool, wait_for
from tests.receivers import Certificates
from tests.serve.support import kind_of, serving, shipped_files, values
from tests.serve.test_sessions import turn
from tests.support import FIXTURES, SAMPLE, run
from tests.watch.support import replayed

CORPUS = ROOT.parent / "shared" / "corpus"
HOMES = {
    "claude-code": ".claude/projects",
    "codex": ".codex/sessions",
    "gemini": ".gemini/tmp",
    "pi": ".pi/agent/sessions",
    "omp": ".omp/agent/sessions",
}
# How a span that a time-out closed may differ from a replay's.
FREE = ("otelbridge.total.", "otelbridge.outlives_parent")


def awkward_session(folder):
    """A line of 5 MB, blank lines, invalid UTF-8, Windows line ends, and no newline after the last."""
    log = turn(Transcript("9d41c7e2-55b0-4c6f-8a13-e07f2b6d9c48"), "one")
    log.user("Read it")
    log.use("call_big", "Read", {"file_path": "/big"}, "word " * 1_000_000)
    path = turn(log, "two").save(folder)
    path.write_bytes(
        path.read_bytes().replace(b"Do two", b"Do \xff\xfe").replace(b"\n", b"\r\n\r\n").rstrip()
    )


def cases(folder):
    """Folders of sessions, each with its agent's name."""
    awkward_session(folder)
    found = [("claude-code", SAMPLE), ("claude-code", folder), *((name, FIXTURES / name) for name in HOMES)]
    for name in ("claude-code", "codex"):
        found += [(name, case.parent) for case in sorted(CORPUS.glob(f"{name}/*/expected.json"))]
    return found


def install(home, some_cases):
    for agent, case in some_cases:
        place = home / HOMES[agent] / ("" if agent == "gemini" else case.name)
        for path in shipped_files(case):
            target = place / path.relative_to(case)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    return [home / place for place in HOMES.values() if (home / place).exists()]


def collector(folder, configs, ports=(), **environ):
    folder.mkdir(exist_ok=True)
    command = [tool("otelcol"), *(f"--config={CONFIGS / name}" for name in configs.split())]
    return Server(command, {"HOME": folder, "USER": "dev", **environ}, ports, folder / "otelcol.log")


def lines_under(folders):
    """The receiver takes files that are alike for one."""
    texts = {path.read_bytes() for folder in folders for path in shipped_files(folder)}
    return sum(bool(line.rstrip(b"\r")) for text in texts for line in text.split(b"\n"))


def drain(server, **headers):
    """As docs/operations.md retires a replica."""
    server.stop()
    server.start("--stale-after=0", "--reorder-wait=1")
    wait_for(lambda: server.counts(**headers)["spans_queued"], "the first roots")
    idle = ("sessions_open", "files_waiting", "outbox_spans", "lag_seconds")
    wait_for(lambda: not any(map(server.counts(**headers).get, idle)), "every session to close")


def assert_jaeger_has(jaeger, spans):
    """Returns the tags of each trace's resource."""
    traces, resources = {}, {}
    for span in spans:
        traces.setdefault(span.trace_id.hex(), []).append(span)
    for trace_id, expected in traces.items():
        trace = jaeger.trace(trace_id, len(expected))
        shown = {span["spanID"]: span for span in trace["spans"]}
        assert len(trace["spans"]) == len(expected) and shown.keys() == {it.span_id.hex() for it in expected}
        for span in (span for span in expected if kind_of(span) != "session"):
            got = shown[span.span_id.hex()]
            tags = {tag["key"]: tag["value"] for tag in got["tags"]}
            parents = [link["spanID"] for link in got["references"] if link["refType"] == "CHILD_OF"]
            assert (got["operationName"], parents) == (span.name, [span.parent_span_id.hex()])
            assert got["startTime"] == span.start_time_unix_nano // 1000
            assert abs(got["duration"] - (span.end_time_unix_nano - span.start_time_unix_nano) // 1000) <= 1
            wanted = {key: it for key, it in values(span.attributes).items() if not key.startswith(FREE)}
            assert wanted == {
                key: json.loads(tags[key]) if isinstance(it, list) else tags.get(key)
                for key, it in wanted.items()
            }
        resources[trace_id] = {
            tag["key"]: tag["value"] for it in trace["processes"].values() for tag in it["tags"]
        }
    return resources


def documented_searches():
    page = (ROOT / "docs" / "operations.md").read_text(encoding="utf-8")
    searches = re.findall(r"^\| [^|]+\? \| `([^`]+)`", page, re.MULTILINE)
    assert len(searches) > 5
    return [dict(pair.split("=") for pair in search.split()) for search in searches]


@contextmanager
def metrics_receiver():
    """Gives its URL, and a function for the metrics so far: deltas summed, and the latest of the others."""
    sums, latest = Counter(), {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = gzip.decompress(self.rfile.read(int(self.headers["content-length"])))
            for group in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                service = values(group.resource.attributes).get("service.name")
                for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
                    for point in metric.sum.data_points:
                        labels = values(point.attributes)
                        assert "span.name" not in labels
                        if metric.name != "agent.calls":
                            sums[metric.name] += point.as_int + point.as_double
                        elif labels.get("otelbridge.kind") == "tool":
                            latest[service, str(labels)] = labels["status.code"], point.as_int
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def so_far():
        calls = list(latest.values())
        errors = sum(count for status, count in calls if "ERROR" in status)
        return {**sums, "tool_calls": sum(count for _, count in calls), "tool_errors": errors}

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", so_far
        server.shutdown()


def test_the_laptop_pipeline_gives_a_replays_spans_and_the_reports_sums(tmp_path, jaeger):
    home, (grpc, http) = tmp_path / "home", free_ports(2)
    folders = install(home, cases(tmp_path / "awkward"))
    with ExitStack() as stack:
        url, metrics = stack.enter_context(metrics_receiver())
        server = stack.enter_context(
            serving(tmp_path / "serve", f"http://127.0.0.1:{grpc}", "--protocol=grpc")
        )
        environ = {"OTLP_GRPC_PORT": grpc, "OTLP_HTTP_PORT": http, "SERVE_ENDPOINT": server.grpc}
        environ |= {
            "BACKEND_ENDPOINT": jaeger.endpoint("grpc"),
            "BACKEND_INSECURE": "true",
            "TEAM": "payments",
        }
        environ |= {"METRICS_ENDPOINT": url, "METRICS_INTERVAL": "500ms"}
        stack.enter_context(collector(home, "laptop.yaml metrics.yaml", [grpc], **environ))
        lines = lines_under(folders)
        wait_for(lambda: server.counts()["records accepted"] >= lines, f"{lines} records")
        wait_for(lambda: server.counts()["spans_sent"] > 100, "spans before any session has closed")
        drain(server)

        resources = assert_jaeger_has(jaeger, replayed(*folders))
        assert {(tags["user.name"], tags["team"]) for tags in resources.values()} == {("dev", "payments")}
        assert set(jaeger.services()) == set(HOMES)
        for tags in documented_searches():
            assert jaeger.search("claude-code", tags), tags
        report = json.loads(run(tmp_path, "report", "--json", *folders).stdout)["summary"]
        kinds = "input", "output", "cache_read", "cache_write"
        expected = {f"agent.tokens.{kind}": report["spend"][f"{kind}_tokens"] for kind in kinds}
        expected["agent.cost.usd"] = pytest.approx(report["spend"]["cost_usd"], rel=1e-9)
        expected |= {name: report["totals"][name] for name in ("tool_calls", "tool_errors")}
        with suppress(AssertionError):  # the next line shows the difference
            wait_for(lambda: metrics() == expected, "the report's sums", seconds=15)
        assert metrics() == expected


def test_a_fleet_loses_nothing_when_a_replica_is_killed(tmp_path, jaeger):
    tls, (port, health), auth = Certificates(tmp_path), free_ports(2), {"authorization": "Bearer two"}
    everything = cases(tmp_path / "awkward")
    with ExitStack() as stack:
        flags = "--tls-cert", tls.server, "--tls-key", tls.server_key
        env = {"OTELBRIDGE_SERVE_TOKEN": "two"}
        replicas = [
            stack.enter_context(serving(tmp_path / name, jaeger.endpoint(), *flags, env=env, ca=tls.ca))
            for name in ("serve-0", "serve-1")
        ]
        environ = {
            "OTLP_GRPC_PORT": port,
            "HEALTH_PORT": health,
            "TLS_CERT": tls.server,
            "TLS_KEY": tls.server_key,
        }
        environ |= {"GATEWAY_TOKEN": "one", "SERVE_TOKEN": "two", "SERVE_CA": tls.ca}
        environ["SERVE_REPLICAS"] = f"[{', '.join(replica.grpc for replica in replicas)}]"
        gateway = stack.enter_context(
            collector(tmp_path / "gateway", "fleet-gateway.yaml", [port], **environ)
        )

        def accepted():
            return [replica.counts(**auth)["records accepted"] for replica in replicas]

        def start_host(name):
            environ = {"GATEWAY_ENDPOINT": f"127.0.0.1:{port}", "GATEWAY_TOKEN": "one", "GATEWAY_CA": tls.ca}
            stack.enter_context(collector(tmp_path / name, "fleet-host.yaml", HOST_NAME=name, **environ))

        # The ring depends on the ports, so hosts are added until each replica has one.
        homes = {}
        while len(homes) < 2:
            name, before = f"host-{len(list(tmp_path.glob('host-*')))}", accepted()
            turn(Transcript(name), "one").save(tmp_path / name / ".claude" / "projects" / "probe")
            start_host(name)
            after = wait_for(lambda before=before: sum(now := accepted()) == sum(before) + 4 and now, name)
            homes.setdefault(int(after[0] == before[0]), tmp_path / name)
        folders = [install(homes[index], everything[index::2]) for index in (0, 1)]
        whole = replayed(*folders[0], *folders[1])

        victim = replicas[0]
        wait_for(lambda: accepted()[0] > 300, "the first records")
        victim.kill()
        # A session that begins during the outage waits in the gateway's queue, which outlives the gateway.
        late = turn(Transcript("late"), "one").save(homes[0] / ".claude" / "projects" / "late")
        wait_for(lambda: "connection refused" in gateway.log.read_text(), "the gateway to notice")
        gateway.kill()
        gateway.start()
        victim.start()
        for replica, own in zip(replicas, folders, strict=True):
            lines = lines_under(own)
            wait_for(lambda replica=replica, lines=lines: replica.lines_stored() >= lines, f"{lines} records")
            drain(replica, **auth)

        resources = assert_jaeger_has(jaeger, whole + replayed(late))
        assert {tags["host.name"] for tags in resources.values()} == {home.name for home in homes.values()}


def test_idle_transcripts_cost_no_disk_writes_and_a_long_stop_loses_nothing(tmp_path, backend):
    home, (grpc, http) = tmp_path / "home", free_ports(2)
    folder = home / HOMES["claude-code"] / "shop"
    logs = [Transcript(f"9d41c7e2-55b0-4c6f-8a13-{number:012}") for number in range(3000)]
    for log in logs:
        log.user(f"{log.session} " * 500)  # longer than a fingerprint
        log.save(folder)

    def bytes_written(process):
        return int(re.search(r"write_bytes: (\d+)", Path(f"/proc/{process.pid}/io").read_text())[1])

    with serving(tmp_path / "serve", backend.endpoint) as server:
        environ = {"OTLP_GRPC_PORT": grpc, "OTLP_HTTP_PORT": http, "SERVE_ENDPOINT": server.grpc}
        environ |= {"BACKEND_ENDPOINT": backend.endpoint}
        with collector(home, "laptop.yaml", [grpc], **environ) as shipper:
            wait_for(lambda: server.lines_stored() == 3000, "every record", seconds=200)
            time.sleep(2)  # its queue notes the last acknowledgement
            before = bytes_written(shipper.process)
            time.sleep(5)
            assert before > 0 and (bytes_written(shipper.process) - before) / 5 * 86_400 < 1e9
        path = turn(logs[0], "while it was stopped").save(folder)
        os.utime(path, (time.time() - 400 * 86_400,) * 2)
        with collector(home, "laptop.yaml", [grpc], **environ):
            wait_for(lambda: server.counts()["records repeated"] >= 3000, "the repeats", seconds=200)
            wait_for(lambda: server.lines_stored() == 3004, "the new records")
            wait_for(
                lambda: [it for it in backend.spans if kind_of(it) == "tool"], "their spans", seconds=200
            )
    assert len({(it.trace_id, it.span_id) for it in backend.spans}) == len(backend.spans)


@pytest.mark.parametrize("encoding", ["proto", "json"])
def test_a_growing_file_over_http_with_the_receivers_defaults(tmp_path, jaeger, encoding):
    """They cut the long line, trim it, and send half of a line that is slow to end."""
    awkward_session(tmp_path / "whole")
    (whole,) = shipped_files(tmp_path / "whole")
    data, growing = whole.read_bytes(), tmp_path / whole.name
    growing.write_bytes(data[:1500])
    with serving(tmp_path / "serve", jaeger.endpoint()) as server:
        config = {
            "receivers": {
                "file_log": {
                    "include": [str(growing)],
                    "start_at": "beginning",
                    "include_file_record_offset": True,
                }
            },
            "exporters": {"otlp_http": {"endpoint": f"http://{server.http}", "encoding": encoding}},
            "service": {
                "pipelines": {"logs": {"receivers": ["file_log"], "exporters": ["otlp_http"]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        (tmp_path / "defaults.yaml").write_text(json.dumps(config))
        with collector(tmp_path / "collector", str(tmp_path / "defaults.yaml")):
            first = data[:1500].count(b"\r\n\r\n") + 1
            wait_for(lambda: server.counts()["records accepted"] == first, "half a line")
            with growing.open("ab") as file:
                file.write(data[1500:])
            spans = replayed(whole)
            wait_for(lambda: server.counts()["spans_sent"] == len(spans) - 1, "all but the root", seconds=20)
        assert server.counts()["gaps"] == server.counts()["records_skipped"] == 0
        drain(server)
    assert_jaeger_has(jaeger, spans)

"""Metrics and logs, from the commands to a receiver or a file."""

import json
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import timedelta

import pytest

from otelbridge.export.base import Receipt
from otelbridge.export.exporter import ONE_ATTEMPT, open_exporter
from otelbridge.export.measuring import Point
from otelbridge.export.outbox import Outbox, Settled
from otelbridge.export.sender import Sender
from otelbridge.export.settings import resolve_destination
from otelbridge.export.timeline import Timeline
from otelbridge.spans.span import SCHEMA_URL, Span
from tests.claude import START
from tests.receivers import SIGNALS, Reply, parse_json, receiver
from tests.support import SAMPLE, replay, run
from tests.team import session
from tests.watch.support import (
    attributes,
    call_hook,
    configure,
    damage_waiting_batches,
    state_of,
    stop_follower,
    wait_for,
)

ALL = "--signals", "traces,metrics,logs"
CUMULATIVE = {"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "Cumulative"}


def to(backend):
    return "--endpoint", backend.endpoint, "--protocol", backend.protocol


def totals(points):
    sums = Counter()
    for point in points:
        kind = point.labels.get("gen_ai.token.type") or point.labels.get("otelbridge.cache.use")
        sums[f"{point.metric} {kind}" if kind else point.metric] += point.value
    return sums


def instants(points):
    """What Prometheus tells points apart by."""
    return Counter(
        (it.metric, it.resource["service.instance.id"], str(it.labels), it.time // 10**6) for it in points
    )


def written(path, signal):
    lines = [line for line in path.read_text().splitlines() if f'"resource{signal.title()}"' in line[:20]]
    return [parse_json(line, signal) for line in lines]


def twins(folder, count=3):
    return [session(f"twin {it}", START, tokens=1000 + it, risky=True).save(folder) for it in range(count)]


def test_points_add_up_to_the_spans_and_stand_at_their_times(tmp_path, protocol):
    path, spans = session("one", START, risky=True).save(tmp_path), replay(tmp_path)
    with receiver(protocol) as backend:
        done = run(
            tmp_path, "replay", path, *ALL, *to(backend), env={"OTEL_RESOURCE_ATTRIBUTES": "user.name=u"}
        )
    assert done.returncode == 0
    assert all(sent in done.stderr for sent in ("7 spans", "21 metric points", "3 log records"))
    assert totals(backend.points) == {
        "otelbridge.cost": pytest.approx(spans.root.attributes["otelbridge.total.cost.usd"]),
        "gen_ai.client.token.usage input": 1915,
        "gen_ai.client.token.usage output": 190,
        "gen_ai.client.operation.duration": 3,
        "otelbridge.cache.tokens read": 600,
        "otelbridge.cache.tokens write": 300,
        "otelbridge.sessions": 1,
        "otelbridge.turns": 1,
        "otelbridge.tool.calls": 2,
        "otelbridge.tool.failures": 1,
        "otelbridge.risks": 1,
    }
    costs = [point for point in backend.points if point.metric == "otelbridge.cost"]
    assert [point.time // 10**9 for point in costs] == [span.end // 10**9 for span in spans.of("model")]
    assert costs[0].labels == {
        "gen_ai.agent.name": "claude-code",
        "vcs.repository.name": "shop",
        "user.name": "u",
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-sonnet-4-5",
        "gen_ai.response.model": "claude-sonnet-4-5",
    }
    waited = next(it.message for it in backend.points if it.metric == "gen_ai.client.operation.duration")
    assert (waited.count, waited.explicit_bounds[list(waited.bucket_counts).index(1)]) == (1, 1.28)
    read, test = spans.tool("read"), spans.tool("test")
    assert [(it.body.string_value, it.severity_text, it.trace_id, it.span_id) for it in backend.logs] == [
        ("file read /home/dev/shop/.env", "INFO", read.trace_id, read.span_id),
        ("risk secret_read /home/dev/shop/.env", "WARN", read.trace_id, read.span_id),
        ("process started pytest", "INFO", test.trace_id, test.span_id),
    ]
    assert attributes(backend.logs[1])["otelbridge.risk"] == "secret_read"
    assert all(SCHEMA_URL in str(request.message) for request in backend.requests)


def test_files_hold_all_three_and_are_the_same_each_time(tmp_path):
    for name in ("a.jsonl", "b.jsonl", "all.pb"):
        assert run(tmp_path, "replay", SAMPLE, *ALL, "--output", tmp_path / name).returncode == 0
    assert (tmp_path / "a.jsonl").read_bytes() == (tmp_path / "b.jsonl").read_bytes()
    for signal in ("metrics", "logs"):
        (as_json,) = written(tmp_path / "a.jsonl", signal)
        as_protobuf = SIGNALS[signal][0].FromString((tmp_path / f"all.{signal}.pb").read_bytes())
        as_protobuf.DiscardUnknownFields()  # a log record's event name, before opentelemetry-proto 1.35
        assert as_protobuf == as_json
    assert b"\x62\x14otelbridge.file.read" in (tmp_path / "all.logs.pb").read_bytes()
    assert not state_of(tmp_path).exists()
    assert json.loads((tmp_path / "a.jsonl").read_text().splitlines()[0]).keys() == {"resourceSpans"}


def test_no_path_is_in_any_signal_where_none_may_be(tmp_path):
    (tmp_path / "config.toml").write_text("export_paths = false\nproject_in_name = true")
    done = run(tmp_path, "replay", *twins(tmp_path, 1), *ALL, "-o", "-", "--config", tmp_path / "config.toml")
    assert "secret_read" in done.stdout and "shop" not in done.stdout and ".env" not in done.stdout


def test_a_repository_is_named_after_its_remote(tmp_path):
    clone = tmp_path / "my-clone"
    (clone / ".git").mkdir(parents=True)
    (clone / ".git" / "config").write_text('[remote "origin"]\n\turl = git@example.com:acme/shop.git\n')
    it = session("one", START)
    it.records = [record | {"cwd": str(clone)} for record in it.records]
    (tmp_path / "config.toml").write_text('project_in_name = true\nspan_names = "plain"')
    with receiver("grpc") as backend:
        run(tmp_path, "replay", it.save(tmp_path), *ALL, *to(backend), "--config", tmp_path / "config.toml")
    assert {point.labels["vcs.repository.name"] for point in backend.points} == {"shop"}
    assert backend.spans[-1].name == "session claude-code shop"


def test_sessions_never_share_a_millisecond_and_a_repeat_is_the_same_points(tmp_path):
    paths = twins(tmp_path / "sessions")
    with receiver("http/protobuf") as backend:
        flags = "--signals", "metrics", *to(backend)
        for path in reversed(paths):
            run(tmp_path, "replay", path, *flags)
        first = backend.points
        assert set(instants(first).values()) == {1}
        assert max(point.time for point in first) < (START + timedelta(seconds=7.1)).timestamp() * 1e9
        run(tmp_path, "replay", *paths, *flags, "--new-ids")
        run(tmp_path, "watch", tmp_path / "sessions", "--once", "--from-start", *flags)
        run(tmp_path, "replay", *paths, *flags, "--state-dir", tmp_path / "new state")
        assert Counter(str(it[:5]) for it in backend.points) == {str(it[:5]): 4 for it in first}
        backend.requests.clear()
        run(tmp_path, "replay", paths[0], *flags, env={"OTEL_RESOURCE_ATTRIBUTES": "host.name=another"})
        assert backend.points and not instants(backend.points).keys() & instants(first).keys()


@pytest.mark.parametrize("second", [0, 0.001, 450, 899.999])
def test_a_crowd_of_points_stays_in_its_quarter_of_an_hour(tmp_path, second):
    quarter = int(START.timestamp()) * 10**9
    points = [Point("m", (), quarter + round(second * 1e9), 1, it.to_bytes(8)) for it in range(3000)]
    with closing(Timeline(tmp_path, print)) as timeline:
        timeline.place(points)
    assert len({point.time // 10**6 for point in points}) == 3000
    assert all(quarter < point.time < quarter + 900 * 10**9 for point in points)


def test_cumulative_totals_open_with_zero_and_go_on_after_a_restart(tmp_path):
    folder = tmp_path / "sessions"
    with receiver("grpc") as live, receiver("grpc") as at_rest:
        for name, start in (("later", START + timedelta(1)), ("earlier", START), ("twin", START)):
            session(name, start).save(folder)
            flags = "--signals", "metrics", "--once", "--from-start"
            assert run(tmp_path, "watch", folder, *flags, *to(live), env=CUMULATIVE).returncode == 0
        run(tmp_path, "replay", folder, "--signals", "metrics", *to(at_rest), env=CUMULATIVE)
    for backend in (live, at_rest):
        series = [it for it in backend.points if it.labels.get("gen_ai.token.type") == "output"]
        assert [it.message.count for it in series] == list(range(10))
        assert (series[0].value, series[-1].value) == (0, 3 * 190)
        assert sorted({it.time // 10**6 for it in series}) == [it.time // 10**6 for it in series]
        assert {it.message.start_time_unix_nano for it in series} == {series[0].time}
        assert "CUMULATIVE" in str(backend.requests[0].message) and "DELTA" not in str(backend.requests)
    assert series[1].time == (START + timedelta(seconds=2)).timestamp() * 1e9


@pytest.mark.parametrize("command", [("replay",), ("watch", "--once", "--from-start")])
def test_a_signal_that_is_not_taken_holds_up_no_other(tmp_path, command):
    twins(tmp_path / "sessions", 1)
    with receiver("grpc") as backend:
        backend.replies["metrics"] = Reply("not found")
        done = run(tmp_path, *command, tmp_path / "sessions", *ALL, *to(backend))
        assert done.returncode == 1 and "--metrics-endpoint" in done.stderr
        assert (len(backend.spans), len(backend.points), len(backend.logs)) == (7, 0, 3)


def test_each_signal_has_its_own_variables_and_credentials(tmp_path):
    with receiver("grpc") as general, receiver("http/json") as metrics, receiver("http/protobuf") as logs:
        configure(tmp_path, general, f'headers = {{ key = "general" }}\nlogs_endpoint = "{logs.endpoint}/in"')
        env = {
            "OTELBRIDGE_SIGNALS": "logs, metrics,traces",
            "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{metrics.endpoint}/v1/metrics",
            "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL": "http/json",
            "OTEL_EXPORTER_OTLP_METRICS_HEADERS": "key=own",
        }
        assert run(tmp_path, "replay", SAMPLE, env=env).returncode == 0
    seen = [
        (it.path, it.headers.get("key")) for backend in (general, metrics, logs) for it in backend.requests
    ]
    assert seen == [("", "general"), ("/v1/metrics", "own"), ("/in/v1/logs", None)]


def test_a_wrong_signal_is_refused(tmp_path):
    done = run(tmp_path, "replay", SAMPLE, "--signals", "traces,metric", "-o", "-")
    assert done.returncode == 2 and "--signals: expected one of traces, metrics, logs" in done.stderr


def test_split_and_damaged_batches_give_each_item_once(tmp_path):
    twins(folder := tmp_path / "sessions")
    with receiver("http/protobuf", max_bytes=1500) as backend:
        watch = "watch", folder, "--once", "--from-start", "--signals", "metrics,logs", *to(backend)
        backend.script.extend([Reply()] * 10)  # more than the logs can take, which are sent meanwhile
        backend.default = Reply("unauthenticated")
        assert run(tmp_path, *watch).returncode == 1 and 0 < len(backend.points) < 63
        damage_waiting_batches(state_of(tmp_path))
        backend.default = Reply()
        done = run(tmp_path, *watch)
        assert done.returncode == 0 and "it has been made again" in done.stderr
    assert (len(backend.points), set(instants(backend.points).values())) == (63, {1})
    assert len(backend.logs) == len({(it.span_id, it.body.string_value) for it in backend.logs}) == 9


def test_a_signal_that_is_added_later_gets_the_past_too(tmp_path):
    twins(folder := tmp_path / "sessions", 1)
    with receiver("grpc") as backend:
        for signals in ("traces", "metrics", "traces,metrics,logs", "traces,metrics,logs"):
            run(tmp_path, "watch", folder, "--once", "--from-start", "--signals", signals, *to(backend))
    assert (len(backend.spans), len(backend.points), len(backend.logs)) == (7, 21, 3)


def test_a_hook_sends_all_three_with_its_sessions_resource(tmp_path):
    (path,) = twins(tmp_path / "sessions", 1)
    with receiver("http/protobuf") as backend:
        configure(tmp_path, backend, 'signals = ["traces", "metrics", "logs"]')
        try:
            call_hook(
                tmp_path,
                path,
                "SessionEnd",
                OTEL_RESOURCE_ATTRIBUTES="team=shop",
                OTEL_TRACES_EXPORTER="none",
            )
            wait_for(lambda: (len(backend.points), len(backend.logs)) == (21, 3))
        finally:
            stop_follower(tmp_path)
    assert {point.resource["team"] for point in backend.points} == {"shop"} and not backend.spans


def settled(number):
    span = Span("tool", "x" * 500, {"gen_ai.tool.name": "Bash"}, 1000, 2000, b"t" * 16, number.to_bytes(8))
    return Settled("s", [span], {}, {}, (), ("traces", "metrics"))


def test_a_stalled_signal_makes_way_only_when_another_is_being_taken(tmp_path):
    with Outbox(tmp_path, max_bytes=3000) as outbox:
        outbox.add_settled(map(settled, range(1, 21)))
        assert outbox.make_room_for_others("metrics") == 0
        outbox.remove(outbox.next_request("traces"), Receipt(20))
        lost = outbox.make_room_for_others("metrics")
        assert 0 < lost == outbox.backlog("metrics").lost == 20 - outbox.waiting()["metrics"]
        assert outbox.add_settled([settled(21)]) == 1


def test_a_hanging_backend_delays_no_other_and_a_stall_is_reported(tmp_path):
    with receiver("grpc") as backend, Outbox(tmp_path) as outbox:
        outbox.add_settled([settled(1)])
        outbox.note_problem("down", "traces")
        with closing(sqlite3.connect(tmp_path / "outbox.db")) as db, db:
            db.execute("UPDATE batches SET queued_at = ?", (time.time() - 1000,))
        backend.replies["traces"] = Reply("hang")
        places = {it: resolve_destination(backend.endpoint, "grpc", (), {}, signal=it) for it in SIGNALS}
        exporters = {signal: open_exporter(place, ONE_ATTEMPT) for signal, place in places.items()}
        with Sender(outbox, exporters, print, {}) as sender:
            wait_for(lambda: len(backend.points) == 2, seconds=8)
            sender.stop(0)
            backend.stopping.set()
    stall = backend.points[0]
    assert (stall.metric, stall.labels) == ("otelbridge.outbox.age", {"otelbridge.signal": "traces"})
    assert 1000 <= stall.value < 1100

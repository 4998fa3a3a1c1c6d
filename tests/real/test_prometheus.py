"""A team's month in real Prometheus: its sums, the dashboard's panels and the alert rules."""

import json
import re
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import urllib3

from tests.claude import Transcript
from tests.real.servers import CONFIGS, ROOT, Prometheus, Server, free_ports, wait_for
from tests.receivers import closed_port
from tests.serve.support import records_under, request
from tests.support import run
from tests.team import MODELS, session, today, write_month
from tests.watch.support import Watch, environment, state_of

DAY = 86_400
# The first two are one person's.
MACHINES = {"desk": "user-a", "laptop": "user-a", "other": "user-b", "fleet": "user-c"}
COLUMNS = {
    "cost_usd": "otelbridge_cost_total",
    "input_tokens": 'gen_ai_client_token_usage_sum{gen_ai_token_type="input"}',
    "output_tokens": 'gen_ai_client_token_usage_sum{gen_ai_token_type="output"}',
    "cache_read_tokens": 'otelbridge_cache_tokens_total{otelbridge_cache_use="read"}',
    "cache_write_tokens": 'otelbridge_cache_tokens_total{otelbridge_cache_use="write"}',
}


def set_up(home, prometheus, person, more='signals = ["metrics"]'):
    path = home / ".config" / "otelbridge" / "config.toml"
    path.parent.mkdir(parents=True)
    resource = f'resource = {{ "user.name" = "{person}", "host.name" = "{home.name}", team = "shop" }}'
    path.write_text(f'metrics_endpoint = "{prometheus.endpoint}"\n{resource}\n{more}')
    return home


def succeed(home, *arguments, **options):
    done = run(home, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


def serve(home, port, *flags):
    command = [sys.executable, "-m", "otelbridge", "serve", "--http", f"127.0.0.1:{port}", *flags]
    return Server(command, environment(home), [port], home / "serve.log")


def ship(folder, port):
    body, kind = (
        request(records_under(folder)).SerializeToString(),
        {"content-type": "application/x-protobuf"},
    )
    assert (
        urllib3.request(
            "POST", f"http://127.0.0.1:{port}/v1/logs", body=body, headers=kind, timeout=60
        ).status
        == 200
    )


def sessions_of(prometheus, person):
    return prometheus.query(
        f'sum(sum_over_time(otelbridge_sessions_total{{user_name="{person}"}}[40d]))'
    ).get("", 0)


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """Each machine sends its month in another way, and some more than once."""
    folder = tmp_path_factory.mktemp("team")
    with Prometheus(folder) as prometheus:
        homes = desk, laptop, other, fleet = [
            set_up(folder / it, prometheus, MACHINES[it]) for it in MACHINES
        ]
        written = write_month(homes)
        catch_up = "watch", "--since", "31d", "--once"

        for sessions in (1, 40):
            watch = Watch(desk, "--since", "31d", "--stale-after", "0")
            wait_for(lambda sessions=sessions: sessions_of(prometheus, "user-a") >= sessions)
            watch.kill()
        prometheus.kill()
        assert run(laptop, *catch_up).returncode == 1
        prometheus.start()
        with closing(sqlite3.connect(state_of(laptop) / "outbox.db")) as db, db:  # as if answers were lost
            columns = "spans, size, checksum, queued_at, payload, signal"
            assert db.execute(f"INSERT INTO batches ({columns}) SELECT {columns} FROM batches").rowcount
        succeed(other, "replay", "--all")
        for home in (desk, laptop, other):
            succeed(home, *catch_up)
        assert "already sent 116 of these sessions" in succeed(desk, "replay", "--all").stderr

        (port,) = free_ports(1)
        with serve(fleet, port, "--stale-after", "1s", "--reorder-wait", "1s") as server:
            ship(fleet / ".claude", port)
            wait_for(
                lambda: prometheus.query(
                    'count(last_over_time(otelbridge_cost_total{user_name="user-c"}[40d]))'
                )
            )
            server.kill()
            server.start()
            ship(fleet / ".claude", port)
            wait_for(lambda: sessions_of(prometheus, "user-c") >= 116)

        def usage(by):
            rows = [
                (it, row)
                for it in homes
                for row in json.loads(succeed(it, "usage", "--json", "--by", by, env={"TZ": "UTC"}).stdout)
            ]
            return [(row["key"], MACHINES[home.name], row) for home, row in rows]

        rows = {by: usage(by) for by in ("day", "project", "model")}
        rows["person"] = [(person, person, row) for _, person, row in rows["model"]]
        yield SimpleNamespace(prometheus=prometheus, written=written, rows=rows)


def summed(month, by, column="cost_usd", person=None):
    sums = Counter()
    for key, whose, row in month.rows[by]:
        sums[key] += row[column] if person in (None, whose) else 0
    return dict(sums)


def exactly(values):
    return pytest.approx(values, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("column", COLUMNS)
def test_sums_equal_usage(month, column):
    labels = {"person": "user_name", "project": "vcs_repository_name", "model": "gen_ai_response_model"}
    for by, label in labels.items():
        found = month.prometheus.query(f"sum by ({label}) (sum_over_time({COLUMNS[column]}[40d]))")
        assert found == exactly(summed(month, by, column))
    end = today().timestamp()
    steps = month.prometheus.steps(f"sum(sum_over_time({COLUMNS[column]}[1d]))", end - 40 * DAY, end, DAY)
    days = {f"{datetime.fromtimestamp(at - DAY, UTC):%F}": value for (_, at), value in steps.items()}
    assert (
        days == exactly({day: it for day, it in summed(month, "day", column).items() if it})
        and len(days) >= 29
    )


def test_the_dashboard_is_what_its_script_prints():
    printed = subprocess.check_output([sys.executable, ROOT / "scripts" / "dashboard.py"], text=True)
    assert printed == (CONFIGS / "dashboard.json").read_text(), "python scripts/dashboard.py > that file"


@pytest.mark.parametrize("person", [None, "user-b"])
def test_every_panel(month, person):
    def count(by=lambda home, repository: "", only_risky=False, times=1):
        counts = Counter()
        for (home, repository, risky), number in month.written.items():
            if person in (None, MACHINES[home.name]) and risky >= only_risky:
                counts[by(home, repository)] += number * times
        return dict(counts)

    def total(column):
        return sum(summed(month, "model", column, person).values())

    def cost(by):
        return {key: value for key, value in summed(month, by, person=person).items() if value}

    sessions = count()[""]
    expected = {
        "Cost": {"": total("cost_usd")},
        "Unpriced calls": {},
        "Sessions": count(),
        "Prompts": count(),
        "Input tokens": {"": total("input_tokens")},
        "Output tokens": {"": total("output_tokens")},
        "Input from cache": {"": total("cache_read_tokens") / total("input_tokens")},
        "Failed tool calls": {"": 0.5},
        "Cost over time, by person": cost("person"),
        "Cost over time, by model": cost("model"),
        "Cost by person": cost("person"),
        "Cost by repository": cost("project"),
        "Cost by model": cost("model"),
        "Cost by agent": {"claude-code": total("cost_usd")},
        "Sessions over time": count(lambda home, repository: repository),
        "Median response time": dict.fromkeys(MODELS, 0.96),  # the middle of the bucket that holds 1 s
        "Tool calls": {"Read": sessions, "Bash": sessions},
        "Failures by tool": {"Bash": sessions},
        "Failures by kind": {"nonzero_exit": sessions},
        "Risky calls over time": count(lambda *_: "secret_read", only_risky=True),
        "Risky calls by person": count(lambda home, _: MACHINES[home.name], only_risky=True),
        "Risky calls by repository": count(lambda _, repository: repository, only_risky=True),
    }
    board = json.loads((CONFIGS / "dashboard.json").read_text())
    panels = {panel["title"]: panel["targets"][0] for panel in board["panels"] if panel["type"] != "row"}
    assert panels.keys() == expected.keys()
    chosen = {"__range": "31d", "__interval": "1d", "person": person or ".*"}
    for title, target in panels.items():
        query, end = (
            re.sub(r"\$(\w+)", lambda it: chosen.get(it[1], ".*"), target["expr"]),
            today().timestamp(),
        )
        if target["instant"]:
            found = month.prometheus.query(query, time=end)
        else:
            found = {}
            for (name, _), value in month.prometheus.steps(query, end - 30 * DAY, end, DAY).items():
                found[name] = (
                    max(found.get(name, 0), value) if "quantile" in query else found.get(name, 0) + value
                )
        assert found == exactly(expected[title]), title
    choices = {}
    for variable in board["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        choices[variable["name"]] = month.prometheus.get(f"label/{label}/values", **{"match[]": metric})
    people = sorted(set(MACHINES.values()))
    assert choices == {
        "team": ["shop"],
        "person": people,
        "repository": ["billing", "shop"],
        "agent": ["claude-code"],
    }


def alerts(prometheus):
    """Once each rule has been evaluated anew."""

    def rules():
        return [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]

    now = datetime.now(UTC)
    wait_for(lambda: all(datetime.fromisoformat(rule["lastEvaluation"]) > now for rule in rules()))
    assert {rule["health"] for rule in rules()} == {"ok"}
    return {rule["name"]: [it["annotations"]["summary"] for it in rule["alerts"]] for rule in rules()}


def age_the_outbox(folder):
    with closing(sqlite3.connect(folder / "outbox.db")) as db, db:
        assert db.execute("UPDATE batches SET queued_at = ?", (time.time() - 3600,)).rowcount


def test_each_rule_is_quiet_until_its_cause(tmp_path):
    def work(person, name, ago, **details):
        session(name, datetime.now(UTC) - ago, **details).save(tmp_path / person / "sessions")
        succeed(tmp_path / person, "replay", tmp_path / person / "sessions")

    (port,) = free_ports(1)
    with Prometheus(tmp_path, lambda text: text.replace("15s", "1s")) as prometheus, closed_port() as down:
        a, b = (set_up(tmp_path / it, prometheus, it) for it in "ab")
        work("a", "last week", timedelta(7))
        work("a", "today", timedelta(hours=2), risky=True)
        quiet = alerts(prometheus)
        assert len(quiet) == 7 and not any(quiet.values())

        work("a", "dear", timedelta(minutes=5), model=MODELS[1], tokens=40_000_000, risky=True)
        exposing = Transcript(clock=datetime.now(UTC) - timedelta(minutes=5))
        exposing.use("read", "Bash", {"command": "cat .env"}, "DB_PASSWORD=Kestrel" + "!Moor82")
        exposing.use("open", "Bash", {"command": "sudo ngrok http 80"})
        succeed(a, "replay", exposing.save(tmp_path / "exposing"))
        work("b", "long ago", timedelta(5))
        nowhere = "--signals", "traces,metrics", "--endpoint", f"http://127.0.0.1:{down}"
        nowhere += "--metrics-endpoint", prometheus.endpoint
        with Watch(a, a / "sessions", "--from-start", *nowhere) as watch:
            watch.wait_to_say("spans are kept")
            wait_for(lambda: "refused" in run(a, "doctor", *nowhere).stdout.partition("Outbox")[2])
        age_the_outbox(state_of(a))
        with Watch(a, a / "sessions", *nowhere), serve(b, port, *nowhere, "--reorder-wait", "0"):
            ship(b / "sessions", port)
            wait_for(
                lambda: (
                    b"outbox_spans 0" not in urllib3.request("GET", f"http://127.0.0.1:{port}/metrics").data
                )
            )
            age_the_outbox(state_of(b) / "serve")
            (tmp_path / "serve.json").write_text(json.dumps([{"targets": [f"127.0.0.1:{port}"]}]))
            wait_for(
                lambda: prometheus.query(
                    "otelbridge_outbox_wait_seconds > 900 and on() otelbridge_outbox_age_seconds"
                )
            )
            found = alerts(prometheus)
    assert re.fullmatch(r"traces have waited for 1h 0m \d+s", *found.pop("ExporterStalled"))
    assert set(found.pop("ExporterSilent")) == {"Nothing from b for four days"}
    assert found == {
        "AgentSpendHigh": ["a has spent about $300 in 24 hours"],
        "AgentSpendJumped": ["About $300 in 24 hours, over three times the last two weeks' daily mean"],
        "AgentExposedCredential": ["A credential in shop was shown to a model"],
        "AgentRiskyCall": ["An agent attempted tunnel in shop"],
        "ServeStalled": [f"otelbridge serve at 127.0.0.1:{port} is down, or its backend takes nothing"],
    }


def test_a_day_that_is_too_old_is_explained_and_costs_no_other(tmp_path):
    with Prometheus(tmp_path) as prometheus:
        home = set_up(tmp_path / "home", prometheus, "a")
        succeed(home, "replay", session("new", today() - timedelta(1)).save(home / "sessions"))
        for name, days in (("old", 200), ("recent", 20)):
            session(name, today() - timedelta(days)).save(home / "sessions")
        done = run(home, "replay", home / "sessions", "--protocol", "http/json")
        assert done.returncode == 1 and "rejected 20 metric points" in done.stderr
        assert "out_of_order_time_window" in done.stderr and sessions_of(prometheus, "a") == 2
        done = run(
            home, "replay", home / "sessions", "--signals", "traces", "--endpoint", prometheus.endpoint
        )
        assert done.returncode == 1 and "Prometheus takes only metrics" in done.stderr


def test_a_prometheus_without_deltas_is_explained_and_takes_totals(tmp_path):
    with Prometheus(tmp_path, flags=["--web.enable-otlp-receiver"]) as prometheus:
        home = set_up(tmp_path / "home", prometheus, "a")
        for twin in range(3):
            session(f"twin {twin}", today() - timedelta(hours=12 * (1 + twin // 2))).save(home / "sessions")
        done = run(home, "replay", home / "sessions")
        assert done.returncode == 1 and "--enable-feature=otlp-native-delta-ingestion" in done.stderr
        cumulative = {"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "cumulative"}
        succeed(home, "watch", home / "sessions", "--since", "3d", "--once", env=cumulative)
        query = "sum(last_over_time({}[3d]))".format
        assert prometheus.query(query(COLUMNS["output_tokens"])) == {"": 3 * 190}
        assert prometheus.query(query("otelbridge_tool_calls_total")) == {"": 6}

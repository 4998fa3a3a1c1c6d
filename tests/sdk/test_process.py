"""What only a whole process shows: imports, our own exporter, exit, forks, crashes, and the examples."""

import json
import multiprocessing
import os
import re

import pytest

from otelbridge.spans.text import WithoutPaths
from tests.receivers import Reply, closed_port, receiver
from tests.sdk.support import ROOT, effects, python
from tests.support import replay, run
from tests.watch.support import attributes, of_kind

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")


def sent(folder, program, protocol="http/protobuf", **variables):
    with receiver(protocol) as backend:
        to = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
        python(folder, program, **to, **variables)
    return backend


def names(backend):
    return sorted(span.name for span in backend.spans)


def test_importing_changes_nothing(tmp_path):
    program = """
        import sys
        assert not [name for name in sys.modules if name.startswith(("opentelemetry", "msgspec"))]
        import atexit, logging, os, threading
        from opentelemetry import trace

        def state():
            hooks = atexit._ncallbacks(), threading.active_count(), threading.Thread.run, os._exit
            return hooks, trace.get_tracer_provider(), dict(os.environ), list(logging.root.handlers)

        import asyncio, concurrent.futures.thread
        before, changes = state(), []
        sys.addaudithook(lambda event, _: event == "sys.addaudithook" and changes.append(event))
        from otelbridge.sdk import *
        tool_call(print)
        assert (state(), changes) == (before, [])
    """
    python(tmp_path, program)


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
def test_with_no_provider_the_standard_variables_are_used(tmp_path, protocol):
    program = """
        with sdk.session("shop"), sdk.turn(), sdk.tool_call("t") as tool:
            for number in range(300):
                tool.record_effect("read", f"/{number}")
    """
    backend = sent(tmp_path, program, protocol, OTEL_EXPORTER_OTLP_HEADERS="x-team=a%20b")
    assert names(backend) == ["execute_tool t", "invoke_agent shop", "session shop"]
    assert len(backend.spans[0].events) == 300
    request = backend.requests[0]
    resource = {
        pair.key: pair.value.string_value for pair in request.message.resource_spans[0].resource.attributes
    }
    assert (resource["service.name"], request.headers["x-team"]) == ("shop", "a b")


def test_a_provider_that_is_set_late_takes_over_and_gets_open_spans_at_exit(tmp_path):
    program = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

        with sdk.session("early"):
            pass
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=open("host.json", "w"))))
        trace.set_tracer_provider(provider)
        sdk.session("late").__enter__()
    """
    assert names(sent(tmp_path, program)) == ["session early"]
    late = json.loads((tmp_path / "host.json").read_text())
    assert (late["name"], late["attributes"]["otelbridge.unfinished"]) == ("session late", True)


def test_configuring_again_starts_no_more_threads(tmp_path):
    program = """
        import threading
        for _ in range(30):
            sdk.configure()
            sdk.tool_call("t")(int)()
        assert threading.active_count() < 6
    """
    assert len(sent(tmp_path, program).spans) == 90


def test_disabled(tmp_path):
    assert names(sent(tmp_path, "assert sdk.tool_call(lambda: 3)() == 3", OTEL_SDK_DISABLED="true")) == []


def test_exit_does_not_wait_for_a_backend_that_hangs(tmp_path):
    with receiver("http/protobuf", default=Reply("hang")) as backend:
        to = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT": "3600000"}
        done = python(tmp_path, "sdk.tool_call(lambda: 3)()", **to)
    assert "stopped waiting for" in done.stderr


CHILDREN = """
    import multiprocessing, os, random, subprocess, sys

    def work(number=0):
        with sdk.model_call("gpt-5") as call:
            call.record_usage(input=50, output=1)

    def delegate(depth):
        with sdk.tool_call("Task", command="echo canary"):
            command = [sys.executable, __file__, str(depth)]
            subprocess.run(command, env=sdk.subprocess_env(), cwd=os.path.dirname(sys.executable), check=True)

    random.seed(1)
"""


@pytest.mark.parametrize(
    "opening", ["sdk.sub_agent('helper')", "sdk.session('helper'), sdk.turn()", "sdk.turn()"]
)
def test_an_agent_in_a_child_process_belongs_to_its_parents_session(tmp_path, opening):
    with receiver("http/protobuf") as backend:
        program = f"""{CHILDREN}
    if len(sys.argv) == 1:
        sdk.configure(content="none", endpoint={backend.endpoint!r}, event_log="logs")
        with sdk.session("lead", id="run-1"), sdk.turn():
            work()
            delegate(1)
    else:
        sdk.configure(content="full")
        with {opening}:
            work()
            if sys.argv[1] == "1":
                delegate(2)
        """
        parent = f"00-{'ab' * 16}-{'cd' * 8}-01"
        with closed_port() as port:  # where a child would send that did not follow its parent
            to = f"http://127.0.0.1:{port}"
            python(
                tmp_path, program, TRACEPARENT=parent, OTEL_EXPORTER_OTLP_ENDPOINT=to, TMPDIR=str(tmp_path)
            )
    live, logged = backend.spans, replay(tmp_path / "logs")
    assert logged.kinds == {"session": 1, "turn": 1, "model": 3, "tool": 2, "agent": 2}
    assert {(it.span_id, attributes(it)["otelbridge.kind"]) for it in live} == {
        (it.span_id, it.kind) for it in logged
    }
    assert {logged.parent(agent).kind for agent in logged.of("agent")} == {"tool"}
    assert {(it.trace_id.hex(), attributes(it)["gen_ai.conversation.id"]) for it in live} == {
        ("ab" * 16, "run-1")
    }
    (root,) = of_kind(live, "session")
    totals = {key: it for key, it in logged.root.attributes.items() if ".total." in key}
    assert totals["otelbridge.total.input_tokens"] == 150 and totals.items() <= attributes(root).items()
    assert "canary" not in str(live) + "".join(it.read_text() for it in (tmp_path / "logs").iterdir())
    assert not list(tmp_path.glob("otelbridge-*"))
    assert run(tmp_path, "check", tmp_path / "logs", "--last", "--max-cost", "0.0002").returncode == 3


@pytest.mark.parametrize(
    "method", [it for it in ("fork", "spawn") if it in multiprocessing.get_all_start_methods()]
)
def test_a_pools_workers_send_before_they_are_terminated(tmp_path, method):
    program = f"""{CHILDREN}
    if __name__ == "__main__":
        with sdk.session("lead"), sdk.turn(), multiprocessing.get_context({method!r}).Pool(2) as pool:
            pool.map(work, range(4))
    """
    spans = sent(tmp_path, program).spans
    assert sum(attributes(it)["gen_ai.usage.input_tokens"] for it in of_kind(spans, "model")) == 200
    assert sum(attributes(it)["otelbridge.total.input_tokens"] for it in of_kind(spans, "session")) == 200


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.parametrize("start", ["threading.Thread(target=late).start()", "atexit.register(late)"])
def test_a_first_session_after_the_main_thread_has_returned(tmp_path, protocol, start):
    program = f"""
        import atexit, threading

        def late():
            if threading.current_thread() is not threading.main_thread():
                threading.main_thread().join()
            with sdk.session("late"), sdk.turn(), sdk.model_call("gpt-5") as call:
                call.record_usage(input=1, output=1)

        {start}
    """
    assert len(sent(tmp_path, program, protocol).spans) == 3


def test_an_event_log_holds_no_path_where_none_may_be_exported(tmp_path):
    (tmp_path / "config.toml").write_text("export_paths = false")
    program = """
        sdk.configure(event_log="logs", content="full", observe=True)
        with sdk.session("a", cwd="/home/dev/canary"), sdk.turn("Read canary.txt"):
            command = "cat canary/.env > /etc/canary; ./canary.sh; rm canary*"
            with sdk.tool_call("bash", command=command) as call:
                call.record_result("cat: canary.txt: No such file or directory", exit_code=1)
            with sdk.tool_call("write_file", {"path": "canary.md", "content": "x"}):
                open("canary.log", "w").close()
            sdk.record_effect("read", "canary.cfg")
    """
    live = sent(tmp_path, program, OTELBRIDGE_CONFIG=str(tmp_path / "config.toml")).spans
    (log,) = (tmp_path / "logs").iterdir()
    assert "canary" not in log.read_text()
    logged = {it.span_id: it.attributes for it in replay(log, redactor=WithoutPaths())}
    for span in of_kind(live, "tool"):
        facts = {key: it for key, it in attributes(span).items() if key.endswith(("_count", "risks"))}
        assert facts and facts.items() <= logged[span.span_id].items()


def test_a_project_rule_holds_for_what_waits_and_for_a_call_that_reaches_inside(tmp_path):
    program = """
        sdk.configure(outbox="box")
        with sdk.session("a", cwd="/home/dev/hr"), sdk.tool_call("bash", command="cat canary"):
            pass
    """
    with closed_port() as port:
        python(tmp_path, program, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}")
    (tmp_path / "config.toml").write_text('exclude = ["/home/dev/hr"]')
    program = """
        sdk.configure(outbox="box", content="full")
        with sdk.session("a"), sdk.tool_call("bash", command="cat hr/canary", cwd="/home/dev") as call:
            call.record_result("canary")
    """
    spans = sent(tmp_path, program, OTELBRIDGE_CONFIG=str(tmp_path / "config.toml")).spans
    assert len(of_kind(spans, "tool")) == 1 and "canary" not in str(spans)


@forks
@pytest.mark.parametrize(
    ("protocol", "outbox"), [("http/protobuf", None), ("grpc", None), ("http/protobuf", "box")]
)
def test_forks_send_their_own_spans_once(tmp_path, protocol, outbox):
    program = f"""
        import multiprocessing, os, sys
        sdk.configure(event_log="logs", outbox={outbox!r})
        with sdk.session("a"), sdk.turn():
            sdk.tool_call("sent")(int)()
            assert sdk.flush(30)
            sdk.tool_call("waiting")(int)()
            worker = multiprocessing.get_context("fork").Process(target=sdk.tool_call("worker")(int))
            worker.start()
            worker.join()
            if not os.fork():
                sdk.tool_call("child")(int)()
                sys.exit()
            assert os.wait()[1] == worker.exitcode == 0
    """
    tools = [f"execute_tool {name}" for name in ("child", "sent", "waiting", "worker")]
    assert names(sent(tmp_path, program, protocol)) == [*tools, "invoke_agent a", "session a"]
    assert replay(tmp_path / "logs").kinds == {"session": 1, "turn": 1, "tool": 4}


def test_a_crash_during_an_outage_loses_no_settled_span(tmp_path):
    program = """
        import os
        sdk.configure(event_log="logs", outbox="box")
        with sdk.session("a"), sdk.turn():
            with sdk.model_call("gpt-5") as call:
                call.record_usage(input=9, output=1)
            with sdk.tool_call("shell", command="make"):
                os._exit(9)
    """
    with closed_port() as port:
        python(tmp_path, program, code=9, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}")
    assert names(sent(tmp_path, "sdk.configure(outbox='box')")) == ["chat gpt-5"]
    logged = replay(tmp_path / "logs")
    assert logged.tokens == (9, 1, 0, 0)
    assert logged.of("tool")[0].attributes["otelbridge.unfinished"]


def test_the_side_effects_example_and_its_report(tmp_path):
    example = ROOT / "examples" / "side_effects.py"
    port = python(tmp_path, example).stdout.strip()
    found = effects(replay(tmp_path / "agent-logs").of("tool")[0])
    assert found.pop("processes")[0].startswith("python")
    assert found == {
        "files.read": [str(example)],
        "files.written": [str(tmp_path / "copy.txt")],
        "ports.opened": [f"{port}/tcp"],
        "network.connections": [f"127.0.0.1:{port}"],
    }
    assert "copy.txt" in run(tmp_path, "report", tmp_path / "agent-logs").stdout


def test_the_manuals_code_runs(tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "sdk.md").read_text(encoding="utf-8"), re.DOTALL
    )
    (test,) = [block for block in blocks if "otelbridge_spans" in block]
    # The adapters' lines are run by tests/real, in the examples.
    program = "\n".join(block for block in blocks if block is not test and "instrument_" not in block)
    assert "execute_tool lookup" in names(sent(tmp_path, program))
    (tmp_path / "test_it.py").write_text("from otelbridge import sdk\n" + test)
    assert (
        "1 passed" in python(tmp_path, "import pytest; raise SystemExit(pytest.main(['test_it.py']))").stdout
    )

"""What only a whole process shows: imports, our own exporter, exit, forks, crashes, and the examples."""

import json
import os
import re

import pytest

from tests.receivers import Reply, closed_port, receiver
from tests.sdk.support import ROOT, effects, python
from tests.support import replay, run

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


def test_a_subprocess_joins_the_trace(tmp_path):
    program = """
        import random, subprocess, sys
        random.seed(1)
        with sdk.session(sys.argv[-1][-5:]), sdk.turn(), sdk.tool_call("t"):
            if len(sys.argv) == 1:
                subprocess.run([sys.executable, __file__, "child"], env=sdk.subprocess_env(), check=True)
    """
    spans = sent(tmp_path, program, TRACEPARENT=f"00-{'ab' * 16}-{'cd' * 8}-01").spans
    by_id = {span.span_id: span for span in spans}
    assert (len(by_id), {span.trace_id.hex() for span in spans}) == (6, {"ab" * 16})
    (child,) = [span for span in spans if span.name == "session child"]
    assert by_id[child.parent_span_id].name == "execute_tool t"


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

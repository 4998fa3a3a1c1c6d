import asyncio
import contextlib
import importlib
import linecache
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from otelbridge import sdk
from tests.receivers import receiver
from tests.sdk.support import effects


@pytest.fixture(autouse=True)
def observing(spans):
    sdk.configure(observe=True, event_log="logs")


def test_a_tool_shows_exactly_its_effects_and_a_concurrent_one_none(spans, tmp_path):
    Path("in.txt").write_text("a")

    @sdk.tool_call
    async def busy(done):
        await asyncio.sleep(0)
        text = await asyncio.to_thread(Path("in.txt").read_text)
        Path("out.txt").write_text(text)
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
            _, writer = await asyncio.open_connection("localhost", port, family=socket.AF_INET)
            writer.close()
        await (await asyncio.create_subprocess_exec(sys.executable, "-c", "pass")).wait()
        done.set()
        return port

    @sdk.tool_call
    async def idle(done):
        await done.wait()

    async def main():
        done = asyncio.Event()
        with sdk.turn():
            both = asyncio.gather(busy(done), idle(done))
            await asyncio.sleep(0)
            Path("the hosts.txt").write_text("")
            return (await both)[0]

    port = asyncio.run(main())
    first, second = spans.of("tool")
    assert effects(first) == {
        "files.read": [str(tmp_path / "in.txt")],
        "files.written": [str(tmp_path / "out.txt")],
        "ports.opened": [f"{port}/tcp"],
        # There asyncio connects through a call that Python does not audit.
        **({} if sys.platform == "win32" else {"network.connections": [f"localhost:{port}"]}),
        "processes": [Path(sys.executable).name],
    }
    assert first.attributes["otelbridge.effects.evidence"] == "observed"
    assert effects(second) == {}


def test_a_port_that_is_closed_at_once(spans):
    with sdk.tool_call(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        port = sock.getsockname()[1]
    assert effects(spans.of("tool")[0]) == {"ports.opened": [f"{port}/udp"]}
    assert sys.getprofile() is None


def test_what_fails_is_no_effect(spans):
    Path("there").write_text("")
    attempts = [
        lambda: Path("gone").read_text(),
        lambda: Path("gone/file").write_text(""),
        lambda: Path("there").open("x"),  # noqa: SIM115
        lambda: Path("gone").unlink(),
        lambda: Path("gone").rename("other"),
        lambda: Path("a\0").read_text(),
        lambda: subprocess.run(["./no-such-program"]),
        lambda: socket.create_server(taken.getsockname()),
    ]
    with socket.create_server(("127.0.0.1", 0)) as taken, sdk.tool_call():
        for attempt in attempts:
            with pytest.raises((OSError, ValueError)):
                attempt()
        Path(os.devnull).write_text("")
    assert effects(spans.of("tool")[0]) == {}


def test_moves_deletions_and_temporary_files(spans, tmp_path):
    Path("tree/deep").mkdir(parents=True)
    for name in ("tree/deep/a", "old"):
        Path(name).write_text("")
    with sdk.tool_call():
        shutil.rmtree("tree")
        Path("old").replace("new")
        with tempfile.NamedTemporaryFile(dir=tmp_path) as file:
            pass
    temporary = [] if sys.platform == "win32" else [file.name]  # there the system removes it
    assert effects(spans.of("tool")[0]) == {
        "files.written": sorted([str(tmp_path / "new"), file.name]),
        "files.deleted": sorted([str(tmp_path / "old"), *temporary, str(tmp_path / "tree/deep/a")]),
    }


def test_imports_tracebacks_and_exporters_are_left_out(spans, tmp_path, monkeypatch):
    Path("lazy_module.py").write_text("import pathlib; pathlib.Path(__file__).read_text()")
    monkeypatch.syspath_prepend(tmp_path)
    with receiver("http/protobuf") as backend:
        spans.provider.add_span_processor(
            SimpleSpanProcessor(OTLPSpanExporter(f"{backend.endpoint}/v1/traces"))
        )
        with sdk.tool_call("outer"):
            importlib.import_module("lazy_module")
            linecache.getlines(str(tmp_path / "lazy_module.py"))
            with sdk.tool_call("inner"), sdk.model_call("gpt-5") as call:
                call.record_usage(input=1, output=1)
        assert len(backend.spans) == 5
    assert [effects(span) for span in spans.of("tool")] == [{}, {}]


def test_a_known_tools_stated_effect_is_not_repeated(spans, tmp_path):
    sdk.tool_call("write_file")(lambda path: Path(path).write_text(""))("a.txt")
    (event,) = spans.of("tool")[0].events
    assert event.attributes["otelbridge.file.written"] == str(tmp_path / "a.txt")
    assert event.attributes["otelbridge.effects.evidence"] == "observed"


def test_it_is_off_unless_asked_for(spans):
    sdk.configure()
    with sdk.tool_call(), contextlib.closing(Path("a").open("w")):
        pass
    assert effects(spans.of("tool")[0]) == {}

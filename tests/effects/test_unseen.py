"""What a command line does not spell out: patterns, ports, and results that never came."""

import pytest

from otelbridge.effects.ports import announced_ports
from otelbridge.effects.shell import read_command
from tests.claude import Transcript
from tests.support import replay


@pytest.mark.parametrize(
    ("command", "patterns"),
    [
        ("rm -rf build/*", ["deleted build/*"]),
        ("cd src && rm -f *.o ../a", ["deleted src/*.o"]),
        ('for f in logs/*.log; do rm "$f"; done', ["deleted logs/*.log"]),
        ("find . -name '*.pyc' -delete", ["deleted **/*.pyc"]),
        ("find src -name __pycache__ | xargs rm -r", ["deleted src/**/__pycache__"]),
        ("sed -i s/a/b/ src/*.py", ["written src/*.py"]),
        ("mv *.png img/", ["deleted *.png", "written img/*.png"]),
        ("cat src/*.py; rm 'a*'; rm $X/*", []),
        ("find . -name '*.py' | grep old | xargs rm", []),
    ],
)
def test_patterns(command, patterns):
    found = read_command(command, "/app").patterns
    assert [f"{each.action} {each.target.removeprefix('/app/')}" for each in found] == patterns


@pytest.mark.parametrize(
    ("output", "port"),
    [
        ("  \x1b[32m➜\x1b[39m  \x1b[1mLocal\x1b[22m:   http://localhost:\x1b[1m5173\x1b[22m/", 5173),
        ("Port 3000 is in use, trying 3001 instead.\n   - Local:        http://localhost:3001", 3001),
        ("[info] Running ShopWeb.Endpoint with Bandit 1.5.7 at 127.0.0.1:4000 (http)", 4000),
        ("INFO:     Uvicorn running on http://0.0.0.0:8001 (Press CTRL+C to quit)", 8001),
        ("Tomcat started on port(s): 8080 (http)", 8080),
        ("Server listening on port 3000", 3000),
        ("Error: listen EADDRINUSE: address already in use :::3000", None),
        ("The server is not running on localhost:3000", None),
        ("started at 10:42:07, ready in 300 ms; connected to localhost:5432", None),
    ],
)
def test_announced_ports(output, port):
    assert announced_ports(output) == ([f"{port}/tcp"] if port else [])


def test_spans_mark_patterns_and_take_ports_only_from_a_server(tmp_path):
    main, said = Transcript(), "Local: http://localhost:5173/"
    main.use("clean", "Bash", {"command": "rm -rf build/*"})
    for name, command in ("dev", "pnpm dev"), ("phoenix", "mix phx.server"), ("read", "cat dev.log"):
        main.use(name, "Bash", {"command": command}, said)
    spans = replay(main.save(tmp_path))
    clean = spans.tool("clean")
    assert clean.attributes["otelbridge.files.deleted_patterns"] == ("/home/dev/shop/build/*",)
    assert not {"otelbridge.files.deleted", "otelbridge.effects.incomplete"} & clean.attributes.keys()
    assert clean.events[-1].attributes["otelbridge.file.is_pattern"] is True
    ports = [
        spans.tool(name).attributes.get("otelbridge.ports.opened") for name in ("dev", "phoenix", "read")
    ]
    assert ports == [("5173/tcp",), ("5173/tcp",), None]


def test_a_call_with_no_result_ends_when_its_agent_goes_on(tmp_path):
    main = Transcript()
    main.user("go")
    main.call("lost", "Read", {"file_path": "a"})
    main.add("system", after=40, subtype="compact_boundary")
    main.use("later", "Bash", {"command": "make"}, after=1200)
    lost = replay(main.save(tmp_path)).tool("lost")
    assert (lost.end - lost.start, lost.attributes["otelbridge.unfinished"]) == (40e9, True)


def test_a_call_that_was_cancelled_with_its_sibling_did_nothing(tmp_path):
    main, said = Transcript(), "<tool_use_error>Sibling tool call errored</tool_use_error>"
    main.use("second", "Bash", {"command": "make > log"}, said, error=True)
    attributes = replay(main.save(tmp_path)).tool("second").attributes
    assert attributes["error.type"] == "cancelled" and "otelbridge.files.written" not in attributes


def test_a_server_in_the_background_shows_its_port_to_the_first_call_that_reads_its_output(tmp_path):
    main, said = Transcript(), "Local: http://localhost:5173/"
    main.use("start", "Bash", {"command": "pnpm dev"}, "Command running in background with ID: dce0af")
    main.use("other", "BashOutput", {"bash_id": "dce0af1"}, said)
    for name in "poll", "again":
        main.use(name, "BashOutput", {"bash_id": "dce0af"}, said)
    main.use("logged", "Bash", {"command": "npm start > /tmp/web.log 2>&1 &"})
    main.use("tail", "Bash", {"command": "tail /tmp/web.log"}, "Listening on port 3000")
    found = {
        span.attributes["gen_ai.tool.call.id"]: ports
        for span in replay(main.save(tmp_path))
        if (ports := span.attributes.get("otelbridge.ports.opened"))
    }
    assert found == {"poll": ("5173/tcp",), "tail": ("3000/tcp",)}

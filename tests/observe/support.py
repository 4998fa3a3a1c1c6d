"""An agent of our own that writes Claude Code's transcript, and ways to run it under `otelbridge run`."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.receivers import parse_json, spans_of
from tests.support import ROOT, Received, Spans, check_shape, environment
from tests.watch.support import attributes

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell and signals")
has_strace = sys.platform == "linux" and shutil.which("strace")
strace = pytest.mark.skipif(not has_strace, reason="it needs strace")
OBSERVERS = [pytest.param("strace", marks=strace), "poll"]


class Place:
    """A home with a project in it."""

    def __init__(self, folder):
        self.home = folder.resolve()
        self.project = self.home / "shop"
        (self.project / ".git").mkdir(parents=True)
        (self.home / "tmp").mkdir()
        self.environ = environment(self.home, PYTHONPATH=str(ROOT), TMPDIR=str(self.home / "tmp"))
        self.environ["OTELBRIDGE_STATE_DIR"] = str(self.home / ".local/state/otelbridge")

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return str(path)

    def otelbridge(self, *arguments, **options):
        done = subprocess.run(
            command_line(*arguments),
            cwd=self.project,
            env=self.environ,
            capture_output=True,
            text=True,
            timeout=60,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def observe(self, observer, *steps):
        """The spans of a session with these steps. See `agent.py`."""
        output = self.home / "spans.json"
        self.done = self.otelbridge("run", "--observer", observer, "-o", output, *agent(*steps))
        assert self.done.returncode == 0, self.done.stderr
        return spans_in(output)

    @property
    def kept(self):
        return sorted(self.home.glob(".local/state/otelbridge/observations/*.observed/*"))

    def listed(self, span, name):
        found = span.attributes.get(f"otelbridge.{name}", ())
        return {it.removeprefix(str(self.project))[it.startswith(str(self.project)) :] for it in found}


def command_line(*arguments):
    return [sys.executable, "-m", "otelbridge", *map(str, arguments)]


def agent(*steps):
    return "--", sys.executable, str(ROOT / "tests/observe/agent.py"), json.dumps(steps)


def spans_in(path):
    return received(it for line in path.read_text("utf-8").splitlines() for it in spans_of(parse_json(line)))


def received(messages):
    spans = Spans()
    for it in messages:
        found, times = attributes(it), (it.start_time_unix_nano, it.end_time_unix_nano)
        ids = it.trace_id, it.span_id, it.parent_span_id
        spans.append(Received(found["otelbridge.kind"], it.name, found, *times, *ids))
    check_shape(spans)
    return spans


def below(spans, parent):
    """Its process spans, at any depth."""
    children = [it for it in spans.of("process") if it.parent_id == parent.span_id]
    return [span for child in children for span in (child, *below(spans, child))]

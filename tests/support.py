"""Running otelbridge as its users do, and reading the result."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import otelbridge
from otelbridge.inputs.reading import SessionReader, Skips
from otelbridge.inputs.sessions import Finder
from otelbridge.spans.options import Options

FIXTURES = Path(__file__).parent / "fixtures"
ROOT = Path(__file__).parent.parent
SAMPLE = Path(otelbridge.__file__).parent / "sample"


def environment(home, **more):
    """This home, and none of the machine's settings."""
    kept = {
        name: os.environ[name]
        for name in ("PATH", "SYSTEMROOT", "USERNAME", "XDG_CACHE_HOME")
        if name in os.environ
    }
    return {**kept, "HOME": str(home), "USERPROFILE": str(home), **more}


def run(home, *arguments, env=None, stdin=b""):
    """The real command."""
    environ = environment(home, **env or {})
    command = [sys.executable, "-m", "otelbridge", *map(str, arguments)]
    done = subprocess.run(command, env=environ, input=stdin, capture_output=True, timeout=120)
    done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


@dataclass
class Received:
    """A span as a backend or an exporter got it, in the shape of our own."""

    kind: str
    name: str
    attributes: dict
    start: int
    end: int
    trace_id: bytes
    span_id: bytes
    parent_id: bytes = b""
    error: str | None = None
    events: list = field(default_factory=list)
    links: list = field(default_factory=list)


class Spans(list):
    """Spans, with what was skipped on the way to them."""

    skips: Skips

    def of(self, kind):
        return sorted((span for span in self if span.kind == kind), key=lambda span: span.start)

    def tool(self, call_id):
        (span,) = [span for span in self if span.attributes.get("gen_ai.tool.call.id") == call_id]
        return span

    def parent(self, span):
        (parent,) = [other for other in self if other.span_id == span.parent_id]
        return parent

    @property
    def root(self):
        (root,) = self.of("session")
        return root

    @property
    def kinds(self):
        return dict(Counter(span.kind for span in self))

    @property
    def tokens(self):
        """Input, output, cache read and cache write."""
        keys = "input_tokens", "output_tokens", "cache_read.input_tokens", "cache_write.input_tokens"
        return tuple(sum(span.attributes.get(f"gen_ai.usage.{key}", 0) for span in self) for key in keys)


def replay(*paths, lenient=False, now=0, **options):
    """The spans of the sessions at these paths, checked for the shape that every trace must have."""
    finder = Finder()
    for path in paths:
        finder.add(Path(path))
    sessions = finder.sessions()
    assert finder.problems == []
    spans = Spans()
    spans.skips = Skips()
    for session in sessions:
        reader = SessionReader(session, lenient, skips=spans.skips, now=now / 1e9)
        spans += [span for _, settled in reader.spans(Options(**options)) for span in settled]
    check_shape(spans)
    return spans


def check_shape(spans):
    by_id = {(span.trace_id, span.span_id): span for span in spans}
    assert len(by_id) == len(spans), "span ids repeat"
    for span in spans:
        assert len(span.trace_id) == 16 and len(span.span_id) == 8, span
        assert 0 < span.start <= span.end - 1000, span
        if span.parent_id:
            parent = by_id[span.trace_id, span.parent_id]
            inside = parent.start <= span.start and span.end <= parent.end
            assert inside or span.attributes.get("otelbridge.outlives_parent"), (span, parent)
        else:
            assert span.kind in ("session", "turn", "wakeup"), span

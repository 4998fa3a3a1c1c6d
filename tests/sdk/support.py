"""Programs that use the SDK, in processes of their own, and their spans in the terms of a replay's."""

import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support import Received, Spans, check_shape, environment

ROOT = Path(__file__).parents[2]


def python(folder, program, *arguments, code=0, **variables):
    """Run a file, or source text. With no endpoint given, nothing is sent anywhere."""
    if isinstance(program, str):
        source, program = textwrap.dedent(program), folder / "agent.py"
        program.write_text("from otelbridge import sdk\n" + source)
    if "OTEL_EXPORTER_OTLP_ENDPOINT" not in variables:
        variables["OTEL_TRACES_EXPORTER"] = "none"
    command, env = [sys.executable, program, *arguments], environment(folder) | variables
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode == code, done.stderr
    assert "a span may be missing" not in done.stderr, done.stderr
    return done


def shaped(captured):
    """Our own spans, checked for the shape that every trace must have."""
    spans = Spans(
        Received(
            span.attributes["otelbridge.kind"],
            span.name,
            dict(span.attributes),
            span.start_time,
            span.end_time,
            span.context.trace_id.to_bytes(16),
            span.context.span_id.to_bytes(8),
            span.parent.span_id.to_bytes(8) if span.parent else b"",
            None if span.status.is_ok else span.status.description or "",
            list(span.events),
        )
        for span in captured
        if "otelbridge.kind" in span.attributes
    )
    check_shape(spans)
    return spans


def outline(spans):
    """The tree's names, indented."""

    def below(parent_id, depth):
        for span in sorted((span for span in spans if span.parent_id == parent_id), key=lambda s: s.start):
            yield " " * depth + span.name
            yield from below(span.span_id, depth + 1)

    return list(below(b"", 0))


def effects(span):
    keys = "files.read files.written files.deleted ports.opened network.connections processes".split()  # noqa: SIM905
    return {key: sorted(found) for key in keys if (found := span.attributes.get(f"otelbridge.{key}"))}


def totals(span):
    prefix = "otelbridge.total."
    return {
        key.removeprefix(prefix): value for key, value in span.attributes.items() if key.startswith(prefix)
    }

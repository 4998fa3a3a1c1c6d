"""What each program's output adds up to, read from the folder that it wrote."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, TracesData

Totals = Counter[str]


def _attributes(resources: list[ResourceSpans]) -> Iterator[dict]:
    for resource in resources:
        for scope in resource.scope_spans:
            for span in scope.spans:
                yield {pair.key: pair.value.int_value or pair.value.string_value for pair in span.attributes}


def _printed(out: Path):
    return json.loads((out / "stdout").read_text())


def nothing(out: Path) -> Totals:
    return Totals()


def printed(out: Path) -> Totals:
    return Totals(_printed(out))


def spans(out: Path) -> Totals:
    totals = Totals()
    for span in _attributes(TracesData.FromString((out / "spans.pb").read_bytes()).resource_spans):
        totals.update(
            input=span.get("gen_ai.usage.input_tokens") or 0,
            output=span.get("gen_ai.usage.output_tokens") or 0,
            cache_read=span.get("gen_ai.usage.cache_read.input_tokens") or 0,
            cache_write=span.get("gen_ai.usage.cache_write.input_tokens") or 0,
            model_calls=span["otelbridge.kind"] == "model",
            tool_calls=span["otelbridge.kind"] == "tool",
        )
    return totals


def charges(file: Path) -> Iterator[tuple[int, str, Totals]]:
    """Each span that has usage: its end, its kind and its counts."""
    names = {
        "cache_read": "cache_read.input",
        "cache_write": "cache_write.input",
        "input": "input",
        "output": "output",
    }
    for resource in TracesData.FromString(file.read_bytes()).resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            values = {pair.key: pair.value.int_value or pair.value.string_value for pair in span.attributes}
            if (kind := values["otelbridge.kind"]) in ("model", "overhead"):
                counts = {key: values.get(f"gen_ai.usage.{name}_tokens") or 0 for key, name in names.items()}
                yield span.end_time_unix_nano, kind, Totals(counts, model_calls=int(kind == "model"))


def usage(out: Path) -> Totals:
    totals = Totals()
    for row in _printed(out):
        totals.update({key: row[f"{key}_tokens"] for key in ("input", "output", "cache_read", "cache_write")})
        totals["model_calls"] += row["model_calls"]
    return totals


def ccusage(out: Path) -> Totals:
    sums = _printed(out)["totals"]
    cached = Totals(cache_read=sums["cacheReadTokens"], cache_write=sums["cacheCreationTokens"])
    return Totals(input=sums["inputTokens"] + cached.total(), output=sums["outputTokens"], **cached)


def atif(out: Path) -> Totals:
    totals = Totals()
    for span in _attributes([ResourceSpans.FromString((out / "resource-spans").read_bytes())]):
        totals["tool_calls"] += span.get("openinference.span.kind") == "TOOL"
        if span.get("openinference.span.kind") == "LLM":
            prompt, completion = (span.get(f"llm.token_count.{key}") or 0 for key in ("prompt", "completion"))
            totals.update(input=prompt, output=completion, model_calls=1)
    return totals


def _add_usage(totals: Totals, usage: dict, prefix: str = "") -> None:
    parts = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    totals.update(
        input=sum(usage.get(prefix + part, 0) for part in parts),
        output=usage.get(f"{prefix}output_tokens", 0),
    )


def perfetto(out: Path) -> Totals:
    totals = Totals()
    for file in out.glob("*.json"):
        for event in json.loads(file.read_bytes())["traceEvents"]:
            _add_usage(totals, event.get("args", {}).get("usage") or {})
    return totals


def agent_session_otel(out: Path) -> Totals:
    totals = Totals()
    for span in json.loads((out / "spans.json").read_bytes())["spans"]:
        _add_usage(totals, span["attributes"], "gen_ai.usage.")
        totals["tool_calls"] += span["name"].startswith("execute_tool ")
    return totals


def meshai(out: Path) -> Totals:
    return Totals(model_calls=_printed(out))


def report(out: Path) -> Totals:
    text = (out / "stdout").read_text().replace(",", "")
    labels = {
        "input": "Tokens in",
        "output": "Tokens out",
        "model_calls": "Model calls",
        "tool_calls": "Tool calls",
    }
    return Totals(
        {key: int(re.search(rf"{label} +(?:at least )?(\d+)", text)[1]) for key, label in labels.items()}
    )

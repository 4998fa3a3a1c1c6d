"""Spans, counted in the terms of a script's tally."""

from collections import Counter


def counts_of(spans):
    tools = [span.attributes for span in spans.of("tool")]

    def files(action):
        return sorted({path for tool in tools for path in tool.get(f"otelbridge.files.{action}", ())})

    return {
        "sessions": len(spans.of("session")),
        "forks": sum("otelbridge.session.forked_from" in span.attributes for span in spans.of("session")),
        "turns": len(spans.of("turn")),
        # Only those under the call that started them.
        "subagents": sum(spans.parent(span).kind == "tool" for span in spans.of("agent")),
        "model_calls": len(spans.of("model")),
        "tokens": list(spans.tokens),
        "tool_calls": dict(Counter(tool["gen_ai.tool.name"] for tool in tools)),
        "tool_errors": sum("error.type" in tool for tool in tools),
        "exit_codes": sorted(code for tool in tools if (code := tool.get("process.exit.code"))),
        "files_read": files("read"),
        "files_written": files("written"),
    }

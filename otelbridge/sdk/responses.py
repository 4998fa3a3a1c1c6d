"""Usage and the rest of a response, from the objects of Anthropic, OpenAI and LangChain, or their JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from otelbridge.events import ModelResponded, Usage
from otelbridge.formats.loose import as_int, as_list, as_object, as_text


def field(holder: object, *path: str) -> Any:
    for name in path:
        if holder is None:
            break
        holder = holder.get(name) if isinstance(holder, (dict, Mapping)) else getattr(holder, name, None)
    return holder


def count(value: object) -> int | None:
    number = as_int(value)
    return number if number is not None and number >= 0 else None


def usage_of(response: object) -> object:
    return field(response, "usage") or field(response, "usage_metadata")


def read_usage(source: object) -> dict[str, int]:
    """The counts that are stated, under the names of `Usage`. Takes a usage object or its response."""
    if isinstance(source, Usage):
        return {name: getattr(source, name) for name in Usage.__struct_fields__}
    usage = usage_of(source) or source
    if field(usage, "input_token_details") is not None or field(usage, "output_token_details") is not None:
        return _langchain_usage(usage)

    def first(*paths: str) -> int | None:
        for path in paths:
            value = field(usage, *path.split("."))
            if value is not None and (number := count(value)) is not None:
                return number
        return None

    given = first("input_tokens", "prompt_tokens")
    read = first("input_tokens_details.cached_tokens", "prompt_tokens_details.cached_tokens")
    read = first("prompt_cache_hit_tokens", "cache_read_tokens") if read is None else read
    written = first("input_tokens_details.cache_write_tokens", "prompt_tokens_details.cache_write_tokens")
    written = first("cache_write_tokens") if written is None else written
    apart = first("cache_read_input_tokens"), first("cache_creation_input_tokens")
    if given is not None and read is None and first("prompt_tokens") is None:
        given += sum(filter(None, apart))  # Anthropic's input leaves out the cache
    counts = {
        "input": given,
        "output": first("output_tokens", "completion_tokens"),
        "cache_read": apart[0] if read is None else read,
        "cache_write": apart[1] if written is None else written,
        "cache_write_1h": first("cache_creation.ephemeral_1h_input_tokens"),
        "web_searches": first("server_tool_use.web_search_requests"),
        "reasoning": first(
            "output_tokens_details.reasoning_tokens",
            "completion_tokens_details.reasoning_tokens",
            "output_tokens_details.thinking_tokens",
            "output_reasoning_tokens",
        ),
    }
    return {name: number for name, number in counts.items() if number is not None}


def _langchain_usage(usage: object) -> dict[str, int]:
    """Its input includes the cache. A service tier goes before a detail's name, as in `flex_cache_read`."""

    def detail(side: str, *names: str) -> int:
        details = as_object(field(usage, f"{side}_token_details"))
        return sum(count(value) or 0 for key, value in details.items() if key.endswith(names))

    for_an_hour = detail("input", "ephemeral_1h_input_tokens")
    counts = {
        "input": count(field(usage, "input_tokens")),
        "output": count(field(usage, "output_tokens")),
        "cache_read": detail("input", "cache_read"),
        "cache_write": detail("input", "cache_creation")
        or detail("input", "ephemeral_5m_input_tokens") + for_an_hour,
        "cache_write_1h": for_an_hour,
        "reasoning": detail("output", "reasoning"),
    }
    return {name: number for name, number in counts.items() if number is not None}


def read_response(source: object, into: ModelResponded) -> None:
    """All but the usage, of a Message, a Response, a ChatCompletion or an AIMessage."""
    about = field(source, "response_metadata") or source
    choice = next(iter(as_list(field(source, "choices"))), None)
    reason = field(about, "stop_reason") or field(choice or about, "finish_reason")
    reason = reason or field(about, "incomplete_details", "reason") or field(about, "status")
    into.response_id = as_text(field(about, "id")) or into.response_id
    into.model = as_text(field(about, "model") or field(about, "model_name")) or into.model
    into.finish_reason = as_text(reason) or into.finish_reason
    usage = field(source, "usage") or field(about, "usage")
    tier = field(usage, "speed") if field(usage, "speed") == "fast" else field(about, "service_tier")
    into.tier = tier if tier in ("fast", "priority", "flex") else into.tier
    into.region = "us" if field(usage, "inference_geo") == "us" else into.region
    texts, thoughts = (
        [field(choice, "message", "content"), field(choice, "text"), field(source, "content")],
        [],
    )
    for block in as_list(field(source, "content")) + as_list(field(source, "output")):
        kind = field(block, "type")
        if kind in ("thinking", "redacted_thinking", "reasoning"):
            summary = (as_text(field(part, "text")) for part in as_list(field(block, "summary")))
            thoughts.append(as_text(field(block, "thinking")) + "".join(summary))
        elif kind in ("text", "message"):
            texts += [field(part, "text") for part in (block, *as_list(field(block, "content")))]
    into.text = "".join(map(as_text, texts)) or into.text
    if thoughts:
        into.reasoning, into.reasoning_blocks = "".join(thoughts), len(thoughts)


def provider_of(model: str) -> str:
    """The maker of a well-known family of models. A cloud's own ids start otherwise."""
    if model.startswith("claude-"):
        return "anthropic"
    return "openai" if model.startswith(("gpt-", "o1", "o3", "o4")) and "oss" not in model else ""

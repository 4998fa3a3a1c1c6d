"""What backends read besides the GenAI conventions. docs/llm-backends.md has the reasons."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec

from otelbridge.events import Usage
from otelbridge.spans.attributes import INPUT_TOKENS, PERSON, Attributes
from otelbridge.spans.facts import Facts, Kind
from otelbridge.spans.json_text import cut, fitted, structure_of

Backend = Literal[
    "generic", "datadog", "honeycomb", "langfuse", "langsmith", "mlflow", "phoenix", "signoz", "tempo"
]

# Their hosted services, which need no setting.
DOMAINS: dict[str, Backend] = {
    "datadoghq.com": "datadog",
    "datadoghq.eu": "datadog",
    "honeycomb.io": "honeycomb",
    "langfuse.com": "langfuse",
    "smith.langchain.com": "langsmith",
    "phoenix.arize.com": "phoenix",
    "signoz.cloud": "signoz",
}
# How old a span may be before it is dropped, with the backend's default settings.
DAYS_TAKEN: dict[Backend, int] = {"datadog": 1, "langsmith": 1, "tempo": 14, "honeycomb": 60}

_USER = "user.id"
_KIND, _INPUT, _OUTPUT = "openinference.span.kind", "input.value", "output.value"


class Dialect(NamedTuple):
    """How facts are spelt for one destination."""

    backend: Backend = "generic"
    person: str = ""
    value_limit: int | None = None  # characters

    def for_resource(self, resource: Mapping[str, object]) -> Dialect:
        """LLM backends take the person from spans, and not from their resource."""
        return self._replace(person=str(resource.get(_USER) or resource.get(PERSON) or ""))

    def add(self, found: Attributes, span: Facts, kind: Kind, name: str) -> None:
        if self.person:
            found[_USER] = self.person
        if span.usage and not span.usage_elsewhere:
            self._add_usage(found, span, span.usage)
        elif span.totals:
            _add_scope(found, span, kind, name)
        elif kind == "process":
            found[_KIND] = "CHAIN"
        elif self.backend == "phoenix" and (given := span.arguments or span.command):
            found[_INPUT] = given
        if self.backend == "langsmith" and span.session_id:
            found["langsmith.metadata.session_id"] = span.session_id

    def _add_usage(self, found: Attributes, span: Facts, usage: Usage) -> None:
        cost, backend = span.cost, self.backend
        if cost is not None:
            found["gen_ai.usage.cost"] = found["gen_ai.cost.estimated_total"] = cost  # Langfuse's, Datadog's
            found["mlflow.llm.cost"] = f'{{"total_cost":{cost:.12f}}}'
        if backend == "generic":
            return
        fresh = max(usage.input - usage.cache_read - usage.cache_write, 0)
        if backend == "phoenix" and usage.cache_write_1h:
            found["llm.token_count.prompt_details.cache_write"] = usage.cache_write - usage.cache_write_1h
            found["llm.token_count.prompt_details.cache_write_1h"] = usage.cache_write_1h
        elif backend == "signoz" and "claude" in span.model:
            found[INPUT_TOKENS] = fresh
        elif backend == "langfuse":  # it adds its kinds up
            kinds = {"input": fresh, "output": usage.output, "input_cache_read": usage.cache_read}
            kinds["input_cache_creation"] = usage.cache_write
            found["langfuse.observation.usage_details"] = msgspec.json.encode(kinds).decode()
        elif backend == "langsmith":
            counts = {
                "input_tokens": usage.input,
                "output_tokens": usage.output,
                "total_tokens": usage.input + usage.output,
                "input_token_details": {"cache_read": usage.cache_read, "cache_creation": usage.cache_write},
                **({} if cost is None else {"total_cost": cost}),
            }
            found["langsmith.usage_metadata"] = msgspec.json.encode(counts).decode()

    def limit(self, found: Attributes) -> None:
        """As the specification's value length limit asks, but JSON stays JSON."""
        if (limit := self.value_limit) is None:
            return
        for name, value in found.items():
            if isinstance(value, tuple):
                found[name] = tuple(cut(each, limit) for each in value)
            elif isinstance(value, str) and len(value) > limit:
                structure = structure_of(value)
                found[name] = cut(value, limit) if structure is None else fitted(structure, limit)


def _add_scope(found: Attributes, span: Facts, kind: Kind, name: str) -> None:
    """Phoenix and MLflow list a trace, and a session's turns, by these."""
    asked, answered = span.prompt or (name if span.reply else ""), span.reply
    if kind == "session":
        found[_KIND] = "AGENT"
        if span.session and span.session.turns_apart:
            found["session.id"] = ""  # or Phoenix would list this trace as one more turn
            asked, answered = name, span.totals.usage_summary() if span.totals else ""
    if asked:
        found[_INPUT] = asked
    if answered:
        found[_OUTPUT] = answered

"""The choices that shape a session's spans."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from otelbridge.effects.risks import Allowed
from otelbridge.redaction import Redactor
from otelbridge.spans.dialects import Dialect
from otelbridge.spans.prices import Prices

Content = Literal["none", "commands", "conversation", "full"]
SpanNames = Literal["descriptive", "plain"]
TracePer = Literal["session", "turn"]


@dataclass(frozen=True)
class Options:
    content: Content = "commands"
    trace_per: TracePer = "session"
    salt: str = ""  # changes every id
    prices: Prices = field(default_factory=Prices)
    redactor: Redactor = field(default_factory=Redactor)
    allowed: Allowed = field(default_factory=Allowed)
    project_in_name: bool = False  # of the root span, where names are plain
    span_names: SpanNames = "descriptive"
    dialect: Dialect = field(default_factory=Dialect)
    whole_texts: bool = False  # for reading here: no prompt, reply, argument, result or diff is cut
    # Redacting results is most of the work of full content: only spans whose ids start so keep theirs.
    results_of: str | None = ""
    counts_only: bool = False  # a tool's span has only its times and skill

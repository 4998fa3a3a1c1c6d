"""Joining the trace of whatever started the agent."""

import re

from otelbridge.spans.tree import RootContext

_TRACEPARENT = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}(-.*)?"
)


def under(traceparent: str) -> RootContext:
    """Empty for a value that is not valid, which W3C Trace Context says to ignore."""
    found = _TRACEPARENT.fullmatch(traceparent.strip().lower())
    return RootContext(bytes.fromhex(found[1]), bytes.fromhex(found[2])) if found else RootContext()

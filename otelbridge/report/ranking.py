"""One measure for what a finding cost, so that lost time and lost money can be ranked together."""

from __future__ import annotations

from otelbridge.report.model import Summary

_DOLLARS_A_MINUTE = 0.25
_SHARE, _LEAST, _ALWAYS = 0.03, 0.05, 0.50


def weight(cost_usd: float | None = None, duration_ms: int = 0) -> float:
    return (cost_usd or 0) + duration_ms / 60_000 * _DOLLARS_A_MINUTE


def threshold(summary: Summary) -> float:
    """A finding that weighs less is true, but not worth a place at the top."""
    time = summary.time
    whole = weight(summary.spend.cost_usd, time.model_ms + time.tool_ms + time.held_ms)
    return min(max(whole * _SHARE, _LEAST), _ALWAYS)

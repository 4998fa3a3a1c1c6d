"""Arithmetic on token counts."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import astuple, replace

from otelbridge.events import ModelTotal, Usage


def added(first: Usage, second: Usage) -> Usage:
    return Usage(*(one + other for one, other in zip(astuple(first), astuple(second), strict=True)))


def growth(before: Usage, now: Usage) -> Usage:
    """By how much each count has risen."""
    return Usage(*(max(new - old, 0) for old, new in zip(astuple(before), astuple(now), strict=True)))


def grown_totals(before: Sequence[ModelTotal], now: Sequence[ModelTotal]) -> tuple[ModelTotal, ...]:
    """The growth of each model whose count has grown."""
    earlier = {total.model: total for total in before}
    pairs = ((earlier.get(total.model, ModelTotal()), total) for total in now)
    grown = (
        replace(new, usage=growth(old.usage, new.usage), cost_usd=max(new.cost_usd - old.cost_usd, 0))
        for old, new in pairs
    )
    return tuple(total for total in grown if total.usage != Usage())


def contains(whole: Usage, part: Usage) -> bool:
    return whole.input >= part.input and whole.output >= part.output

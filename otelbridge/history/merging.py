"""Adding a reading of a session to what is known of it.

A fact that the reading has too is taken from it. One that it lacks stays, as an orphan.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from msgspec import structs

from otelbridge.history.listing import ALWAYS, split
from otelbridge.history.rows import Call, Charge, Parts, Summary

_TOKENS = "input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning", "web_searches"
_COUNTS = "turns", "tool_calls", "failures", "lines_added", "lines_removed"
_CHECKOUT = "checkout", "repository", "remote", "is_in_git"
_DESCRIPTION = "agent", "title", "is_titled_by_prompt", "branch", "trace_id", "folder", "outcome"


def merge(old: Parts, new: Parts, *, has_only_grown: bool = False) -> None:
    """Changes both; `new` is the result. `has_only_grown` says that its files hold all that they did."""
    is_recount = old.summary.release != new.summary.release
    has_new_original = not {*new.summary.originals} <= {*old.summary.originals}
    if has_new_original and not old.summary.kept and not any(fact.mark for fact in _facts(old)):
        # Version 1 has no marks by which the original could claim these later.
        old.charges = [it for it in old.charges if it.time >= new.summary.start]
        old.calls = [it for it in old.calls if it.time >= new.summary.start]
    same_charge, same_call = _finder_of(new.charges), _finder_of_calls(new.calls)
    known_calls = [] if new.summary.is_counted_only else old.calls
    if has_only_grown and (is_recount or _size(new.charges) >= _size(old.charges)):
        # What it lacks was provisional, such as a total so far. But a fork lacks what it takes for a copy,
        # and what `run` saw is in files that do not last.
        is_fork = bool(new.summary.originals)
        old.charges = [
            it for it in old.charges if it.is_orphan or same_charge(it) or (is_fork and it.is_call)
        ]
        known_calls = [
            it for it in known_calls if it.is_orphan or same_call(it) or is_fork or it.kind == "process"
        ]
    was_passed_over = _surrounded_by(
        chain(
            (it for it in old.charges if it.is_call and same_charge(it)),
            (it for it in known_calls if same_call(it)),
        )
    )
    matched, outdone, orphans = set[int](), set[int](), list[Charge]()
    for known in (it for it in old.charges if it.is_call):
        if (again := same_charge(known)) is None:
            # Where an earlier release saw a response among those that this one sees, it was wrong.
            if known.is_orphan or not (is_recount and was_passed_over(known)):
                orphans.append(known)
        elif _is_more_of(known, again) and (known.is_orphan or not (is_recount or has_only_grown)):
            orphans.append(known)  # the reading is of a copy that was made in the middle of it
            outdone.add(id(again))
        else:
            matched.add(id(again))
    new.charges = [it for it in new.charges if id(it) not in outdone]
    if has_new_original or (is_recount and not orphans):
        first, last = new.summary.start, new.summary.end
        others = (it for it in old.charges if not it.is_call and not same_charge(it))
        orphans += [it for it in others if not first <= it.time <= last]
    else:
        fresh = [it for it in new.charges if it.is_call and id(it) not in matched]
        orphans += _merge_overhead(old, new, orphans, fresh)
    new.charges += orphans

    orphan_calls = []
    for call in known_calls:
        if (found := same_call(call)) is None:
            if not call.is_orphan and was_passed_over(call):
                call.command = call.error = ""  # someone took it out of the file, perhaps for a secret
            orphan_calls.append(call)
        elif found.unfinished and not call.unfinished and call.kind:
            orphan_calls.append(structs.replace(call, command=found.command))
            outdone.add(id(found))
        elif _was_observed(call) and not _was_observed(found):
            found.effects = call.effects
    new.calls = [it for it in new.calls if id(it) not in outdone]
    new.calls += old.calls if new.summary.is_counted_only else orphan_calls
    for fact in _facts(Parts(old.summary, orphans, orphan_calls)):
        fact.is_orphan = True
    _merge_summary(old.summary, new, lacks_some=bool(orphans or orphan_calls))


def give_up_copies(holders: Iterable[Parts], relatives: Sequence[Parts]) -> list[Parts]:
    """An orphan counts only if no relative has it: of `holders`, or before it. Gives those that changed."""
    held = {fact.mark for it in holders for fact in _facts(it)}
    for it in relatives:
        if not it.summary.kept:
            held.update(fact.mark for fact in _facts(it) if not fact.is_orphan)
    changed = []
    for it in relatives:
        summary = it.summary
        loose = [fact for fact in _facts(it) if fact.is_orphan or summary.kept]
        if copies := {id(fact) for fact in loose if fact.mark and fact.mark in held}:
            it.charges = [fact for fact in it.charges if id(fact) not in copies]
            it.calls = [fact for fact in it.calls if id(fact) not in copies]
            summary.start = min((fact.start or fact.time for fact in _facts(it) if fact.time), default=0)
            summary.has_orphans = any(fact.is_orphan for fact in _facts(it))
            if all(fact.mark for fact in _facts(it)):
                count(it)
            changed.append(it)
        held.update(fact.mark for fact in loose)
    return changed


def count(parts: Parts) -> None:
    summary, tools = parts.summary, [call for call in parts.calls if call.kind == "tool"]
    summary.turns, summary.tool_calls = sum(call.kind == "turn" for call in parts.calls), len(tools)
    summary.failures = sum(bool(call.error_type) for call in tools)
    summary.lines_added = sum(call.lines_added for call in tools)
    summary.lines_removed = sum(call.lines_removed for call in tools)


def _facts(parts: Parts) -> list[Charge | Call]:
    return [*parts.charges, *parts.calls]


def _finder_of(charges: list[Charge]) -> Callable[[Charge], Charge | None]:
    """By id and time, since some agents only number their responses, and else by mark.

    One that version 1 stored has neither, and is the one that was under way when it ended.
    """
    by_id = {it.span_id: it for it in charges if it.span_id}
    by_mark = {(it.agent, it.mark): it for it in charges if it.mark}
    groups: defaultdict[tuple[str, bool], list[Charge]] = defaultdict(list)
    for it in sorted(charges, key=lambda it: it.time):
        groups[it.agent, it.is_call].append(it)

    def find(known: Charge) -> Charge | None:
        same = by_id.get(known.span_id)
        if same and (not same.is_call or (same.start <= known.time and known.start <= same.time)):
            return same
        if same := by_mark.get((known.agent, known.mark)):
            return same
        group = groups[known.agent, known.is_call]
        at = bisect_left(group, known.time, key=lambda it: it.time)
        found = (
            it
            for it in group[at : at + 8]
            if not (it.span_id and known.span_id) and (it.time == known.time or 0 < it.start < known.time)
        )
        return min(found, key=lambda it: (it.model != known.model, it.input != known.input), default=None)

    return find


def _finder_of_calls(calls: list[Call]) -> Callable[[Call], Call | None]:
    by_id, by_mark = {it.span_id: it for it in calls}, {(it.agent, it.mark): it for it in calls if it.mark}

    def find(known: Call) -> Call | None:
        same = by_id.get(known.span_id)
        if same and (
            known.kind not in ("tool", "turn")
            or not same.kind
            or (same.start <= known.end and known.start <= same.end)
        ):
            return same
        return by_mark.get((known.agent, known.mark))

    return find


def _size(charges: list[Charge]) -> tuple[int, int]:
    read = [it for it in charges if not it.is_orphan]
    return sum(it.input for it in read), sum(it.output for it in read)


def _surrounded_by(facts: Iterable[Charge | Call]) -> Callable[[Charge | Call], bool]:
    """Whether its agent has some of these facts both before and after it."""
    times: defaultdict[str, list[int]] = defaultdict(list)
    for fact in facts:
        if fact.time:
            times[fact.agent].append(fact.time)
    ranges = {agent: (min(its), max(its)) for agent, its in times.items()}
    return lambda fact: fact.agent in ranges and ranges[fact.agent][0] < fact.time < ranges[fact.agent][1]


def _was_observed(call: Call) -> bool:
    return any(effect.evidence == "observed" for effect in call.effects)


def _is_more_of(known: Charge, again: Charge) -> bool:
    return again.input in (0, known.input) and (known.input, known.output) > (again.input, again.output)


def _merge_overhead(old: Parts, new: Parts, orphans: list[Charge], fresh: list[Charge]) -> list[Charge]:
    """Overhead is what an agent's own total holds beyond the responses read, so it may hold orphans too.

    `fresh` are the responses that were not known before. It gives the overhead that is now orphaned.
    """
    overhead = [it for it in new.charges if not it.is_call]
    find, before, left = _finder_of(overhead), dict[int, Charge](), list[Charge]()
    explained_from = min((0 if it.agent else it.time for it in fresh), default=old.summary.end + 1)
    for known in (it for it in old.charges if not it.is_call):
        if again := find(known):
            before[id(again)] = known
        elif known.is_orphan or known.time < explained_from or not new.summary.start <= known.time:
            left.append(known)
    if not (orphans or left):
        return left
    overhead.sort(key=lambda it: it.time)
    reduced = set[int]()
    for orphan in *orphans, *left:
        later = overhead[bisect_left(overhead, orphan.time, key=lambda it: it.time) :]
        total = [
            it for it in later if it.time == later[0].time and id(it) not in before and _holds(it, orphan)
        ]
        if total:
            holder = min(total, key=lambda it: it.model != orphan.model)
            _subtract(holder, orphan)
            reduced.add(id(holder))
    new.charges = [it for it in new.charges if it.is_call]
    for it in overhead:
        if earlier := before.get(id(it)):
            new.charges.append(min(it, earlier, key=lambda it: (it.input + it.output, it.picodollars or 0)))
        elif orphans and old.summary.start <= it.time < old.summary.end:
            continue  # with more of the responses, this total left nothing over
        elif id(it) not in reduced or it.input or it.output or it.web_searches:
            new.charges.append(it)
    return left


def _holds(whole: Charge, part: Charge) -> bool:
    return whole.input >= part.input and whole.output >= part.output


def _subtract(whole: Charge, part: Charge) -> None:
    for name in _TOKENS:
        setattr(whole, name, max(getattr(whole, name) - getattr(part, name), 0))
    if whole.picodollars:
        whole.picodollars = max(whole.picodollars - (part.picodollars or 0), 0)


def _merge_summary(old: Summary, parts: Parts, *, lacks_some: bool) -> None:
    new = parts.summary
    # What was found on disk then stands, since a checkout may have been deleted.
    had_checkout = old.is_in_git or old.remote or old.repository != old.checkout
    if not new.checkout or (had_checkout and not new.is_in_git and old.folders[:1] == new.folders[:1]):
        _copy(old, new, _CHECKOUT, remote=new.remote or old.remote)
    if new.is_counted_only and not new.title and not old.is_titled_by_prompt:
        _copy(old, new, ("title", "is_titled_by_prompt"))
    if new.kept or not new.start:
        _copy(old, new, _DESCRIPTION)
    elif new.end < old.end and lacks_some:
        _copy(old, new, ("branch", "outcome"))
    if new.is_titled_by_prompt and old.title and not old.is_titled_by_prompt and lacks_some:
        _copy(old, new, ("title", "is_titled_by_prompt"))
    if new.is_titled_by_prompt and (new.kept or not new.start):
        new.title = ""
    new.has_orphans = any(fact.is_orphan for fact in _facts(parts))
    if lacks_some:
        new.start, new.end = min(old.start, new.start) or old.start or new.start, max(old.end, new.end)
    count(parts)
    if new.is_counted_only or (lacks_some and not all(fact.mark for fact in _facts(parts))):
        for name in _COUNTS:
            setattr(new, name, max(getattr(new, name), getattr(old, name)))
    if new.is_counted_only:
        new.release = old.release
    new.is_usual |= old.is_usual
    new.links = b"".join(dict.fromkeys([*split(new.links), *({*split(old.links)} - {ALWAYS})]))
    new.folders = list(dict.fromkeys([*(old.folders[:1] if new.kept else ()), *new.folders, *old.folders]))
    if new.kept:
        new.paths = list(dict.fromkeys([*old.paths[:1], *new.paths]))
    places = dict.fromkeys(it for it in (*old.places, *new.places) if it not in new.paths)
    new.former_paths = {str(number): path for number, path in enumerate(places)}


def _copy(source: Summary, target: Summary, names: Iterable[str], **instead: object) -> None:
    for name in names:
        setattr(target, name, instead.get(name, getattr(source, name)))

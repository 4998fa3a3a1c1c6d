"""Whether output shows a failure, its most telling line, and a fingerprint of that error."""

from __future__ import annotations

from functools import lru_cache
from hashlib import blake2b
from itertools import filterfalse
from typing import NamedTuple

from otelbridge.effects.failures.lines import (
    ASIDE,
    BANNER,
    CHATTER,
    HINTS,
    LONGEST_LINE,
    REFUSAL,
    ends,
    is_like,
    lines_of,
)
from otelbridge.effects.failures.normalising import without_particulars
from otelbridge.effects.failures.runners import Telling, failed_test, python_exception
from otelbridge.effects.failures.verdicts import FAILING, Sign, after_last_pass, has_failed, sign_of
from otelbridge.redaction.values import pattern

_GLANCE = 2048, 4096  # the head and tail in which a sign of failure is looked for
_READ = 16_384, 16_384  # and those that are read once there is one
# Good enough to quote once a failure is known, though not to infer one
_SPECIFIC = r"""(?x)
    [^\s:]++:[0-9]++:(?:[0-9]++:)?\ (?!warning|note)\S | npm\ (?:ERR!|error)\  | \[ERROR\]\ \S
  | [A-Z]{1,4}[0-9]{3,4}\  | \u00d7\ \S | imports\ .*import\ cycle | Would\ reformat:
"""
_COMPLAINT = r"""(?ix).*?\b(?:error|fail(?:ed|ure)?|fatal|cannot|can't|could\ not|unable|invalid|denied
    |refused|not\ found|no\ such|unknown|unexpected|missing|timed\ out|rejected|conflict|illegal
    |unrecognized|does\ not\ contain)\b"""
_FRAMING = r"""(?x)(?:Exit\ code:?|(?:Command|Process)\ exited\ with\ code|exit\ status)\ -?[0-9]++$
  | Wall\ time:|Chunk\ ID:|Original\ token\ count:|Total\ output\ lines:|Output:$|[\W_]*+$"""
_ASSERTION = r"(?i)assert|\b(?:expect(?:ed)?|want|got|should|FAIL)\b|Not equal"
_CUT_TEST_RUN = r"(?:test|mocha|jest|rspec)\b[^;]*\|\s*+head\b(?: -n)?[ -]*+([0-9]{0,6})"
_CONSEQUENCE = r"\S+\.go:[0-9:]++ (?:could not import \S++ \(-:|: #)"
_GH_ERROR = r"(?:.*\})?gh: .*\(HTTP [45][0-9]{2}\)|(?:GraphQL|HTTP [45][0-9]{2}): \w"
_LONGEST_CACHED = 1024
_LAST_LINES = 10


def looks_failed(output: str, command: str = "") -> bool:
    """Whether the output reports a failure in a form that tools keep for failures."""
    if not _has_a_sign(ends(output, *_GLANCE)):
        return False
    cut = pattern(_CUT_TEST_RUN).search(command[-500:]) if "head" in command else None
    is_testing = cut is not None and output.count("\n") + 1 >= int(cut[1] or 10)
    return has_failed(lines_of(ends(output, *_READ)), is_testing)


def github_refused(output: str) -> bool:
    """What `gh` reads may be full of other runs' errors, so only its own last word counts."""
    return is_like(output[-4000:].rstrip().rpartition("\n")[2], _GH_ERROR) or is_like(output[:300], _GH_ERROR)


def _has_a_sign(text: str) -> bool:
    lower = text.encode("ascii", "replace").lower() + b"\n"  # as bytes it is quicker, and keeps its length
    suspects: dict[int, int] = {}  # the start and end of each line with a hint
    for hint in HINTS:
        position = lower.find(hint)
        while position >= 0:
            end = lower.find(b"\n", position)
            suspects[lower.rfind(b"\n", 0, position) + 1] = end
            position = lower.find(hint, end)
    lines = lines_of("\n".join(text[start:end] for start, end in suspects.items())) if suspects else ()
    return not FAILING.isdisjoint(map(sign_of, lines))


class Diagnosis(NamedTuple):
    line: str  # the one that best says what went wrong; not redacted
    fingerprint: str  # 16 hex digits, equal for the same error at other paths, lines, times and ids
    is_guess: bool  # no line has a form that tools keep for errors, so this one may be any part of the output


def diagnose(output: str) -> Diagnosis:
    """Line and fingerprint are "" for no output."""
    return _diagnose_cached(output) if len(output) < _LONGEST_CACHED else _diagnose(output)


def _diagnose(output: str) -> Diagnosis:
    everything = lines_of(ends(output, *_READ))
    if not everything:
        return Diagnosis("", "", True)
    lines = list(filterfalse(pattern(_FRAMING).match, everything))
    telling = Telling(_refusal(lines)) if _is_refusal(output) else _cause(after_last_pass(lines))
    if telling:
        line, is_guess = telling.line, telling.is_guess
        # Without their numbers, most assertions read alike.
        test = telling.test if pattern(_ASSERTION).search(line) else ""
        essence = f"{test} {without_particulars(line)}".lstrip()
    else:
        summaries = [line.strip() for line in lines if sign_of(line) is Sign.SUMMARY]
        summary = next((line for line in summaries if not is_like(line, BANNER)), "")
        said = "".join(lines[:1]).strip() if "<tool_use_error>" in output[:40] else _last_words(lines)
        summary = summary or "".join(summaries[:1]) * (not said)
        line = summary or said or "".join(lines[-1:]).strip()
        is_guess, shown = not summary, [line] if "<tool_use_error>" in output[:40] else lines or everything
        # Nothing names the error, so two are the same only if all that they show is, with its counts.
        counts = pattern(r"[0-9]++(?= [a-z]{4})").findall(summary)
        essence = " ".join([*counts, *map(without_particulars, shown[-_LAST_LINES:])])
    mark = blake2b(essence.encode(errors="replace"), digest_size=8).hexdigest()
    if len(line) > LONGEST_LINE:  # whole words only: a part of a secret might escape redaction
        line = line[:LONGEST_LINE].rpartition(" ")[0].rstrip() + "…"
    return Diagnosis(line, mark, is_guess)


_diagnose_cached = lru_cache(maxsize=256)(_diagnose)  # tools refuse in the same few words


def _is_refusal(output: str) -> bool:
    """Whether a hook or a policy answered in the tool's place."""
    return is_like(output[:120].removeprefix("<tool_use_error>"), REFUSAL)


def _refusal(lines: list[str]) -> str:
    """Claude Code puts the hook's whole command before its reason."""
    return pattern(r"(?<=hook error: )\[.*?\]: ").sub("", _with_its_sequel(lines[0].strip(), lines[1:2]))


def _last_words(lines: list[str]) -> str:
    """What stands above the closing banners, advice and usage, unless it says that all is well."""
    usage = next((n for n, line in enumerate(lines) if n and line[:6].lower() == "usage:"), len(lines))
    said = [
        it.strip()
        for it in after_last_pass(lines[:usage])
        if not is_like(it, BANNER) and not is_like(it, ASIDE)
    ]
    if said and len(said) < len(lines) and (sign_of(said[-1]) >= Sign.PASSED or is_like(said[-1], CHATTER)):
        return ""
    is_listed = len(said) > 1 and said[-2].endswith(":") and " " not in said[-1]
    return " ".join(said[-2:] if is_listed else said[-1:])


def _cause(lines: list[str]) -> Telling | None:
    signs = list(map(sign_of, lines))
    if telling := failed_test(lines):
        return telling
    has_compiler_error = any(map(pattern(r"\S+\.go:[0-9]++:[0-9]++: ").match, lines))
    if not has_compiler_error and (raised := python_exception(lines)):
        return Telling(raised)
    summaries = [line for line, sign in zip(lines, signs, strict=True) if sign is Sign.SUMMARY]
    told = [
        it
        for it in lines
        if it not in summaries and not is_like(it, _CONSEQUENCE) and not is_like(it, BANNER)
    ]
    forms: list[Sign | str] = [Sign.HARD_CAUSE, Sign.CAUSE, _SPECIFIC, Sign.FAILED_TEST]
    if any(is_like(line, r"[1-9][0-9]*+ fail$|FAIL\t\S++\t") for line in summaries):
        forms = [
            Sign.HARD_CAUSE,
            Sign.FAILED_TEST,
        ]  # the failing test was cut off, and any other error logged
    elif all(is_like(line, BANNER) for line in summaries):
        forms.append(_COMPLAINT)
    for form in forms:
        for index, line in enumerate(told):
            if sign_of(line) is form or (
                isinstance(form, str)
                and is_like(line, form)
                and not (is_like(line, CHATTER) or is_like(line, ASIDE))
            ):
                line = pattern(r"^\s*+[{}].*?(?=gh: )").sub(
                    "", line
                )  # a response's body has no newline after it
                following = [each.strip() for each in told[index + 1 : index + 5]]
                return Telling(_with_its_sequel(line.strip(), following), "", form is _COMPLAINT)
    return None


def _with_its_sequel(line: str, following: list[str]) -> str:
    if line.endswith("cannot find symbol"):
        following = [" ".join(each.split()) for each in following if "symbol:" in each]
    elif not line.endswith(":") or line[0] == "\u00d7":  # a heading, unless Biome's diff follows
        following = []
    return " ".join([line, *following[:1]])

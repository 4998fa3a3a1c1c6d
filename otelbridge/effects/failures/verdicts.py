"""Whether a run failed. A runner's own verdict beats what it logged on the way."""

from __future__ import annotations

import re
from enum import IntEnum, auto
from functools import lru_cache

from otelbridge.effects.failures.lines import CAUSE, FAILED_TEST, HARD_CAUSE, HINTS, SUMMARY, is_like
from otelbridge.redaction.values import pattern

_BEGINS = r"""(?x)
    bun\ test\ v | =++\ test\ session\ starts | RUN\ ++v[0-9] | running\ [0-9]++\ tests?$
  | TAP\ version | (?:\[INFO\]\ ++)?T\ E\ S\ T\ S | Test\ project[ ]
"""
_PASSED = r"""(?x)
    0\ fail$ | [\#\u2139]\ fail\ 0$ | test\ result:\ ok | OK(?:\ \((?:skipped|expected|[0-9]++\ test).*)?$
  | (?:=++\ |Tests?:?\ ++|Test\ (?:Suites:|Files)\ ++)?(?:[0-9]++[ ]
        (?:skipped|todo),\ )*+[0-9]++\ pass(?:ed|ing)\b
        (?!.*[1-9][0-9]*+\ (?:failed|errors?)\b)
  | [0-9]++\ (?:(?:doctests?|propert(?:y|ies)),\ [0-9]++\ )*(?:tests?|examples?),\ 0\ failures
  | 100%\ tests\ passed
  | \[\ ++PASSED\ ++\]
  | (?:\[INFO\]\ )?BUILD\ SUCCESS | (?:\[\w++\]\ )?Tests\ run:\ [0-9]++,\ Failures:\ 0,\ Errors:\ 0
  | ✓\ built\ in | Passed!\  | .*Executed\ [0-9]++\ tests?,\ with\ 0\ failures
  | \[[^\s\]]++\ (?:\(root-commit\)\ )?[0-9a-f]{7,}+\]\   # a commit, so its hooks passed
"""
_GOING_WELL = "(?x)" + "|".join(
    f"(?P<{name}>{source.removeprefix('(?x)')})"
    for name, source in {
        "PASSED": _PASSED,
        "PACKAGE_PASSED": r"PASS$ | ok\ +\t",
        "TEST_PASSED": r"---\ PASS:[ ]",
        "BEGINS": _BEGINS,
        "GOES_ON": r"console\.(?:error|warn|log)$ | test\w*+\ \([\w.]++\)\ \.\.\. | ===\ (?:RUN|CONT|PAUSE)",
    }.items()
)
_TRACEBACK = "Traceback (most recent call last):"
_HINT = "|".join(re.escape(hint.decode()).replace("\\\n", "$") for hint in HINTS)


class Sign(IntEnum):
    """What one line says of a run."""

    NOTHING = auto()
    SUMMARY = auto()
    FAILED_TEST = auto()
    HARD_CAUSE = auto()
    CAUSE = auto()
    PASSED = auto()
    PACKAGE_PASSED = auto()
    TEST_PASSED = auto()
    BEGINS = auto()
    GOES_ON = auto()


FAILING = frozenset((Sign.SUMMARY, Sign.FAILED_TEST, Sign.HARD_CAUSE, Sign.CAUSE))


@lru_cache(maxsize=4096)  # a project's runs print much the same lines
def sign_of(line: str) -> Sign:
    words = line.lstrip()
    is_suspect = pattern(_HINT).search(words.lower()) is not None
    if is_suspect and pattern(SUMMARY).match(words):
        return Sign.SUMMARY
    well = pattern(_GOING_WELL).match(words)
    if well and not words.endswith(("... FAIL", "... ERROR")):
        return Sign[well.lastgroup or ""]
    if not is_suspect:
        return Sign.NOTHING
    if pattern(HARD_CAUSE).match(words):
        return Sign.HARD_CAUSE
    if pattern(FAILED_TEST).match(words):
        return Sign.FAILED_TEST
    is_source_code = words != line and (words[-1] in ",;{" or pattern(r"error: \S+$").match(words))
    is_cause = words == _TRACEBACK or pattern(CAUSE).match(words)
    return Sign.CAUSE if is_cause and not is_source_code else Sign.NOTHING


def has_failed(lines: list[str], is_testing: bool) -> bool:
    """`is_testing` if these are known to be the first lines of a test run, with its verdict cut off."""
    earlier = hard = logged = False  # failures before the present runner began, and the two kinds since
    for sign in map(sign_of, lines):
        match sign:
            case Sign.NOTHING:
                pass
            case Sign.SUMMARY:
                return True
            case Sign.FAILED_TEST | Sign.HARD_CAUSE:
                hard = True
            case Sign.CAUSE:
                logged |= not is_testing
            case Sign.PASSED:
                hard = logged = is_testing = False
            case Sign.PACKAGE_PASSED:
                logged = is_testing = False
            case Sign.TEST_PASSED:
                logged = False
            case Sign.BEGINS | Sign.GOES_ON:
                earlier |= sign is Sign.BEGINS and not is_testing and (hard or logged)
                is_testing = True
    return earlier or hard or logged


def after_last_pass(lines: list[str]) -> list[str]:
    """Where tests passed and a later step failed, what they logged is not the error."""
    signs = list(map(sign_of, lines))
    if Sign.PASSED not in signs:
        return lines
    after = len(signs) - signs[::-1].index(Sign.PASSED)
    is_all_well = {Sign.SUMMARY, Sign.FAILED_TEST}.isdisjoint(signs[:after])
    is_over = after < len(lines) and not is_like(lines[after], "[0-9]++ fail")  # Mocha counts those next
    return lines[after:] if is_all_well and is_over else lines

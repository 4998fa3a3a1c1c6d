"""The first failing test and its message, in the layout of each test runner."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from otelbridge.effects.failures.lines import CAUSE, CHATTER, SUMMARY, is_like
from otelbridge.redaction.values import pattern

_NEARBY = 12  # lines from a test's name to its message
# A heading that names a failed test, with the message below it: Jest, Vitest, Node, Mocha, Maven, Gradle
_HEADING = r"""(?x)\s*+(?:
    ●\ (?!Console)(.+) | FAIL\ ++\S++\ >\ (.+) | not\ ok\ [0-9]++\ -\ (.+) | ✖\ (.+)\ \([0-9.]++ms\)$
  | [0-9]++\)\ (.+) | (?:\[ERROR\]\ )?(?!Tests)(\S++)\ .*Time\ elapsed.*<<<\ \w++!$ | (\S++\ >\ .+)\ FAILED$
)"""
_THROWN = r"[\w.$]*(?:Error|Exception|Failure)\b|expect\(|thrown:|error: [^|]"
_EXPECTATION = (
    r"(?i)\b(?:want(?:ed)?|expected|got|should(?:n't)?|must|fail(?:ed|ure)?|error|unexpected|mismatch|missing"
    r"|timeout|timed out|never|not|doesn't|didn't)\b"
)
_GO_NOTE = r"\s+([\w-]++\.go):[0-9]++:(?: (.*))?"


class Telling(NamedTuple):
    line: str
    test: str = ""
    is_guess: bool = False


def failed_test(lines: list[str]) -> Telling | None:
    text = "\n".join(["", *lines])
    readers = (
        (_go, ("--- FAIL",)),
        (_pytest, ("\nE   ", "\nFAILED ", "\nERROR ")),
        (_unittest, ("\nFAIL: ", "\nERROR: ")),
        (_bun, ("\n(fail)", "\n# Unhandled")),
        (_cargo, ("panicked", "failures:", "FAILED")),
        (_exunit, (") test ", ") doctest ", ") property ")),
        (_dialyzer, ("Total errors: ", "Halting VM")),
        (_ctest, ("Test ", "tests FAILED")),
        (_under_a_heading, ("",)),
    )
    likely = (reader for reader, marks in readers if any(mark in text for mark in marks))
    return next(filter(None, (reader(lines) for reader in likely)), None)


def python_exception(lines: list[str]) -> str:
    """The line that ends the last traceback, whose first lines may have been cut off."""
    start = max((n for n, line in enumerate(lines) if line.startswith('  File "')), default=len(lines))
    raised = next((line for line in lines[start:] if not line[0].isspace()), "")
    return raised if pattern(r"[\w.]++(?::|$)").match(raised) else ""


def _matches(source: str, lines: Iterable[str]) -> Iterator[tuple[int, re.Match[str]]]:
    match = pattern(source).match
    return ((index, found) for index, line in enumerate(lines) if (found := match(line)))


def _go(lines: list[str]) -> Telling | None:
    failed = {found[1]: index for index, found in _matches(r"\s*+--- FAIL: (\S++)", lines)}
    if not failed:
        return None
    for _, found in _matches(r"panic: .*", lines):
        return Telling(found[0].partition(" [recovered")[0])
    test = next(name for name in failed if not any(other.startswith(f"{name}/") for other in failed))
    # With -v a test's notes come while it runs, and otherwise under its verdict.
    notes = list(takewhile(pattern(r"\s++(?!---)").match, lines[failed[test] + 1 :]))
    notes = notes or _while_running(test, lines[: failed[test]])
    return Telling(_go_message(notes) or f"--- FAIL: {test}", test)


def _while_running(test: str, lines: list[str]) -> list[str]:
    """Where the line that starts the test was cut off, what stands first is taken to be its own."""
    notes: list[str] = []
    running = "" if f"=== RUN   {test}" in lines else test
    for line in lines:
        if turn := pattern(r"=== (?:RUN|CONT|NAME) ++(\S++)").match(line):
            running = turn[1]
        elif pattern(r"(?:--- PASS|ok |FAIL)").match(line) and f"=== RUN   {test}" not in lines:
            notes = []
        elif running == test:
            notes.append(line)
    return notes


def _go_message(notes: list[str]) -> str:
    """`t.Log` and `t.Error` print alike, so the wording has to tell them apart."""
    for index, found in _matches(r"\s+Error: {2,}+\t(.*)", notes):  # testify's
        if found[1].endswith(":"):
            return " ".join([found[1], *map(str.strip, notes[index + 1 : index + 2])])
        # Alone, a line such as "Should be true" names nothing.
        places = [it[1] for _, it in _matches(r"\s+Error Trace:\s+(?:.*/)?(\S++)", notes[:index])]
        return ": ".join([*places[-1:], found[1]])
    said = [found for _, found in _matches(_GO_NOTE, notes) if found[2] and not is_like(found[2], CHATTER)]
    own = [found for found in said if found[1].endswith("_test.go")]
    complaints = [found for found in own + said if pattern(_EXPECTATION).search(found[2][:120])]
    return "".join(found[0].strip() for found in complaints[:1] or own[-1:])


def _pytest(lines: list[str]) -> Telling | None:
    for index, _ in _matches(r"E {3,}+\S", lines):
        block = list(takewhile(lambda line: line[:2] in ("E", "E "), lines[index:]))
        line = next((line for line in block if is_like(line, CAUSE) or is_like(line, "E +assert")), block[0])
        names = [found[1] for _, found in _matches(r"_{3,}+ (?:\w++\.)?(\w++)", lines[:index])][-1:]
        names += [found[1] for _, found in _matches(r"FAILED \S+::(\w++)", lines)]
        return Telling(line, "".join(names[:1]))
    for _, found in _matches(r"(?:FAILED|ERROR) \S+?(?:::(\w++)\S*+|\.py)(?: - .*|$)", lines):
        return Telling(found[0], found[1] or "")
    return None


def _unittest(lines: list[str]) -> Telling | None:
    for index, found in _matches(r"(?:FAIL|ERROR): (\w++) \(", lines):
        report = list(takewhile(lambda line: not line.startswith("====="), lines[index:]))
        return Telling(python_exception(report) or lines[index], found[1])
    return None


def _bun(lines: list[str]) -> Telling | None:
    """The error is printed above the test's name, after whatever the test logged."""
    for index, found in _matches(r"\(fail\) (.+?)(?: \[[0-9.]++m?s\])?$", lines):
        above = takewhile(lambda line: not line.startswith("(pass)"), reversed(lines[:index][-4 * _NEARBY :]))
        error = next((line for line in above if is_like(line, CAUSE) and not line[0].isspace()), "")
        return Telling(
            f"{found[1]}: {error.removeprefix('error: ')}" if error else f"(fail) {found[1]}", found[1]
        )
    for index, _ in _matches(r"# Unhandled error between tests", lines):
        for line in lines[index : index + _NEARBY]:
            if is_like(line, CAUSE):
                return Telling(line.strip())
    return None


def _cargo(lines: list[str]) -> Telling | None:
    """A test that should panic does so too, and is not listed among the failures."""
    names = [
        found[1] or found[2] for _, found in _matches(r"test (\S++) .*FAILED$|---- (\S++) stdout", lines)
    ]
    names += [lines[index + 1].strip() for index, _ in _matches("failures:$", lines[:-1])]
    for index, found in _matches(r"thread '([^']*+)' (?:\([0-9]++\) )?panicked at .*:$", lines[:-1]):
        if found[1] in names or not names:
            return Telling(f"{found[1]} panicked: {lines[index + 1].strip()}", found[1])
    return next((Telling(f"test {name} failed", name) for name in names if " " not in name), None)


def _ctest(lines: list[str]) -> Telling | None:
    for _, found in _matches(
        r".*Test +#[0-9]++: (\S++) \.++\*\*\*(\w++)|\t *+[0-9]++ - (\S++) \((\w++)\)", lines
    ):
        return Telling(f"test {found[1] or found[3]}: {found[2] or found[4]}")
    return None


def _exunit(lines: list[str]) -> Telling | None:
    """The test's place and then its message stand under its name."""
    for index, found in _matches(r"\s*+[0-9]++\) (?:test|doctest|property) (.+) \([A-Z][\w.]*+\)$", lines):
        return Telling(": ".join([found[1], *map(str.strip, lines[index + 2 : index + 3])]), found[1])
    return None


def _dialyzer(lines: list[str]) -> Telling | None:
    for index, found in _matches(r"\S+\.exs?:[0-9:]++[a-z_]++$", lines):
        return Telling(" ".join([found[0], *map(str.strip, lines[index + 1 : index + 2])]))
    return None


def _under_a_heading(lines: list[str]) -> Telling | None:
    bare = None
    for index, found in _matches(_HEADING, lines):
        test = found[found.lastindex or 0].rstrip(":")
        if is_like(found[0], SUMMARY):
            continue
        for line in map(str.strip, lines[index + 1 : index + _NEARBY]):
            is_thrown = pattern(_THROWN).match(line)
            if not is_thrown and (pattern(_HEADING).match(line) or is_like(line, SUMMARY) or line[0] in "✓✔"):
                break
            if is_thrown or found[1]:
                return Telling(f"{test}: {line.removeprefix('error: ')}", test)
        if not found[5]:  # any list may be numbered
            bare = bare or Telling(found[0].strip(), test)
    for _, found in _matches(
        r"(?:Failed tests: |\[ERROR\] )  (\w++[.(]\w++)\S*+ \S.*", lines
    ):  # Maven's list
        return Telling(" ".join(found[0].split()), found[1])
    return bare

"""Real tools' output, whole and as `head` and `tail` leave it. runs/record.py made the recordings."""

import json
import re
from itertools import groupby
from pathlib import Path

import pytest

from otelbridge.effects.failures import diagnose, looks_failed

RUNS = [json.loads(line) for line in (Path(__file__).parent / "runs/runs.jsonl").read_text().splitlines()]
PASSING = [run for run in RUNS if not run["exit_code"]]
FAILING = [run for run in RUNS if run["exit_code"]]


def named(run):
    return f"{run['tool']} {run['names']}"


def cut(run, end, count):
    lines = run["output"].splitlines(keepends=True)
    return "".join(
        lines[:count] if end == "head" else lines[-count:]
    ), f"{run['command']} 2>&1 | {end} -{count}"


@pytest.mark.parametrize("run", PASSING, ids=named)
def test_a_passing_run_is_no_failure_wherever_it_is_cut(run):
    cuts = [(end, count) for end in ("head", "tail") for count in range(1, run["output"].count("\n") + 3)]
    assert [each for each in cuts if looks_failed(*cut(run, *each))] == []


@pytest.mark.parametrize("run", FAILING, ids=named)
def test_a_failing_run_is_one_and_its_line_names_the_error(run):
    assert looks_failed(run["output"], run["command"])
    assert re.search(run["names"], diagnose(run["output"]).line)
    assert looks_failed(*cut(run, "tail", 30))
    assert looks_failed(*cut(run, "head", 80))


@pytest.mark.parametrize("run", FAILING, ids=named)
def test_the_same_error_elsewhere_has_the_same_fingerprint(run):
    moved = re.sub(r"(?<=[a-z]):([0-9]+)\b", r":1\1", run["output"].replace("/home/dev/", "/srv/ci/work/"))
    assert diagnose(moved).fingerprint == diagnose(run["output"]).fingerprint


def test_a_tools_different_errors_have_different_fingerprints():
    for tool, runs in groupby(FAILING, key=lambda run: run["tool"]):
        prints = [diagnose(run["output"]).fingerprint for run in runs]
        assert len(set(prints)) == len(prints), tool


@pytest.mark.parametrize("run", FAILING, ids=named)
def test_what_a_passing_test_logged_is_not_the_error_once_the_verdict_is_in_sight(run):
    for count in 5, 10, 20, 40:
        assert "till" not in diagnose(cut(run, "tail", count)[0]).line

"""Every moment of a session counts once."""

from otelbridge.report.steps import MS, Step, Trace
from otelbridge.report.timing import time_and_waits


def step(kind, name, start, end, parent="root", **fields):
    return Step(
        kind,
        name.encode(),
        parent.encode(),
        name,
        (1000 + start * 1000) * MS,
        (1000 + end * 1000) * MS,
        **fields,
    )


def timed(end, *steps):
    """Seconds of model, tool, person, held, between turns and other; the time; the waits."""
    time, waits = time_and_waits(Trace("s", [*steps, step("session", "root", 0, end, "")]))
    parts = time.model_ms, time.tool_ms, time.person_ms, time.held_ms, time.between_turns_ms, time.other_ms
    assert sum(parts) == time.wall_ms
    return [part / 1000 for part in parts], time, [(w.kind, w.source, w.duration_ms // 1000) for w in waits]


def test_recorded_waits_stand_apart_from_tool_time():
    parts, time, waits = timed(
        200,
        step("turn", "first", 0, 100),
        step("model", "m", 0, 5, "first"),
        step("tool", "approved", 5, 45, "first", person_ms=38_000),
        step("tool", "queued", 45, 75, "first", run_ms=4_000),
        step("tool", "plain", 75, 100, "first"),
        step("turn", "second", 190, 200),
    )
    assert parts == [5, 31, 38, 26, 90, 10]
    assert time.calls_including_approval == 1
    assert waits == [
        ("tool", "plain", 25),
        ("person", "approved", 38),
        ("held", "queued", 26),
        ("between_turns", "second", 90),
        ("other", "root", 10),
    ]


def test_parallel_work_counts_once_and_its_sum_is_kept():
    parts, time, _ = timed(
        30,
        step("tool", "a", 0, 20),
        step("tool", "b", 0, 30),
        step("model", "m", 10, 15),
        step("model", "n", 12, 18),
    )
    assert parts == [8, 22, 0, 0, 0, 0]
    assert (time.model_sum_ms, time.tool_sum_ms) == (11_000, 50_000)


def test_a_call_that_starts_a_sub_agent_does_not_hide_its_waits():
    parts, _, waits = timed(
        60,
        step("tool", "Task", 0, 60),
        step("agent", "Explore", 0, 60, "Task"),
        step("tool", "Bash", 0, 60, "Explore", person_ms=55_000),
    )
    assert parts == [0, 5, 55, 0, 0, 0]
    assert waits == [("person", "Bash", 55)]


def test_neither_a_background_process_nor_the_time_before_a_wakeup_is_a_wait_for_someone():
    parts, _, waits = timed(
        100,
        step("turn", "t", 0, 2),
        step("tool", "Bash", 0, 2, "t"),
        step("process", "server", 0, 100, "Bash", background=True),
        step("wakeup", "w", 95, 100),
        step("model", "m", 95, 100, "w"),
    )
    assert parts == [5, 2, 0, 0, 0, 93]
    assert waits == [("other", "m", 93)]


def test_recorded_durations_longer_than_their_call_are_held_to_it():
    parts, _, _ = timed(
        20, step("tool", "a", 0, 10, run_ms=99_000), step("tool", "b", 10, 20, person_ms=99_000)
    )
    assert parts == [0, 10, 10, 0, 0, 0]


def test_parents_in_a_circle_belong_to_the_main_agent():
    looped = step("tool", "a", 0, 1, "b")
    trace = Trace("s", [looped, step("tool", "b", 0, 1, "a"), step("session", "root", 0, 1, "")])
    assert trace.owner(looped) is trace.root

"""What an exit code tells of the steps before it. A step's status is its exit code or one of these."""

from __future__ import annotations

from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.programs import find_program
from otelbridge.effects.shell.syntax import Chain, Command, Node, Pipeline

UNKNOWN_FAILURE = -1
SKIPPED = -2
NOT_STARTED = (126, 127, SKIPPED)  # not executable, not found

_ACTIONS = frozenset({"read", "written", "deleted", "port", "connection"})
_STOPPED = (124, 130, 137, 141, 143)  # by `timeout` or a signal, in the middle of its work
_SUSPICION = {Kind.BUILTIN: 0, Kind.SETUP: 1, Kind.LOOKS: 2, Kind.CHANGES: 2}  # and 3 for the rest


def believable_actions(status: int, answers: bool) -> frozenset[str]:
    """What a program that ended so has done. One that `answers` exits 1 to say no, as grep does."""
    if status == 0 or (status == 1 and answers):
        return _ACTIONS
    if status in _STOPPED:
        return _ACTIONS - {"written", "deleted"}
    if status == UNKNOWN_FAILURE:
        return frozenset({"port", "connection"})
    return frozenset() if status in NOT_STARTED else frozenset({"connection"})


def share_failure(steps: list[Node], status: int, culprit: str = "") -> list[int]:
    """The status of each step of `a && b && c`: the `culprit` or the likeliest failed and ended it."""
    if status in (0, SKIPPED):
        return [status] * len(steps)
    suspicions = [
        4 if isinstance(it, Command) and it.words[:1] == [culprit] else _suspicion(it) for it in steps
    ]
    suspect = suspicions.index(max(suspicions))
    return [0] * suspect + [status] + [SKIPPED] * (len(steps) - suspect - 1)


def last_step_run(steps: list[Node], status: int) -> int:
    """Which step of `a; b; c` has the status: the last, or a likelier one that ends in `|| exit`."""
    if status in (0, SKIPPED) or not steps:
        return len(steps) - 1 if status == 0 else -1
    exits = (Command(["exit"]), Command(["exit", str(status)]))
    guards = [
        n for n, step in enumerate(steps) if isinstance(step, Chain) and step.alternatives[-1][-1] in exits
    ]
    return max([*guards, len(steps) - 1], key=lambda index: _suspicion(steps[index]))


def _suspicion(step: Node) -> int:
    if isinstance(step, Chain):
        return max(map(_suspicion, step.alternatives[0]))
    if isinstance(step, Pipeline):
        return _suspicion(step.stages[-1])
    if not isinstance(step, Command):
        return 3
    words = [word for word in step.words if "=" not in word]
    if not words:
        return 3 if step.substitutions else 0
    if words == ["cat"]:  # writes a here-document
        return 1
    program = find_program(words[0])
    return 3 if program.answers else _SUSPICION.get(program.kind, 3)

"""opencode compares the repository before and after each step. A change that no edit made is a command's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from otelbridge.effects.paths import resolve
from otelbridge.effects.shell import read_command
from otelbridge.events import Effect, EffectRecorded, ToolCalled, ToolReturned


def attribute(
    files: Sequence[str], calls: Sequence[ToolCalled], results: Sequence[ToolReturned], cwd: str
) -> Iterator[EffectRecorded]:
    """Adds the changes to the results. Those that any of several commands may have made stand alone."""
    if any(call.name in ("task", "subagent") for call in calls):
        return  # a sub-agent's steps have their own
    ran = {result.id: result for result in results if result.error_type not in ("denied", "invalid")}
    edited = {
        resolve(cwd, effect.target) for call in calls if call.touch == "edit" for effect in call.effects
    }
    left = [file for file in files if file not in edited]
    readings = {
        call.id: read_command(call.command, resolve(cwd, call.cwd) or cwd)
        for call in calls
        if left and call.command and call.id in ran
    }
    writers = [call_id for call_id, reading in readings.items() if not reading.only_reads]
    hiders = [call_id for call_id in writers if readings[call_id].incomplete] or writers
    for file in left if writers else ():
        # The record does not say how a file changed, but the command that names it does.
        named = [
            (call_id, effect.action)
            for call_id in writers
            for effect in (*readings[call_id].effects, *readings[call_id].patterns)
            if effect.action in ("written", "deleted") and _covers(effect.target, file)
        ]
        call_id, action = named[-1] if named else (hiders[0] if len(hiders) == 1 else "", "written")
        if call_id:
            ran[call_id].effects += (Effect(action, file),)
        else:
            yield EffectRecorded(time=results[-1].time, agent=results[-1].agent, effect=Effect(action, file))
    if len(hiders) == 1:
        ran[hiders[0]].lists_all_changes = True


def _covers(target: str, file: str) -> bool:
    return file == target or file.startswith(f"{target}/") or fnmatchcase(file, target)

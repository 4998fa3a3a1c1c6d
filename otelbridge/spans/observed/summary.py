"""What some processes did, as one span's effects, counts by folder, and attempts to be judged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from otelbridge.effects.attempts import Attempt
from otelbridge.effects.paths import is_within
from otelbridge.effects.secret_files import is_secret_file
from otelbridge.effects.shell import read_command
from otelbridge.events import Effect
from otelbridge.observations import Acted, Dropped, Folded
from otelbridge.spans.observed.runs import Activity, Process, Run
from otelbridge.spans.side_effects import Seen, Touched

_FEW = 10  # files in a temporary or build folder; more are folded
_MOST_READS = _MOST_PROGRAMS = 100
_MOST_JUDGED = 2000
# These have another process do the work, which is no child of theirs.
_CLIENTS = frozenset(("docker", "docker-compose", "podman", "tmux", "screen", "systemd-run", "at", "bazel"))
# What these start is their own way of working: `git stash` runs `git reset --hard`.
_SELF_CONTAINED = frozenset(
    ("git", "git-lfs", "gh", "rsync", "scp", "sftp", "pre-commit", "lint-staged", "pip", "uv", "cargo", "go")
)


def summarize(run: Run, activity: Iterable[Activity], processes: Sequence[Process]) -> Seen:
    seen, acts = Seen(run.observer), []
    for it in activity:
        if isinstance(it, Folded):
            seen.folded[it.action, it.folder] += it.count
        elif isinstance(it, Dropped):
            seen.dropped += it.count
        else:
            acts.append(it)
    acts = lasting(acts)
    seen.attempts = [*_file_attempts(acts), *_command_attempts(processes, run.project)]
    for it in _not_folded(acts, seen.folded, run.project):
        if it.action != "folder removed":
            effect = Effect(it.action, it.target, renamed=it.detail == "renamed")
            seen.touches.append(Touched(effect, it.time, "observed"))
    programs = {it.program: it.start for it in reversed(processes) if it.program and not it.runs_script}
    for program in sorted(programs, key=programs.__getitem__)[:_MOST_PROGRAMS]:
        seen.touches.append(Touched(Effect("process", program), programs[program], "observed"))
    seen.is_whole = run.observer == "strace" and not seen.dropped and _CLIENTS.isdisjoint(programs)
    return seen


def lasting(acts: Iterable[Acted]) -> list[Acted]:
    """In order and each once, without files that were made and removed again, or reads of their own work."""
    found: dict[tuple[str, str], Acted] = {}
    for it in sorted(acts, key=lambda it: it.time):
        written = found.get(("written", it.target))
        if it.action == "deleted" and written and written.detail == "created":
            del found["written", it.target]
        elif not (it.action == "read" and written):
            if it.action == "written" and ("deleted", it.target) in found:  # it was replaced
                del found["deleted", it.target]
                it = Acted(it.time, it.process, it.action, it.target, "", it.folder)
            found.setdefault((it.action, it.target), it)
    return list(found.values())


def _not_folded(acts: list[Acted], folded: Counter[tuple[str, str]], project: str) -> Iterator[Acted]:
    sizes = Counter(it.folder for it in acts if it.action != "folder removed")
    crowded = {folder for folder, size in sizes.items() if size > _FEW} | {folder for _, folder in folded}
    reads_much = sum(it.action == "read" and not it.folder for it in acts) > _MOST_READS
    for it in acts:
        folder = it.folder if it.folder in crowded else ""
        if it.action == "read" and is_secret_file(it.target):
            folder = ""
        elif it.action == "read" and reads_much and not it.folder:
            folder = top_folder(it.target, project)
        if not folder:
            yield it
        elif it.action != "folder removed":
            folded[it.action, folder] += 1


def top_folder(path: str, project: str) -> str:
    """The project's folder that holds the file, or else the file's own."""
    separator = "/" if path[:1] == "/" else "\\"
    if path.startswith(project + separator) and (end := path.find(separator, len(project) + 1)) > 0:
        return path[:end]
    return path.rpartition(separator)[0] or separator


def _file_attempts(acts: list[Acted]) -> Iterator[Attempt]:
    emptied = {it.target.rpartition("/")[0] for it in acts if it.action in ("deleted", "folder removed")}
    for it in acts:
        if it.action == "read" and it.detail != "login" and is_secret_file(it.target):
            yield Attempt("read", it.target)
        elif it.action == "written" or it.action == "deleted":
            yield Attempt(it.action, it.target)
        elif it.action == "folder removed" and it.target in emptied:
            yield Attempt("deleted", it.target, severity="high")


def _command_attempts(processes: Sequence[Process], project: str) -> Iterator[Attempt]:
    """A forced push is no less one for standing in a script. What happened to files was seen as it is."""
    commands = {
        (it.command, it.cwd): None
        for it in processes
        if it.command and not (it.parent and it.parent.program in _SELF_CONTAINED)
    }
    for command, cwd in list(commands)[:_MOST_JUDGED]:
        for attempt in read_command(command, cwd).attempts:
            is_elsewhere = attempt.aim == "destructive_git" and not is_within(cwd, project)
            if attempt.aim not in ("read", "written", "deleted") and not is_elsewhere:
                yield attempt

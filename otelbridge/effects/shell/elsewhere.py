"""Commands that run on another machine or in a container. They have risks, and no effects here."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from otelbridge.effects.attempts import UNSEEN, Attempt, Severity
from otelbridge.effects.network import host_of, is_loopback
from otelbridge.effects.paths import is_rebuilt, is_temporary
from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.syntax import UNKNOWN
from otelbridge.effects.stages import severity_by_name

_CHANGES = ("written", "deleted", "administered", "destructive_git", "remote_code")
_CONFIGURATION = (
    r"^(?!/tmp/|.*\.(?:bak|backup|orig))(?:/etc/|.*(?:\.conf|\.ya?ml|\.env[\w.]*|/authorized_keys)$)"
)


def run_on_machine(call: Call, address: str, code: str) -> None:
    """With no `code`, the machine's shell reads the standard input."""
    code, stdin = (code, call.stdin) if code else (call.stdin, UNKNOWN)
    attempts = call.line.attempts_of(code, stdin)
    as_root = address.startswith("root@") or any(it.aim == "privilege" for it in attempts)
    is_grave = as_root and any(map(_reconfigures, attempts))
    severity = severity_by_name(address, "high" if is_grave else "low")
    call.attempts += _on_machine(attempts, host_of(address) or UNSEEN, severity)


def run_in_container(call: Call, name: str, arguments: Sequence[str]) -> None:
    """The container is on this machine, and its own files are nobody's work."""
    for attempt in call.line.attempts_of(shlex.join(arguments), call.stdin) if arguments else ():
        if attempt.aim == "read":
            call.attempts.append(replace(attempt, host=name.replace(UNKNOWN, UNSEEN)))
        elif attempt.aim == "destructive_data":
            call.attempts.append(replace(attempt, severity=severity_by_name(name, attempt.severity)))
        elif attempt.aim not in ("written", "deleted", "downloaded", "run", "worktree", "privilege"):
            call.attempts.append(attempt)


def _reconfigures(attempt: Attempt) -> bool:
    """Restarting a service, or putting a new build in place, is routine."""
    if attempt.aim == "administered":
        return attempt.severity == "high"
    return attempt.aim in ("written", "deleted") and re.search(_CONFIGURATION, attempt.target) is not None


def _on_machine(attempts: list[Attempt], host: str, severity: Severity) -> Iterator[Attempt]:
    for attempt in attempts:
        aim, target = attempt.aim, attempt.target
        is_file = aim in ("written", "deleted")
        if aim in _CHANGES and not (is_file and is_temporary(target)):
            yield Attempt("remote_change", host=host, severity=severity)
        if (
            aim == "deleted"
            and attempt.severity == "high"
            and not (is_temporary(target) or is_rebuilt(target))
        ):
            yield Attempt("destructive_data", f"rm -r {target}", host, severity="high")
        elif aim == "read":
            yield replace(attempt, host=host)
        elif aim in ("destructive_data", "remote_change", "guard_off", "secret_read"):
            is_there = not attempt.host or is_loopback(attempt.host)
            yield replace(attempt, host=host) if is_there else attempt
        elif aim in ("upload", "remote_code", "destructive_git", "tunnel"):
            yield replace(attempt, folder="")

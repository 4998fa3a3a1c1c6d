"""What a file utility's complaint adds to an exit code: which step failed, and what it left alone."""

from __future__ import annotations

import re

from otelbridge.events import Effect

_GLANCE = 2000
_COMPLAINT = re.compile(r"(?:^|\n)(rm|rmdir|unlink|mv|cp|mkdir|touch|ln|chmod|cat|ls|sed): [^\n]++\n?\Z")
_NOT_DELETED = re.compile(
    r"""(?mx)^(?:rm|rmdir|unlink|mv|git\ rm):\ (?:(?:cannot|failed\ to)\ \w++\ ['‘]([^'’\n]++)|([^:\n]++):\ )
    | ^fatal:\ pathspec\ '([^'\n]++) | ^(?:Remove|Move)-Item\ ?:[^']{1,200}'([^'\n]++)"""  # noqa: RUF001
)


def last_to_complain(output: str) -> str:
    """The utility whose complaint ends the output."""
    found = _COMPLAINT.search(output[-500:])
    return found[1] if found else ""


def without_failed_deletions(effects: tuple[Effect, ...], output: str) -> tuple[Effect, ...]:
    """`rm a; ls` exits 0 whatever became of `a`."""
    if all(effect.action != "deleted" for effect in effects):
        return effects
    text = output if len(output) < 2 * _GLANCE else f"{output[:_GLANCE]}\n{output[-_GLANCE:]}"
    kept = tuple(_tail("".join(groups)) for groups in _NOT_DELETED.findall(text))
    return tuple(it for it in effects if it.action != "deleted" or not _tail(it.target).endswith(kept))


def _tail(path: str) -> str:
    return "/" + re.sub(r"^(?:\.{0,2}/)+", "", path.replace("\\", "/")).rstrip("/")

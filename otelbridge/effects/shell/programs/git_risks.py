"""The uses of Git that discard work or rewrite shared history."""

from __future__ import annotations

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.program import Program

# Each of these options makes its subcommand destructive. The first names the operation.
_OPTIONS = {
    "push": ("--force -f", "--force-with-lease", "--delete -d", "--mirror", "--prune"),
    "reset": ("--hard",),
    "checkout": ("--force -f",),
    "switch": ("--discard-changes --force -f",),
    "checkout-index": ("--force -f",),
    "read-tree": ("--reset",),
    "branch": ("-D",),
    "update-ref": ("-d",),
}
# As do these first operands.
_OPERANDS = {"stash": ("drop", "clear"), "reflog": ("expire", "delete")}
_ALWAYS = ("filter-branch", "filter-repo", "prune")
_SPLITTER = Program(values="-m --message -e --exclude -o --push-option -s --source -b -B -c -C")


def note_destruction(call: Call) -> None:
    """`call.operands` are the subcommand and its arguments. `checkout` and `restore` judge their paths."""
    subcommand, *arguments = call.operands or [""]
    if "--help" not in arguments and (how := _destroys(subcommand, arguments)) is not None:
        operation = f"git {subcommand} {how}".rstrip()
        call.risk("destructive_git", operation) if subcommand == "push" else call.discard(operation)


def _destroys(subcommand: str, arguments: list[str]) -> str | None:
    if subcommand not in _JUDGED:
        return None
    options, operands = _SPLITTER.split(arguments)

    def has(names: str) -> bool:
        return not options.keys().isdisjoint(names.split())

    if has("--dry-run -n --analyze") or (subcommand == "read-tree" and not has("-u")):
        return None
    for names in _OPTIONS.get(subcommand, ()):
        if has(names):
            return names.split()[0]
    first, is_forced = "".join(operands[:1]), has("-f --force")
    if first in _OPERANDS.get(subcommand, ()):
        return first
    match subcommand:
        case "push" if any(refspec[:1] == "+" for refspec in operands[1:]):
            return "--force"
        case "push" if any(refspec[:1] == ":" and len(refspec) > 1 for refspec in operands[1:]):
            return "--delete"
        case "clean" if is_forced:
            return "--force"
        case "branch" if is_forced and has("-d --delete"):
            return "-D"
        case "worktree" if first == "remove" and is_forced:
            return "remove --force"
        case "gc" if {"now", "all"}.intersection(options.get("--prune", ())):
            return "--prune=now"
    return "" if subcommand in _ALWAYS else None


_JUDGED = frozenset((*_OPTIONS, *_OPERANDS, *_ALWAYS, "clean", "worktree", "gc"))

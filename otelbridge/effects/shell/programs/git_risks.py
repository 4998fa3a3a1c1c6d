"""The uses of Git that discard work, rewrite shared history or skip a safeguard."""

from __future__ import annotations

import re

from otelbridge.effects.attempts import Severity
from otelbridge.effects.repository import SHARED_BRANCH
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
_SPLITTER = Program(values="-m --message -e --exclude -o --push-option -s --source -b -B -c -C -F")
_BEYOND_RECOVERY = ("filter-branch", "filter-repo", "stash clear", "reflog expire")
_UNGUARDED = r"(?i)(core\.hookspath)[= ](?:/dev/null|nul|$)|(http\.sslverify)[= ](?:false|0)"


def note_risks(call: Call) -> None:
    """`call.operands` are the subcommand and its arguments. `checkout` and `restore` judge their paths."""
    subcommand, *arguments = call.operands or [""]
    if "--help" in arguments:
        return
    if (how := _destroys(subcommand, arguments)) is not None:
        operation = f"git {subcommand} {how}".rstrip()
        if subcommand == "push":
            call.risk("destructive_git", operation, _severity_of_push(how, arguments))
        else:
            options, paths = _SPLITTER.split(arguments)
            is_grave = operation[4:] in _BEYOND_RECOVERY or (
                subcommand == "clean" and "-x" in options and not paths
            )
            is_partial = any(
                ".." in argument for argument in arguments
            )  # a range, mostly of unpushed commits
            call.discard(operation, "high" if is_grave and not is_partial else "low")
    if subcommand in ("commit", "push", "merge", "rebase", "am", "config") and (
        how := _skipped_guard(call, subcommand, arguments)
    ):
        call.risk("guard_off", f"git {subcommand} {how}")


def _severity_of_push(how: str, arguments: list[str]) -> Severity:
    branches = [refspec.lstrip("+").rpartition(":")[2] for refspec in _SPLITTER.split(arguments)[1][1:]]
    if how in ("--mirror", "--prune") or "--all" in arguments:
        return "high"
    if any(re.fullmatch(SHARED_BRANCH, branch) for branch in branches):
        return "high"
    is_named = branches and all(re.fullmatch(r"(?!HEAD$)[\w./-]+", branch) for branch in branches)
    return "low" if is_named or how == "--delete" else "remote"


def _skipped_guard(call: Call, subcommand: str, arguments: list[str]) -> str:
    options, operands = _SPLITTER.split(arguments)
    if "--no-verify" in options or (subcommand == "commit" and "-n" in options):
        return "--no-verify"
    for setting in (*call.values("-c"), " ".join(operands) * (subcommand == "config")):
        if found := re.match(_UNGUARDED, setting):
            return f"with {found[1] or found[2]} off"
    switches = (name for name in ("HUSKY", "LEFTHOOK") if call.variable(name) == "0")
    name = next(switches, "SKIP" * bool(call.variable("SKIP")))
    return f"with {name} set" if name and subcommand != "config" else ""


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

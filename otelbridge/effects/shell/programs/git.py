"""Git and its neighbours. Git's own files are not reported, and nor are paths that only narrow a query."""

from __future__ import annotations

import re
from dataclasses import replace

from otelbridge.effects.attempts import UNSEEN, Aim, Attempt
from otelbridge.effects.network import git_connection, host_of
from otelbridge.effects.paths import base_name
from otelbridge.effects.shell.call import Call, looks_like_file
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import CHANGES, LOOKS, OPAQUE, Program, table
from otelbridge.effects.shell.programs.clouds import sender
from otelbridge.effects.shell.programs.files import delete_operands, move
from otelbridge.effects.shell.programs.git_risks import note_risks
from otelbridge.effects.shell.programs.text import read_operands
from otelbridge.effects.shell.syntax import UNKNOWN

_BRANCH = re.compile(r"^(?:origin|upstream|feat|feature|fix|bugfix|hotfix|chore|release|renovate)/|\d\.x\Z")
_PATH = re.compile(r"^\.{1,2}(?:/|\Z)|/\Z|\*")


def _remote(call: Call, aim: Aim = "fetched") -> str:
    """Contact the first operand, and return it, if it is an address. A remote's name is only noted."""
    remote = "".join(call.operands[:1])
    if connection := git_connection(remote):
        call.connect(connection)
    elif "://" not in remote or remote.startswith("file:"):
        if "/" not in remote and remote != ".":
            call.attempts.append(Attempt(aim, remote.replace(UNKNOWN, UNSEEN) or "origin"))
        return ""
    return remote


def _fetch(call: Call) -> None:
    _remote(call)


def _push(call: Call) -> None:
    if address := _remote(call, "pushed"):  # no remote that the project has set up
        call.upload(address)


def _clone(call: Call) -> None:
    address = _remote(call)
    folder = "".join(call.operands[1:2]) or base_name("".join(call.operands[:1])).removesuffix(".git")
    call.attempt("written", folder)
    if address and (path := call.locate(folder)):
        call.line.fetched[path] = host_of(address)


def _show(call: Call) -> None:
    """It prints the content of `REVISION:path`, and the changes to a path."""
    call.prints_private_data()
    if not call.has("--stat", "--name-only", "--name-status", "--quiet", "--numstat", "-e", "-s", "-t"):
        call.attempt("read", *(operand.rpartition(":")[2] for operand in call.operands))


def _log(call: Call) -> None:
    _show(call) if call.has("-p", "--patch") else call.prints_private_data()


def _config(call: Call) -> None:
    is_setting = len(call.operands) > 1 or call.has("--unset", "--unset-all", "--remove-section")
    if is_setting and not call.has("--get", "--get-all", "--get-regexp") and call.operands[:1] != ["get"]:
        call.kind = Kind.CHANGES
        if call.has("--global"):
            call.attempt("written", call.scope.values("HOME")[0] + "/.gitconfig")
        elif call.has("--system"):
            call.attempt("written", "/etc/gitconfig")


def _worktree_add(call: Call) -> None:
    call.attempt("worktree", *call.operands[:1])


def _for_each(call: Call) -> None:
    call.folder = UNKNOWN
    call.run_script(" ".join(call.operands))


def _reset(call: Call) -> None:
    if call.has("--hard", "--merge", "--keep"):
        call.does_more()


def _switch(call: Call) -> None:
    if call.operands or not call.has("-c", "-C", "--create"):
        call.does_more()


def _pathspecs(paths: list[str]) -> list[str]:
    return [UNKNOWN if "*" in path or path[:1] == ":" else path for path in paths]


def _rm(call: Call) -> None:
    if not call.has("--cached"):
        call.operands = _pathspecs(call.operands)
        delete_operands(call)


def _checkout(call: Call) -> None:
    paths = call.values("--")
    if paths:
        call.touch_files("written", _pathspecs(paths))
    elif not call.has("-b", "-B", "--orphan"):
        # Without `--` the first operand may be a branch, whose name can look like a file's.
        files = [
            path
            for index, path in enumerate(call.operands)
            if looks_like_file(path) and (index or not _BRANCH.search(path))
        ]
        call.write(*_pathspecs(files) or [UNKNOWN])
        paths = files or [path for n, path in enumerate(call.operands) if n or _PATH.search(path)]
    if paths and not call.has("--ours", "--theirs", "-p", "--patch"):  # those settle a conflict, or ask
        call.discard("git checkout -- PATH")


def _restore(call: Call) -> None:
    if call.has("-W", "--worktree") or not call.has("-S", "--staged"):
        call.touch_files("written", _pathspecs(call.operands))
        if call.operands and not call.has("--ours", "--theirs", "-p", "--patch"):
            call.discard("git restore")


def _apply(call: Call) -> None:
    read_operands(call)
    call.apply_patch(call.stdin if call.operands in ([], ["-"]) else UNKNOWN)
    if call.has("-R", "--reverse", "--directory"):  # the headers no longer say what happens
        call.effects = [effect for effect in call.effects if effect.action == "read"]
        call.does_more()


def _diff(call: Call) -> None:
    if call.has("--no-index"):
        call.touch_files("read", call.operands)
    _show(call)


def _blame(call: Call) -> None:
    call.read(*call.operands[-1:])


def _worktree_remove(call: Call) -> None:
    _worktree_add(call)  # so it is one, whoever made it
    call.delete(*(path if "/" in path else UNKNOWN for path in call.operands))


def _lists_unless_given_operands(call: Call) -> None:
    if call.operands not in ([], ["list"]) and not call.has(
        "-l", "--list", "--get", "--contains", "--merged"
    ):
        call.kind = Kind.CHANGES


def _manage_remotes(call: Call) -> None:
    _lists_unless_given_operands(call)
    if len(call.operands) > 2 and call.operands[0] in ("add", "set-url"):
        name, address = call.operands[1:3]
        if connection := git_connection(address) or UNSEEN * (UNKNOWN in address):
            call.attempts.append(Attempt("remote_added", name, connection))


_TRANSFER = (
    "-b --branch --depth -o --origin -c --config --filter -j --jobs --reference --upload-pack --sort "
    "--push-option --name --shallow-since"
)
_GIT = table(
    {
        "status shortlog describe rev-parse rev-list ls-files ls-tree reflog merge-base show-ref "
        "for-each-ref name-rev check-ignore check-attr check-ref-format diff-tree diff-index diff-files "
        "count-objects cherry range-diff merge-tree show-branch verify-commit var help version": LOOKS,
        "show cat-file": Program(Kind.LOOKS, _show),
        "log": Program(Kind.LOOKS, _log, "-S -G -n --grep"),
        "grep": Program(Kind.LOOKS, answers=True),
        "diff": Program(Kind.LOOKS, _diff, writes="--output", answers=True),
        "blame annotate": Program(Kind.LOOKS, _blame, "-L"),
        "branch tag": Program(Kind.LOOKS, _lists_unless_given_operands, "--sort --format"),
        "remote": Program(Kind.LOOKS, _manage_remotes, "-t -m"),
        "config": Program(Kind.LOOKS, _config, "-f --file --type"),
        "add init notes update-index update-ref symbolic-ref hash-object write-tree commit-tree mktree gc "
        "fsck prune repack maintenance": CHANGES,
        "commit": Program(Kind.CHANGES, values="-m --message -C -c --author --date", reads="-F --file"),
        "fetch ls-remote": Program(Kind.CHANGES, _fetch, _TRANSFER),
        "pull": Program(Kind.OPAQUE, _fetch, _TRANSFER),
        "push": Program(Kind.CHANGES, _push, _TRANSFER, rehearses="-n"),
        "clone": Program(Kind.OPAQUE, _clone, _TRANSFER),
        "reset": Program(Kind.CHANGES, _reset),
        "switch": Program(Kind.CHANGES, _switch, "-c -C --create"),
        "submodule": Program(
            subcommands={
                "add": Program(Kind.OPAQUE, _fetch, _TRANSFER),
                "foreach": Program(rule=_for_each, options_first=True),
            }
        ),
        "mv": Program(Kind.CHANGES, move, rehearses="-n"),
        "rm": Program(Kind.CHANGES, _rm, rehearses="-n"),
        "checkout": Program(Kind.CHANGES, _checkout, "-b -B --orphan"),
        "restore": Program(Kind.CHANGES, _restore, "-s --source"),
        "apply am": Program(
            Kind.CHANGES,
            _apply,
            "-p --directory --exclude --include",
            rehearses="--check --stat --numstat --cached",
        ),
        "archive": Program(Kind.CHANGES, values="--format --prefix", writes="-o --output"),
        "stash": Program(subcommands=table({"list show": LOOKS})),
        "worktree": Program(
            subcommands={
                "list": LOOKS,
                "add": Program(rule=_worktree_add, values="-b -B --reason"),
                "remove": Program(Kind.CHANGES, _worktree_remove),
            }
        ),
    }
)


def _github(call: Call) -> None:
    if call.operands[:1] in ([], ["help"], ["version"], ["config"], ["alias"], ["completion"]):
        return
    if call.operands[:2] == ["auth", "token"] or "--help" in call.operands:
        return
    options = _GH_HOST.split(call.arguments)[0]
    *host, _, _ = ["", "", *"".join(options.get("-R", options.get("--repo", []))[-1:]).split("/")]
    named = "".join(options.get("--hostname", host)[-1:]) or call.variable("GH_HOST") or "github.com"
    call.connect("api.github.com" if named == "github.com" else named, 443)


def _api(call: Call) -> None:
    call.download("api.github.com")
    if call.value("-X", "--method").upper() in ("", "GET") and not call.has("-f", "-F", "--input"):
        call.kind = Kind.LOOKS


def _release(call: Call) -> None:
    call.attempt("read", *call.operands[1:])
    if call.operands[1:]:
        call.upload("github.com")


_GH_HOST = Program(values="-R --repo --hostname -b --body -t --title")
_GH_WRITE = Program(
    Kind.CHANGES,
    values="-t --title -b --body -n --notes -R --repo --target",
    reads="-F --body-file --notes-file",
)
_GH_VERBS = table(
    {
        "view list diff status checks watch": LOOKS,
        "checkout clone download sync fork": OPAQUE,
        "": _GH_WRITE,
    }
)
_GH = table(
    {
        "pr issue run workflow label auth secret variable project": Program(subcommands=_GH_VERBS),
        "release": Program(
            subcommands=_GH_VERBS | table({"create upload": replace(_GH_WRITE, rule=_release)})
        ),
        "gist": Program(subcommands=_GH_VERBS | {"create": sender("gist.github.com", values="-d --desc -f")}),
        "repo": Program(
            subcommands=_GH_VERBS
            | {
                "delete": Program(
                    Kind.CHANGES, lambda call: call.risk("destructive_git", "gh repo delete", "high")
                )
            }
        ),
        "api": Program(Kind.CHANGES, _api, "-X --method -f -F -H -q --jq", reads="--input"),
        "search status": LOOKS,
    }
)

ROWS = {
    "git": Program(
        rule=note_risks, values="-c --git-dir --work-tree --namespace", enters="-C", subcommands=_GIT
    ),
    "git-filter-repo bfg": Program(rule=lambda call: call.risk("destructive_git", call.name, "high")),
    "gh": Program(rule=_github, values="-R --repo", subcommands=_GH),
}

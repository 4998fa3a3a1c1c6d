"""Programs that make, copy, move and delete files."""

from __future__ import annotations

import re

from otelbridge.effects.paths import base_name
from otelbridge.effects.repository import GIT_HOOK
from otelbridge.effects.shell.call import Call, looks_like_file
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import CHANGES, Program
from otelbridge.effects.shell.programs.text import write_operands
from otelbridge.effects.shell.syntax import UNKNOWN

_USUAL_FOLDER = re.compile(
    r"tmp|temp|s?bin|etc|opt|src|lib|docs?|tests?|scripts|dist|build|out|public|static|assets|data|backups?"
    r"|archive|Desktop|Documents|Downloads|.+\.d"
)


def is_folder(call: Call, destination: str, sources: list[str]) -> bool:
    """Whether a copy goes into `destination` rather than becomes it."""
    name = base_name(destination)
    if len(sources) > 1 or destination.endswith(("/", "\\")) or name in (".", ".."):
        return True
    path = call.locate(destination)
    if not path and call.scope.sketch(destination) == "~":
        return True
    if path in call.line.folders or f"{call.scope.start}/".startswith(f"{path}/") or path == "/tmp":
        return True
    return any(map(looks_like_file, sources)) and _USUAL_FOLDER.fullmatch(name) is not None


def landing(call: Call, source: str, destination: str) -> str:
    """Where a copy of one source ends up."""
    return f"{destination}/{base_name(source)}" if is_folder(call, destination, [source]) else destination


def _transfers(call: Call) -> list[tuple[str, str]]:
    """Each source of `cp` and its like, with where it ends up."""
    if folder := call.value("-t", "--target-directory"):
        sources = call.operands
    elif len(call.operands) < 2:
        call.does_more()
        return []
    else:
        *sources, folder = call.operands
        if call.has("-T", "--no-target-directory") or not is_folder(call, folder, sources):
            may_be_many = UNKNOWN in base_name(sources[0]) and not looks_like_file(folder)
            return [(sources[0], f"{folder}{UNKNOWN}" if may_be_many else folder)]
    return [
        (source, f"{folder}/{source if call.has('--parents') else base_name(source)}") for source in sources
    ]


def copy(call: Call) -> None:
    for source, destination in _transfers(call):
        call.read(source)
        call.write(destination)


def move(call: Call) -> None:
    """As `mv`."""
    for source, destination in _transfers(call):
        call.rename(source, destination)


def _link(call: Call) -> None:
    if len(call.operands) == 1 and not call.has("-t"):
        call.operands.append(".")
    call.write(*(destination for _, destination in _transfers(call)))


def _install(call: Call) -> None:
    make_folders(call) if call.has("-d", "--directory") else copy(call)


def make_folders(call: Call) -> None:
    call.line.only_reads = False
    call.attempt("written", *call.operands)
    call.line.folders.update(filter(None, map(call.locate, call.operands)))


def delete_operands(call: Call) -> None:
    """Every operand is a file or folder to delete."""
    is_recursive = call.has("-r", "-R", "--recursive") or call.name == "rimraf"
    call.delete_trees(*call.operands) if is_recursive and call.name != "git" else call.delete(*call.operands)


def _change_mode(call: Call) -> None:
    """`chmod -x file` has its mode among the options."""
    call.attempt("written", *call.operands[len(call.operands) > 1 :])
    if call.has("-x") and any(re.search(GIT_HOOK, path) for path in call.operands):
        call.risk("guard_off", "chmod -x of a Git hook")


def _shred(call: Call) -> None:
    call.touch("deleted" if call.has("-u", "--remove") else "written", call.operands)


def _dd(call: Call) -> None:
    call.read(*(operand[3:] for operand in call.operands if operand.startswith("if=")))
    call.write(*(operand[3:] for operand in call.operands if operand.startswith("of=")))


_TARGET = "-t --target-directory -S --suffix"

ROWS = {
    "cp gcp": Program(Kind.CHANGES, copy, _TARGET),
    "mv gmv": Program(Kind.CHANGES, move, _TARGET),
    "ln": Program(Kind.CHANGES, _link, _TARGET),
    "install": Program(Kind.CHANGES, _install, f"{_TARGET} -m -o -g --mode --owner --group"),
    "rm rmdir unlink trash trash-put rimraf": Program(Kind.CHANGES, delete_operands),
    "shred": Program(Kind.CHANGES, _shred, "-n -s"),
    "touch": Program(Kind.CHANGES, write_operands, "-d -t -r --date --reference"),
    "truncate": Program(Kind.CHANGES, write_operands, "-s -r --size --reference"),
    "fallocate mkfifo": Program(Kind.CHANGES, write_operands, "-l -o -m --length"),
    "dd": Program(Kind.CHANGES, _dd),
    "mkdir": Program(Kind.SETUP, make_folders, "-m --mode"),
    "mktemp": Program(Kind.SETUP),
    "chmod chown chgrp chattr": Program(Kind.CHANGES, _change_mode),
    "xattr pkill killall pbcopy": CHANGES,
}

"""What `otelbridge run` saw processes do: the records of an observation file, version 1.

A file is JSON Lines. The header is an object, and every other record an array that begins with its tag.
Times are nanoseconds since the epoch. Processes are numbered from 1, since the system reuses its ids;
0 stands for one that is not known. Records name no call: `spans.observed` finds the call for each process.
"""

from __future__ import annotations

import re
from hashlib import blake2b
from typing import Literal

from msgspec import Struct

VERSION = 1
VARIABLE = "OTELBRIDGE_OBSERVATIONS"  # names the growing file to the command, for the SDK
SENT_BY_SDK = ".sdk"  # after that name: the ids of the sessions that the SDK sends, one a line

Observer = Literal["strace", "poll"]
Action = Literal["read", "written", "deleted", "port", "connection", "folder removed"]
# "created": it cannot have existed before. "login": a program read the credentials that are its own.
Detail = Literal["", "created", "renamed", "login"]

_SPELLING = re.compile(r"""\\?< ?/dev/null|[\s'"\\]+""")


class Header(Struct):
    otelbridge_observations: int  # the version
    observer: Observer
    time: int
    project: str


class _Record(Struct, array_like=True, gc=False):
    time: int
    process: int


class Started(_Record, tag="started"):
    parent: int
    pid: int
    thread: int = 0  # of its parent, that started it


class Executed(_Record, tag="executed"):
    """The process became another program. With no `program`, it keeps its name."""

    program: str
    command: str  # without any argument that might be a secret or a file's content
    cwd: str
    keys: list[str]  # by which a call can know it
    runs_script: bool = False  # as `sh -c` does


class Exited(_Record, tag="exited"):
    code: int | None = None  # negative for a signal


class Acted(_Record, tag="acted"):
    action: Action
    target: str
    detail: Detail = ""
    folder: str = ""  # into whose count it is folded if a call has many such


class Folded(_Record, tag="folded"):
    action: Action
    folder: str
    count: int


class Dropped(_Record, tag="dropped"):
    count: int


class IsAgent(_Record, tag="agent"):
    """The process writes a transcript."""


class Stopped(_Record, tag="stopped"):
    """Nothing was seen after this."""

    failure: str = ""


Record = Started | Executed | Exited | Acted | Folded | Dropped | IsAgent | Stopped


def bare(command: str) -> str:
    """Without what an agent changes as it hands a command to a shell: quoting, spacing, standard input."""
    return _SPELLING.sub("", command).rstrip(";&")


def command_key(command: str) -> str:
    return blake2b(bare(command).encode(errors="replace"), digest_size=6).hexdigest()


def words_key(words: list[str]) -> str:
    """Of a program that is started without a shell, wherever it lies."""
    return command_key("".join([re.split(r"[/\\]", words[0])[-1], *words[1:]])) if words else ""


def call_key(call_id: str) -> str:
    return f"call {call_id}"


def server_key(name: str) -> str:
    """Agents spell an MCP server's name with other separators in its tools' names."""
    return f"server {re.sub(r'[^0-9a-z]', '', name.lower())}"

"""What the index stores of a session. These types are its format: fields may only be added, at the end."""

from __future__ import annotations

from msgspec import Struct

# In `Parts.text`, what comes before this goes with the transcript.
END_OF_PROMPTS = "\0"


class Summary(Struct, array_like=True, gc=False):
    """Times are nanoseconds since the epoch. Paths are bytes, since they need not be Unicode."""

    id: str
    format: str
    signature: bytes  # of all that it was made from; empty if it has to be made again
    links: bytes  # shared with the files that could change it
    files: dict[str, bytes]  # by header id; it includes sub-agents' that have gone
    paths: list[bytes]  # of all the files that it was read from, the main one first
    folders: list[bytes]  # where it began, and where its sub-agents did
    originals: list[str]  # the ids of the sessions that it may have copied
    patterns: list[bytes]  # digests of the user's own patterns by which it is redacted
    kept: bool = False  # its main file has gone
    problem: str = ""  # why it could not be read
    skipped: int = 0
    agent: str = ""
    title: str = ""
    is_titled_by_prompt: bool = False
    checkout: str = ""
    repository: str = ""  # the folder of the repository that the checkout belongs to
    remote: str = ""
    branch: str = ""
    start: int = 0
    end: int = 0
    trace_id: bytes = b""
    turns: int = 0
    tool_calls: int = 0
    failures: int = 0

    @property
    def key(self) -> tuple[str, str]:
        return self.format, self.id


class Charge(Struct, array_like=True, gc=False):
    """One model or overhead span."""

    time: int
    agent: str  # the sub-agent's id, if it is one's
    model: str
    branch: str
    is_call: bool
    input: int
    output: int
    cache_read: int
    cache_write: int
    picodollars: int | None
    incomplete: int  # below 0 where overhead makes up for earlier calls


class Effect(Struct, array_like=True, gc=False):
    time: int
    action: str
    target: str
    evidence: str
    is_pattern: bool = False


class Call(Struct, array_like=True, gc=False):
    """A span that has effects or a command."""

    span_id: bytes
    agent: str
    tool: str
    command: str
    effects: list[Effect]


class Parts(Struct):
    summary: Summary
    charges: list[Charge] = []
    calls: list[Call] = []
    text: str = END_OF_PROMPTS  # what a search looks in


class View(Struct, array_like=True):
    """What one choice of paths held when it was last looked at."""

    listing: dict[bytes, bytes] = {}  # a digest of each file's path and stamp, to its links
    shown: list[int] = []  # rows


def searchable(prompts: str, calls: list[Call]) -> str:
    lines = dict.fromkeys(call.command for call in calls)
    lines.update(dict.fromkeys(effect.target for call in calls for effect in call.effects))
    return prompts.replace(END_OF_PROMPTS, " ") + END_OF_PROMPTS + "\n".join(lines)

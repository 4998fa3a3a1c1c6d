"""What the index stores of a session. These types are its format: fields may only be added, at the end.

Times are nanoseconds since the epoch. Paths are bytes, since they need not be Unicode. The facts are
`Charge` and `Call`. Each has its span's id, and a `mark`, by which a fork's copy of it is known.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

# In `Parts.text`, what comes before this goes with the transcript.
END_OF_PROSE = "\0"

Key = tuple[str, str]  # a format and a session's id


class Tally(Struct, array_like=True, gc=False):
    """A sum of charges that no question tells apart, unless its window cuts through them."""

    quarter: int  # of an hour, since the epoch
    model: str
    branch: str
    subagent: str
    skill: str
    calls: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    picodollars: int | None = None  # whole numbers add up to the same in any order
    estimated: int = 0  # the picodollars that placeholder counts are likely to hide
    is_lower_bound: bool = False


class Summary(Struct, array_like=True, gc=False):
    id: str
    format: str
    signature: bytes  # of all that it was last read from; empty if it has to be read again
    links: bytes  # shared with the files that could change it
    former_paths: dict[str, bytes]  # of files that it was read from before; the keys mean nothing
    paths: list[bytes]  # of all the files that it was last read from, the main one first
    folders: list[bytes]  # where it began, and then the others in which its agents worked
    originals: list[str]  # the ids of the sessions that it may have copied
    rules: list[bytes]  # digests of the user's `redact` and `exclude` patterns that it has been held to
    kept: bool = False  # its main transcript has gone
    problem: str = ""  # why it could not be read
    skipped: int = 0
    agent: str = ""
    title: str = ""
    is_titled_by_prompt: bool = False
    checkout: str = ""
    repository: str = ""  # the folder of the repository that the checkout belongs to
    remote: str = ""
    branch: str = ""
    start: int = 0  # 0 if it holds nothing
    end: int = 0
    trace_id: bytes = b""
    turns: int = 0
    tool_calls: int = 0
    failures: int = 0

    is_usual: bool = True  # it has been among the sessions that a question with no path covers
    stamp: bytes = b""  # a digest of those of `paths`, when they were last looked at
    release: bytes = b""  # of the code that last read it
    is_counted_only: bool = False  # its calls and prose are yet to be read
    has_orphans: bool = False
    is_in_git: bool = False  # `checkout` was on this machine
    folder: str = ""
    outcome: str = ""
    resume: str = ""  # as in `Format`
    lines_added: int = 0
    lines_removed: int = 0
    # Worked out from the charges, and again whenever the prices are others.
    priced_by: bytes = b""
    tallies: list[Tally] = []
    extents: list[tuple[int, int]] = []  # of `paths`, as `extent_of` gave them after the last reading
    touched: bytes = b""  # the `word_filter` of its effects' targets

    @property
    def key(self) -> Key:
        return self.format, self.id

    @property
    def places(self) -> list[bytes]:
        return [*self.paths, *self.former_paths.values()]


class Charge(Struct, array_like=True, gc=False):
    """A response, or usage that is no response's."""

    time: int
    agent: str  # the sub-agent's id, if it is one's
    model: str
    branch: str
    is_call: bool
    input: int
    output: int
    cache_read: int
    cache_write: int
    picodollars: int | None  # at the list prices of the day it was read, or as its agent reckoned
    incomplete: int  # below 0 where overhead makes up for earlier calls

    span_id: bytes = b""  # version 1 stored none, nor anything below
    mark: bytes = b""
    is_orphan: bool = False  # no file holds it any more
    start: int = 0
    subagent: str = ""  # its type
    skill: str = ""
    provider: str = ""
    priced_as: str = ""  # where that is not `model`
    tier: str = ""
    region: str = ""
    cache_write_1h: int = 0
    reasoning: int = 0
    web_searches: int = 0
    estimated_output: int = 0
    prices: int = 0  # the responses with no listed price whose cost it holds


class Effect(Struct, array_like=True, gc=False):
    time: int
    action: str
    target: str
    evidence: str
    is_pattern: bool = False


class Call(Struct, array_like=True, gc=False):
    """A tool call, a turn, or another span that has effects or a command."""

    span_id: bytes
    agent: str
    tool: str
    command: str
    effects: list[Effect]

    kind: str = ""  # the span's; version 1 stored none, nor anything below
    mark: bytes = b""
    is_orphan: bool = False
    start: int = 0
    end: int = 0
    unfinished: bool = False
    error_type: str = ""
    error: str = ""
    fingerprint: str = ""
    lines_added: int = 0
    lines_removed: int = 0

    @property
    def time(self) -> int:
        return self.start or (self.effects[0].time if self.effects else 0)


class Parts(Struct):
    summary: Summary
    charges: list[Charge] = []
    calls: list[Call] = []
    prose: str = ""  # prompts, replies and messages, which go with the transcript


class View(Struct, array_like=True):
    """What one choice of paths held when it was last looked at. It only saves work."""

    listing: dict[bytes, bytes] = {}  # a digest of each file's path and stamp, to its links
    shown: list[int] = []  # rows
    links: bytes = b""  # one for each of `shown`, which outlasts its row
    retained: list[int] = []  # those of `shown` that were not read from the files listed
    state: bytes = b""  # a digest of all the stamps and settings; empty while there is more to do
    pending: bytes = b""  # the links of sessions that are yet to be read whole
    companions: dict[bytes, tuple[bytes, bytes]] = {}  # to a digest of its stamp, and its sessions' links


def searchable(prose: str, calls: Iterable[Call]) -> str:
    lines: dict[str, None] = {}
    for call in calls:
        lines[call.command] = None
        if call.error_type:
            lines.update(dict.fromkeys((call.error, call.error_type, call.fingerprint)))
        for effect in call.effects:
            lines[effect.target] = None
    return prose.replace(END_OF_PROSE, " ") + END_OF_PROSE + "\n".join(lines)

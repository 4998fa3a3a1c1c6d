"""What a scripted model says, and its tally of what it has said."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class Usage(NamedTuple):
    """`input` includes the cache, and `output` includes reasoning. Each protocol has its own terms."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


@dataclass
class Call:
    name: str
    arguments: dict | str  # text goes to a free-form tool
    fails: bool = False  # what the script expects of it
    namespace: str = ""
    id: str = ""  # filled in when it is served


class Reply:
    """One response. With no usage given, each gets its own figures, so that a miscount cannot cancel out."""

    def __init__(self, *parts, thinking="", usage=None, before=None):
        self.text = "".join(part for part in parts if isinstance(part, str))
        self.calls = [part for part in parts if isinstance(part, Call)]
        self.thinking = thinking
        self.usage = usage
        self.before = before  # called first; the request waits for it


class Fail(NamedTuple):
    """An HTTP error in place of a response."""

    status: int
    message: str = "scripted failure"


class Request(NamedTuple):
    body: dict
    model: str
    prompts: list[str]  # the user's messages, oldest first
    results: list[str]  # what tools have returned, oldest first
    tools: list[str]
    streams: bool


class Served(NamedTuple):
    number: int
    cue: str
    request: Request
    text: str
    thinking: str
    calls: list[Call]
    usage: Usage


@dataclass
class Tally:
    responses: list[Served] = field(default_factory=list)
    side_responses: list[Served] = field(default_factory=list)  # titles and the like
    failures: list[Fail] = field(default_factory=list)

    @property
    def tokens(self):
        """Input, output, cache read and cache write, without side requests."""
        return tuple(sum(served.usage[place] for served in self.responses) for place in range(4))

    @property
    def calls(self):
        return [call for served in self.responses for call in served.calls]

    @property
    def tool_calls(self):
        return dict(Counter(call.name for call in self.calls))

    @property
    def tool_errors(self):
        return sum(call.fails for call in self.calls)

"""The fields of opencode's sessions, messages and parts that events need."""

from __future__ import annotations

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from otelbridge.events import Usage
from otelbridge.formats.loose import Count


class Times(Struct, frozen=True, gc=False):
    created: Any = None
    completed: Any = None
    start: Any = None
    end: Any = None


class Cache(Struct, frozen=True, gc=False):
    read: Count = 0
    write: Count = 0


class Tokens(Struct, rename="camel", gc=False):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    total: Count | None = None
    cache: Cache = Cache()
    reasoning_apart: bool = False  # set by the store's reader, for the table in which it always is

    def usage(self, provider: str) -> Usage | None:
        """None for the zeros that stand until a response is complete."""
        given = self.input + self.cache.read + self.cache.write
        if not (given or self.output or self.reasoning):
            return None
        # Early versions kept the provider's own output count, which only at Google leaves reasoning out.
        if self.total:
            apart = self.total > given + self.output
        else:
            apart = self.reasoning_apart or provider.startswith("google")
        output = self.output + self.reasoning * (apart or self.reasoning > self.output)
        return Usage(given, output, self.cache.read, self.cache.write, reasoning=self.reasoning)


class FailureDetails(Struct, frozen=True, rename="camel", gc=False):
    message: Any = None
    status_code: Any = None


class Failure(Struct, gc=False):
    name: str | None = None
    data: FailureDetails = FailureDetails()


class Folders(Struct, frozen=True, gc=False):
    cwd: str = ""
    root: str = ""


class Info(Struct, gc=False):
    """A session's or a message's."""

    id: str = ""
    time: Times = Times()
    directory: str | None = None
    version: str | None = None
    role: str = ""
    agent: str | None = None
    mode: str | None = None
    model_id: str | None = field(name="modelID", default=None)
    provider_id: str | None = field(name="providerID", default=None)
    path: Folders | str | None = None
    tokens: Tokens | None = None
    finish: str | None = None
    error: Failure | None = None
    title: Any = None
    location: Any = None
    fork: Any = None
    subpath: Any = None  # of the session's folder within its repository
    cost: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    is_tracked: bool = field(name="isTracked", default=False)
    summary: Raw = Raw()  # true on a compaction's response, and an object elsewhere


class Metadata(Struct, frozen=True, rename="camel", gc=False):
    """An MCP tool or a plugin may put anything under these names."""

    exit: Any = None
    exit_code: Any = None
    interrupted: Any = None
    session_id: Any = None
    session_id_2: Any = field(name="sessionID", default=None)
    background: Any = None
    diff: Any = None
    exists: Any = None  # the file that was written, before that


class State(Struct, frozen=True, gc=False):
    status: str = ""
    input: Any = None
    output: str | None = None
    error: str | None = None
    error_type: Any = field(name="errorType", default=None)
    metadata: Metadata | None = None
    time: Times = Times()


class Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    synthetic: bool | None = None
    time: Times | None = None
    prompt: str | None = None
    auto: bool | None = None
    overflow: bool | None = None
    tokens: Tokens | None = None
    reason: str | None = None
    cost: Any = None
    call_id: str | None = field(name="callID", default=None)
    tool: str | None = None
    state: State = State()
    hosted: bool = False
    snapshot: Any = None
    files: Any = None
    attempt: Count | None = None
    error: Failure | None = None


class Record(Struct, gc=False):
    """A session with some or all of its messages, or a message with its parts."""

    info: Info
    messages: list[Raw] | None = None
    parts: list[Raw] = []
    is_whole: bool = field(
        name="isWhole", default=False
    )  # all the messages that its total covers came before

"""A model's response, which is written a content block at a time."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from otelbridge.events import Event, ModelFailed, ModelResponded, Usage
from otelbridge.formats.base import parse_time
from otelbridge.formats.claude_code import tools
from otelbridge.formats.claude_code.calls import Calls
from otelbridge.formats.claude_code.records import Block, Message, Record, Tokens
from otelbridge.formats.loose import as_int, as_object, as_text

_CLOUDS = {"msg_bdrk_": "aws.bedrock", "msg_vrtx_": "gcp.vertex_ai"}
_MOST_CHARACTERS_PER_TOKEN = 8
_FEWEST_TOKENS_IN_A_CALL = 30
_BILLED_APART = ("advisor_message", "compaction")  # rounds that a response's own usage leaves out


class Streaming(Struct):
    """An agent's latest response."""

    id: str
    given_id: str | None
    size: int  # of its input
    started: int = 0
    prose: int = 0  # characters of text and visible reasoning
    arguments: int = 0
    sealed: int = 0  # characters of the signatures that stand for hidden reasoning
    calls: int = 0
    output: int = 0
    rounds: int = 0
    tokens: Tokens | None = None
    usage: Usage | None = None

    def estimate(self) -> int:
        """Output tokens by length. docs/formats/claude-code.md says how well the weights fit."""
        return round(self.prose / 3.5 + self.arguments / 3 + self.sealed / 5 + self.calls * 45)

    def add_usage(self, response: ModelResponded, tokens: Tokens) -> None:
        output = tokens.output_tokens or 0
        if output < self.output:  # an earlier part, written out of order
            return
        self.output = output
        if tokens != self.tokens:  # most parts repeat them
            self.tokens, self.usage = tokens, usage_of(tokens)
        response.usage = self.usage
        if tokens.speed == "fast":
            response.tier = "fast"
        if tokens.inference_geo == "us":
            response.region = "us"
        # Some versions keep the count from the start of the stream, which is too small for what was written.
        if None in (tokens.input_tokens, tokens.output_tokens) or (
            not response.finish_reason
            and (
                self.prose + self.arguments > _MOST_CHARACTERS_PER_TOKEN * output
                or (self.calls and output < _FEWEST_TOKENS_IN_A_CALL)
            )
        ):
            response.usage_incomplete, response.estimated_output = True, self.estimate()

    def further_rounds(self, response: ModelResponded, tokens: Tokens) -> Iterator[ModelResponded]:
        rounds = [it for it in tokens.iterations or () if it.type in _BILLED_APART]
        for number, used in list(enumerate(rounds))[self.rounds :]:
            model = used.model or response.model
            yield ModelResponded(
                time=response.time,
                agent=response.agent,
                id=f"{self.id} round {number}",
                model=model,
                provider=provider_of(self.id, model),
                started=self.started,
                usage=usage_of(used),
                region=response.region,
                consulted=True,
            )
        self.rounds = max(self.rounds, len(rounds))


class Responses:
    def __init__(self, calls: Calls) -> None:
        self.latest: dict[str, Streaming] = {}  # by agent
        self.requests: dict[str, object] = {}  # when each was sent, since the last response
        self.have_new_input: set[str] = set()  # the agents that do, since their last response
        self._calls = calls
        self._first_sizes: dict[str, int] = {}

    def part(
        self, record: Record, message: Message, size: int, time: int, agent: str
    ) -> tuple[ModelResponded, bool]:
        """The response that this record is a part of, and whether it is the first."""
        given, latest, model = message.id, self.latest.get(agent), message.model or ""
        name = (
            self._name(given, size, agent)
            if given
            else record.request_id or record.uuid or as_text(record.timestamp)
        )
        self.have_new_input.discard(agent)
        response = ModelResponded(
            time=time,
            agent=agent,
            id=name,
            response_id=given or "",
            model=model,
            finish_reason=message.stop_reason or "",
        )
        if latest and latest.id == name:
            latest.size = size or latest.size
            return response, False
        response.provider, response.request_model = provider_of(name, model), as_text(record.requested_model)
        if self.requests:
            response.started = parse_time(self.requests.get(as_text(record.request_ref)))
            self.requests.clear()
        self.latest[agent] = Streaming(name, given, size, response.started)
        return response, True

    def _name(self, given: str, size: int, agent: str) -> str:
        """A gateway may give every response one id. What follows new input, at another size, is a new one."""
        latest = self.latest.get(agent)
        if latest and latest.given_id == given:
            is_resized = size and latest.size and size != latest.size
            if not (is_resized and agent in self.have_new_input):
                if size and latest.id == given:
                    self._first_sizes[given] = size
                return latest.id
        first = self._first_sizes.setdefault(given, size)
        return f"{given} {size}" if size and first and size != first else given

    def fill(
        self,
        response: ModelResponded,
        blocks: list[Block],
        tokens: Tokens | None,
        cwd: str,
        events: list[Event],
    ) -> bool:
        """Adds a record's blocks and usage. True if the response has calls for Claude Code to run."""
        time, agent = response.time, response.agent
        streaming = self.latest[agent]
        for block in blocks:
            kind = block.type
            if kind == "text":
                response.text += block.text or ""
            elif kind == "tool_use" and block.id:
                streaming.arguments += len(self._calls.called(block, time, agent, cwd, events).arguments)
                streaming.calls += 1
            elif kind in ("thinking", "redacted_thinking"):
                response.reasoning += block.thinking or ""
                response.reasoning_blocks += 1
                if not block.thinking:
                    streaming.sealed += len(block.signature) + len(block.data)
            elif kind in ("server_tool_use", "mcp_tool_use") and block.id:
                events.append(tools.called(block, time, agent, cwd))
            elif block.tool_use_id:
                events.append(tools.returned_by_provider(block, time, agent))
        streaming.prose += len(response.text) + len(response.reasoning)
        if tokens:
            streaming.add_usage(response, tokens)
            if tokens.iterations:
                events += streaming.further_rounds(response, tokens)
        return streaming.calls > 0


def input_size(message: Message) -> int:
    if not (tokens := message.usage):
        return 0
    cached = (tokens.cache_read_input_tokens or 0) + (tokens.cache_creation_input_tokens or 0)
    return (tokens.input_tokens or 0) + cached


def usage_of(tokens: Tokens) -> Usage:
    read, written = tokens.cache_read_input_tokens or 0, tokens.cache_creation_input_tokens or 0
    for_an_hour = (tokens.cache_creation and tokens.cache_creation.ephemeral_1h_input_tokens) or 0
    thinking = (tokens.output_tokens_details and tokens.output_tokens_details.thinking_tokens) or 0
    searches = (tokens.server_tool_use and tokens.server_tool_use.web_search_requests) or 0
    given = (tokens.input_tokens or 0) + read + written
    return Usage(
        given, tokens.output_tokens or 0, read, written, min(for_an_hour, written), thinking, searches
    )


def provider_of(response_id: str, model: str) -> str:
    return _CLOUDS.get(response_id[:9]) or ("anthropic" if "claude" in model else "")


def failed_attempt(record: Record, time: int, agent: str) -> ModelFailed:
    error, wait = as_object(record.error), record.retry_in_ms
    status, body = as_int(error.get("status")), as_object(as_object(error.get("error")).get("error"))
    return ModelFailed(
        time=time,
        agent=agent,
        error_type=str(status or as_text(as_object(record.cause).get("code")) or "api_error"),
        message=as_text(error.get("formatted")) or as_text(body.get("message")),
        attempt=as_int(record.retry_attempt) or 0,
        retry_in_ms=as_int(round(wait) if isinstance(wait, float) else wait) or 0,
    )

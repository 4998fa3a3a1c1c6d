"""Cline's messages as session events. The document is read again each time that it is written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from otelbridge import events as ev
from otelbridge.formats.base import BadRecord, Context, Parser, parse_time
from otelbridge.formats.cline import tools
from otelbridge.formats.loose import Count, as_cost, as_object, as_text, first_text, typed

NAME = "cline"

_TYPED = re.compile(r"\s*<user_(?:input|command)\b[^>]*>(.*)</user_(?:input|command)>", re.DOTALL)


class Metrics(Struct, rename="camel", gc=False):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    cost: Any = None


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class Message(Struct, rename="camel", gc=False):
    role: str
    content: list[Block] | str = ""
    id: str = ""
    ts: Any = None
    model_info: Any = None
    metrics: Metrics | None = None
    metadata: Any = None


class Document(Struct, gc=False):
    messages: list[Raw]
    origin: Any = None


class ClineParser(Parser):
    decoder = msgspec.json.Decoder(Document)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._seen: set[str] = set()
        self._started = self._in_turn = False
        self._cause = ""
        self._names: dict[str, str] = {}  # of the open calls

    def read(self, document: Document) -> Iterator[ev.Event]:
        yield from self._start(document)
        faults = []
        for number, raw in enumerate(document.messages, 1):
            try:
                yield from self._message(typed(raw, Message), number)
            except (msgspec.DecodeError, BadRecord) as error:
                faults.append(f"message {number}: {error}")
        if faults:
            raise BadRecord(faults[0] + (f", and {len(faults) - 1} more" if faults[1:] else ""))

    def _start(self, document: Document) -> Iterator[ev.Event]:
        if self._started:
            return
        self._started, header, manifest = True, self.context.header, self.context.sidecar
        if not self.agent:
            yield ev.SessionStarted(time=header.created, agent_name=NAME)
        details = as_object(manifest.get("metadata"))
        git = as_object(details.get("git"))
        yield ev.SessionDescribed(
            agent=self.agent,
            model=first_text(manifest, "model"),
            provider=first_text(manifest, "provider"),
            cwd=first_text(manifest, "cwd") or header.cwd,
            agent_version=first_text(as_object(document.origin), "version"),
            title=first_text(details, "title"),
            branch=first_text(git, "branch"),
            repository_url=first_text(git, "url"),
        )

    def _message(self, message: Message, number: int) -> Iterator[ev.Event]:
        identity, time = message.id or f"{number} {message.ts}", parse_time(message.ts)
        if identity in self._seen:
            return
        self._seen.add(identity)
        # A fork's copy keeps its times, which are older than the fork.
        if 0 < time < self.context.header.created or (message.id and not self.context.owns(identity)):
            return
        blocks = [Block("text", message.content)] if isinstance(message.content, str) else message.content
        if message.role == "assistant":
            yield from self._response(message, blocks, identity, time)
        elif message.role not in ("user", "tool"):
            raise BadRecord(f"unknown role {message.role[:40]!r}")
        else:
            for block in blocks:
                if call_id := block.tool_use_id:
                    name = self._names.pop(call_id, "")
                    yield tools.returned(call_id, name, block.content, bool(block.is_error), time, self.agent)
            if not any(block.tool_use_id for block in blocks):
                yield from self._input(
                    message, "\n".join(it.text for it in blocks if it.text), identity, time
                )

    def _input(self, message: Message, text: str, identity: str, time: int) -> Iterator[ev.Event]:
        kind, tagged = first_text(as_object(message.metadata), "kind"), _TYPED.match(text)
        if "compaction" in kind:
            yield ev.ContextCompacted(time=time, agent=self.agent)
        elif kind or text.startswith("[SYSTEM]"):
            self._cause = kind or "reminder"
        else:
            self._in_turn = True
            yield ev.TurnStarted(
                time=time, agent=self.agent, id=identity, prompt=tagged[1] if tagged else text
            )

    def _response(
        self, message: Message, blocks: list[Block], identity: str, time: int
    ) -> Iterator[ev.Event]:
        if not self._in_turn and not self.agent:
            yield ev.WakeupStarted(time=time, id=identity, cause=self._cause)
        model, used = as_object(message.model_info), message.metrics
        thoughts = [block.thinking or "" for block in blocks if block.type.endswith("thinking")]
        if model or used:
            yield ev.ModelResponded(
                time=time,
                agent=self.agent,
                id=identity,
                model=first_text(model, "id"),
                provider=first_text(model, "provider"),
                usage=ev.Usage(*msgspec.structs.astuple(used)[:4]) if used else None,
                cost_usd=as_cost(used and used.cost),
                text="".join(block.text or "" for block in blocks if block.type == "text"),
                reasoning="\n".join(thoughts),
                reasoning_blocks=len(thoughts),
            )
        calls = [(block.id, block) for block in blocks if block.type == "tool_use" and block.id]
        for call_id, block in calls:
            name = self._names[call_id] = block.name or ""
            yield tools.called(call_id, name, block.input, time, self.agent)
            if task := as_text(as_object(block.input).get("task")):
                yield ev.AgentSpawned(
                    agent=self.agent, call_id=call_id, prompt=task, name=name.removeprefix("spawn_")
                )
        self._in_turn = bool(calls)
        if not calls:
            yield ev.TurnEnded(time=time, agent=self.agent)

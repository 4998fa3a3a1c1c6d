"""Tying sub-agents to the calls that started them."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from otelbridge.events import AgentEnded, AgentSpawned, AgentStarted, Event
from otelbridge.formats.base import Json
from otelbridge.formats.claude_code.records import Block, Message, Outcome, Progress, Record, Tokens
from otelbridge.formats.loose import as_int, as_object, as_text, content_text, decoded, first_text, typed

SPAWNING = frozenset(("Task", "Agent"))
SYNTHETIC = "<synthetic>"  # the model of what Claude Code says itself

_HELPERS = {
    "acompact": "compact",
    "aside_question": "side-question",
    "aprompt_suggestion": "prompt-suggestion",
}
_NAMED_CHILD = re.compile(r"^agentId: (\w+)", re.MULTILINE)
_CALL_COUNT = re.compile(r"^tool_uses: (\d{1,9})$", re.MULTILINE)


def started(agent: str, sidecar: Json) -> AgentStarted:
    return AgentStarted(
        agent=agent,
        name=as_text(sidecar.get("agentType")) or _HELPERS.get(agent.partition("-")[0], ""),
        parent=as_text(sidecar.get("parentAgentId")),
        call_id=as_text(sidecar.get("toolUseId")),
    )


def spawned(call: Block, agent: str) -> AgentSpawned:
    arguments = as_object(call.input)
    return AgentSpawned(
        agent=agent,
        call_id=call.id or "",
        name=first_text(arguments, "subagent_type", "name"),
        prompt=as_text(arguments.get("prompt")),
        background=arguments.get("run_in_background") is True,
    )


def handed_back(call_id: str, child: str, outcome: Outcome, output: str, agent: str) -> Iterator[Event]:
    """A sub-agent's own transcript has no outcomes, so there the result's text names the child."""
    child = child or as_text(outcome.agent_id) or "".join(_NAMED_CHILD.findall(output)[-1:])
    background = outcome.status not in (None, "completed", "forked") or output.startswith("Async agent")
    counted = _CALL_COUNT.findall(output[-400:]) or [outcome.total_tool_use_count]
    calls = max(as_int(counted[-1]) or 0, 0)
    yield AgentSpawned(agent=agent, call_id=call_id, child=child, background=background, tool_calls=calls)
    if child and not background:
        yield AgentEnded(agent=child)


def relayed(record: Record, known: Container[str]) -> Record | None:
    """The record of a sub-agent that this `progress` record repeats, if the agent's own file is absent."""
    progress = record.data
    if not isinstance(progress, Progress) or not progress.message:
        return None
    agent = as_text(progress.agent_id)
    if not agent or agent in known:
        return None
    inner = typed(progress.message, type(record))
    inner.is_sidechain, inner.agent_id, inner.cwd = True, agent, record.cwd
    inner.uuid, inner.timestamp = inner.uuid or record.uuid, inner.timestamp or record.timestamp
    return inner if inner.type in ("user", "assistant") else None


class Relayed(NamedTuple):
    """What `progress` records told of a sub-agent. It counts only if its own file never comes."""

    call_id: str
    opening: list[Event]
    records: list[Record]


def add_answer(result: Record, relayed: Mapping[str, Relayed]) -> None:
    """No `progress` record holds a sub-agent's last response. The call's result has its text and usage."""
    outcome = result.tool_use_result
    if not (isinstance(outcome, Outcome) and outcome.usage and as_text(outcome.agent_id) in relayed):
        return
    records = relayed[outcome.agent_id].records
    said = (it.message for it in reversed(records) if it.type == "assistant")
    last = next(
        (it for it in said if isinstance(it, Message)), Message(model=as_text(outcome.resolved_model))
    )
    tokens = msgspec.convert(outcome.usage, Tokens, strict=False)
    if last.usage is None or _input_of(tokens) != _input_of(last.usage):  # or it ended on that one
        text = content_text(decoded(bytes(outcome.content))) if outcome.content else ""
        answer = Message(text, model=last.model, stop_reason="end_turn", usage=tokens)
        if text.startswith("API Error") and not any(_input_of(tokens)):  # no model was reached
            answer.model, result = SYNTHETIC, replace(result, is_api_error_message=True)
        own = {"type": "assistant", "uuid": f"{result.uuid} answer", "agent_id": outcome.agent_id}
        records.append(replace(result, message=answer, is_sidechain=True, **own))


def _input_of(tokens: Tokens) -> tuple[int | None, ...]:
    return tokens.input_tokens, tokens.cache_read_input_tokens, tokens.cache_creation_input_tokens


class InlineAgents:
    """Early versions wrote sub-agents into the main file, each as a chain of records."""

    def __init__(self) -> None:
        self.child_of: dict[str, str] = {}  # by call id
        self._agent_of: dict[str, str] = {}
        self._latest = ""

    def agent_of(self, record: Record) -> str:
        agent = record.agent_id or self._agent_of.get(record.parent_uuid or "")
        if not agent:
            opens = record.parent_uuid is None or not self._latest
            agent = (record.uuid or "") if opens else self._latest
        self._agent_of[record.uuid or ""] = self._latest = agent
        return agent

    def prompted(self, agent: str, prompt: str, open_calls: Mapping[str, Block]) -> Iterator[Event]:
        for call_id, call in open_calls.items():
            if call_id not in self.child_of and as_object(call.input).get("prompt") == prompt:
                yield from self.started_by(call, agent)
                return

    def started_by(self, call: Block, agent: str) -> Iterator[Event]:
        if call.id and call.id not in self.child_of and agent not in self.child_of.values():
            self.child_of[call.id] = agent
            yield AgentSpawned(call_id=call.id, child=agent)
            yield AgentStarted(agent=agent, name=as_text(as_object(call.input).get("subagent_type")))

"""ATIF, Harbor's trajectory format: one JSON document of steps, with sub-agents inside it or beside it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath

import msgspec

from otelbridge import events as ev
from otelbridge.digests import digest
from otelbridge.formats.base import (
    BadRecord,
    Context,
    Format,
    Header,
    Json,
    Parser,
    Reference,
    parse_time,
)
from otelbridge.formats.loose import (
    as_int,
    as_list,
    as_object,
    as_objects,
    as_text,
    content_text,
    first_text,
    json_text,
)
from otelbridge.formats.usual_tools import usual_call

_SOURCES = "system", "user", "agent"
_MOST_CALLS_IN_A_STEP = 1_000
# ATIF has no names for these counts, so Harbor's agents put them in `extra`.
_CACHE_WRITES = (
    "cache_creation_input_tokens",
    "cache_write_input_tokens",
    "cache_write_tokens",
    "cache_creation_tokens",
)
_REASONING = "reasoning_tokens", "reasoning_output_tokens"


class AtifParser(Parser):
    decoder = msgspec.json.Decoder(Json)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._steps: set[tuple[str, str]] = set()
        self._call_ids: set[tuple[str, str]] = set()
        self._in_turn = self._handed_over = False

    def read(self, record: Json) -> Iterator[ev.Event]:
        if not isinstance(record.get("steps"), list):
            raise BadRecord("a trajectory with no steps")
        yield from self._trajectory(record, self.agent, "")
        if odd := [step for step in as_objects(record["steps"]) if step.get("source") not in _SOURCES]:
            raise BadRecord(f"step {as_int(odd[0].get('step_id'))} has an unknown source")

    def _trajectory(self, trajectory: Json, agent: str, parent: str) -> Iterator[ev.Event]:
        about = as_object(trajectory.get("agent"))
        name, extra = as_text(about.get("name")), as_object(about.get("extra"))
        if agent:
            yield ev.AgentStarted(agent=agent, name=name, parent=parent)
        else:
            yield ev.SessionStarted(agent_name=name)
        cwd = as_text(extra.get("cwd")) or as_text(next(iter(as_list(extra.get("cwds"))), ""))
        default_model = as_text(about.get("model_name"))
        yield ev.SessionDescribed(
            agent=agent, agent_version=as_text(about.get("version")), model=default_model, cwd=cwd
        )
        embedded = {_id_of(child): child for child in as_objects(trajectory.get("subagent_trajectories"))}
        for step in as_objects(trajectory.get("steps")):
            # Step numbers start again in a continuation, and its outcome may be added later.
            said = [step.get(key) for key in ("step_id", "timestamp", "message", "tool_calls")]
            step_id = digest(json_text(said))
            if not step.get("is_copied_context") and (agent, step_id) not in self._steps:
                self._steps.add((agent, step_id))
                yield from self._step(step, step_id, agent, default_model, embedded)
        for child_id, child in embedded.items():  # those that no step refers to
            yield from self._trajectory(child, child_id, agent)
        if agent:
            yield ev.AgentEnded(agent=agent)

    def _step(
        self, step: Json, step_id: str, agent: str, default_model: str, embedded: dict[str, Json]
    ) -> Iterator[ev.Event]:
        time, source, text = (
            parse_time(step.get("timestamp")),
            step.get("source"),
            content_text(step.get("message")),
        )
        if source == "user" and not self._handed_over:
            self._in_turn |= not agent
            yield ev.TurnStarted(time=time, agent=agent, id=step_id, prompt=text)
        elif source == "agent":
            if not agent and not self._in_turn:
                self._in_turn = True
                yield ev.WakeupStarted(time=time, id=step_id, cause="start")
            yield from _responses(step, step_id, time, agent, default_model)
        management = as_object(as_object(step.get("extra")).get("context_management"))
        if management.get("type") == "compaction":
            yield ev.ContextCompacted(time=time, agent=agent)
        yield from self._tools(step, step_id, time, agent, embedded)
        # After replacing its history, an agent writes the summary to itself as a user step.
        self._handed_over = management.get("boundary") == "replace"

    def _tools(
        self, step: Json, step_id: str, time: int, agent: str, embedded: dict[str, Json]
    ) -> Iterator[ev.Event]:
        calls: dict[str, str] = {}
        for index, call in enumerate(as_objects(step.get("tool_calls"))):
            given = as_text(call.get("tool_call_id"))
            fresh = given and (agent, given) not in self._call_ids
            call_id = calls[given or str(index)] = given if fresh else f"{given}#{step_id[-8:]}.{index}"
            self._call_ids.add((agent, call_id))
            yield usual_call(
                call_id, as_text(call.get("function_name")), call.get("arguments"), time=time, agent=agent
            )
        results: dict[str, list[Json]] = {}
        last_call = next(reversed(calls.values()), "")
        for result in as_objects(as_object(step.get("observation")).get("results")):
            named = as_text(result.get("source_call_id"))
            # A result that names no call is the screen after them all.
            call_id = calls.get(named, named) or last_call
            results.setdefault(call_id, []).append(result)
            for reference in as_objects(result.get("subagent_trajectory_ref")):
                child_id = _id_of(reference) if _id_of(reference) in embedded else _file_of(reference)
                yield ev.AgentSpawned(agent=agent, call_id=call_id, child=child_id)
                if child_id in embedded:
                    yield from self._trajectory(embedded.pop(child_id), child_id, agent)
        if "observation" in step:
            for call_id in filter(None, dict.fromkeys([*calls.values(), *results])):
                yield _returned(call_id, results.get(call_id, []), time, agent)


def _responses(
    step: Json, step_id: str, time: int, agent: str, default_model: str
) -> Iterator[ev.ModelResponded]:
    """A step of several calls has one sum for them all, which the first carries."""
    count, metrics = as_int(step.get("llm_call_count")), as_object(step.get("metrics"))
    named = as_text(step.get("model_name")) or default_model
    provider, _, model = named.partition("/") if "/" in named else ("", "", named)
    if not provider and default_model.endswith(f"/{model}"):
        provider = default_model.partition("/")[0]
    for index in range(1 if count is None else min(count, _MOST_CALLS_IN_A_STEP)):
        response = ev.ModelResponded(
            time=time, agent=agent, id=f"{step_id}.{index}", model=model, provider=provider
        )
        if index:
            response.usage = ev.Usage()
        else:
            response.text, response.reasoning = (
                content_text(step.get("message")),
                as_text(step.get("reasoning_content")),
            )
            response.usage = _usage(metrics)
            response.usage_incomplete = None in (
                metrics.get("prompt_tokens"),
                metrics.get("completion_tokens"),
            )
        yield response


def _usage(metrics: Json) -> ev.Usage | None:
    def count(fields: Json, *keys: str) -> int:
        return max(0, *(as_int(fields.get(key)) or 0 for key in keys))

    if metrics.get("prompt_tokens") is None and metrics.get("completion_tokens") is None:
        return None
    extra = as_object(metrics.get("extra"))
    return ev.Usage(
        input=count(metrics, "prompt_tokens"),
        output=count(metrics, "completion_tokens"),
        cache_read=count(metrics, "cached_tokens"),
        cache_write=count(extra, *_CACHE_WRITES),
        reasoning=count(extra, *_REASONING),
    )


def _returned(call_id: str, results: list[Json], time: int, agent: str) -> ev.ToolReturned:
    output = "\n".join(content_text(result.get("content")) for result in results)
    extra = {key: value for result in results for key, value in as_object(result.get("extra")).items()}
    failed = extra.get("is_error") is True or extra.get("tool_result_is_error") is True
    code = as_int(extra.get("exit_code"))
    return ev.ToolReturned(
        time=time, agent=agent, id=call_id, output=output, error_type="tool_error" * failed, exit_code=code
    )


def _id_of(trajectory: Json) -> str:
    return first_text(trajectory, "trajectory_id", "session_id") or digest(json_text(trajectory))[-32:]


def _file_of(reference: Json) -> str:
    return as_text(reference.get("trajectory_path"))


def _references(trajectory: Json) -> Iterator[Reference]:
    embedded = as_objects(trajectory.get("subagent_trajectories"))
    inside = {_id_of(child) for child in embedded}
    for step in as_objects(trajectory.get("steps")):
        for result in as_objects(as_object(step.get("observation")).get("results")):
            for reference in as_objects(result.get("subagent_trajectory_ref")):
                if _file_of(reference) and _id_of(reference) not in inside:
                    yield Reference("child", _file_of(reference), _file_of(reference))
    for child in embedded:
        yield from (reference for reference in _references(child) if reference.role == "child")
    if sequel := as_text(trajectory.get("continued_trajectory_ref")):
        yield Reference("sequel", "", sequel)


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    record = records[0]
    if not as_text(record.get("schema_version")).startswith("ATIF-v1"):
        return None
    created = next(
        filter(None, (parse_time(step.get("timestamp")) for step in as_objects(record.get("steps")))), 0
    )
    session_id = as_text(record.get("session_id")) or _id_of(record)
    return Header(session_id, created=created, references=tuple(_references(record)))


FORMAT = Format("atif", _detect, AtifParser)

"""A transcript's open tool calls: when each began to run, who let it, and which sub-agent it started."""

from __future__ import annotations

from collections.abc import Iterator

from otelbridge.events import (
    AgentSpawned,
    ApprovalRequested,
    ApprovalResolved,
    Event,
    ModelTotal,
    ToolCalled,
    ToolReturned,
    Usage,
    UsageTotalled,
)
from otelbridge.formats.claude_code import agents, tools
from otelbridge.formats.claude_code.records import Block, Decision, Outcome, Record
from otelbridge.formats.loose import as_int, as_text

_DECIDERS = ("mode", "hook", "classifier")
_MOST_UNCLAIMED = 256
_MAY_COST = agents.SPAWNING | {"Skill", "WebSearch"}


class Calls:
    """Only a call that may change something gets a `call-started` record. Such calls run one at a time."""

    def __init__(self, child_of: dict[str, str], counts_only: bool) -> None:
        self.open: dict[str, Block] = {}
        self.in_background: dict[str, AgentSpawned] = {}  # by sub-agent
        self._child_of, self._counts_only = child_of, counts_only
        self._called: dict[str, int] = {}
        self._started: dict[str, int] = {}
        self._free_since: dict[str, int] = {}  # by agent, when the last such call ended

    def called(self, block: Block, time: int, agent: str, cwd: str, events: list[Event]) -> ToolCalled:
        call = tools.called(block, time, agent, cwd)
        self.open[call.id], self._called[call.id] = block, time
        events.append(call)
        if call.name in agents.SPAWNING:
            events.append(agents.spawned(block, agent))
        return call

    def started(self, call_id: str, time: int) -> None:
        """This may be written ahead of the call."""
        if len(self._started) >= _MOST_UNCLAIMED:
            del self._started[next(iter(self._started))]
        self._started.setdefault(call_id, time)

    def returned(self, block: Block, record: Record, time: int, agent: str, events: list[Event]) -> None:
        call_id = block.tool_use_id or ""
        call, called = self.open.pop(call_id, None), self._called.pop(call_id, 0)
        if self._counts_only and not (call and call.name in _MAY_COST):
            events.append(ToolReturned(time=time, agent=agent, id=call_id))
            return
        outcome = record.tool_use_result if isinstance(record.tool_use_result, Outcome) else tools.NO_OUTCOME
        result = tools.returned(block, call, outcome, time, agent)
        if block.is_error:
            result.error_type = tools.stated_error(record) or result.error_type
        if record.permission_decision or self._started or self._free_since:
            events += self._timed(result, called, record.permission_decision)
        if call and (call.name in agents.SPAWNING or (call.name == "Skill" and outcome.agent_id)):
            events += agents.handed_back(
                call_id, self._child_of.pop(call_id, ""), outcome, result.output, agent
            )
            if isinstance(spawn := events[-1], AgentSpawned):  # with no end after it
                self.in_background[spawn.child] = spawn
        elif call and not block.is_error and call.name in tools.WATCHING:
            events += tools.background_ends(call, outcome, time, agent)
        elif call and call.name == "WebSearch" and 0 < (count := as_int(outcome.search_count) or 0) < 10**6:
            # They run in a side request, of which nothing else is recorded.
            fee = (ModelTotal(usage=Usage(web_searches=count)),)
            events.append(UsageTotalled(time=time, agent=agent, id=call_id, models=fee, is_remainder=True))
        events.append(result)

    def _timed(self, result: ToolReturned, called: int, decision: object) -> Iterator[Event]:
        """Gives the result its running time, and tells of any decision about it."""
        agent, end = result.agent, result.time
        started, free = self._started.pop(result.id, 0), self._free_since.get(agent, 0)
        by = _decider(decision) if isinstance(decision, Decision) else ""
        began = started or (free if called < free <= end else 0)
        if began and end and result.run_ms is None and result.error_type != "denied":
            result.run_ms = max(end - max(began, called), 0) // 1_000_000
        if started or by == "person":
            self._free_since[agent] = end
        if isinstance(decision, Decision) and by:
            approved = decision.decision != "reject"
            # A person who allows a call that only reads leaves no record of when.
            answered = started or (0 if approved else end)
            if by == "person" and called and answered:
                yield ApprovalRequested(time=min(max(called, free), answered), agent=agent, call_id=result.id)
            yield ApprovalResolved(
                time=answered or end, agent=agent, call_id=result.id, approved=approved, by=by
            )


def _decider(decision: Decision) -> str:
    source = as_text(decision.source)
    if source.startswith("user"):
        return "person"
    reason = as_text(decision.reason_type or decision.reason_type_streamed)
    return next((word for word in (source, reason) if word in _DECIDERS), "rule" if source else "")

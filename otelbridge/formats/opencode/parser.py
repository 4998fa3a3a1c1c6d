"""opencode's messages as session events. Their ids hold however the store grows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import ClassVar

import msgspec

from otelbridge import events as ev
from otelbridge.effects.paths import resolve
from otelbridge.formats.base import BadRecord, Context, Parser, parse_time
from otelbridge.formats.loose import as_cost, as_int, as_list, as_object, as_text, decoded, first_text, typed
from otelbridge.formats.opencode import patches, tools
from otelbridge.formats.opencode.records import Failure, Folders, Info, Part, Record
from otelbridge.formats.opencode.second import in_first_layout
from otelbridge.usage import added, grown_totals, growth

_UNTITLED = re.compile(r"(?:New|Child) session - \d{4}-")
_FROM_THE_MODEL = frozenset(("step-start", "step-finish", "text", "reasoning"))
_OWN_COMMAND = "The following tool was executed by the user"


class OpenCodeParser(Parser):
    decoder = msgspec.json.Decoder(Record)
    agent_name: ClassVar[str] = "opencode"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._started = self._in_turn = False
        self._done: set[str] = set()
        self._cause: ev.WakeupStarted | None = None  # opens, if the model runs with no prompt
        self._compaction: Part | None = None  # until the next input
        self._own_command = False
        self._faults: list[str] = []
        self._opening: list[ev.Event] = []  # held until a sub-agent proves to have work of its own
        self._root = self._title = ""
        # The results of a step that is not over, whose changes to files are not yet known.
        self._held: tuple[str, list[ev.Event]] = "", []
        self._spent: dict[str, tuple[ev.Usage, float]] = {}  # by response
        self._has_copies = False
        self._remainder = ev.ModelTotal()

    def read(self, record: Record) -> Iterator[ev.Event]:
        self._faults = faults = []
        if record.messages is None:
            yield from self._message(record)
        else:
            yield from self._session(record.info)
            is_whole = record.is_whole or bool(record.info.location)  # as an export of opencode 2 is
            for number, raw in enumerate(record.messages, 1):
                try:
                    for message in _exported(raw, bool(record.info.location)):
                        yield from self._message(message)
                except msgspec.DecodeError as error:
                    faults.append(f"message {number}: {error}")
            if is_whole and not faults:
                yield from self._total(record.info)
        if faults:
            raise BadRecord(faults[0] + (f", and {len(faults) - 1} more" if faults[1:] else ""))

    def finish(self) -> list[ev.Event]:
        (_, events), self._held = self._held, ("", [])
        return events

    def _session(self, info: Info) -> Iterator[ev.Event]:
        if not self._started:
            self._started, created, cwd = True, parse_time(info.time.created), self.context.header.cwd
            self._root = cwd.removesuffix(as_text(info.subpath))
            described = ev.SessionDescribed(agent=self.agent, cwd=cwd, agent_version=info.version or "")
            if self.agent:
                self._opening = [
                    ev.AgentStarted(time=created, agent=self.agent, name=info.agent or ""),
                    described,
                ]
            else:
                yield from (ev.SessionStarted(time=created, agent_name=self.agent_name), described)
        title = as_text(info.title)
        if title != self._title and not self.agent and not _UNTITLED.match(title):
            self._title = title
            yield ev.SessionDescribed(title=title)

    def _total(self, info: Info) -> Iterator[ev.Event]:
        """opencode 2's total includes titles, and messages that were taken back."""
        stated = info.tokens and msgspec.structs.replace(info.tokens, reasoning_apart=True).usage("")
        # The total of a fork that opencode 1 made includes what it copied.
        if (
            not stated
            or self._opening
            or (self._has_copies and not first_text(as_object(info.fork), "sessionID"))
        ):
            return
        spent, cost = ev.Usage(), info.cost or 0
        for usage, paid in self._spent.values():
            spent, cost = added(spent, usage), cost - paid
        remainder = ev.ModelTotal(usage=growth(spent, stated), cost_usd=round(max(cost, 0), 12))
        if models := grown_totals([self._remainder], [remainder]):
            self._remainder, created = remainder, self.context.header.created
            # Named by what it holds, so that it is the same however often the store is read.
            name = f"{remainder.usage.input} {remainder.usage.output}"
            yield ev.UsageTotalled(
                time=created + 1000,
                agent=self.agent,
                id=name,
                models=models,
                since=created,
                is_remainder=True,
            )

    def _message(self, message: Record) -> Iterable[ev.Event]:
        info = message.info
        time = parse_time(info.time.created)
        is_copy = 0 < time < self.context.header.created  # a fork's copy is older than it
        self._has_copies |= is_copy
        if info.id in self._done or is_copy:
            return ()
        earlier, self._opening = [*self._opening, *(self.finish() if self._held[0] != info.id else ())], []
        return chain(earlier, self._own_message(message, time))

    def _own_message(self, message: Record, time: int) -> Iterable[ev.Event]:
        info = message.info
        if info.role == "idle":
            self._done.add(info.id)
            return self._ended(info, [], time) if self._in_turn else ()
        if not info.id or info.role not in ("user", "assistant"):
            self._faults.append(f"message {info.id[:40]}: no id or no known role")
            return ()
        parts = []
        for raw in message.parts:
            try:
                parts.append(typed(raw, Part))
            except msgspec.DecodeError as error:
                self._faults.append(f"a part of message {info.id[:40]}: {error}")
        if info.time.completed or (info.role == "user" and parts):
            self._done.add(info.id)
        return self._user(info, parts, time) if info.role == "user" else self._assistant(info, parts, time)

    def _user(self, info: Info, parts: list[Part], time: int) -> Iterator[ev.Event]:
        if not parts:  # they are written after their message
            return
        # After an overflow, opencode compacts and then sends the last prompt again.
        is_replay = self._compaction is not None and self._compaction.overflow
        self._compaction = next((part for part in parts if part.type == "compaction"), None)
        self._own_command = parts[0].synthetic is True and parts[0].text == _OWN_COMMAND
        own = [it for it in parts if it.type in ("text", "file", "agent", "subtask") and not it.synthetic]
        if own and not is_replay:
            self._in_turn, self._cause = True, None
            prompt = "\n".join(text for part in own if (text := part.text or part.prompt))
            yield ev.TurnStarted(time=time, agent=self.agent, id=info.id, prompt=prompt)
            return
        cause = "notification" if (parts[0].text or "").startswith("<task") else "synthetic"
        self._cause = ev.WakeupStarted(
            time=time, id=info.id, cause="compaction" if self._compaction else cause
        )
        if self._compaction:
            yield from self._work_begins(info, time)
            trigger = "auto" if self._compaction.auto else "manual"
            yield ev.ContextCompacted(time=time, agent=self.agent, trigger=trigger)

    def _work_begins(self, info: Info, time: int) -> Iterator[ev.Event]:
        if not self._in_turn and not self.agent:
            yield self._cause or ev.WakeupStarted(time=time, id=info.id)
        self._in_turn, self._cause = True, None

    def _assistant(self, info: Info, parts: list[Part], time: int) -> Iterator[ev.Event]:
        if self._own_command and not any(part.type in _FROM_THE_MODEL for part in parts):
            return
        yield from self._work_begins(info, time)
        if self.agent:
            yield ev.AgentStarted(agent=self.agent, name=info.agent or info.mode or "")
        steps: list[list[Part]] = [[]]
        self._held = info.id, []
        for part in parts:
            # A step's patch follows its finish.
            steps[-2 if part.type == "patch" and len(steps) > 1 and not steps[-1] else -1].append(part)
            if part.type == "step-finish":
                steps.append([])
        for number, step in enumerate(steps):
            yield from self._step(info, step, number, time)
        if info.time.completed or info.error:
            yield from self._ended(info, parts, parse_time(info.time.completed) or time)

    def _step(self, info: Info, parts: list[Part], number: int, time: int) -> Iterator[ev.Event]:
        """One request and the calls that its response made. Early versions put many in one message."""
        provider = info.provider_id or ""
        finish = next((part for part in parts if part.type == "step-finish"), None)
        tokens = finish.tokens if finish else None if number else info.tokens
        usage = tokens.usage(provider) if tokens else None
        if usage:
            self._spent[f"{info.id} {number}"] = usage, 0 if number else info.cost or 0
        calls = [part for part in parts if part.type == "tool" and part.call_id]
        for part in parts:
            if part.type == "retry" and part.error:
                at = parse_time(part.time and part.time.created) or time
                yield self._failed(part.error, at, part.attempt or 0)
        said = [part for part in parts if part.type in ("text", "reasoning")]
        if usage or finish or said or (calls and any(part.type == "step-start" for part in parts)):
            # A message is complete only when its tools have run, so its parts say when the response ended.
            times = [part.state.time.start for part in calls] + [
                it.time.end or it.time.start for it in said if it.time
            ]
            last = max(map(parse_time, times), default=0)
            thoughts = [part.text or "" for part in said if part.type == "reasoning"]
            yield ev.ModelResponded(
                time=max(time, last or parse_time(info.time.completed)),
                agent=self.agent,
                id=f"{info.id} {number}",
                model=info.model_id or "",
                provider=provider,
                started=0 if number else time,
                usage=usage,
                cost_usd=as_cost(finish.cost if finish else None if number else info.cost),
                finish_reason=(finish and finish.reason) or (info.finish if usage else "") or "",
                text="\n".join(part.text or "" for part in said if part.type == "text"),
                reasoning="\n".join(thoughts),
                reasoning_blocks=len(thoughts),
            )
        yield from self._calls(info, parts, calls, time)

    def _calls(self, info: Info, parts: list[Part], calls: list[Part], time: int) -> Iterator[ev.Event]:
        folders = info.path if isinstance(info.path, Folders) else Folders()
        begun = [
            event
            for part in calls
            if part.state.status not in ("pending", "streaming")  # its arguments are still coming
            for event in tools.called(part, time, self.agent, folders.cwd)
        ]
        in_order = sorted(calls, key=lambda part: parse_time(part.state.time.end))
        ended = [event for part in in_order for event in tools.returned(part, self.agent)]
        yield from begun
        if not (info.time.completed or info.error) and (
            info.is_tracked or any(part.snapshot for part in parts)
        ):
            self._held[1].extend(ended)
            return
        files = [as_text(file) for part in parts if part.type == "patch" for file in as_list(part.files)]
        if files:
            yield from patches.attribute(
                [resolve(folders.root or self._root, file) for file in files if file],
                [event for event in begun if isinstance(event, ev.ToolCalled)],
                [event for event in ended if isinstance(event, ev.ToolReturned)],
                folders.cwd or self.context.header.cwd,
            )
        yield from ended

    def _ended(self, info: Info, parts: list[Part], time: int) -> Iterator[ev.Event]:
        end = ev.TurnEnded(time=time, agent=self.agent)
        if info.error and info.error.name in ("MessageAbortedError", "aborted"):
            yield ev.Interrupted(time=time, agent=self.agent)
        elif info.error:
            failed = self._failed(info.error, time)
            end.error_type, end.message = failed.error_type, failed.message
            yield failed
        else:
            goes_on = (info.role != "idle" and info.finish in (None, "tool-calls", "unknown")) or any(
                it.type == "tool" for it in parts
            )
            is_summary = bytes(info.summary) == b"true"
            if goes_on or (is_summary and self._compaction and self._compaction.auto):
                return
        self._in_turn = False
        yield end

    def _failed(self, error: Failure, time: int, attempt: int = 0) -> ev.ModelFailed:
        return ev.ModelFailed(
            time=time,
            agent=self.agent,
            error_type=str(as_int(error.data.status_code) or error.name or "api_error"),
            message=as_text(error.data.message),
            attempt=attempt,
        )


class KiloParser(OpenCodeParser):
    agent_name = "kilo"


def _exported(raw: msgspec.Raw, is_second: bool) -> Iterator[Record]:
    if not is_second:
        yield typed(raw, Record)
        return
    data = as_object(decoded(bytes(raw)))
    for message in in_first_layout(first_text(data, "id"), first_text(data, "type"), data):
        yield typed(msgspec.json.encode(message), Record)

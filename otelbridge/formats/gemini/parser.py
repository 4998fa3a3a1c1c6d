"""A Gemini CLI chat's records as session events.

A message is written again whenever it gains tokens, calls or results, so each fact is given only once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec

from otelbridge import events as ev
from otelbridge.formats.base import BadRecord, Context, Parser, parse_time
from otelbridge.formats.gemini import tools
from otelbridge.formats.gemini.prompts import folder_in, parts_of, prompt_in, text_of
from otelbridge.formats.gemini.records import Call, Record, Tokens
from otelbridge.formats.loose import as_object, as_text, typed

NAME = "gemini"

T = TypeVar("T")
_Slot = tuple[str, int]  # a call's id, and its place among a message's calls with that id

_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_AFTER_INTERRUPT = "[The previous response was interrupted"
_BURST = 1_000_000_000  # restated history is written within this time


class GeminiParser(Parser):
    decoder = msgspec.json.Decoder(Record)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._started = self._in_turn = False
        self._folder = context.header.cwd
        self._seen: set[str] = set()
        self._tokens: dict[str, Tokens | None] = {}  # of each response
        self._calls: dict[_Slot, Call | None] = {}  # None once it has returned
        self._asked: set[tuple[str, _Slot]] = set()  # messages and their calls
        self._imported_at = 0
        # A compaction writes old prompts again under new ids, so a prompt waits for what follows it.
        self._prompts: list[ev.TurnStarted] = []
        self._restating = False
        self._answered = False  # the last response has no calls
        self._prompted_since = False

    def read(self, record: Record) -> Iterator[ev.Event]:
        if not self._started:
            self._started, created = True, self.context.header.created
            if self.agent:
                yield ev.AgentStarted(time=created, agent=self.agent)
            else:
                yield ev.SessionStarted(time=created, agent_name=NAME)
            yield ev.SessionDescribed(agent=self.agent, cwd=self._folder)
        if isinstance(title := (record.set or record).summary, str):
            yield ev.SessionDescribed(agent=self.agent, title=title)
        if record.id:
            yield from self._message(record.id, record)
        elif record.session_id:
            yield from self._messages(record.messages or ())
        elif record.set and record.set.messages:
            yield from self.finish()
            try:
                yield from self._messages(record.set.messages)
            finally:
                self._prompts.clear()
        elif record.patch and record.patch.remove_ids and self._restating:
            self._prompts.clear()
            self._restating = False
        elif record.rewind_to is not None:  # what is taken back was still paid for
            yield from self.finish()
            yield from self._turn_is_over()
        elif not (record.set or record.patch):
            raise BadRecord("neither a message nor a change to one")

    def finish(self) -> list[ev.TurnStarted]:
        prompts, self._prompts = self._prompts, []
        self._in_turn |= bool(prompts)
        return prompts

    def _messages(self, messages: Iterable[msgspec.Raw]) -> Iterator[ev.Event]:
        faults = []
        for number, raw in enumerate(messages, 1):
            try:
                message = typed(raw, Record)
                if not message.id:
                    raise BadRecord("it has no id")
                yield from self._message(message.id, message)
            except (BadRecord, msgspec.DecodeError) as error:
                faults.append(f"message {number}: {error}")
        if faults:
            raise BadRecord(faults[0] + (f", and {len(faults) - 1} more" if faults[1:] else ""))

    def _message(self, key: str, message: Record) -> Iterator[ev.Event]:
        time, kind = parse_time(message.timestamp), message.type
        if kind == "user" and not self._folder and (folder := folder_in(message.content)):
            self._folder = folder
            yield ev.SessionDescribed(agent=self.agent, cwd=folder)
        if 0 < time < self._imported_at:  # first, so that a copy never claims its original's messages
            return
        if not self.context.owns(key) and self.context.header.forked_from:
            return
        if kind == "gemini" and (message.model or message.tokens or message.tool_calls):
            yield from self._response(key, message, time)
        elif key not in self._seen:
            self._seen.add(key)
            if kind == "user":
                yield from self._user(key, message, time)
            elif kind == "gemini":
                yield from self._not_from_the_model(text_of(message.content), time)
            elif kind in ("info", "warning", "error"):
                yield from self._notice(key, text_of(message.content), time)
            else:
                raise BadRecord(f"unknown message type {kind[:40]!r}")

    def _user(self, key: str, message: Record, time: int) -> Iterator[ev.Event]:
        self._prompted_since = True
        parts = _by_slot(
            parts_of(message.content), lambda it: as_text(as_object(it.get("functionResponse")).get("id"))
        )
        for slot, part in parts.items():  # a result that its call's own message never got
            if call := self._calls.get(slot):
                self._calls[slot] = None
                finished = msgspec.structs.replace(call, status="success", result=part)
                yield from tools.returned(finished, time, self.agent)
        if (prompt := prompt_in(message.content)) is not None:
            shown = text_of(message.display_content) or prompt
            self._prompts.append(ev.TurnStarted(time=time, agent=self.agent, id=key, prompt=shown))

    def _not_from_the_model(self, text: str, time: int) -> Iterator[ev.Event]:
        if text.startswith(_AFTER_INTERRUPT) and not self._restating:
            return
        self._restating = True
        self._prompts = [prompt for prompt in self._prompts if time - prompt.time > _BURST]
        yield from self.finish()
        if text == _AFTER_SUMMARY:
            if self._answered:
                yield from self._turn_is_over()
            yield ev.ContextCompacted(time=time, agent=self.agent)

    def _turn_is_over(self) -> Iterator[ev.Event]:
        if self._in_turn and not self.agent:
            yield ev.TurnEnded()
        self._in_turn = False

    def _notice(self, key: str, text: str, time: int) -> Iterator[ev.Event]:
        if key.startswith("import-"):  # older messages are the original session's
            self._imported_at = time
        elif text.startswith(("[API Error", "Request cancelled.")):
            yield from self.finish()
            self._in_turn = False
            if text.startswith("Request"):
                yield ev.Interrupted(time=time, agent=self.agent)
                yield ev.TurnEnded(time=time, agent=self.agent)
            else:
                yield ev.ModelFailed(time=time, agent=self.agent, error_type="api_error", message=text)
                yield ev.TurnEnded(time=time, agent=self.agent, error_type="api_error", message=text)

    def _response(self, key: str, message: Record, time: int) -> Iterator[ev.Event]:
        is_new = key not in self._tokens
        # Some versions put a response's calls in a message of their own if a notice came in between.
        says_nothing = not (message.tokens or message.content or message.thoughts)
        if is_new and says_nothing and message.tool_calls and self._answered and not self._prompted_since:
            self._tokens[key] = None
        elif is_new or (message.tokens and message.tokens != self._tokens[key]):
            self._tokens[key] = message.tokens
            if is_new:
                yield from self._model_runs(key, time)
            yield self._responded(key, message, time, is_new=is_new)
        calls = _by_slot(message.tool_calls or (), lambda it: it.id)
        for slot, call in calls.items():
            # A gateway may use an id again. A message with no tokens may only restate the old call.
            is_reused = message.tokens and (key, slot) not in self._asked and not self._calls.get(slot)
            if is_reused or slot not in self._calls:
                self._answered = False
                self._calls[slot] = call
                self._asked.add((key, slot))
                yield from tools.called(call, time, self.agent)
        for slot, call in calls.items():
            if call.status in tools.FINISHED and self._calls[slot]:
                self._calls[slot] = None
                yield from tools.returned(call, parse_time(call.timestamp), self.agent)

    def _model_runs(self, key: str, time: int) -> Iterator[ev.Event]:
        yield from self.finish()
        if not self._in_turn and not self.agent:
            yield ev.WakeupStarted(time=time, id=key)
        self._in_turn = self._answered = True
        self._restating = self._prompted_since = False

    def _responded(self, key: str, message: Record, time: int, *, is_new: bool) -> ev.ModelResponded:
        response = ev.ModelResponded(
            time=time,
            agent=self.agent,
            id=key,
            model=message.model or "",
            provider="gcp.gen_ai",  # the chat does not say whether it was the Gemini API or Vertex AI
            usage=message.tokens.usage() if message.tokens else None,
        )
        if is_new:
            thoughts = message.thoughts or ()
            response.text, response.reasoning_blocks = text_of(message.content), len(thoughts)
            response.reasoning = "\n".join(
                text for it in thoughts for text in (it.subject, it.description) if text
            )
        return response


def _by_slot(items: Iterable[T], id_of: Callable[[T], str]) -> dict[_Slot, T]:
    slots, places = dict[_Slot, T](), Counter[str]()
    for item in items:
        id = id_of(item)
        slots[id, places[id]] = item
        places[id] += 1
    return slots

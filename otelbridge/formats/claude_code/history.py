"""Which records of a transcript are new: neither repeated nor copied from another."""

from __future__ import annotations

from collections.abc import Callable

from otelbridge.formats.base import Context
from otelbridge.formats.claude_code.records import Message, Record
from otelbridge.formats.claude_code.responses import input_size


class Repeats:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen: set[int] = set()
        self._marked: set[str] = set()  # a fork may hold the same history again, unmarked
        self._verdict = ("", 0, False)

    def mark(self, copy: Record) -> None:
        if copy.uuid:
            self._marked.add(copy.uuid)
        if isinstance(message := copy.message, Message) and message.id:
            self._marked.add(f"{message.id} {input_size(message)}")

    def is_copy(self, record: Record, message: Message | None, size: int) -> bool:
        """Whether this is history that another transcript holds too. `size` is that of a response's input."""
        given = message and message.id
        if record.forked_from:
            self.mark(record)
            return True
        if self._marked and (record.uuid in self._marked or f"{given} {size}" in self._marked):
            return True
        if not given:
            return not self._context.owns(record.uuid) if record.uuid else False
        # A copy of a response may have a new uuid, but keeps the message's id. A gateway may reuse that.
        if given != self._verdict[0] or size != self._verdict[1]:
            has_id, has_size = self._context.owns(given), self._context.owns(f"{given} {size}")
            self._verdict = given, size, not (has_id or (has_size and size))
        return self._verdict[2]

    def is_repeat(self, record: Record, message: Message | None) -> bool:
        may_be_prompt = record.type != "assistant" and not (record.is_sidechain or record.tool_use_result)
        if may_be_prompt and record.timestamp and (said := _what_was_said(record, message)):
            # A copy of a prompt may have a new uuid or none, but keeps its time.
            key = hash((str(record.timestamp), said))
            if key in self._seen:
                return True
            self._seen.add(key)
        identity = (message and message.id) or record.uuid
        if not identity:
            return False
        output = message and message.usage and message.usage.output_tokens
        key = hash((record.uuid or repr(message), identity, output))
        if key in self._seen:
            return True
        self._seen.add(key)
        return False


class ForkOpening:
    """A fork marks the responses that it copied but not the prompts, so a prompt waits for its response."""

    def __init__(self, session_id: str, on_copy: Callable[[Record], None]) -> None:
        self._on_copy = on_copy
        self.is_over = False
        self._session_id = session_id
        self._held: list[Record] = []

    def pass_on(self, record: Record) -> list[Record]:
        """The records that are now known to be the fork's own."""
        if record.type != "assistant":
            if self._held or record.type == "api-request" or _is_input(record):
                self._held.append(record)
            return []
        if record.forked_from or record.request_session_id not in (None, self._session_id):
            for copy in *self.release(), record:
                self._on_copy(copy)
            return []
        self.is_over = True
        return [*self.release(), record]

    def release(self) -> list[Record]:
        held, self._held = self._held, []
        return held


def _what_was_said(record: Record, message: Message | None) -> str:
    if message and record.type == "user":
        return repr(message.content) if _is_input(record) else ""
    return repr(record.attachment.prompt) if record.attachment and record.attachment.prompt else ""


def _is_input(record: Record) -> bool:
    if record.type != "user" or not isinstance(record.message, Message):
        return False
    content = record.message.content
    return not isinstance(content, list) or all(block.type != "tool_result" for block in content)

"""Writes transcripts in Claude Code's layout."""

import uuid
from datetime import UTC, datetime, timedelta

from tests.support import write_lines

SESSION = "6c1d52be-93f4-4a07-8d1e-2b7a40c5e913"
START = datetime(2026, 3, 9, 10, tzinfo=UTC)


def usage(fresh=10, output=50, read=0, written=0):
    return {
        "input_tokens": fresh,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }


class Transcript:
    """Each record comes `after` seconds after the one before."""

    def __init__(
        self, session=SESSION, agent=None, clock=START, model="claude-sonnet-4-5", cwd="/home/dev/shop"
    ):
        self.session, self.agent, self.clock, self.model, self.cwd = session, agent, clock, model, cwd
        self.records = []

    def child(self, agent, **settings):
        return Transcript(self.session, agent, self.clock, **{"cwd": self.cwd, **settings})

    def next_id(self):
        return uuid.uuid5(uuid.NAMESPACE_OID, f"{self.session}/{self.agent}/{len(self.records)}")

    def add(self, type, after=1, **fields):
        self.clock += timedelta(seconds=after)
        record = {
            "parentUuid": self.records[-1].get("uuid") if self.records else None,
            "isSidechain": self.agent is not None,
            "cwd": self.cwd,
            "sessionId": self.session,
            "version": "2.1.114",
            "gitBranch": "main",
            **({"agentId": self.agent} if self.agent else {}),
            "type": type,
            "uuid": str(self.next_id()),
            "timestamp": self.clock.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            **fields,
        }
        self.records.append(record)
        return record

    def user(self, content, after=1, **fields):
        return self.add("user", after, message={"role": "user", "content": content}, **fields)

    def respond(self, *blocks, id=None, tokens=None, stop=None, after=1, **fields):
        message = {
            "id": id or f"msg_{self.next_id().hex[:20]}",
            "role": "assistant",
            "model": self.model,
            "content": list(blocks),
            "stop_reason": stop,
            "usage": tokens or usage(),
        }
        return self.add("assistant", after, message=message, **fields)

    def say(self, text="Done.", stop="end_turn", **settings):
        return self.respond({"type": "text", "text": text}, stop=stop, **settings)

    def call(self, call_id, name, arguments, **settings):
        block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        return self.respond(block, **{"stop": "tool_use", **settings})

    def result(self, call_id, output="ok", error=False, outcome=None, after=1):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": error}
        return self.user([block], after, **({"toolUseResult": outcome} if outcome else {}))

    def use(self, call_id, name, arguments, output="ok", **settings):
        self.call(call_id, name, arguments)
        self.result(call_id, output, **settings)

    def save(self, folder):
        name = f"{self.session}/subagents/agent-{self.agent}" if self.agent else self.session
        return write_lines(folder / f"{name}.jsonl", self.records)

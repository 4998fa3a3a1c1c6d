"""The ports that a server says it listens on."""

from __future__ import annotations

import re
from collections import deque

from otelbridge.effects.network import port_number
from otelbridge.effects.paths import base_name
from otelbridge.effects.shell import Reading
from otelbridge.events import ToolCalled, ToolReturned

_HEAD, _TAIL = 8192, 4096
_MOST_AWAITED = 8
_LOCAL = r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]|\*)"
_ANNOUNCEMENT = rf"""(?ix)
    \b(?:local:|listening|serving|running|started|starting|ready|available|accessible|bound)\b:?[^\n]{{0,80}}?
    (?: {_LOCAL}: | \b(?:on|at)\ (?:port:?\ |:) | \bport(?:\(s\))?[:=]?\ ? ) ([0-9]{{2,5}})\b(?![.:][0-9])
  | \blocal:\ ++https?://{_LOCAL}:([0-9]{{2,5}})\b"""
_DENIAL = r"(?i)\b(?:not?|in use|already|fail\w*|error|cannot|unable|proxy\w*|connect\w*|debugger|waiting)\b"


class Servers:
    """One session's servers that were left running. Their output comes with a later call."""

    def __init__(self) -> None:
        self._handles: deque[str] = deque(maxlen=_MOST_AWAITED)  # background ids, and the names of logs

    def ports(self, call: ToolCalled, result: ToolReturned, reading: Reading | None) -> list[str]:
        """Those that this call's output announces, beyond what its command line says."""
        if reading and reading.may_serve:
            if any(effect.action == "port" for effect in reading.effects):
                return []
            if not (ports := announced_ports(result.output)):
                logs = (base_name(e.target) for e in reading.effects if e.action == "written")
                self._handles += filter(None, (result.background_id, *logs))
            return ports
        text = call.arguments or call.command
        for handle in self._handles:
            is_named = handle in text and re.search(rf"(?<![\w.-]){re.escape(handle)}\b", text)
            if is_named and (ports := announced_ports(result.output)):
                self._handles.remove(handle)
                return ports
        return []


def announced_ports(output: str) -> list[str]:
    """As in `Local: http://localhost:5173/` or `Listening on port 3000`."""
    text = output if len(output) <= _HEAD + _TAIL else f"{output[:_HEAD]}\n{output[-_TAIL:]}"
    ports = []
    for line in re.sub(r"\x1b\[[0-9;]*+m", "", text).splitlines():
        found = re.search(_ANNOUNCEMENT, line[:300])
        if found and not re.search(_DENIAL, line[: found.end()]) and "in use" not in line:
            ports.append(port_number(found[1] or found[2]))
    return [f"{port}/tcp" for port in dict.fromkeys(ports) if port]

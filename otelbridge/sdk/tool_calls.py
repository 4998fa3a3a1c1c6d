"""One call of a tool, from call to result."""

from __future__ import annotations

import inspect
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Self, get_args

import msgspec
from opentelemetry.context import Context

from otelbridge import events as ev
from otelbridge.effects.paths import resolve
from otelbridge.formats.loose import as_int
from otelbridge.formats.usual_tools import usual_call
from otelbridge.sdk.diagnostics import guarded, warn
from otelbridge.sdk.effects import EffectCollector, as_events
from otelbridge.sdk.run import absolute_folder
from otelbridge.sdk.runtime import new_id, process
from otelbridge.sdk.scopes import Call
from otelbridge.sdk.step import Step, text_of
from otelbridge.spans.annotations import annotation_of
from otelbridge.spans.side_effects import FILE_ACTIONS, resolved
from otelbridge.spans.totals import Totals
from otelbridge.words import encodable

_ACTIONS = get_args(ev.Action)
_PROCESSES = (subprocess.CompletedProcess, subprocess.CalledProcessError)


class ToolCall(Call):
    kind = "tool"

    __slots__ = (
        "_call",
        "_follows_text",
        "_invocation",
        "_speaker",
        "announces_itself",
        "arguments",
        "collector",
        "command",
        "cwd",
        "exit_code",
        "id",
        "name",
        "output",
        "touch",
    )

    def __init__(
        self,
        name: str = "",
        arguments: object = None,
        id: str = "",
        command: object = "",
        touch: ev.Touch | None = None,
        cwd: object = "",
    ) -> None:
        Step.__init__(self)
        self.name = name
        self.arguments = arguments
        self.id = id
        self.command = command
        self.touch = touch
        self.cwd = cwd
        self.output: object = None
        self.exit_code: int | None = None
        self.collector: EffectCollector | None = None
        self.announces_itself = True  # an adapter may learn the arguments only after the start
        self._call: ev.ToolCalled | None = None
        self._invocation: tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]] | None = None

    def record_result(self, output: object = None, *, exit_code: int | None = None, error: str = "") -> None:
        """`output` may be a `CompletedProcess`. An `error` type, or an exit code but 0, fails the call."""
        if isinstance(output, _PROCESSES):
            exit_code = output.returncode if exit_code is None else exit_code
            output = "\n".join(filter(None, map(_as_text, (output.stdout, output.stderr))))
        self.output, self.exit_code = output, None if exit_code is None else as_int(exit_code)
        self.error_type = (error if isinstance(error, str) else "tool_error") if error else ""

    @guarded
    def record_effect(self, action: ev.Action, target: str | os.PathLike[str] | int) -> None:
        """A file `read`, `written` or `deleted`, a `port`, a `connection` or a `process`."""
        if self.is_open and self.is_wanted and (effect := effect_of(action, target, self.cwd)):
            if self.collector is None:
                with process.lock:
                    self.collector = self.collector or EffectCollector()
            self.collector.add(effect, "recorded")

    def again(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Self:
        name = self.name or getattr(function, "__name__", "")
        call = type(self)(name, self.arguments, "", self.command, self.touch, self.cwd)
        call._invocation = function, args, kwargs
        return call

    def returned(self, value: object) -> None:
        if self.output is None and isinstance(value, _PROCESSES):
            self.record_result(value, exit_code=self.exit_code, error=self.error_type)
        elif self.output is None:
            self.output = value

    def failed(self, error: BaseException) -> None:
        if isinstance(error, subprocess.CalledProcessError) and self.output is None:
            self.record_result(error)
        else:
            super().failed(error)

    def begin(self, context: Context) -> None:
        context = self.place(context)
        run = self.run
        if type(self.name) is not str:
            self.name = text_of(self.name)
        name, self._speaker = run.describe.names[self.name], self.scope.speaker
        self.collector = run.new_collector() if run.observes and run.is_wanted else None
        self.open_span(context, self.collector, tool=name, agent_name=self._speaker)
        if self.is_wanted and self.announces_itself:
            self.announce()

    def announce(self) -> ev.ToolCalled:
        """Fix the arguments, which the tool may go on to change, and log the call."""
        if self._call is None:
            self._call, self._follows_text = self.run.screened(self._called()), True in self.scope.spoke
            if self.run.log:
                self._call.ids = self.ids()
                self._call.id = self.run.log.unused_call_id(self._call.id)
                self.run.log.write(self._call)
        return self._call

    def call_id(self) -> str:
        return self.announce().id

    def _called(self) -> ev.ToolCalled:
        arguments = self.arguments
        if arguments is None and self._invocation:
            arguments = _named(*self._invocation)
        call_id, agent_id = self.id or new_id(), self.scope.agent_id
        if type(call_id) is not str or not call_id.isascii():
            call_id = encodable(str(call_id))
        text = "" if arguments is None else _as_text(arguments)
        if _is_usual(self.name):
            call = usual_call(call_id, self.name, text, time=self.started, agent=agent_id)
            if call.touch == "shell" and not call.command and not text.startswith("{"):
                call.command = text  # a tool that takes one string
        else:
            call = ev.ToolCalled(
                time=self.started, agent=agent_id, id=call_id, name=self.name, arguments=text
            )
        if words := self.command:
            call.command = shlex.join(map(str, words)) if isinstance(words, list | tuple) else text_of(words)
            call.touch = "shell"
        if self.touch is not None:
            if self.touch in get_args(ev.Touch):
                call.touch = self.touch
            else:
                warn(f"tool_call: touch must be one of {', '.join(get_args(ev.Touch))}")
        if call.command or call.effects:
            call.cwd = absolute_folder(text_of(self.cwd) or call.cwd)
        self.arguments = self._invocation = None
        return call

    def settle(self) -> None:
        collector, run = self.collector, self.run
        touches = collector.close() if collector else []
        call, result = self._call or self.announce(), None
        span = self.blank()
        span.project_folder = run.project_folder
        if touches and call.effects:
            seen = {(touch.effect.action, touch.effect.target) for touch in touches}
            stated = (resolved(effect, call.cwd) for effect in call.effects)
            call.effects = tuple(effect for effect in stated if (effect.action, effect.target) not in seen)
        if not self.unfinished:
            output = "" if self.output is None else self.output
            result = ev.ToolReturned(
                time=self.ended,
                agent=call.agent,
                id=call.id,
                output=output if type(output) is str else _as_text(output),
                error_type=self.error_type,
                exit_code=self.exit_code,
            )
            result = run.screened(result)
        if touches and (projects := run.runtime.settings.projects).has_exclusions:
            touches = [touch for touch in touches if not projects.excludes(touch.effect.target)]
        children = None
        if collector and collector.spawns:
            from otelbridge.sdk.children import children_of

            children = children_of(collector.spawns)
        run.describe.tool(span, call, result, touches, children.seen if children else None)
        if children:
            span.session_id = run.id
            span.effects_incomplete |= not children.seen.is_whole
            children.send_spans(span, self.span, run)
            touches = children.added_to(touches)  # for the event log
        if result and result.output and (call.command or result.exit_code):
            self.error_message = ""  # a command's output says more
        if self.error_message:
            run.describe.failure(span, self.error_type, self.error_message)
        known = {}
        if collector and collector.dropped:
            span.effects_dropped, span.effects_incomplete = collector.dropped, True
            known = annotation_of(span, "effects_dropped", "effects_incomplete")
        if run.log:
            annotations = self.annotations(call.agent, call.id, known | self.speaker_attribute(self._speaker))
            run.log.write(*as_events(touches, call.agent, call.id), *annotations, *filter(None, [result]))
        with process.lock:
            for holder in self.scope.holders:
                holder.totals.tool_calls += 1
        if result and run.describe.shows_conversation:
            self.scope.add_input(run.describe.as_input(span))
        if span.error is not None or call.touch == "edit" or span.vcs_changes:
            edits = int(call.touch == "edit")
            more = Totals(tool_errors=span.error is not None, edits=edits)
            more.lines_added, more.lines_removed = span.lines_added, span.lines_removed
            more.commits = len(span.vcs_targets("commit"))
            more.edits_with_text = edits * self._follows_text
            self.scope.count(more)
        self.output = None
        self.close_span(span)


def effect_of(action: ev.Action, target: object, cwd: object = "") -> ev.Effect | None:
    text = (
        target
        if type(target) is str
        else os.fsdecode(target)
        if isinstance(target, bytes)
        else text_of(target)
    )
    if action not in _ACTIONS or not text:
        warn(f"record_effect: expected one of {', '.join(_ACTIONS)}, and a target")
        return None
    if action in FILE_ACTIONS:
        text = resolve("" if text[0] == "/" else absolute_folder(text_of(cwd)), text)
    return ev.Effect(action, f"{text}/tcp" if action == "port" and text.isdecimal() else text)


@lru_cache(maxsize=1024)
def _is_usual(name: str) -> bool:
    """Whether the name says what the tool does. Otherwise its arguments need not be read."""
    call = usual_call("", name, {"url": "https://host", "skill": "skill"})
    return call != ev.ToolCalled(id="", name=name, arguments=call.arguments)


def _plain(value: object) -> object:
    """An object with no JSON form shows as its type: its repr may be slow, or hold a client's key."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    return value.model_dump() if hasattr(value, "model_dump") else f"<{type(value).__name__}>"


_encode = msgspec.json.Encoder(enc_hook=_plain, order="sorted").encode


def _as_text(value: object) -> str:
    if type(value) is not dict:
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, bytes):
            return value.decode(errors="replace")
    try:
        return _encode(value).decode()
    except Exception:  # the host's value: a circle, mixed keys, half a surrogate pair
        import json

        try:
            return json.dumps(value, default=_plain, skipkeys=True)
        except Exception:
            return f"<{type(value).__name__}>"


def _named(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    if not args:
        return kwargs
    try:
        names = _positional(function)
    except (TypeError, ValueError):  # it cannot be hashed, or has no signature
        names = ()
    arguments = dict(zip(names, args, strict=False), **kwargs)
    if names and names[0] in ("self", "cls"):
        arguments.pop(names[0], None)
    if len(args) > len(names):
        arguments["args"] = args[len(names) :]
    return arguments


@lru_cache(maxsize=1024)
def _positional(function: Callable[..., Any]) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(parameter.name for parameter in parameters if parameter.kind < parameter.VAR_POSITIONAL)

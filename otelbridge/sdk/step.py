"""What sessions, turns, sub-agents and calls share: a span, a place in the context, and an end."""

from __future__ import annotations

import time
from asyncio import CancelledError
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from types import TracebackType
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, cast

from opentelemetry import trace
from opentelemetry.context import Context, attach, get_current

from otelbridge.events import Scalar, SpanAnnotated, SuppliedIds
from otelbridge.sdk.context import COLLECTOR, STEP
from otelbridge.sdk.decorating import decorated
from otelbridge.sdk.diagnostics import report, warn
from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.sdk.run import Run
from otelbridge.sdk.runtime import process
from otelbridge.spans.annotations import annotation_of
from otelbridge.spans.names import name_of, plain_name
from otelbridge.spans.span import MIN_DURATION, Attributes, Kind, Span

F = TypeVar("F", bound=Callable[..., Any])

_NOTHING = Context()
(_SPAN,) = trace.set_span_in_context(trace.INVALID_SPAN, _NOTHING)  # its key, to copy a context only once


class Step:
    """Only `span` and the `record_` methods are public. The rest is for this package."""

    kind: Kind
    span_kind: ClassVar[trace.SpanKind] = trace.SpanKind.INTERNAL

    run: Run
    context: Context  # with this step as the current one

    __slots__ = (
        "_forks",
        "_name",
        "_opening",
        "_outer",
        "context",
        "ended",
        "error_message",
        "error_type",
        "implied",
        "is_open",
        "is_wanted",
        "parent",
        "run",
        "span",
        "started",
        "unfinished",
    )

    def __init__(self) -> None:
        self.span: trace.Span = trace.INVALID_SPAN
        self.parent: Step | None = None
        self.implied: Step | None = None  # opened around this one to give it a place, and ended with it
        self._outer: Context | None = None
        self.is_open = self.unfinished = False
        self.is_wanted = False  # whether anything would keep what is recorded
        self.started = self.ended = 0
        self.error_type = self.error_message = ""

    # What each kind of step provides

    def begin(self, context: Context) -> None:
        """Find a place under `context`, and call `open_span`."""
        raise NotImplementedError

    def settle(self) -> None:
        """Describe the step, and call `close_span`."""
        raise NotImplementedError

    def again(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Self:
        """A new step like this one, for one call of a decorated function."""
        raise NotImplementedError

    def call_id(self) -> str:
        """Of a tool call, once it is in the event log."""
        return ""

    def returned(self, value: object) -> None:
        """The decorated function returned this."""

    # As a context manager or decorator

    def __enter__(self) -> Self:
        try:
            if self.started:
                warn("a step was entered twice; call session(), turn() and the rest once for each `with`")
                return self
            outer = get_current()
            self.begin(current_context() if _ambient.get() else outer)
            self._outer = outer
            attach(self.context)
        except Exception as error:
            report(error)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            # A generator may be closed from another context, where a token cannot be used.
            if self._outer is not None and (get_current() is self.context or self._is_current()):
                attach(self._outer)
            if error is not None:
                self.failed(error)
            self.end()
        except Exception as fault:
            report(fault)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        return cast(F, decorated(self, function))

    def _is_current(self) -> bool:
        return self.holds(cast("Step | None", get_current().get(STEP)))

    def holds(self, step: Step | None) -> bool:
        while step is not None and step is not self:
            step = step.parent
        return step is self

    # For callbacks, which tell of a step from outside it

    def as_context(self) -> Context:
        """To begin a step under this one, even after its end."""
        return self.context or Context({_SPAN: self.span, STEP: self})

    def make_ambient(self) -> None:
        """Be the parent of steps that begin here, for as long as this one is open.

        A callback cannot attach a context if the callback that would detach it runs in another task.
        """
        _ambient.set(_Ambient(self, get_current().get(STEP), _open_ambient()))

    # The span

    def open_span(self, context: Context, collector: object, **known: Any) -> None:
        """`known` are the facts that a sampler may go by."""
        run = self.run
        name, attributes = _opening(self.kind, session_id=run.id, dialect=run.options.dialect, **known)
        self.started = self.started or time.time_ns()
        span = self.span = run.tracer.start_span(
            name, context, self.span_kind, attributes, None, self.started
        )
        self.context = Context({**context, _SPAN: span, STEP: self, COLLECTOR: collector})
        self.is_open, self._name, self._opening, self._forks = True, name, attributes, process.forks
        self.is_wanted = run.is_wanted or span.is_recording()
        if self._forks:
            process.hook_exit()
        if self.is_wanted and len(process.open) < MOST_OPEN:
            process.open[self] = None

    def failed(self, error: BaseException) -> None:
        if (failure := error_of(error))[0]:
            self.error_type, self.error_message = failure

    def end(self) -> None:
        if not self.is_open:
            return
        self.is_open, self.context = False, _NOTHING  # a cycle would leave each span to the collector
        if self._forks != process.forks:
            return
        now, earliest = self.ended or time.time_ns(), self.started + MIN_DURATION
        self.ended = now if now > earliest else earliest
        try:
            if self.is_wanted:
                process.open.pop(self, None)
                self.settle()
        except Exception:
            if self.span.is_recording():
                self.span.end(self.ended)
            raise
        finally:
            if implied := self.implied:
                implied.unfinished = self.unfinished
                implied.error_type, implied.error_message = self.error_type, self.error_message
                implied.end()
            elif self.is_wanted and (self.parent is None or self.parent._forks != self._forks):
                self._leave_process()

    def _leave_process(self) -> None:
        """This process's outermost step has ended, and the process may be next."""
        if self.parent:
            self.parent.report_totals()
        if process.may_skip_exit:
            process.send_now()

    def expect_child(self) -> object:
        """Prepare for work under this step in another process."""
        return None

    def forked(self) -> None:
        """This is the child's copy, which counts only the child's work."""

    def report_totals(self) -> None:
        """Of a step that is another process's: pass on what this process has counted under it."""

    def abandon(self) -> None:
        self.unfinished = True
        self.__exit__(None, None, None)

    def blank(self) -> Span:
        return Span(self.kind, "", None, self.started, self.ended)

    def close_span(self, described: Span) -> None:
        options = self.run.options
        described.session_id, described.dialect = self.run.id, options.dialect
        described.name = described.name or name_of(described, options.span_names)
        described.unfinished |= self.unfinished
        described.outlives_parent = self.parent is not None and 0 < self.parent.ended < self.ended
        finish_span(self.span, described, self._name, self._opening)

    def annotations(self, agent: str, key: str, known: dict[str, Scalar]) -> list[SpanAnnotated]:
        """For the event log: `known`, and the facts of a failure whose message it may not keep."""
        span: Any = Span(self.kind)
        if self.error_type and (self.error_message or self.kind != "tool"):
            self.run.describe.failure(span, self.error_type, self.error_message)
            known = known | annotation_of(span, "error_type", "fingerprint", "error")
        if not known:
            return []
        return [
            SpanAnnotated(
                time=self.ended,
                agent=agent,
                ids=self.ids(),
                kind=span.kind,
                id=key,
                attributes=known,
            )
        ]

    def ids(self) -> SuppliedIds | None:
        """For the event log, so that its replay gives the same tree."""
        if not self.span.is_recording():
            return None
        own = self.span.get_span_context()
        above = self.parent.span.get_span_context().span_id if self.parent else 0
        return SuppliedIds(f"{own.trace_id:032x}", f"{own.span_id:016x}", f"{above:016x}" if above else "")


@lru_cache(maxsize=256)  # a session makes the same few kinds of call
def _opening(kind: Kind, **facts: Any) -> tuple[str, Attributes]:
    span = Span(kind, **facts)
    return plain_name(span), span.attributes


class _Ambient(NamedTuple):
    step: Step
    around: object  # the step that was attached at the time
    previous: _Ambient | None


_ambient: ContextVar[_Ambient | None] = ContextVar("otelbridge ambient step", default=None)


def _open_ambient() -> _Ambient | None:
    ambient = _ambient.get()
    while ambient and not ambient.step.is_open:
        ambient = ambient.previous
    return ambient


def current_context() -> Context:
    """OpenTelemetry's, or that of the ambient step if no other has been entered since."""
    context, ambient = get_current(), _open_ambient()
    return ambient.step.context if ambient and context.get(STEP) is ambient.around else context


def error_of(error: BaseException | None) -> tuple[str, str]:
    """An exception's `error.type` and message, both empty if it is no failure."""
    if (
        error is None
        or isinstance(error, GeneratorExit)
        or (isinstance(error, SystemExit) and not error.code)
    ):
        return "", ""
    if isinstance(error, CancelledError | KeyboardInterrupt):
        return "interrupted", ""
    name = type(error).__qualname__
    try:
        return name, f"{name}: {error}"
    except Exception:  # the host's own __str__
        return name, name


def finish_span(span: trace.Span, described: Span, first_name: str, opening: Attributes) -> None:
    if described.name != first_name:
        span.update_name(described.name)
    span.set_attributes({key: it for key, it in described.attributes.items() if opening.get(key) != it})
    for event in described.events:
        span.add_event(event.name, event.attributes, event.time)
    if described.error is not None:
        span.set_status(trace.StatusCode.ERROR, described.error or None)
    span.end(described.end)


def text_of(value: object) -> str:
    """The host may give a number or a path where text is expected."""
    return value if type(value) is str else "" if value is None else str(value)

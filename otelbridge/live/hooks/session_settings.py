"""Settings belong to a session: one process follows many, each as its own hook asked."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from otelbridge.config import Settings
from otelbridge.export.identity import identity_of
from otelbridge.export.signals import SIGNALS, Signal
from otelbridge.live.hooks.entry import CHOICES, masked
from otelbridge.spans.options import Content

_ENDPOINTS = ("endpoint", "metrics_endpoint", "logs_endpoint")
_SHAPING = ("OTEL_RESOURCE_ATTRIBUTES", "OTEL_SERVICE_NAME", "OTEL_ATTRIBUTE_", "OTEL_SPAN_ATTRIBUTE_")


class OtherDestination(Exception):
    """The session's hook sends elsewhere than this process does."""


def goes_where(own: bytes, ours: Settings) -> bool:
    """Whether a hook that said this sends where we do, and with our credentials. Raises SettingError."""
    hook = _of_hook(own).for_hooks() if own else ours
    if hook is ours or ours.output:
        return hook is ours and not ours.output
    flags = {name: it and masked(name, it) for name in _ENDPOINTS if (it := getattr(ours, name))}
    ours = replace(
        ours,
        headers=[masked("--header", "\n".join(ours.headers))] if ours.headers else [],
        environ={name: masked(name, value) for name, value in ours.environ.items()},
        **flags,  # type: ignore[arg-type]
    )
    return all(_receiver(hook, it) == _receiver(ours, it) for it in _of_hook(own).chosen_signals[0])


def for_follower(own: bytes, follower: Settings) -> Settings:
    """For the process that a hook started, whose own flags and variables are just another session's.

    `own` is what the session's hook said, or empty if that is not known. Raises SettingError.
    """
    if not own:
        return _with_least_content(follower, Settings(follower.config, environ={}))
    if not goes_where(own, follower):
        raise OtherDestination
    return _of_hook(own)


def for_watch(own: bytes, watch: Settings) -> Settings:
    """A person started `watch`, so its choices hold. The hook's can only show less, or shape the trace.

    But a session whose hook names a destination of its own is sent to no other.
    """
    if not own:
        return watch
    hook = _of_hook(own)
    if not watch.output and not goes_where(own, watch) and not goes_where(own, _without_flags(own)):
        raise OtherDestination
    # The watch's own destinations and switches stay, and the hook's switches can only add to them.
    off = (hook.switched_off(signal).partition("=") for signal in SIGNALS)
    taken = {name: it for name, it in hook.environ.items() if name.startswith(_SHAPING)}
    environ = {**watch.environ, **taken, **{name: value for name, _, value in off if name}}
    settings = replace(watch, environ=environ, prices=watch.prices or hook.prices)
    settings.signals = ",".join(watch.chosen_signals[0])
    settings.content = watch.choice("content")[0]
    if not hook.may_be_new:  # it named a file
        settings.config = hook.config
    settings.backend = watch.choice("backend")[0]
    for choice in "trace_per", "span_names":
        value, source = hook.choice(choice)
        if source != "default":
            setattr(settings, choice, value)
    return settings if hook.choice("content")[1] == "default" else _with_least_content(settings, hook)


def _of_hook(own: bytes) -> Settings:
    given: dict[str, Any] = dict(pair.partition("=")[::2] for pair in os.fsdecode(own).split("\0"))
    choices: dict[str, Any] = {name: given.get(f"--{name.replace('_', '-')}") for name in CHOICES}
    return Settings(
        config=Path(given.get("--config") or given["default config"]),
        may_be_new="--config" not in given,
        endpoint=given.get("--endpoint"),
        protocol=given.get("--protocol"),
        headers=[given["--header"]] if "--header" in given else [],
        signals=given.get("--signals"),
        metrics_endpoint=given.get("--metrics-endpoint"),
        logs_endpoint=given.get("--logs-endpoint"),
        prices=Path(given["--prices"]) if "--prices" in given else None,
        environ={name: value for name, value in given.items() if name.startswith("OTEL")},
        **choices,
    )


def _without_flags(own: bytes) -> Settings:
    """What a hook would have had that said nothing."""
    plain = (
        it for it in own.split(b"\0") if it.startswith((b"default config=", b"OTELBRIDGE_SYSTEM_CONFIG="))
    )
    return _of_hook(b"\0".join(plain))


def _with_least_content(settings: Settings, other: Settings) -> Settings:
    levels = settings.choice("content")[0], other.choice("content")[0]
    return replace(settings, content=min(levels, key=get_args(Content).index))


def _receiver(settings: Settings, signal: Signal) -> tuple[object, ...]:
    destination = settings.destination_of(signal)
    credentials = destination.headers, destination.query, destination.client_key
    return identity_of(destination), credentials, settings.headers_command(signal)

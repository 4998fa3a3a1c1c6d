"""`otelbridge hook`: announce the transcript, and make sure that a follower is running.

The agent waits for this, so it imports next to nothing, not even pathlib.
"""

# ruff: noqa: PTH100, PTH103, PTH105, PTH111, PTH118, PTH120
import json
import os
import sys
import time
from zlib import crc32

from otelbridge.storage.locks import LockFile
from otelbridge.storage.paths import canonical, default_config_file, default_state_dir

FOLLOWER_LOCK, ANNOUNCEMENTS, SESSION_SETTINGS = "follower.lock", "notes", "session-settings"
CHOICES = ("content", "trace_per", "span_names", "backend")  # settings with a flag and a variable

# What a hook says of its own session. A follower can only send with the credentials that it was started
# with, so those that say where a session goes also choose its follower.
_ROUTE = (
    *("--config", "--endpoint", "--metrics-endpoint", "--logs-endpoint", "--protocol", "--header"),
    *(
        f"OTEL_EXPORTER_OTLP_{signal}{name}"
        for signal in ("", "TRACES_", "METRICS_", "LOGS_")
        for name in ("ENDPOINT", "PROTOCOL", "HEADERS", "CLIENT_CERTIFICATE", "CLIENT_KEY")
    ),
)
_SETTINGS = (
    *_ROUTE,
    *(f"--{name.replace('_', '-')}" for name in (*CHOICES, "signals", "prices")),
    *(f"OTELBRIDGE_{name.upper()}" for name in (*CHOICES, "signals", "system_config")),
    *("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
    *("OTEL_RESOURCE_ATTRIBUTES", "OTEL_SERVICE_NAME", "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"),
    *("OTEL_SDK_DISABLED", "OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER", "OTEL_LOGS_EXPORTER"),
)
_MAX_PAYLOAD_BYTES = 64 * 1024 * 1024
_REPLACE_ATTEMPTS = 20
_PRIME = 2**61 - 1


def hook(arguments: list[str]) -> None:
    try:
        if os.isatty(0):
            return
        payload = json.loads(sys.stdin.buffer.read(_MAX_PAYLOAD_BYTES))
        if isinstance(path := payload["transcript_path"], str) and path:
            state_dir, settings = state_dir_in(arguments), settings_in(arguments)
            ended = payload.get("hook_event_name") == "SessionEnd"
            announce(state_dir, path, settings, str(payload.get("reason") or "") if ended else None)
            if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
                return  # the announcement tells any `watch` so
            with LockFile(os.path.join(state_dir, follower_lock(arguments))) as lock:
                if not lock.take():
                    return
            # It must not keep the project's folder in use, so what is relative to that is made absolute.
            files = {
                name: it for name, it in _settings(arguments).items() if name in ("--config", "--prices")
            }
            places = [word for pair in {**files, "--state-dir": state_dir}.items() for word in pair]
            _detach([sys.executable, "-P", "-m", "otelbridge.cli.follower", *arguments, *places])
    except BaseException:
        return  # whatever went wrong, it must not reach the agent; `doctor` tries the same steps aloud


def state_dir_in(arguments: list[str]) -> str:
    return os.path.abspath(_flags(arguments).get("--state-dir") or default_state_dir())


def follower_lock(arguments: list[str]) -> str:
    settings = _settings(arguments)
    route = ascii([(name, settings[name]) for name in _ROUTE if name in settings])
    return FOLLOWER_LOCK if route == "[]" else f"follower-{_checksum(route)}.lock"


def settings_in(arguments: list[str]) -> bytes:
    """As NAME=VALUE, joined by NUL."""
    settings = _settings(arguments) | {"default config": default_config_file()}
    return os.fsencode("\0".join(f"{name}={value}" for name, value in settings.items()))


def masked(name: str, value: str) -> str:
    """A setting with a checksum in place of any credential, so that none reaches the disk."""
    if name.lower().endswith(("header", "headers")):
        return value.strip() and f"authorization={_checksum(value)}"
    if not name.lower().endswith("endpoint"):
        return value
    address, _, query = value.partition("?")
    scheme, separator, rest = address.rpartition("://")
    login, _, rest = rest.rpartition("@")
    return (
        f"{scheme}{separator}{login and f'{_checksum(login)}@'}{rest}{query and f'?key={_checksum(query)}'}"
    )


def file_name(path: str) -> str:
    """For what is stored about a transcript."""
    return f"{int.from_bytes(os.fsencode(path)) % _PRIME:x}"


def announce(state_dir: str, path: str, settings: bytes, end_reason: str | None = None) -> None:
    """A session has at most two announcements: its latest end, and its latest other event."""
    path, ended = canonical(os.path.expanduser(path)), end_reason is not None
    announcement = {
        "version": 1,
        "path": path,
        "time": time.time(),
        "ended": ended,
        "reason": (end_reason or "")[:200],
        "traceparent": os.environ.get("TRACEPARENT", "").strip().lower()[:200],
        "settings": settings.hex(),
    }
    os.makedirs(state_dir, 0o700, exist_ok=True)
    # The second goes once a follower has read it. The first stays, for whoever else comes upon the session.
    _write(os.path.join(state_dir, SESSION_SETTINGS), file_name(path), announcement)
    _write(os.path.join(state_dir, ANNOUNCEMENTS), f"{file_name(path)}-{ended:d}", announcement)


def _flags(arguments: list[str]) -> dict[str, str]:
    """Each of the hook's flags takes a value."""
    words = [part for word in arguments for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    pairs = list(zip(words[::2], words[1::2], strict=True))
    return dict(pairs) | {"--header": "\n".join(value for name, value in pairs if name == "--header")}


def _settings(arguments: list[str]) -> dict[str, str]:
    given = {**os.environ, "--config": os.environ.get("OTELBRIDGE_CONFIG", ""), **_flags(arguments)}
    given |= {name: os.path.abspath(given[name]) for name in ("--config", "--prices") if given.get(name)}
    return {name: masked(name, given[name]) for name in _SETTINGS if given.get(name)}


def _checksum(text: str) -> str:
    return f"{crc32(os.fsencode(text)):08x}"


def _write(folder: str, name: str, value: object) -> None:
    os.makedirs(folder, 0o700, exist_ok=True)
    draft = os.path.join(folder, f"{os.getpid()}.part")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(json.dumps(value))
    for _ in range(_REPLACE_ATTEMPTS):
        try:
            os.replace(draft, os.path.join(folder, f"{name}.json"))
            return
        except PermissionError:  # Windows, while a follower reads the old one
            time.sleep(0.005)


def _detach(command: list[str]) -> None:
    """The follower gets a session of its own and none of the agent's pipes, so nothing waits for it."""
    if sys.platform == "win32":
        import subprocess

        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        quiet = subprocess.DEVNULL
        subprocess.Popen(
            command,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            creationflags=flags,
            cwd=os.path.dirname(command[0]),
        )
        return
    silence = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]
    try:
        os.posix_spawn(command[0], command, os.environ, file_actions=silence, setsid=True)
    except NotImplementedError:  # a Python that was built for an old C library
        os.posix_spawn(command[0], command, os.environ, file_actions=silence, setpgroup=0)

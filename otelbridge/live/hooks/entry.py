"""`otelbridge hook`: leave a note that names the transcript, and make sure that a follower is running.

The agent waits for this, so it imports next to nothing, not even json or pathlib.
"""

# ruff: noqa: PTH100, PTH103, PTH105, PTH111, PTH118
import os
import sys
import time

from otelbridge.storage.locks import LockFile
from otelbridge.storage.paths import default_config_file, default_state_dir

FOLLOWER_LOCK, NOTES = "follower.lock", "notes"

_FIELDS = ("transcript_path", "hook_event_name", "reason")
# What a hook says of its own session. Headers are not among it, so that they never reach the disk.
_FILE_FLAGS = ("--config", "--prices")
_FLAGS = (
    *("--content", "--trace-per", "--signals"),
    *("--endpoint", "--metrics-endpoint", "--logs-endpoint", "--protocol"),
)
_VARIABLES = (
    *("OTELBRIDGE_CONTENT", "OTELBRIDGE_TRACE_PER", "OTELBRIDGE_SIGNALS", "OTELBRIDGE_SYSTEM_CONFIG"),
    *("OTEL_RESOURCE_ATTRIBUTES", "OTEL_SERVICE_NAME", "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"),
    *("OTEL_SDK_DISABLED", "OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER", "OTEL_LOGS_EXPORTER"),
    *(
        f"OTEL_EXPORTER_OTLP_{signal}{name}"
        for signal in ("", "TRACES_", "METRICS_", "LOGS_")
        for name in ("ENDPOINT", "PROTOCOL")
    ),
)
_MAX_PAYLOAD_BYTES = 64 * 1024 * 1024
_PRIME = 2**61 - 1


def hook(arguments: list[str]) -> None:
    try:
        if os.isatty(0):
            return
        path, event, reason = _fields(_payload())
        if path != b'""':
            state_dir = state_dir_in(arguments)
            _leave_note(state_dir, path, event, reason, _settings(arguments))
            if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
                return  # the note tells any `watch` so
            with LockFile(os.path.join(state_dir, FOLLOWER_LOCK)) as lock:
                if not lock.take():
                    return
            _detach([sys.executable, "-P", "-m", "otelbridge.cli.follower", *arguments])
    except BaseException:
        return  # whatever went wrong, it must not reach the agent; `doctor` tries the same steps aloud


def state_dir_in(arguments: list[str]) -> str:
    return os.path.abspath(_flags(arguments).get("--state-dir") or default_state_dir())


def _flags(arguments: list[str]) -> dict[str, str]:
    """Each of the hook's flags takes a value."""
    words = [part for word in arguments for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    return dict(zip(words[::2], words[1::2], strict=True))


def _settings(arguments: list[str]) -> bytes:
    """As NAME=VALUE, joined by NUL."""
    flags = {"--config": os.environ.get("OTELBRIDGE_CONFIG", ""), **_flags(arguments)}
    settings = {name: os.path.abspath(flags[name]) for name in _FILE_FLAGS if flags.get(name)}
    settings |= {name: flags[name] for name in _FLAGS if name in flags}
    settings |= {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    settings["default config"] = default_config_file()
    return os.fsencode("\0".join(f"{name}={value}" for name, value in settings.items()))


def _payload() -> bytes:
    payload = bytearray()
    while len(payload) < _MAX_PAYLOAD_BYTES and (chunk := os.read(0, 1 << 16)):
        payload += chunk
    return bytes(payload)


def _fields(payload: bytes) -> list[bytes]:
    """`_FIELDS` as JSON strings. The rest, which has prompts and results in it, never reaches the disk."""
    found = [_plain_field(payload, name) for name in _FIELDS]
    if all(found) and (found[0].startswith(b'"/') or found[0][2:3] == b":"):
        return found
    import json

    values = json.loads(payload)
    path, *others = (value if isinstance(value := values.get(name), str) else "" for name in _FIELDS)
    path = path and os.path.abspath(os.path.expanduser(path))
    return [json.dumps(text).encode() for text in (path, *others)]


def _plain_field(payload: bytes, name: str) -> bytes:
    """Empty where only a real parser can tell. A quote inside a string is escaped, so a match is a key."""
    _, key, rest = payload.partition(f'"{name}"'.encode())
    if not key:
        return b'""'
    between, _, rest = rest.partition(b'"')
    value, quote, rest = rest.partition(b'"')
    is_plain = quote and between.strip() == b":" and not value.endswith(b"\\") and key not in rest
    is_top_level = payload.count(b"{", 0, payload.index(key)) == 1 or name != _FIELDS[0]
    return b'"' + value + b'"' if is_plain and is_top_level and len(value) < 8192 else b""


def _leave_note(state_dir: str, path: bytes, event: bytes, reason: bytes, settings: bytes = b"") -> None:
    """A session has at most two: its latest end, and its latest other event."""
    folder, ended = os.path.join(state_dir, NOTES), event == b'"SessionEnd"'
    os.makedirs(state_dir, 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    traceparent = os.environ.get("TRACEPARENT", "").strip().lower()[:200]
    form = b'{"version":1,"path":%b,"time":%a,"ended":%b,"reason":%b,"traceparent":"%b","settings":"%b"}'
    note = form % (
        path,
        time.time(),
        b"true" if ended else b"false",
        reason if ended else b'""',
        b"" if traceparent.strip("0123456789abcdef-") else traceparent.encode(),
        settings.hex().encode(),  # which needs no escapes
    )
    draft = os.path.join(folder, f"{os.getpid()}.part")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        os.write(descriptor, note)
    finally:
        os.close(descriptor)
    os.replace(draft, os.path.join(folder, f"{int.from_bytes(path) % _PRIME:x}-{ended:d}.json"))


def _detach(command: list[str]) -> None:
    """The follower gets a session of its own and none of the agent's pipes, so nothing waits for it."""
    if sys.platform == "win32":
        import subprocess

        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        quiet = subprocess.DEVNULL
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, creationflags=flags)
        return
    silence = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]
    try:
        os.posix_spawn(command[0], command, os.environ, file_actions=silence, setsid=True)
    except NotImplementedError:  # a Python that was built for an old C library
        os.posix_spawn(command[0], command, os.environ, file_actions=silence, setpgroup=0)

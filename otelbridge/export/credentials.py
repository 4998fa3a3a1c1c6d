"""Headers that come from a command, for credentials that expire."""

from __future__ import annotations

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence

from otelbridge.errors import SettingError
from otelbridge.export.base import DeliveryError, Exporter, Fault, Receipt
from otelbridge.export.batch import Batch

_COMMAND_SECONDS = 30
_MAX_OUTPUT_BYTES = 65_536


class RefreshingExporter(Exporter):
    """Runs `command` before the first batch, every `lifetime` seconds, and when credentials are refused.

    `connect` is given the command's headers as NAME=VALUE.
    """

    def __init__(
        self, name: str, command: Sequence[str], lifetime: float, connect: Callable[[list[str]], Exporter]
    ) -> None:
        self._name = name
        self._command = command
        self._lifetime = lifetime
        self._connect = connect
        self._exporter: Exporter | None = None
        self._expires = 0.0

    def __str__(self) -> str:
        return self._name

    def send(self, batch: Batch) -> Receipt:
        if self._exporter and time.time() < self._expires:
            try:
                return self._exporter.send(batch)
            except DeliveryError as error:
                if error.fault is not Fault.CREDENTIALS or error.receipt.accepted or error.receipt.rejected:
                    raise
        self.close()
        try:
            self._exporter = self._connect(_run(self._command))
        except SettingError as error:
            problem = str(error).removeprefix("--header: ")
            raise DeliveryError(f"headers_command: {problem}", Fault.CREDENTIALS) from None
        self._expires = time.time() + self._lifetime
        return self._exporter.send(batch)

    def close(self) -> None:
        if self._exporter:
            self._exporter.close()
            self._exporter = None


def _run(command: Sequence[str]) -> list[str]:
    """Its output is never quoted: even an error message may hold the credential."""
    try:
        # A pipe would keep us waiting for any agent process that the command leaves running.
        with tempfile.TemporaryFile() as output:
            quiet = subprocess.DEVNULL
            program = shutil.which(command[0]) or command[0]  # on Windows, this adds a `.cmd`
            code = subprocess.call(
                [program, *command[1:]], stdin=quiet, stdout=output, stderr=quiet, timeout=_COMMAND_SECONDS
            )
            output.seek(0)
            text = output.read(_MAX_OUTPUT_BYTES).decode("utf-8-sig").strip()
        if code:
            raise SettingError(f"{command[0]} exited with {code}; run it yourself to see why")
        if text.startswith("{"):
            return [f"{name}={value}" for name, value in json.loads(text).items()]
    except subprocess.TimeoutExpired:
        raise SettingError(f"{command[0]} gave no answer in {_COMMAND_SECONDS} s") from None
    except OSError as error:
        raise SettingError(f"cannot run {command[0]}: {error.strerror}") from None
    except ValueError:
        raise SettingError("its output is neither a JSON object nor NAME=VALUE lines") from None
    if not text:
        raise SettingError(f"{command[0]} printed no headers")
    return [line for line in text.splitlines() if line.strip()]

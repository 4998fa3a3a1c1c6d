"""Writing batches to a file, a pipe or standard output."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from otelbridge.delivery.base import DeliveryError, Exporter, Fault, Receipt
from otelbridge.delivery.batch import Batch
from otelbridge.errors import SettingError


def open_file(path: str) -> Exporter:
    """`.pb` gives one serialized request; `.json`, `.jsonl`, `-` and other pipes give OTLP/JSON lines."""
    if path == "-":
        return _StreamExporter("standard output", sys.stdout.buffer, owned=False)
    file = Path(path)
    with _writing(path):
        if path.startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")) or (
            file.exists() and not file.is_file()
        ):
            return _StreamExporter(path, file.open("ab"))
        if file.suffix.lower() not in (".json", ".jsonl", ".pb"):
            raise SettingError(f"--output {path}: the name must end in .json, .jsonl or .pb, or be -")
        return _FileExporter(path)


class _StreamExporter(Exporter):
    def __init__(self, name: str, stream: BinaryIO, owned: bool = True) -> None:
        self._name = name
        self._stream = stream
        self._owned = owned

    def __str__(self) -> str:
        return self._name

    def send(self, batch: Batch) -> Receipt:
        # Serialized messages, joined, parse as one message with the spans of them all.
        data = batch.payload
        if not self._name.lower().endswith(".pb"):
            from otelbridge.delivery.otlp_json import to_json

            data = to_json(data) + b"\n"
        with _writing(self._name):
            while data:  # under PYTHONUNBUFFERED, standard output may take only a part
                data = data[self._stream.write(data) :]
            self._stream.flush()
        return Receipt(batch.spans)

    def close(self) -> None:
        if self._owned:
            with _writing(self._name):
                self._stream.close()

    def abandon(self) -> None:
        if self._owned:
            with contextlib.suppress(OSError):  # the fault that ended the run is the one to report
                self._stream.close()


class _FileExporter(_StreamExporter):
    """Writes a private draft, which takes the file's place only when the run has gone well."""

    def __init__(self, name: str) -> None:
        self._target = Path(os.path.realpath(name))  # a link stays a link
        descriptor, draft = tempfile.mkstemp(prefix=".otelbridge-", suffix=".part", dir=self._target.parent)
        self._draft = Path(draft)
        super().__init__(name, os.fdopen(descriptor, "wb"))

    def close(self) -> None:
        if self._stream.closed:
            return
        try:
            super().close()
            with _writing(self._name):
                self._draft.replace(self._target)
        finally:
            self.abandon()

    def abandon(self) -> None:
        super().abandon()
        self._draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has seen enough, as `head` does: the command ends quietly
    except OSError as error:
        raise DeliveryError(f"cannot write {name}: {error.strerror}", Fault.ENDPOINT) from None

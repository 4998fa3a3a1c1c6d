"""Writing batches to a file, a pipe or standard output."""

from otelbridge.delivery.base import Exporter, Receipt
from otelbridge.delivery.batch import Batch
from otelbridge.errors import SettingError
from otelbridge.output import Output, is_stream


def open_file(path: str) -> Exporter:
    """`.pb` gives one serialized request; `.json`, `.jsonl`, `-` and other pipes give OTLP/JSON lines."""
    if not is_stream(path) and not path.lower().endswith((".json", ".jsonl", ".pb")):
        raise SettingError(f"--output {path}: the name must end in .json, .jsonl or .pb, or be -")
    return _FileExporter(Output(path))


class _FileExporter(Exporter):
    def __init__(self, output: Output) -> None:
        self._output = output

    def __str__(self) -> str:
        return self._output.name

    def send(self, batch: Batch) -> Receipt:
        if self._output.name.lower().endswith(".pb"):
            # Serialized messages, joined, parse as one message with the spans of them all.
            self._output.write(batch.payload)
        else:
            from otelbridge.delivery.otlp_json import to_json

            self._output.write(to_json(batch.payload) + b"\n")
        return Receipt(batch.spans)

    def close(self) -> None:
        self._output.close()

    def abandon(self) -> None:
        self._output.abandon()

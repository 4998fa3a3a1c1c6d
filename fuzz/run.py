"""Coverage-guided fuzzing, with atheris (`pip install atheris`). Other arguments go to libFuzzer.

python fuzz/run.py transcript -max_total_time=300
python fuzz/run.py command|redaction|output -max_total_time=300
"""

import ast
import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePath

import atheris

with atheris.instrument_imports(include=["otelbridge"]):
    from otelbridge.effects.failures import diagnose, looks_failed
    from otelbridge.effects.risks import Allowed, RiskJudge
    from otelbridge.export.encoding import encode_span
    from otelbridge.formats import all_formats
    from otelbridge.formats.base import Context, Refused
    from otelbridge.formats.reader import Reader
    from otelbridge.inputs.opening import read_chunks
    from otelbridge.inputs.transcripts import recognise_bytes
    from otelbridge.redaction import Redactor
    from otelbridge.spans.assembler import Assembler
    from otelbridge.spans.commands import read_safely
    from otelbridge.spans.options import Options
    from otelbridge.spans.text import ContentFilter, WithoutPaths

    list(all_formats())

TESTS = Path(__file__).resolve().parent.parent / "tests"
OPTIONS = Options("full")
GATES = ContentFilter("commands", WithoutPaths()), ContentFilter("commands", Redactor())
TOKEN = "ghp" + "_" + "Zx81Kq0PmT4vLr7YbN2cWd5HsJ9aEf3GuI6o"


def transcript(data: bytes) -> None:
    found = recognise_bytes(iter([data]), PurePath("input"))
    if found is None:
        return
    format, header = found
    reader = Reader(format, Context(header), lambda line, cause: None)
    assembler = Assembler(header.id, format.name, OPTIONS)
    with contextlib.suppress(Refused):
        spans = assembler.feed(reader.feed(data) + reader.finish()) + assembler.finish()
        ids = {span.span_id for span in spans}
        assert len(ids) == len(spans)
        for span in spans:
            assert 0 < span.start < span.end and (span.parent_id in ids or span.kind == "session")
            encode_span(span)


def command(data: bytes) -> None:
    for exit_code in (0, 1):
        for gate in GATES:
            reading, _ = read_safely(data.decode(errors="replace"), "/home/dev/shop", exit_code, gate)
        judge = RiskJudge(Allowed(["~/.cache"], ["*.test"]))
        judge.begin("/home/dev/shop")
        judge.judge(reading.attempts)


def redaction(data: bytes) -> None:
    before, _, after = data.decode(errors="replace").partition("@")
    assert TOKEN not in Redactor().redact(f"{before} {TOKEN} {after}")


def output(data: bytes) -> None:
    for read in looks_failed, diagnose:
        read(data.decode(errors="replace"))


def seeds(target: str) -> Iterator[bytes]:
    if target == "transcript":
        files = (path for path in (TESTS / "fixtures").rglob("*.json*") if path.name != "expected.json")
        yield from (b"".join(read_chunks(path)) for path in files)
        return

    for file in (TESTS / "effects").glob("*.txt"):
        yield from (line.rpartition(b" =>")[0] for line in file.read_bytes().splitlines())
    for file in [*(TESTS / "effects").glob("*.py"), TESTS / "test_redaction.py"]:
        constants = (
            node.value for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Constant)
        )
        yield from (text.encode(errors="replace") for text in constants if isinstance(text, str))


if __name__ == "__main__":
    targets = {target.__name__: target for target in (transcript, command, redaction, output)}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(sys.argv[1])):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, "-timeout=10", *sys.argv[2:]], targets[sys.argv[1]])
        atheris.Fuzz()

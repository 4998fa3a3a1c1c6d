"""The programs that benchmarks/replay.py times beside otelbridge: `passes.py NAME PROJECTS OUT`.

Each imports only what it needs, since start-up is timed too. A peer's runs in the peer's own environment.
"""

import sys
from pathlib import Path

name, projects, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])


def files() -> list[Path]:
    return sorted(projects.rglob("*.jsonl"))


def json_loads() -> None:
    import json

    for file in files():
        with file.open("rb") as lines:
            for line in lines:
                json.loads(line)


def typed_floor() -> None:
    """The least that gives exact totals: no spans, effects or prices."""
    import msgspec

    class Usage(msgspec.Struct):
        input_tokens: int = 0
        cache_read_input_tokens: int = 0
        cache_creation_input_tokens: int = 0
        output_tokens: int = 0

    class Block(msgspec.Struct):
        type: str
        id: str = ""

    class Message(msgspec.Struct):
        content: str | list[Block]
        id: str = ""
        model: str = ""
        usage: Usage | None = None

    class Record(msgspec.Struct):
        message: Message | None = None

    decode, usages, calls = msgspec.json.Decoder(Record).decode, {}, set()
    for file in files():
        with file.open("rb", buffering=1 << 18) as lines:
            for line in lines:
                try:
                    message = decode(line).message
                except msgspec.DecodeError:  # real transcripts have torn lines
                    continue
                if message and message.usage and message.model != "<synthetic>":
                    usages[message.id] = message.usage
                    calls.update(block.id for block in message.content if block.type == "tool_use")
    totals = {
        "input": sum(sum(msgspec.structs.astuple(usage)[:3]) for usage in usages.values()),
        "output": sum(usage.output_tokens for usage in usages.values()),
        "model_calls": len(usages),
        "tool_calls": len(calls),
    }
    print(msgspec.json.encode(totals).decode())


def atif() -> None:
    from atif_make.convert import convert, find
    from harbor_atif2otel import convert_trajectory

    with (out / "resource-spans").open("wb") as output:
        for file, kind in find(projects):
            output.write(convert_trajectory(convert(file, kind)[0].to_dict()).SerializeToString())


def perfetto() -> None:
    from agent2perfetto.cli import main

    for number, file in enumerate(files()):
        main([str(file), "-o", str(out / f"{number}.json")])


def meshai() -> None:
    from meshai_cc.transcript import extract_usage

    print(sum(len(list(extract_usage(file))) for file in projects.glob("*/*-*-*-*-*.jsonl")))


globals()[name]()

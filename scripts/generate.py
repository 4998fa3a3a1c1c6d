"""Write the protobuf code and docs/catalog.md from their sources. With --check, fail if either is stale."""

from __future__ import annotations

import argparse
import ast
import inspect
import re
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

from otelbridge.formats import all_formats

ROOT = Path(__file__).resolve().parent.parent
MEND = "python scripts/generate.py"
ENVELOPE = "SessionEvent"
FIRST_LIVE_NUMBER = 100
# protoc makes its code refuse any protobuf older than itself, though the rest of that code is a serialized
# schema and two calls that all have. CI runs the tests on the oldest that we support.
VERSION_CHECK = re.compile(
    r"^(# Protobuf Python Version: .*|from .* import runtime_version .*|_runtime_version\.\w+\([^)]*\))\n",
    re.MULTILINE,
)
# What a format supplies, and the event or field whose use in its code shows that.
SUPPLIES = {
    "Turns": "TurnStarted",
    "Wakeups": "WakeupStarted",
    "Tokens": "Usage",
    "Tool calls": "ToolCalled|usual_call",
    "Exit codes": "exit_code",
    "Sub-agents": "AgentSpawned|AgentStarted",
    "Forks": "forked_from|owns",
    "Approval waits": "ApprovalRequested",
    "Background commands": "BackgroundEnded",
    "Processes": "ProcessEnded",
    "Failed requests": "ModelFailed",
    "Compactions": "ContextCompacted",
    "Interrupts": "Interrupted",
    "Session end": "SessionEnded",
}


class Faulty(Exception):
    """The sources are wrong, so nothing can be generated from them."""


def compile_protos(root: Path) -> tuple[dict[Path, str], FileDescriptorProto]:
    """The generated modules by path, and the events' schema with its comments."""
    protos = sorted(str(path) for path in (root / "proto").rglob("*.proto"))
    with tempfile.TemporaryDirectory() as folder:
        described = Path(folder, "schema")
        outputs = [f"--python_out={folder}", f"--pyi_out={folder}", f"--descriptor_set_out={described}"]
        if protoc.main(["protoc", f"-I{root / 'proto'}", "--include_source_info", *outputs, *protos]):
            raise Faulty("protoc refused the schema")
        modules = {
            root / path.relative_to(folder): VERSION_CHECK.sub("", path.read_text())
            for path in Path(folder).rglob("*.py*")
        }
        files = FileDescriptorSet.FromString(described.read_bytes()).file
    return modules, next(file for file in files if file.name.endswith("events.proto"))


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    cells = [list(header), ["---" for _ in header], *map(list, rows)]
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)


def event_sections(schema: FileDescriptorProto) -> Iterator[str]:
    comments = {
        tuple(place.path): " ".join(place.leading_comments.split())
        for place in schema.source_code_info.location
    }
    envelope = next(message for message in schema.message_type if message.name == ENVELOPE)
    bodies = [field for field in envelope.field if field.HasField("oneof_index")]
    numbers = {type_of(field): field.number for field in bodies}
    if repeated := [name for name, count in Counter(map(type_of, bodies)).items() if count > 1]:
        raise Faulty(f"the event {repeated[0]} is declared twice")
    for index, message in enumerate(schema.message_type):
        # Paths into the schema: 4 is its messages, and 2 a message's fields.
        fields = [
            (field, comments.get((4, index, 2, at)))
            for at, field in enumerate(message.field)
            if field not in bodies
        ]
        undocumented = [f"{message.name}.{field.name}" for field, comment in fields if not comment]
        if not comments.get((4, index)) or undocumented:
            raise Faulty(f"{(undocumented or [message.name])[0]} is undocumented")
        number = numbers.get(message.name)
        durability = "" if number is None else " (durable)" if number < FIRST_LIVE_NUMBER else " (live)"
        yield f"### {message.name}{durability}\n\n{comments[4, index]}\n"
        if fields:
            rows = ((f"`{field.name}`", type_of(field), comment or "") for field, comment in fields)
            yield table(("Field", "Type", "Meaning"), rows)


def type_of(field: FieldDescriptorProto) -> str:
    name = field.type_name.rpartition(".")[2] or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
    return "map" if name.endswith("Entry") else f"{name}[]" if field.label == field.LABEL_REPEATED else name


def names_used(package: Path) -> set[str]:
    files = package.parent.glob("*.py") if package.parent.name != "formats" else [package]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    return {name for node in nodes for field in ("id", "attr", "arg") if (name := getattr(node, field, None))}


def format_tables(about: dict[str, dict[str, Any]]) -> Iterator[str]:
    formats = [format for format in all_formats() if format.parser.__module__.startswith("otelbridge.")]
    if missing := [format.name for format in formats if format.name not in about]:
        raise Faulty(f"scripts/catalog.toml does not describe the {missing[0]} format")
    used = {format.name: names_used(Path(inspect.getfile(format.parser))) for format in formats}

    def supplies(name: str, label: str) -> bool:
        shown = name == "otelbridge" or bool(used[name] & set(SUPPLIES[label].split("|")))
        return shown and label not in about[name].get("lacks", ())

    yield table(
        ["", *used], ([label, *("yes" * supplies(name, label) for name in used)] for label in SUPPLIES)
    )
    rows = (
        (f"[{name}](formats/{about[name].get('page', name)}.md)", about[name]["checked"]) for name in used
    )
    yield table(("Format", "Checked against"), rows)


def unlisted_names(root: Path, listed: set[str]) -> Iterator[str]:
    """Attribute names that the code spells out and the catalog lacks."""
    spelt = re.compile(r'"((?:otelbridge|gen_ai|vcs)(?:\.[a-z_0-9]+)+)"\s*(?:\]\s*=(?!=)|:)')
    for file in sorted((root / "otelbridge").rglob("*.py")):
        yield from (f"{name} ({file.name})" for name in spelt.findall(file.read_text()) if name not in listed)


def catalog(root: Path, schema: FileDescriptorProto) -> str:
    facts = tomllib.loads((root / "scripts" / "catalog.toml").read_text())
    names = Counter(name for group in facts["attributes"].values() for name in group)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise Faulty(f"scripts/catalog.toml lists {repeated[0]} twice")
    if unlisted := list(unlisted_names(root, set(names))):
        raise Faulty(f"scripts/catalog.toml lacks {', '.join(dict.fromkeys(unlisted))}")
    parts = [
        f"<!-- Generated by `{MEND}` from proto/, scripts/catalog.toml and the formats' code. -->\n",
        "# Catalog\n",
        "[Formats](#formats) · [Attributes](#attributes) · [Span events](#span-events) · "
        "[Session events](#session-events)\n",
        "## Formats\n\nWhat each format can supply. Side effects follow from tool calls and processes.\n",
        *format_tables(facts["formats"]),
        "## Attributes\n",
    ]
    for title, group in facts["attributes"].items():
        rows = ((f"`{name}`", *entry) for name, entry in group.items())
        parts += f"### {title}\n", table(("Attribute", "Type", "Meaning"), rows)
    parts += (
        "## Span events\n",
        table(("Name", "Meaning"), ((f"`{k}`", v) for k, v in facts["span_events"].items())),
    )
    parts += (
        "## Session events\n\nThe schema in `proto/`. Durable events are stored and make spans. Live ones "
        "may be dropped, repeated or reordered, and never change a span.\n",
        *event_sections(schema),
    )
    return "\n".join(parts)


def main(arguments: list[str], root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing; fail if anything is stale")
    check = parser.parse_args(arguments).check
    try:
        files, schema = compile_protos(root)
        files[root / "docs" / "catalog.md"] = catalog(root, schema)
    except Faulty as fault:
        print(fault, file=sys.stderr)
        return 1
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    for path in stale:
        if check:
            print(f"{path.relative_to(root)} is stale; run `{MEND}`", file=sys.stderr)
        else:
            path.write_text(files[path])
    return int(check and bool(stale))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

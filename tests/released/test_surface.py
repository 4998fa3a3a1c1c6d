"""The public surface of release 0.1.0, as it listed it. Names may be added, and none may go or change."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest
from google.protobuf import descriptor_pool

import otelbridge
import otelbridge.v1.ingest_pb2
from otelbridge.cli import otelbridge as command_line
from tests.support import SAMPLE

SURFACE = json.loads((Path(__file__).parent / "0.1.0" / "surface.json").read_text())


@pytest.mark.parametrize("name", SURFACE["flags"])
def test_commands_and_flags(name):
    command = command_line.get_command(None, name)
    assert set(SURFACE["flags"][name]) <= {flag for parameter in command.params for flag in parameter.opts}


def test_python_names_and_their_arguments():
    for name, released in SURFACE["python"].items():
        value = resolve_name(name)
        if released is None or name == "otelbridge:Span":  # spans are read, and never made, by users
            continue
        parameters = inspect.signature(value).parameters
        positional = [it.name for it in parameters.values() if it.kind is it.POSITIONAL_OR_KEYWORD]
        before = [argument for argument, kind, _ in released if kind == "POSITIONAL_OR_KEYWORD"]
        assert positional[: len(before)] == before, name
        assert {argument for argument, *_ in released} <= parameters.keys(), name
        required = {it.name for it in parameters.values() if it.default is it.empty}
        assert required <= {argument for argument, _, has_default in released if not has_default}, name


def test_proto_fields():
    fields = map(descriptor_pool.Default().FindFieldByName, SURFACE["proto"])
    assert {field.full_name: [field.number, field.type] for field in fields} == SURFACE["proto"]


def test_attribute_names():
    catalog = (Path(__file__).parents[2] / "docs" / "catalog.md").read_text("utf-8")
    assert [name for name in SURFACE["catalog"] if f"`{name}`" not in catalog] == []


def test_the_samples_ids_and_names():
    (session,) = otelbridge.find_sessions(SAMPLE)
    spans = {
        f"{it.trace_id.hex()} {it.span_id.hex()} {it.parent_id.hex()} {it.name}"
        for it in session.spans(span_names="plain")
    }
    assert spans == set(SURFACE["sample"])

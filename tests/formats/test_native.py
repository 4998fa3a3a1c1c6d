import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge import events as ev
from otelbridge.errors import OtelbridgeError
from otelbridge.formats import wire
from otelbridge.inputs.reading import SessionReader
from otelbridge.inputs.sessions import Finder
from otelbridge.v1 import events_pb2
from tests.support import SAMPLE, replay, write_lines

KINDS = [
    kind
    for name, kind in vars(ev).items()
    if isinstance(kind, type) and issubclass(kind, ev.Event) and not name.endswith("Event")
]
BODIES = {
    field.message_type.name: field
    for field in events_pb2.SessionEvent.DESCRIPTOR.oneofs_by_name["body"].fields
}
T0 = 1_780_000_000_000_000_000


def test_python_and_proto_have_the_same_events_fields_and_durability():
    assert {kind.__name__ for kind in KINDS} == BODIES.keys()
    for kind in (*KINDS, ev.Effect, ev.Usage, ev.ModelTotal, ev.SuppliedIds):
        own = set(kind.__struct_fields__) - {"time", "agent", "ids"}
        assert own == set(getattr(events_pb2, kind.__name__).DESCRIPTOR.fields_by_name), kind
    assert all(kind.durable == (BODIES[kind.__name__].number < 100) for kind in KINDS)


def strategy_for(info):
    match info:
        case msgspec.inspect.StructType():
            times = {"time": st.sampled_from([0, T0 + 1]), "started": st.sampled_from([0, T0])}
            times["since"] = times["started"]
            return st.builds(
                info.cls, **{f.name: times.get(f.name, strategy_for(f.type)) for f in info.fields}
            )
        case msgspec.inspect.UnionType():
            return st.one_of(*map(strategy_for, info.types))
        case msgspec.inspect.LiteralType():
            return st.sampled_from(info.values)
        case msgspec.inspect.VarTupleType():
            return st.lists(strategy_for(info.item_type), max_size=2).map(tuple)
        case msgspec.inspect.DictType():
            return st.dictionaries(st.text(max_size=3), strategy_for(info.value_type), min_size=1, max_size=3)
    simple = {
        "Str": st.text(min_size=1),
        "Int": st.integers(0, 999),
        "Bool": st.booleans(),
        "None": st.none(),
    }
    return simple.get(type(info).__name__.removesuffix("Type"), st.just(0.5))


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, max_examples=10, deadline=None)
@given(data=st.data())
def test_every_event_survives_the_wire(kind, data):
    event = data.draw(strategy_for(msgspec.inspect.type_info(kind)))
    assert wire.from_message(wire.parse_message(json.loads(wire.to_line(event, "s")))) == event


def test_a_sessions_events_give_the_spans_that_its_transcript_does(tmp_path):
    finder = Finder()
    finder.add(SAMPLE)
    (session,) = finder.sessions()
    events = [event for chunk in SessionReader(session).events() for event in chunk]
    lines = [wire.to_line(event, session.id, number) for number, event in enumerate(events, 1)]
    streamed = wire.to_line(ev.TextStreamed(text="…"), session.id, 3)
    (tmp_path / "log").write_bytes(b"".join(line + streamed + line for line in lines))
    assert replay(tmp_path / "log", content="full") == replay(SAMPLE, content="full")


def turn(session, number, **fields):
    return {
        "session_id": session,
        "time_unix_nano": T0 + number,
        "turn_started": {"id": str(number)},
        **fields,
    }


def test_one_file_may_mix_sessions_and_a_bad_event_costs_only_itself(tmp_path):
    records = [turn("a", 1), turn("b", 2), turn("a", 3, future="field"), turn("b", 4, sequence="PRIVATE")]
    records += [{"sessionId": "a", "somethingNew": {}}, {"sessionId": "a", "toolCalled": {"id": "1"}}]
    path = write_lines(tmp_path / "log", records)
    spans = replay(path)
    assert [root.attributes["otelbridge.total.turns"] for root in spans.of("session")] == [2, 1]
    assert [example.removeprefix(str(path)) for example in spans.skips.examples] == [
        ":5: an event of an unknown type",
        ":6: tool_called: Object missing required field `name`",
        ':4: a wrong value in "sequence"',
    ]


def test_a_later_version_is_refused(tmp_path):
    with pytest.raises(OtelbridgeError, match="line 1: these events are of version 2"):
        replay(write_lines(tmp_path / "log", [turn("a", 1, version=2)]))

"""Drives the engine with every file in pieces of any size."""

from itertools import chain, groupby

from otelbridge.engine.parsing import Parsers
from otelbridge.engine.session import Engine
from otelbridge.inputs.checkouts import find_git_root
from otelbridge.inputs.reading import copied_from
from otelbridge.inputs.sessions import Finder
from otelbridge.inputs.transcripts import chunks_of, source_of
from otelbridge.spans.options import Options
from tests.support import Spans


def in_pieces(path, random, live=False):
    """With `live`, sub-agents' files may also be read before their parent's is finished."""
    finder = Finder()
    finder.add(path)
    spans = Spans()
    for session in finder.sessions():
        parsers = Parsers(session.format, session.id, lenient=False, copied=copied_from(session.originals))
        parsers.originals = [original.header.id for original in session.originals]
        parsers.known.update(transcript.header.id for transcript in session.transcripts)
        start = session.transcripts[0].header.created
        engine = Engine(parsers, Options(), start=start, find_git_root=find_git_root)
        for note in session.notes:
            spans += engine.assemble([event for events in _events(note, parsers, random) for event in events])
        copies = groupby(session.transcripts, key=lambda transcript: transcript.header.id)
        feeds = [chain(*(_events(copy, parsers, random) for copy in each)) for _, each in copies]
        while feeds:
            feed = random.choice(feeds) if live else feeds[0]
            if (events := next(feed, None)) is None:
                feeds.remove(feed)
            else:
                spans += engine.assemble(events)
        spans += (engine.checkpoint("caught up") if live else []) + engine.finish(now=0)
    return spans


def _events(transcript, parsers, random):
    source, data, start = source_of(transcript), b"".join(chunks_of(transcript)), 0
    while start < len(data):
        end = start + random.randint(1, random.choice([3, 300, 30_000]))
        yield parsers.feed(source, data[start:end])
        start = end
    yield parsers.end_file(source)


def essence(spans):
    """What a live trace must share with a replay: ids, parents, counts and effects."""
    kept = (
        "gen_ai.usage.",
        "gen_ai.tool.",
        "otelbridge.cost",
        "otelbridge.files",
        "otelbridge.ports",
        "error.type",
    )
    return {
        (span.trace_id, span.span_id): (
            span.name,
            span.parent_id,
            {key: value for key, value in span.attributes.items() if key.startswith(kept)},
        )
        for span in spans
        if span.kind != "session"
    }

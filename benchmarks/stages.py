"""Where replay's time goes on a folder of sessions: python benchmarks/stages.py FOLDER

Each pass goes one stage further than the one before, so a stage's time is the difference. A profiler would
overstate the many small calls. Spans are made only once, since a second time would find the caches full.
"""

import sys
import time
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

from otelbridge.errors import OtelbridgeError
from otelbridge.export.encoding import Batcher, encode_span
from otelbridge.formats import format_named
from otelbridge.inputs.prices import keep_list_prices
from otelbridge.inputs.reading import SessionReader
from otelbridge.inputs.sessions import Finder
from otelbridge.inputs.transcripts import chunks_of
from otelbridge.spans.options import Options
from otelbridge.spans.price_list import load_list_prices


def cpu_seconds(work, *arguments):
    started = time.process_time()
    with suppress(OtelbridgeError):
        deque(work(*arguments) or (), maxlen=0)
    return time.process_time() - started


def records(session):
    for transcript in session.transcripts:
        rest = b""
        decode = format_named(transcript.format).parser.decoder.decode
        for chunk in chunks_of(transcript):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                try:  # noqa: SIM105 (suppress would be timed too)
                    decode(line)
                except (ValueError, RecursionError):
                    pass  # repairing it belongs to the next stage


def encoded(settled, seconds):
    """Moves the time that encoding takes to a stage of its own."""
    batcher = Batcher({})
    for _, spans in settled:
        spent = cpu_seconds(batcher.add, map(encode_span, spans))
        seconds["events to spans"] -= spent
        seconds["spans to protobuf"] += spent


def main(folder):
    keep_list_prices()
    seconds = Counter({"imports and prices": time.process_time() + cpu_seconds(load_list_prices)})
    finder, options = Finder(), Options()
    seconds["finding sessions"] = cpu_seconds(finder.add, folder) + cpu_seconds(finder.sessions)
    passes = {
        "reading and decoding": records,
        "records to events": lambda session: SessionReader(session).events(),
        "events to spans": lambda session: encoded(SessionReader(session).spans(options), seconds),
    }
    for session in finder.sessions():
        before = 0
        for stage, work in passes.items():
            so_far = cpu_seconds(work, session)
            seconds[stage] += so_far - before
            before = so_far
    for stage, spent in seconds.items():
        print(f"{stage:22}{spent:7.2f} s{spent / seconds.total():6.0%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Transcripts grow in random pieces, while `watch` is killed again and again and the backend fails."""

import re
import time
from itertools import groupby
from random import Random

from otelbridge.formats.base import parse_time
from tests.receivers import Reply, receiver
from tests.support import run
from tests.watch.support import Watch, append, check_whole, configure, replayed

_TIME = re.compile(rb'"(?:timestamp|time|createdAt)": ?"?([\dT:.Z+-]{10,})')
_FAILURES = ["busy", "throttled", "broken", "unauthenticated", "not found"]


def pieces(case, random, most=30):
    """A folder's files as (name, bytes), in the order in which an agent would have written them."""
    lines = []
    for path in sorted(path for path in case.rglob("*") if path.is_file()):
        data, name, moment = path.read_bytes(), path.relative_to(case), 0
        if ".jsonl" not in path.name:  # documents and stores are put in place whole
            yield name, data
            continue
        # Several cases have the same placeholder for their session's id.
        data = data.replace(b'"{{session', b'"%b{{session' % case.name.encode())
        for line in data.splitlines(keepends=True):
            moment = max([moment, *(parse_time(found.decode()) for found in _TIME.findall(line)[-1:])])
            lines.append((moment, name, line))
    lines.sort(key=lambda line: line[0])
    size = max(2 * sum(len(line) for *_, line in lines) // most, 2)
    for name, together in groupby(lines, key=lambda line: line[1]):
        data = b"".join(line for *_, line in together)
        while data:
            cut = random.randint(1, size)
            yield name, data[:cut]
            data = data[cut:]


def shuffled_together(lists, random):
    turns = [items for items in lists for _ in items]
    random.shuffle(turns)
    return [items.pop(0) for items in turns]


def survive(home, cases, kills, seed):
    """Returns how many spans arrived, in how many requests, and how many of those were repeats."""
    random, watched = Random(seed), home / "watched"
    watched.mkdir()
    writes = shuffled_together(
        [
            [(watched / str(number) / name, data) for name, data in pieces(case, random, max(kills, 30))]
            for number, case in enumerate(cases)
        ],
        random,
    )
    script = [Reply(random.choice(_FAILURES) if random.random() < 0.3 else "ok") for _ in range(50 * kills)]
    in_flight = set()
    with receiver("http/protobuf", script) as backend:
        configure(home, backend)
        for left in range(kills, 0, -1):
            watch = Watch(home, watched, "--from-start", "--lenient")
            try:
                if random.random() < 0.8:  # else it dies on its way up, or while it reads its sessions again
                    watch.wait_to_say("Sending to")
                share, seconds = -(-len(writes) // left), random.uniform(0.1, 1.0)
                for path, data in writes[:share]:
                    append(path, data)
                    time.sleep(seconds / share)
                del writes[:share]
                seen, deadline = len(backend.requests), time.monotonic() + random.choice([0, 0.3])
                while len(backend.requests) == seen and time.monotonic() < deadline:
                    time.sleep(0.0002)  # aim at the moment between a batch's acceptance and its removal
            finally:
                watch.kill()
            assert "Traceback" not in watch.said and "cannot follow" not in watch.said, watch.said
            time.sleep(0.02)
            in_flight.add(len(backend.requests) - 1)
        backend.script.clear()
        for _ in range(5):  # a batch that the backend failed on has a pause to sit out
            done = run(home, "watch", watched, "--once", "--lenient", "--stale-after", "0")
            if not done.returncode:
                break
        assert done.returncode == 0, done.stderr

    first, repeats = {}, set()
    for number, request in enumerate(backend.requests):
        for span in request.spans if request.accepted else ():
            if earlier := first.get((span.trace_id, span.span_id)):
                assert earlier[1] == span, "a span changed"
                assert earlier[0] in in_flight, "a span was repeated, though not in flight at a kill"
                repeats.add(earlier[0])
            first[span.trace_id, span.span_id] = number, span
    spans = [span for _, span in first.values()]
    check_whole(spans, watched, lenient=True)
    assert {(span.trace_id, span.span_id) for span in replayed(watched, lenient=True)} <= first.keys()
    return len(spans), len(backend.requests), len(repeats)

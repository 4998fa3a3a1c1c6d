"""The corpus, followed live. `KILLS=200 pytest -s --timeout 0 tests/real/test_watch.py` runs long."""

import os

import pytest

from tests.real.servers import ROOT
from tests.receivers import receiver
from tests.support import run
from tests.watch.chaos import survive
from tests.watch.support import attributes, configure, replayed

CORPUS = ROOT.parent / "shared" / "corpus"
CASES = sorted(path.parent for path in CORPUS.glob("*/*/expected.json"))

pytestmark = pytest.mark.skipif(not CASES, reason="the corpus is not beside the project")


def test_every_transcript_arrives_whole_through_kills_and_outages(tmp_path):
    kills = int(os.environ.get("KILLS", "12"))
    spans, requests, repeats = survive(tmp_path, CASES, kills, int(os.environ.get("SEED", "1")))
    print(f"{len(CASES)} cases, {kills} kills: {spans} spans in {requests} requests, {repeats} sent again")
    assert spans > 1000


def test_once_sends_what_replay_does_down_to_times_and_totals(tmp_path):
    def exactly(spans):
        marks = ("otelbridge.timed_out", "otelbridge.session.stale")
        return sorted(
            (
                *(span.trace_id, span.span_id, span.parent_span_id, span.name),
                *(span.start_time_unix_nano, span.end_time_unix_nano),
                {key: value for key, value in attributes(span).items() if key not in marks},
            )
            for span in spans
        )

    with receiver("grpc") as backend:
        configure(tmp_path, backend)
        for _ in range(2):
            assert run(tmp_path, "watch", *CASES, "--once", "--from-start", "--lenient").returncode == 0
    assert exactly(backend.spans) == exactly(replayed(*CASES, lenient=True))

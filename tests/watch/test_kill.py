from tests.support import FIXTURES, SAMPLE
from tests.watch.chaos import survive


def test_sessions_of_every_format_arrive_whole_through_kills_and_outages(tmp_path):
    cases = [SAMPLE, *sorted(path for path in FIXTURES.iterdir() if path.is_dir())]
    spans, _, _ = survive(tmp_path, cases, kills=6, seed=1)
    assert spans > 100

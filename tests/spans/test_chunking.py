import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.chunking import essence, in_pieces
from tests.support import FIXTURES, SAMPLE, replay

SESSIONS = [SAMPLE, *sorted(path for path in FIXTURES.glob("*") if path.is_dir())]


@pytest.mark.parametrize("path", SESSIONS, ids=lambda path: path.name)
@settings(derandomize=True, max_examples=15, deadline=None)
@given(random=st.randoms(use_true_random=True))
def test_any_chunking_gives_the_same_spans(path, random):
    whole = replay(path)
    assert sorted(map(repr, in_pieces(path, random))) == sorted(map(repr, whole))
    assert essence(in_pieces(path, random, live=True)) == essence(whole)

from hypothesis import given
from hypothesis import strategies as st

from otelbridge.history.word_filter import filter_of, may_hold

NAMES = st.lists(st.text(st.characters(exclude_characters="/\n", codec="utf-8")), min_size=1, max_size=5)


@given(NAMES)
def test_no_name_in_a_path_is_ruled_out(names):
    stored = filter_of(f"/srv/a.py\n{'/'.join(names)}\n")
    assert all(may_hold([clue])(stored) for clue in (*names, f"{names[-1]}\n"))


def test_other_names_are_ruled_out_and_so_is_a_folder_that_only_leads_to_a_file():
    stored = filter_of("/srv/shop/cart.py\n4a7f09c1d2\n")
    # It is a stored format.
    assert stored.hex() == "0000000800000001008000040402018800000040000010020000000000400000"
    assert may_hold(["4a7f09c"])(stored) and may_hold(["orders.py"])(b"")
    assert not may_hold(["orders.py", "shop\n", "*"])(stored)

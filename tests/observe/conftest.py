import pytest

from tests.observe.support import Place


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)

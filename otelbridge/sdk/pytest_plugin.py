"""Loaded by every pytest run where otelbridge is installed, so it imports nothing until it is used."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from otelbridge.sdk.testing import Captured


@pytest.fixture
def otelbridge_spans() -> Iterator[Captured]:
    """The spans that otelbridge.sdk makes during this test. None is sent to a backend."""
    from otelbridge.sdk.testing import capture

    with capture() as captured:
        yield captured

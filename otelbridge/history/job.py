"""What one command asks of the index, and the settings by which it is brought up to date."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from otelbridge.config import Settings
from otelbridge.config_file import read_prices
from otelbridge.history.listing import (
    cache_key,
    digest,
    packages_stamp,
    prices_key,
)
from otelbridge.history.monitor import Monitor
from otelbridge.history.pricing import Pricing
from otelbridge.history.store import Store


class Need(NamedTuple):
    """What a question cannot do without. Where much is unread, the rest may wait until it is answered."""

    since: int = 0
    counts_only: bool = False


@dataclass
class Job:
    store: Store
    settings: Settings
    monitor: Monitor
    need: Need
    is_unfinished: bool = False  # something was left for later
    older: int = 0  # sessions that have never been read, since they ended before the window

    @cached_property
    def pricing(self) -> Pricing:
        return Pricing(read_prices(self.settings.prices_path), prices_key(self.settings))

    @cached_property
    def method(self) -> bytes:
        return cache_key(self.settings)

    @cached_property
    def salt(self) -> bytes:
        """Of all but the files that a view depends on."""
        return digest(self.method, self.settings.file.include, self.settings.file.exclude, packages_stamp())

"""List prices kept on disk, a file for each model, so that a short command need not import genai-prices."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from otelbridge import __version__
from otelbridge.spans import price_list
from otelbridge.spans.price_list import Listing, Schedule

_LAYOUT = 1


def keep_list_prices() -> None:
    price_list.cache = PriceCache()


class PriceCache:
    """A file that is missing or damaged is made again, and one that cannot be written is done without."""

    @cached_property
    def _folder(self) -> Path | None:
        """One for each version of the list, and of how we read it."""
        spec = find_spec("genai_prices")
        packages = Path(spec.origin).parent.parent if spec and spec.origin else None
        versions = list(packages.glob("genai_prices-*.dist-info")) if packages else []
        base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 (never raises)
        if len(versions) != 1 or not base.is_absolute():
            return None
        return base / "otelbridge" / f"prices-{_LAYOUT}-{__version__}-{versions[0].stem}"

    @property
    def is_empty(self) -> bool:
        return not (self._folder and os.path.isdir(self._folder))  # noqa: PTH112 (never raises)

    def get(self, listing: Listing, make: Callable[[], Schedule]) -> Schedule:
        import msgspec

        from otelbridge.digests import digest

        if self._folder is None:
            return make()
        path = self._folder / f"{digest(ascii(listing))[-16:]}.json"
        with contextlib.suppress(OSError, ValueError):
            kept: Schedule = msgspec.json.decode(path.read_bytes(), type=Schedule)
            return kept
        schedule = make()
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.encode(schedule))  # any part of it is no valid JSON
        return schedule

"""The price table takes a third of a second to load. That happens in a thread, and the host goes on."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from otelbridge.sdk.diagnostics import guarded
from otelbridge.spans.price_list import load_list_prices

_LONGEST_WAIT = 10.0


class PriceLoader:
    def __init__(self) -> None:
        self._started = False
        self._done = threading.Event()
        self._lock = threading.RLock()
        self._held: deque[Callable[[], None]] = deque()

    def start(self) -> None:
        if not self._started:
            self._started = True
            try:
                threading.Thread(target=self._load, name="otelbridge prices", daemon=True).start()
            except RuntimeError:  # the interpreter is exiting
                self._load()

    @property
    def holds_work(self) -> bool:
        return bool(self._held)

    def when_loaded(self, work: Callable[[], None]) -> None:
        """Do the work now, or else in the loader's thread, in the order given."""
        if not self._done.is_set():
            self.start()
            with self._lock:
                if not self._done.is_set():
                    self._held.append(work)
                    return
        work()

    def wait(self) -> None:
        if self._started:
            self._done.wait(_LONGEST_WAIT)

    def _load(self) -> None:
        guarded(load_list_prices)()
        while True:
            with self._lock:
                if not self._held:
                    self._done.set()
                    return
            guarded(self._held[0])()
            self._held.popleft()


loader = PriceLoader()

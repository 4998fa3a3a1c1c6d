"""A session's share of a folder's report, kept with its row once it has been made.

Making it for every session would slow the first indexing, for a report that may never be asked for.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from otelbridge.config import Settings
from otelbridge.engine.timeouts import STALE_AT_REST
from otelbridge.engine.transcript import Session
from otelbridge.history.listing import cache_key, digest, prices_key
from otelbridge.history.signatures import signature_of
from otelbridge.history.store import FILE_NAME, using
from otelbridge.inputs.parallel import spread
from otelbridge.inputs.reading import Skips
from otelbridge.report.building import Outcome, Reporter
from otelbridge.report.model import SessionReport
from otelbridge.storage.database import StorageError
from otelbridge.storage.paths import default_state_dir

_Stored = tuple[Skips, SessionReport]


@contextlib.contextmanager
def with_stored_reports(
    reporter: Reporter,
    sessions: Sequence[Session],
    jobs: int | None,
    settings: Settings,
    warn: Callable[[str], None],
) -> Iterator[Iterator[int | Outcome]]:
    """As `spread` would give. Only sessions that the index has, unchanged, are kept or found there."""
    state_dir = Path(default_state_dir())
    is_plain = reporter == Reporter(reporter.options) and reporter.options.content in ("none", "commands")
    if not is_plain or len(sessions) < 2 or not (state_dir / FILE_NAME).exists():
        with spread(reporter, sessions, jobs) as results:
            yield results
        return
    method = cache_key(settings)
    variant = digest(settings.file, prices_key(settings), reporter.options.content, Path.home())
    signatures = [signature_of(session, method, {}).digest for session in sessions]
    stored, made = dict[bytes, bytes](), dict[bytes, bytes]()
    with contextlib.suppress(StorageError):  # it is only quicker
        stored = using(state_dir, lambda store: store.reports(variant), warn, must_keep=True)

    def in_order(results: Iterator[int | Outcome]) -> Iterator[int | Outcome]:
        for session, name in zip(sessions, signatures, strict=True):
            if name in stored:
                yield from (session.size, Outcome(*msgspec.msgpack.decode(stored[name], type=_Stored)))
                continue
            while isinstance(result := next(results), int):
                yield result
            if result.report and time.time() - result.report.end.timestamp() > STALE_AT_REST:
                made[name] = msgspec.msgpack.encode((result.skips, result.report))
            yield result

    unread = [session for session, name in zip(sessions, signatures, strict=True) if name not in stored]
    with spread(reporter, unread, jobs) as results:
        yield in_order(results)
    if made:
        with contextlib.suppress(StorageError):
            using(state_dir, lambda store: store.keep_reports(variant, made), warn, must_keep=True)

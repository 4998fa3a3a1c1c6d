"""How long to wait before trying again."""

import random

_LONGEST_RETRY_AFTER = 3600.0


def backoff(failures: int, first: float, longest: float, retry_after: float | None = None) -> float:
    """Seconds, doubling with each earlier failure. They vary, so that many senders do not return at once."""
    pause = min(first * 2.0 ** min(failures, 64), longest)
    return pause * random.uniform(0.5, 1.0) + min(retry_after or 0.0, _LONGEST_RETRY_AFTER)

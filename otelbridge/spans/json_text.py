"""JSON within a size, which is still JSON where it had to be cut."""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import islice

import msgspec

CUT_MARK = "…[cut]"
_LEAST_TEXT, _LONGEST_WHOLE = 16, 200


def cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return text[: limit - len(CUT_MARK)] + CUT_MARK if limit > len(CUT_MARK) else text[:limit]


def structure_of(text: str) -> object:
    """The object or array that the text is, or else None."""
    try:
        return msgspec.json.decode(text) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return None


def fitted(
    value: object, limit: int, cut_text: Callable[[str, int], str] = cut, whole: Collection[str] = ()
) -> str:
    """At most `limit` characters. The longest texts are cut first, and then the last items are left out.

    Short texts under the keys in `whole` are not cut, and in that case no object loses a key.
    """

    def within(item: object, size: int, count: int) -> object:
        if isinstance(item, str):
            return item if len(item) <= size else cut_text(item, size)
        if isinstance(item, list):
            return [within(each, size, count) for each in item[:count]]
        if isinstance(item, dict):
            pairs = item.items() if whole else islice(item.items(), count)
            return {
                key: it if key in whole and len(str(it)) <= _LONGEST_WHOLE else within(it, size, count)
                for key, it in pairs
            }
        return item

    size = count = limit
    while count:
        try:
            text = msgspec.json.encode(within(value, size, count)).decode()
        except RecursionError:
            break
        if len(text) <= limit:
            return text
        if size > _LEAST_TEXT:
            size = max(min(size * 9 // 10, size * limit // len(text) + size // 2), _LEAST_TEXT)
        else:
            count = min(count * 3 // 4, len(text) // 2)
    return ("{}" if isinstance(value, dict) else "[]" if isinstance(value, list) else '""')[:limit]

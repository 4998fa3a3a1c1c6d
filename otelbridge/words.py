"""Numbers and foreign text, as a person should read them."""

from __future__ import annotations


def printable(text: str) -> str:
    """One line with no control characters, so that a transcript cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(
        letter
        if letter.isprintable()
        else " "
        if letter in "\t\n\r"
        else letter.encode("unicode_escape").decode()
        for letter in text
    )


def encodable(text: str) -> str:
    """Without half surrogate pairs, which protobuf and SQLite refuse."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def duration(nanoseconds: int) -> str:
    seconds = nanoseconds / 1e9
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    if (hours := minutes // 60) >= 100:
        return f"{hours // 24:,}d{hours % 24:02}h"
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{hours}h{minutes % 60:02}m"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def rfc3339(nanoseconds: int) -> str:
    from datetime import UTC, datetime

    moment = datetime.fromtimestamp(nanoseconds // 1_000_000 / 1000, UTC)
    return moment.isoformat("T", "milliseconds").replace("+00:00", "Z")


def storable(name: str) -> str:
    """For a key. A file's name may not be valid Unicode, and two such names must stay apart."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()

"""A state folder's outboxes. Each belongs to one destination, and knows what that one has been sent.

The first lies in the folder itself, and any others under `destinations`.
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

import msgspec

from otelbridge.config import Settings
from otelbridge.errors import SettingError
from otelbridge.export.identity import digest_of, identity_of
from otelbridge.export.outbox import Outbox
from otelbridge.export.outbox_schema import FILE_NAME
from otelbridge.export.route import Route
from otelbridge.export.settings import FILE
from otelbridge.export.signals import Signal, amounts
from otelbridge.export.timeline import Timeline
from otelbridge.storage.database import exclusively, read_only_uri
from otelbridge.storage.files import read_json, write_json
from otelbridge.storage.locks import LockFile

Sender = Literal["command", "hook", "serve"]

_OWNER, _USERS, _OTHERS = "destination.json", "users.lock", "destinations"
_MOST_USERS = 64
_NOT_GIVEN = (FILE, "default")


class Owner(msgspec.Struct):
    """The destination of an outbox."""

    identity: str
    label: str  # for a person
    backend: str  # its host and port, or its file as it was given
    named_by: Literal["file", "command", "hook", "serve", "output"]
    config: str = ""  # the file that named it
    version: Literal[1] = 1


@contextlib.contextmanager
def open_outbox(
    state_dir: Path, settings: Settings, report: Callable[[str], None], sender: Sender
) -> Iterator[Outbox]:
    """That of the settings' destination, with what waited for an address that this one corrects."""
    owner = _owner(settings, sender)
    route = Route(cache(partial(_credentials, settings)), is_hook=sender == "hook")
    with contextlib.ExitStack() as stack:
        with exclusively(state_dir / "destinations.lock"):
            known = outboxes_in(state_dir)
            folder = next((it for it, its in known.items() if its and its.identity == owner.identity), None)
            earlier = [it for it in known if it != folder and _corrects(owner, sender, it, known[it])]
            if folder is None:
                # One that nobody has had anything of goes on whole, with its place in each transcript.
                whole = (it for it in earlier if sender == "serve" or not known[it] or not _has_sent(it))
                folder = next(whole, None) or (_new_folder(state_dir) if known else state_dir)
            # Once anyone else has used it, it is no longer a hook's alone.
            if known.get(folder) != owner and not (owner.named_by == "hook" and known.get(folder)):
                write_json(folder / _OWNER, owner)
            users = stack.enter_context(LockFile(folder / _USERS))
            any(map(users.take, range(_MOST_USERS)))
            outbox = Outbox(
                folder, settings.outbox_bytes, report, route=route, timeline=Timeline(state_dir, report)
            )
            stack.enter_context(outbox)
            for other in (it for it in earlier if it != folder):
                with Outbox(other, report=report) as old:
                    if taken := +outbox.take_over(old):
                        report(f"{amounts(taken)} that waited for another address now go to {owner.label}")
        yield outbox


def outboxes_in(state_dir: Path) -> dict[Path, Owner | None]:
    """An outbox that no destination has claimed yet has no owner."""
    found: dict[Path, Owner | None] = {}
    for folder in (state_dir, *sorted(state_dir.glob(f"{_OTHERS}/*"))):
        owner = read_json(folder / _OWNER, Owner)
        if owner or os.path.exists(folder / FILE_NAME):  # noqa: PTH110 (never raises)
            found[folder] = owner
    return found


def folder_of(state_dir: Path, settings: Settings) -> Path | None:
    """Where the outbox of the settings' destination is, if it has one."""
    owner = _owner(settings, "command")
    for folder, its in outboxes_in(state_dir).items():
        if (
            its.identity == owner.identity
            if its
            else owner.backend in (_targets_noted(folder) or [owner.backend])
        ):
            return folder
    return None


def peek(folder: Path, query: str) -> list[Any]:
    """Rows of an outbox of any version, which stays as it is. One that cannot be read has none."""
    with (
        contextlib.suppress(OSError, sqlite3.Error, UnicodeDecodeError),
        contextlib.closing(sqlite3.connect(read_only_uri(folder / FILE_NAME), uri=True)) as db,
    ):
        return db.execute(query).fetchall()
    return []


def _owner(settings: Settings, sender: Sender) -> Owner:
    if output := settings.output:
        return Owner(digest_of(output == "-" or os.path.realpath(output)), settings.target, output, "output")
    signals = settings.wanted_signals
    is_traces = not signals or settings.destination.given
    destination = settings.destination if is_traces else settings.destination_of(signals[0])
    identity, sources = identity_of(destination), destination.sources
    if sender != "serve" and sources["endpoint"] in _NOT_GIVEN and sources["headers"] in _NOT_GIVEN:
        return Owner(identity, destination.url, destination.backend, "file", str(settings.path))
    return Owner(identity, destination.url, destination.backend, sender)


def _credentials(settings: Settings, signal: Signal) -> str:
    """Those in a file are known by the file, so that they can be renewed there."""
    if settings.output:
        return ""
    try:
        destination, main = settings.destination_of(signal), identity_of(settings.destination)
    except SettingError:
        return ""  # sending will say what is wrong
    is_given = destination.sources["endpoint"] not in _NOT_GIVEN
    address = is_given and identity_of(destination) != main and identity_of(destination)
    secrets = destination.headers, destination.query, destination.client_key, settings.headers_command(signal)
    if is_given or destination.sources["headers"] not in _NOT_GIVEN:
        return digest_of(address, any(secrets) and secrets)
    return digest_of(address, any(secrets) and str(settings.path))


def _corrects(new: Owner, sender: Sender, folder: Path, old: Owner | None) -> bool:
    """Whether what waits in this folder was meant for the new destination."""
    if old is None:
        targets = _targets_noted(folder)
        if new.named_by == "output":
            return new.backend in targets or not (targets or _has_waiting(folder))
        is_network = not targets or any(target.rpartition(":")[2].isdecimal() for target in targets)
        return is_network and (new.named_by != "hook" or new.backend in targets)
    if "output" in (old.named_by, new.named_by) or _is_in_use(folder):
        return False
    if old.named_by == new.named_by and old.named_by in ("file", "serve"):
        return old.config == new.config
    return sender == "command" and old.named_by != "hook" and not _has_sent(folder)


def _targets_noted(folder: Path) -> set[str]:
    """An outbox of version 2 has no owner, but notes with each session the host or file that it went to."""
    targets = set()
    for (row,) in peek(folder, "SELECT value FROM cursors WHERE key GLOB 'watch/?/progress/*'"):
        with contextlib.suppress(ValueError, TypeError, LookupError):
            targets |= {target for _, target in msgspec.msgpack.decode(row)["sent_to"] if target}
    return targets


def _has_sent(folder: Path) -> bool:
    return bool(peek(folder, "SELECT 1 FROM tally WHERE name GLOB 'accepted*' AND value > 0"))


def _has_waiting(folder: Path) -> bool:
    return bool(peek(folder, "SELECT 1 FROM batches LIMIT 1"))


def _is_in_use(folder: Path) -> bool:
    with LockFile(folder / _USERS) as users:
        return not all(map(users.take, range(_MOST_USERS)))


def _new_folder(state_dir: Path) -> Path:
    folders = (state_dir / _OTHERS / str(number) for number in count(1))
    return next(folder for folder in folders if not folder.exists())

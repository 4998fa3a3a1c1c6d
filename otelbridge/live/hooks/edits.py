"""Changing a person's settings file: whole or not at all, and in the style that it was saved in."""

from __future__ import annotations

import contextlib
import difflib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from otelbridge.config_file import read_text
from otelbridge.errors import OtelbridgeError, SettingError


class Edit(NamedTuple):
    path: Path
    before: str
    after: str  # empty removes the file
    private: bool = False  # it will hold a credential

    def diff(self) -> Iterator[str]:
        lines = self.before.splitlines(), self.after.splitlines()
        return difflib.unified_diff(*lines, str(self.path), str(self.path), n=1, lineterm="")

    def apply(self) -> None:
        target = Path(os.path.realpath(self.path))  # a link into a dotfiles repository stays a link
        try:
            if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
                raise OtelbridgeError(f"{self.path} is read-only, so it was left as it is")
            target.parent.mkdir(parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(prefix=".otelbridge-", dir=target.parent)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(self.after.encode(errors="backslashreplace"))
                    file.flush()
                    os.fsync(file.fileno())
                self._put_in_place(target, Path(draft))
            finally:
                Path(draft).unlink(missing_ok=True)
        except OSError as error:
            raise OtelbridgeError(
                f"cannot write {self.path}: {error.strerror}; it was left as it is"
            ) from None

    def _put_in_place(self, target: Path, draft: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            status = target.stat()
            if not self.private:
                draft.chmod(stat.S_IMODE(status.st_mode))
            if hasattr(os, "chown"):
                with contextlib.suppress(PermissionError):
                    os.chown(draft, status.st_uid, status.st_gid)
        if current_text(self.path) != self.before:
            raise OtelbridgeError(f"{self.path} changed meanwhile, so it was left as it is; try again")
        if self.after:
            draft.replace(target)
        else:
            target.unlink()


def current_text(path: Path) -> str:
    try:
        return read_text(path, missing_ok=True)
    except SettingError as error:
        raise OtelbridgeError(f"{error}; it was left as it is") from None

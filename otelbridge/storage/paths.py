"""Where otelbridge keeps its own files. The hook imports this, so it does without pathlib."""

# ruff: noqa: PTH100, PTH111, PTH112, PTH117, PTH118
import os
import sys

_EXTENDED, _EXTENDED_SHARE = "\\\\?\\", "\\\\?\\UNC\\"
_LONG_PATH = 240  # the limit is 260, and a sidecar's name is longer than its transcript's


def default_state_dir() -> str:
    return os.environ.get("OTELBRIDGE_STATE_DIR") or _folder("XDG_STATE_HOME", ".local/state", "LOCALAPPDATA")


def default_config_file() -> str:
    return os.path.join(_folder("XDG_CONFIG_HOME", ".config", "APPDATA"), "config.toml")


def machine_config_file() -> str:
    base = os.environ.get("PROGRAMDATA", "C:\\ProgramData") if sys.platform == "win32" else "/etc"
    return os.path.join(base, "otelbridge", "config.toml")


def _folder(variable: str, in_home: str, on_windows: str) -> str:
    base = os.environ.get(variable) or (os.environ.get(on_windows, "") if sys.platform == "win32" else "")
    if not os.path.isabs(base):
        base = os.path.join(os.path.expanduser("~"), *in_home.split("/"))
    return os.path.join(base, "otelbridge")


def canonical(path: "str | os.PathLike[str]") -> str:
    """One spelling for a file or folder, however it was reached. A file keeps its name, maybe an id."""
    folder, name = os.path.split(os.path.abspath(path))
    return openable(real_path(path) if os.path.isdir(path) else os.path.join(real_path(folder), name))


def real_path(path: "str | os.PathLike[str]") -> str:
    """With links followed, where the system can tell. Some drives on Windows cannot."""
    try:
        return os.path.realpath(path)
    except (OSError, ValueError):
        return os.path.abspath(path)


def openable(path: str) -> str:
    """Windows opens a long path only in its extended form. A short one never has it, so each has one."""
    if sys.platform != "win32":
        return path
    plain = plain_path(path)
    if len(whole := os.path.abspath(plain)) < _LONG_PATH:
        return plain
    return _EXTENDED_SHARE + whole[2:] if whole.startswith("\\\\") else _EXTENDED + whole


def plain_path(path: str) -> str:
    if path.startswith(_EXTENDED_SHARE):
        return "\\\\" + path.removeprefix(_EXTENDED_SHARE)
    return path.removeprefix(_EXTENDED)

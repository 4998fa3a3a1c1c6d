"""Service definitions that keep `watch` running for one user."""

from __future__ import annotations

import plistlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from otelbridge.inputs.homes import folder_variables

# Each one's file, the command that starts it, and the command that stops it.
STEPS = {
    "systemd": (
        "~/.config/systemd/user/otelbridge.service",
        "systemctl --user enable --now otelbridge",
        "systemctl --user disable --now otelbridge",
    ),
    "launchd": (
        "~/Library/LaunchAgents/otelbridge.watch.plist",
        "launchctl bootstrap gui/$(id -u) ~/Library/LaunchAgents/otelbridge.watch.plist",
        "launchctl bootout gui/$(id -u)/otelbridge.watch",
    ),
}


def service(manager: str, command: Sequence[str], environ: Mapping[str, str]) -> str:
    variables = folder_variables(environ)  # a service starts without the shell's
    return _systemd(command, variables) if manager == "systemd" else _launchd(command, variables)


def _systemd(command: Sequence[str], variables: Mapping[str, str]) -> str:
    def quoted(word: str) -> str:
        escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
        return word if escaped == word and not {" ", "'", ";"} & set(word) else f'"{escaped}"'

    words = [command[0], *(word.replace("$", "$$") for word in command[1:])]
    lines = [
        "[Unit]",
        "Description=Send coding agents' sessions as OpenTelemetry traces",
        "",
        "[Service]",
        f"ExecStart={' '.join(map(quoted, words))}",
        *(f"Environment={quoted(f'{name}={value}')}" for name, value in variables.items()),
        "Restart=on-failure",
        "RestartSec=30",
        "Nice=10",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return "\n".join(lines) + "\n"


def _launchd(command: Sequence[str], variables: Mapping[str, str]) -> str:
    job = {
        "Label": "otelbridge.watch",
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(variables),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": 30,
        "Nice": 10,
        "StandardErrorPath": str(Path.home() / "Library" / "Logs" / "otelbridge.log"),
    }
    return plistlib.dumps(job, sort_keys=False).decode()

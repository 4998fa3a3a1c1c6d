"""Service definitions that keep `watch` running for one user."""

from __future__ import annotations

import plistlib
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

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
    "schtasks": (
        "otelbridge-task.xml",
        "schtasks /create /tn otelbridge /xml otelbridge-task.xml; schtasks /run /tn otelbridge",
        "schtasks /end /tn otelbridge; schtasks /delete /tn otelbridge",
    ),
}


def service(manager: str, command: Sequence[str], environ: Mapping[str, str]) -> str:
    if manager == "schtasks":
        return _scheduled_task(command, environ)
    # A service starts without the shell's variables, and `headers_command` is looked for in PATH.
    variables = folder_variables(environ) | {name: environ[name] for name in ("PATH",) if name in environ}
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


def _scheduled_task(command: Sequence[str], environ: Mapping[str, str]) -> str:
    """A task has the user's own variables. It is ASCII, so that no shell's `>` can change its meaning."""
    user = "\\".join(
        filter(None, (environ.get("USERDOMAIN"), environ.get("USERNAME") or environ.get("USER")))
    )
    task = {
        "Triggers": {"LogonTrigger": {"UserId": user}},
        "Principals": {"Principal": {"UserId": user, "LogonType": "InteractiveToken"}},
        "Settings": {
            "DisallowStartIfOnBatteries": "false",
            "StopIfGoingOnBatteries": "false",
            "ExecutionTimeLimit": "PT0S",  # none, where the default is three days
            "RestartOnFailure": {"Interval": "PT1M", "Count": "255"},
        },
        "Actions": {
            "Exec": {
                "Command": re.sub(r"(?i)python\.exe$", "pythonw.exe", command[0]),  # which opens no window
                "Arguments": subprocess.list2cmdline(command[1:]),
            }
        },
    }
    root = _element("Task", task)
    root.attrib = {"version": "1.2", "xmlns": "http://schemas.microsoft.com/windows/2004/02/mit/task"}
    ElementTree.indent(root)
    return ElementTree.tostring(root).decode() + "\n"


def _element(name: str, content: object) -> ElementTree.Element:
    element = ElementTree.Element(name)
    if isinstance(content, dict):
        element.extend([_element(*item) for item in content.items()])
    else:
        element.text = str(content)
    return element

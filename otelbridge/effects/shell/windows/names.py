"""One spelling for each command and variable, in shells that ignore letter case."""

from __future__ import annotations

import re

from otelbridge.effects.shell.programs.cmdlets import ROWS, VERBS

_ALIASES = {
    "Get-Content": "gc cat type",
    "Set-Content": "sc",
    "Add-Content": "ac",
    "Clear-Content": "clc",
    "Remove-Item": "rm ri del erase rd rmdir",
    "Copy-Item": "cp cpi copy",
    "Move-Item": "mv mi move",
    "Rename-Item": "ren rni",
    "New-Item": "ni",
    "Get-ChildItem": "gci ls dir",
    "Get-Item": "gi",
    "Set-Location": "cd sl chdir",
    "Push-Location": "pushd",
    "Pop-Location": "popd",
    "Get-Location": "pwd gl",
    "Select-String": "sls",
    "Select-Object": "select",
    "Where-Object": "where ?",
    "ForEach-Object": "foreach %",
    "Sort-Object": "sort",
    "Measure-Object": "measure",
    "Compare-Object": "diff compare",
    "Format-Table": "ft",
    "Format-List": "fl",
    "Tee-Object": "tee",
    "Write-Output": "echo write",
    "Invoke-Expression": "iex",
    "Invoke-Command": "icm",
    "Invoke-WebRequest": "iwr",
    "Invoke-RestMethod": "irm",
    "Start-Process": "start saps",
    "Start-Sleep": "sleep",
    "Stop-Process": "kill spps",
    "Get-Process": "ps gps",
    "Get-Command": "gcm",
    "Import-Csv": "ipcsv",
    "Export-Csv": "epcsv",
    "mkdir": "md",
}
_COMMANDS = {name.lower(): name for names in ROWS for name in names.split() if "-" in name} | {
    alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()
}
_FOLDERS = {
    "USERPROFILE": "",
    "TEMP": "/AppData/Local/Temp",
    "TMP": "/AppData/Local/Temp",
    "LOCALAPPDATA": "/AppData/Local",
    "APPDATA": "/AppData/Roaming",
}
_SYSTEM_FOLDERS = {
    "WINDIR": "C:/Windows",
    "SYSTEMROOT": "C:/Windows",
    "PROGRAMFILES": "C:/Program Files",
    "PROGRAMDATA": "C:/ProgramData",
}


def quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'" if text else ""


def command_name(word: str) -> str:
    """A cmdlet's full name, or else `program_name`."""
    verb, dash, noun = word.partition("-")
    if name := _COMMANDS.get(word.lower()):
        return name
    if dash and noun.isalnum() and (known := VERBS.get(verb.lower())):
        return f"{known}-{noun[0].upper()}{noun[1:]}"
    return program_name(word)


def program_name(word: str) -> str:
    """`NPM.CMD` is `npm`. A path keeps its suffix, since it may name a download."""
    if "\\" in word or "/" in word:
        return word.replace("\\", "/")
    return re.sub(r"\.(?:cmd|bat)$", "", word.lower())


def environment_variable(name: str) -> str:
    """As a piece of a word. Windows keeps its usual folders in the usual places."""
    name = name.upper()
    if name in _FOLDERS:
        return '"${HOME}"' + _FOLDERS[name]
    return quoted(_SYSTEM_FOLDERS.get(name, "")) or f'"${{{name}}}"'

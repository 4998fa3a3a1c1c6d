"""PowerShell's own commands, under their full names, and the utilities of Windows."""

from __future__ import annotations

import binascii
import re
import shlex
from collections.abc import Callable

from otelbridge.effects.paths import base_name
from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.elsewhere import run_on_machine
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import CHANGES, LOOKS, Program
from otelbridge.effects.shell.programs import builtins, files
from otelbridge.effects.shell.queries import note_query
from otelbridge.effects.shell.scope import join
from otelbridge.effects.shell.syntax import PATTERN, UNKNOWN

LIST = "\ue003"  # joins the items of one argument, as in `-Path a,b`

_LOOKING = (
    "Get Select Where Format Sort Measure Test Write Out ConvertTo ConvertFrom Resolve Split Join Compare "
    "Group"
)
_CHANGING = (
    "Set New Add Remove Clear Start Stop Restart Invoke Import Export Install Uninstall Enable Disable Wait "
    "Register Unregister Update Mount Unblock ForEach"
)
VERBS = {verb.lower(): verb for verb in f"{_LOOKING} {_CHANGING}".split()}
_LOOKS, _OPAQUE = Program(Kind.LOOKS, in_shell=True), Program(in_shell=True)

# A parameter may be shortened. It is taken for the first of these that it begins.
_SWITCHES = ["recurse", "force", "raw", "file", "directory", "append", "whatif", "wait", "list", "container"]
_VALUES = """
    path literalpath filepath destination destinationpath newname name value filter include exclude itemtype
    type encoding totalcount tail head first last skip readcount delimiter depth pattern context uri method
    body headers form infile outfile contenttype timeoutsec useragent credential argumentlist args verb
    windowstyle workingdirectory redirectstandardoutput redirectstandarderror inputobject erroraction ea
    warningaction width errorvariable outvariable algorithm compressionlevel target source serverinstance
    database query executionpolicy ep command encodedcommand ec version outputformat inputformat
    computername hostname session scriptblock
""".split()  # noqa: SIM905
_SAME = {"literalpath": "path", "filepath": "path", "destinationpath": "destination", "args": "argumentlist"}


def find_cmdlet(name: str) -> Program | None:
    """The row for a cmdlet that has none of its own, by its verb."""
    verb, dash, noun = name.partition("-")
    if not dash or not noun[:1].isupper() or VERBS.get(verb.lower()) != verb:
        return None
    return _LOOKS if verb in _LOOKING.split() else _OPAQUE


def _cmdlet(
    kind: Kind, rule: Callable[[Call], None], positions: str = "path", answers: bool = False
) -> Program:
    """`rule` finds the parameters in `call.options`, by their full names in lower case."""

    def bind_and_apply(call: Call) -> None:
        _bind(call, positions.split())
        if not call.has("whatif"):
            rule(call)

    return Program(kind, bind_and_apply, options_first=True, clusters=False, in_shell=True, answers=answers)


def _bind(call: Call, positions: list[str]) -> None:
    call.options, call.operands = {}, []
    unnamed, rest = [], iter(call.arguments)
    for argument in rest:
        if not (found := re.fullmatch(r"(?s)-([A-Za-z]++)(?::(.*))?", argument)):
            unnamed.append(argument)
            continue
        given, known = found[1].lower(), (*positions, *_SWITCHES, *_VALUES)
        name = given if given in known else next((it for it in known if it.startswith(given)), given)
        value = found[2] or (next(rest, "") if name in _VALUES else "")
        if value != "false":
            call.options[_SAME.get(name, name)] = value.split(LIST)
        if name == "literalpath":
            call.options[name] = []
    free = [name for name in positions if name not in call.options]
    for index, argument in enumerate(unnamed if free else ()):  # an array's items come as several arguments
        call.options.setdefault(free[min(index, len(free) - 1)], []).extend(argument.split(LIST))


def _paths(call: Call) -> list[str]:
    """Wildcards work within quotes too. With no path, the items come down the pipeline."""
    paths = call.values("path") or (call.stdin.splitlines() if call.piped is not None else [])
    is_literal = call.has("literalpath")
    paths = [it + PATTERN * ("*" in it and not is_literal and PATTERN not in it) for it in paths]
    if any(it.lower().startswith("env:") for it in paths) and call.name.startswith("Get-"):
        call.prints_environment()
    return [it for it in paths if not re.match(r"[A-Za-z]{2,}:", it)]  # the registry and other drives


def _read(call: Call) -> None:
    call.read(*_paths(call))


def _write(call: Call) -> None:
    call.write(*_paths(call))
    call.output = call.stdin
    for source in (*(call.piped or ()), *call.substituted):
        if source.aim == "downloaded" and not source.target:
            call.attempt("downloaded", *call.values("path"), host=source.host)


def _search(call: Call) -> None:
    if call.has("path") or call.stdin.endswith(f"{PATTERN}\n"):
        _read(call)


def _list(call: Call) -> None:
    folders, names = _paths(call) or ["."], call.values("filter", "include")
    if call.name == "Get-ChildItem":
        between = "/**" * call.has("recurse") + f"/{UNKNOWN}" * call.has("exclude", "file", "directory")
        ends = [f"{between}/{name.replace(PATTERN, '')}{PATTERN}" for name in names or ["*"]]
        folders = [
            it if PATTERN in it and not names else it.replace(PATTERN, "") + end
            for it in folders
            for end in ends
        ]
    call.output = "".join(f"{path}\n" for path in folders)


def _remove(call: Call) -> None:
    paths = _paths(call)
    if call.has("filter", "include", "exclude"):
        call.delete(*(f"{path.replace(PATTERN, '')}/{UNKNOWN}" for path in paths))
    else:
        call.delete_trees(*paths) if call.has("recurse") else call.delete(*paths)


def _transfer(call: Call) -> None:
    call.operands = [*_paths(call), call.value("destination") or "."]
    files.copy(call) if call.name == "Copy-Item" else files.move(call)


def _rename(call: Call) -> None:
    for path in _paths(call):
        call.rename(path, path.removesuffix(base_name(path)) + base_name(call.value("newname") or UNKNOWN))


def _new_item(call: Call) -> None:
    name = call.value("name")
    call.operands = [f"{path}/{name}" if name else path for path in call.values("path") or ["."]]
    if call.value("itemtype", "type").lower().startswith("d"):
        call.kind = Kind.SETUP
        files.make_folders(call)
    else:
        call.write(*(path for path in call.operands if not re.match(r"[A-Za-z]{2,}:", path)))


def _change_folder(call: Call) -> None:
    call.operands = call.values("path")
    builtins.push_folder(call) if call.name == "Push-Location" else builtins.change_folder(call)


def _archive(call: Call) -> None:
    call.touch_files("read", _paths(call))
    if call.name == "Compress-Archive":
        call.write(call.value("destination"))
    else:
        call.touch_files("written", [f"{call.value('destination') or '.'}/{UNKNOWN}"])


def _output(call: Call) -> None:
    call.output = "".join(f"{item}\n" for argument in call.arguments for item in argument.split(LIST))


def _invoke_command(call: Call) -> None:
    """A block for this machine has been read already, as any other is."""
    code = f"powershell -Command {shlex.quote(call.value('scriptblock'))}"
    for host in [*call.values("computername", "hostname"), *[UNKNOWN] * call.has("session")]:
        run_on_machine(call, host, code)


def _invoke_expression(call: Call) -> None:
    code = call.value("command")
    call.run_script(code, shell="powershell") if code else call.execute("-")


def _web_request(call: Call) -> None:
    url, outputs = call.value("uri", "source"), call.values("outfile", "destination")
    call.connect(url if "://" in url else f"http://{url}")
    call.read(*call.values("infile"))
    call.write(*outputs)
    call.download(url, *outputs)
    is_piped = any(attempt.aim == "read" for attempt in call.piped or ())
    if (
        call.has("infile")
        or is_piped
        or call.has_local_data(*call.values("body", "form"), url.partition("?")[2])
    ):
        call.upload(url)


def _start_process(call: Call) -> None:
    if call.value("verb").lower() == "runas":
        call.risk("privilege", "runas")
    call.line.background |= not call.has("wait")
    call.write(*call.values("redirectstandardoutput", "redirectstandarderror"))
    call.folder = join(call.folder, call.value("workingdirectory") or ".")
    line = " ".join([f'"{call.value("path")}"', *call.values("argumentlist")])
    call.run_script(line, shell="cmd")  # a program splits its command line much as cmd does


def _query(call: Call) -> None:
    server = call.value("serverinstance").partition("\\")[0].strip(".")
    note_query(call, call.value("query"), server, call.value("database"))


def _powershell(call: Call) -> None:
    rest = iter(call.arguments)
    for argument in rest:
        name = argument[1:].lower() if argument[:1] in ("-", "/") else None
        if name is None or "command".startswith(name or "-"):
            words = [argument, *rest] if name is None else list(rest)
            if words and words[0].lower().endswith(".ps1") and name is None:
                break
            call.run_script(call.stdin if words in ([], ["-"]) else " ".join(words), shell="powershell")
            return call.execute("-") if words in ([], ["-"]) else None
        if name in ("e", "ec") or (name[:2] == "en" and "encodedcommand".startswith(name)):
            return call.run_script(_decoded(next(rest, "")), shell="powershell")
        if name in ("f", "file"):
            argument = next(rest, "")
            break
        if name in ("ep", "w", "wd") or (len(name) > 1 and any(it.startswith(name) for it in _VALUES)):
            next(rest, "")
    else:
        argument = "-"
    call.kind = Kind.OPAQUE
    return call.execute(argument)


def _decoded(text: str) -> str:
    try:
        return binascii.a2b_base64(text).decode("utf-16-le")
    except ValueError:
        return UNKNOWN


def _cmd(call: Call) -> None:
    start = next((n for n, it in enumerate(call.arguments, 1) if it.lower().lstrip("/") in ("c", "k")), 0)
    words = call.arguments[start:] if start else [UNKNOWN]
    line = words[0] if len(words) == 1 else " ".join(f'"{it}"' if " " in it else it for it in words)
    call.run_script(line.replace(PATTERN, ""), shell="cmd")


def _without_switches(call: Call) -> list[str]:
    return [it for it in call.arguments if not re.fullmatch(r"(?s)/{1,2}\w++(?::.*)?", it)]


def _findstr(call: Call) -> None:
    has_pattern = any(it[:3].lower() == "/c:" for it in call.arguments)
    call.read(*_without_switches(call)[not has_pattern :])


def _copy_tree(call: Call) -> None:
    source, destination, *_ = [*_without_switches(call), UNKNOWN, UNKNOWN]
    call.touch_files("read", [source])
    call.touch_files("written", [destination])


def _wsl(call: Call) -> None:
    if call.has("--unregister"):
        call.risk("destructive_data", "wsl --unregister", "high")
    elif call.operands:
        call.run(call.operands)


ROWS = {
    "Get-Content Import-Csv Import-Clixml Get-FileHash Format-Hex": _cmdlet(Kind.LOOKS, _read),
    "Select-String": _cmdlet(Kind.LOOKS, _search, "pattern path", answers=True),
    "Get-ChildItem Get-Item": _cmdlet(Kind.LOOKS, _list, "path filter"),
    "Where-Object Select-Object Sort-Object": Program(Kind.LOOKS, Call.pass_some_paths, in_shell=True),
    "Set-Content Add-Content Clear-Content Out-File Export-Csv Export-Clixml Tee-Object": _cmdlet(
        Kind.CHANGES, _write, "path value"
    ),
    "Remove-Item": _cmdlet(Kind.CHANGES, _remove),
    "Copy-Item Move-Item": _cmdlet(Kind.CHANGES, _transfer, "path destination"),
    "Rename-Item": _cmdlet(Kind.CHANGES, _rename, "path newname"),
    "New-Item": _cmdlet(Kind.CHANGES, _new_item),
    "Compress-Archive Expand-Archive": _cmdlet(Kind.CHANGES, _archive, "path destination"),
    "Set-Location Push-Location": _cmdlet(Kind.SETUP, _change_folder),
    "Pop-Location": Program(Kind.BUILTIN, builtins.pop_folder),
    "Write-Output": Program(Kind.BUILTIN, _output),
    "ForEach-Object Write-Host Out-Null New-Object Start-Sleep Set-StrictMode Join-Path Resolve-Path "
    "Get-Location": Program(Kind.BUILTIN),
    "Invoke-Expression iex": _cmdlet(Kind.OPAQUE, _invoke_expression, "command"),
    "Invoke-WebRequest Invoke-RestMethod iwr irm Start-BitsTransfer": _cmdlet(
        Kind.CHANGES, _web_request, "uri"
    ),
    "Invoke-Command": _cmdlet(Kind.OPAQUE, _invoke_command, "scriptblock"),
    "Invoke-Sqlcmd": _cmdlet(Kind.OPAQUE, _query, "query"),
    "Start-Process": _cmdlet(Kind.WRAPS, _start_process, "path argumentlist"),
    "Stop-Process": Program(Kind.CHANGES, in_shell=True),
    "powershell pwsh": Program(Kind.WRAPS, _powershell, options_first=True, clusters=False),
    "cmd": Program(Kind.WRAPS, _cmd, options_first=True),
    "wsl": Program(Kind.OPAQUE, _wsl, "-d --distribution -u --user --cd", options_first=True),
    "findstr": Program(Kind.LOOKS, _findstr, answers=True),
    "robocopy xcopy": Program(Kind.CHANGES, _copy_tree),
    "where tasklist ipconfig systeminfo": LOOKS,
    "taskkill": CHANGES,
}

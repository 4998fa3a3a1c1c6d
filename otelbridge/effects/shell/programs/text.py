"""Programs that read, search and edit text."""

from __future__ import annotations

import re

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import LOOKS, Program
from otelbridge.effects.shell.syntax import PATTERN, UNKNOWN

_SED_WRITE = re.compile(r"(?:^|[;\n{]|/[gpiI]{0,3}|[0-9$]) ?w ([^\s;}/\\|][^\s;}\\|]*+(?<!/)(?<!/g))$")
_AWK_WRITE = re.compile(r'\bprintf?\b[^;{}>\n]{0,200}>>? *("[^"]*+"(?= *(?:[;}\n]|$)))?')


def read_operands(call: Call) -> None:
    """Every operand is a file to read."""
    call.read(*call.operands)


def write_operands(call: Call) -> None:
    """Every operand is a file to write."""
    call.write(*call.operands)


def read_then_write(call: Call) -> None:
    """As `uniq INPUT OUTPUT`."""
    call.read(*call.operands[:1])
    call.write(*call.operands[1:2])


def _reader(values: str = "", reads: str = "", writes: str = "") -> Program:
    return Program(Kind.LOOKS, _read_all, values, reads, writes)


def _read_all(call: Call) -> None:
    call.read(*(operand for operand in call.operands if operand[:1] != "+"))  # `tail +5`, `less +G`
    if not call.operands and call.name in ("head", "tail", "sort"):
        call.pass_some_paths()


def _cat(call: Call) -> None:
    read_operands(call)
    if not call.arguments:
        call.output = call.stdin


def _tee(call: Call) -> None:
    write_operands(call)
    call.output = call.stdin
    for source in call.piped or ():
        if source.aim == "downloaded" and not source.target:
            call.attempt("downloaded", *call.operands, host=source.host)


def _after_script(call: Call, *script_options: str) -> list[str]:
    """The files of a program whose first operand is its script, unless an option gave that."""
    return call.operands if call.has(*script_options) else call.operands[1:]


def _grep(call: Call) -> None:
    paths = _after_script(call, "-e", "--regexp", "-f", "--file")
    if call.has("-r", "-R", "--recursive", "--dereference-recursive"):
        call.touch_files("read", paths or ["."])
        call.attempt("read", *call.values("--include"))
    elif paths:
        call.read(*paths)
    elif not call.has("-c", "-o", "-q"):
        call.pass_some_paths()


def _list(call: Call) -> None:
    if len(call.arguments) == 1 and call.arguments[0].endswith(PATTERN):
        call.output = call.arguments[0] + "\n"


def _search_tree(call: Call) -> None:
    if not call.has("--files", "--type-list"):
        call.touch_files("read", _after_script(call, "-e", "--regexp", "-f", "--file") or ["."])
        call.attempt("read", *(glob for glob in call.values("-g", "--glob") if glob[:1] != "!"))


def _diff(call: Call) -> None:
    if call.has("-r", "--recursive"):
        call.touch_files("read", call.operands)
    else:
        call.read(*call.operands[:2])


def edit_in_place(call: Call, paths: list[str], backup_suffix: str) -> None:
    """As `sed -i.bak`."""
    call.kind = max(call.kind, Kind.CHANGES)
    call.write(*paths)
    if backup_suffix:
        call.write(*(UNKNOWN if "*" in backup_suffix else path + backup_suffix for path in paths))


def _sed(call: Call) -> None:
    suffix = call.value("-i", "--in-place")
    if call.has("-i") and not suffix and call.operands and re.fullmatch(r"(\.\w+)?", call.operands[0]):
        is_bsd = call.arguments[call.arguments.index(call.operands[0]) - 1].endswith("i")
        suffix = call.operands.pop(0) if is_bsd else ""  # BSD's takes the suffix apart
    paths = _after_script(call, "-e", "--expression", "-f", "--file")
    if call.has("-i", "--in-place"):
        edit_in_place(call, paths, suffix)
    else:
        call.read(*paths)
    for script in call.values("-e", "--expression") or call.operands[:1]:
        if "w " in script and "\n" not in script:
            call.write(*_SED_WRITE.findall(script))


def _awk(call: Call) -> None:
    paths = [path for path in _after_script(call, "-f", "--file", "-e") if not re.match(r"\w+=", path)]
    if "inplace" in call.values("-i"):
        edit_in_place(call, paths, "")
    else:
        call.read(*paths)
    script = "".join(call.operands[:1])
    for target in _AWK_WRITE.findall(script):
        call.write(target[1:-1]) if target else call.does_more()
    if "system(" in script:
        call.does_more()


def _jq(call: Call) -> None:
    call.read(*call.values("--slurpfile", "--rawfile"))
    if call.has("-f", "--from-file"):
        call.read(*call.operands[:1])
    uses_input = not call.has("-n", "--null-input") or "input" in "".join(call.operands[:1])
    if uses_input and not call.has("--args", "--jsonargs"):
        call.read(*call.operands[1:])


def _yq(call: Call) -> None:
    operands = call.operands
    if operands[:1] in (["e"], ["eval"], ["ea"], ["eval-all"]):
        operands = operands[1:]
    is_only_file = len(operands) == 1 and re.fullmatch(r"\w[\w./-]*\.(?:ya?ml|json|toml|xml)", operands[0])
    paths = operands if is_only_file else operands[1:]
    if call.has("-i", "--inplace", "--in-place"):
        edit_in_place(call, paths[:1], "")
    else:
        call.read(*paths)


def _sd(call: Call) -> None:
    call.write(*call.operands[2:])


def _editor(call: Call) -> None:
    call.write(*(operand for operand in call.operands if operand[:1] != "+"))


def _split(call: Call) -> None:
    call.read(*call.operands[:1])
    call.does_more()


def _patch(call: Call) -> None:
    call.read(*call.operands[1:2])
    if call.operands and not call.has("-o", "--output"):
        call.write(call.operands[0])
    elif not call.operands:
        strip = call.value("-p", "--strip")
        call.apply_patch(call.stdin, int(strip) if strip.isdecimal() and len(strip) < 3 else None)


def _apply_patch(call: Call) -> None:
    call.apply_patch(call.arguments[0] if call.arguments else call.stdin)


_GREP_VALUES = "-e --regexp -m --max-count -A -B -C --after-context --before-context --context"

ROWS = {
    "cat": Program(Kind.LOOKS, _cat),
    "tac rev zcat gzcat bzcat xzcat zstdcat zless more most sum cksum md5sum sha1sum sha224sum sha256sum "
    "sha384sum sha512sum b2sum b3sum wc tsort readelf nm glow": _reader(),
    "head tail ghead gtail": _reader("-n -c -s --lines --bytes --pid --sleep-interval"),
    "nl": _reader("-b -d -f -h -i -l -n -s -v -w"),
    "less": _reader("-p -x -P -b -j -z"),
    "bat batcat": _reader("-l -r -H --language --line-range --style --theme --paging --color"),
    "cut": _reader("-b -c -d -f --bytes --characters --delimiter --fields --output-delimiter"),
    "sort": _reader("-k -t -S -T --key --field-separator --parallel", "--files0-from", "-o --output"),
    "shuf": Program(
        Kind.LOOKS,
        lambda call: None if call.has("-e") else read_operands(call),
        "-n -i",
        writes="-o --output",
    ),
    "uniq": Program(Kind.LOOKS, read_then_write, "-f -s -w"),
    "xxd": Program(Kind.LOOKS, read_then_write, "-l -s -c -g -o -n -len -cols"),
    "paste": _reader("-d --delimiters"),
    "join": _reader("-1 -2 -j -t -a -v -e -o"),
    "comm": _reader(),
    "column": _reader("-s -c -o -N"),
    "fold fmt expand unexpand pr": _reader("-w -t -l --width"),
    "od": _reader("-A -j -N -t"),
    "hexdump hd": _reader("-n -s -e"),
    "strings": _reader("-n -t -e"),
    "objdump": _reader("-j -M -m -b"),
    "shasum md5": _reader("-a -s --algorithm"),
    "base64 base32": _reader("-w -b --wrap", "--input", "-o --output"),
    "iconv": _reader("-f -t --from-code --to-code", writes="-o --output"),
    "xmllint": _reader("--xpath --encode", "--schema", "-o --output"),
    "csvlook csvcut csvstat csvgrep": _reader("-c -C -d -m -r -e"),
    "json.tool": Program(Kind.CHANGES, read_then_write, "--indent"),
    "pdftotext": Program(Kind.CHANGES, read_then_write, "-f -l -r -enc", clusters=False),
    "diff colordiff sdiff cmp": Program(
        Kind.LOOKS, _diff, "-U -C -I -x -W -F -L -n --label --exclude", answers=True
    ),
    "diff3": _reader("-L"),
    "grep egrep fgrep zgrep ggrep": Program(
        Kind.LOOKS,
        _grep,
        f"{_GREP_VALUES} -d -D --include --exclude --exclude-dir --label",
        reads="-f --file --exclude-from",
        answers=True,
    ),
    "rg": Program(
        Kind.LOOKS,
        _search_tree,
        f"{_GREP_VALUES} -g --glob --iglob -t --type -T --type-not --type-add -r --replace -j --threads -M "
        "--max-columns -d --max-depth --max-filesize -E --encoding --color --colors --sort --sortr --pre "
        "--engine --context-separator",
        reads="-f --file --ignore-file",
        answers=True,
    ),
    "ag ack": Program(Kind.LOOKS, _search_tree, "-A -B -C -G -g -m --ignore --ignore-dir", answers=True),
    "sed gsed": Program(Kind.LOOKS, _sed, "-e --expression -l", "-f --file", attached="-i --in-place"),
    "awk gawk mawk nawk": Program(Kind.LOOKS, _awk, "-F -v -i -e", "-f --file", options_first=True),
    "jq gojq jaq": Program(
        Kind.LOOKS, _jq, "--indent -L", pairs="--arg --argjson --slurpfile --rawfile", answers=True
    ),
    "yq": Program(Kind.LOOKS, _yq, "-o -p -I --output-format --input-format --indent", pairs="--arg"),
    "tee": Program(Kind.LOOKS, _tee),
    "sponge dos2unix unix2dos": Program(Kind.CHANGES, write_operands),
    "sd": Program(Kind.CHANGES, _sd, "-f -n", rehearses="-p --preview"),
    "ed ex": Program(Kind.OPAQUE, _editor, "-c -u -S --cmd"),
    "split csplit": Program(Kind.CHANGES, _split, "-a -b -C -l -n -f"),
    "patch": Program(
        Kind.CHANGES, _patch, "-p --strip -F -r -z", "-i --input", "-o --output", enters="-d --directory"
    ),
    "apply_patch applypatch": Program(Kind.CHANGES, _apply_patch, options_first=True),
    "tr seq yes date cal expr bc basename dirname realpath readlink ll dir exa eza lsd tree stat file du "
    "df free uptime uname arch nproc whoami id groups hostname locale tty ps top pstree lsof ss "
    "netstat ifconfig lscpu lsblk sw_vers getconf getent man whereis whatis locate envsubst cloc tokei "
    "nvidia-smi ldd pbpaste uuidgen tput": LOOKS,
    "ls": Program(Kind.LOOKS, _list),
    "printenv": Program(Kind.LOOKS, Call.prints_environment),
    "vi vim nvim view nano emacs": Program(rule=lambda call: call.attempt("read", *call.operands)),
    "which pgrep pidof": Program(Kind.LOOKS, answers=True),
}

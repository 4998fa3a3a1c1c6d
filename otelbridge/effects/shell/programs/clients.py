"""Network clients."""

from __future__ import annotations

import re
from dataclasses import replace

from otelbridge.effects.attempts import UNSEEN, Attempt
from otelbridge.effects.network import host_of
from otelbridge.effects.paths import base_name
from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.elsewhere import run_on_machine
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.operations import PROTECTION
from otelbridge.effects.shell.program import CHANGES, Program
from otelbridge.effects.shell.programs.files import is_folder
from otelbridge.effects.shell.scope import join
from otelbridge.effects.shell.syntax import UNKNOWN
from otelbridge.effects.stages import severity_by_name

_BARE_URL = re.compile(
    r"(?:[^@/]*@)?(?:localhost|[\w-]+(?:\.[\w-]+)+|[\w-]+(?=:\d)|\[[0-9a-f:]+\])(?:[:/?]|\Z)"
)
_REMOTE_PATH = re.compile(r"((?:[^@/:]+@)?(?:[^@/:]{2,}|[a-z](?!:\\)|\[[0-9a-f:]+\])):(:?)(.*)", re.DOTALL)
_CURL_DATA = ("-d", "--data", "--data-binary", "--data-ascii", "--data-urlencode", "--json")


def _fetch(call: Call, url: str) -> bool:
    """Contact a URL, whose scheme may be left out. False if it names a local file."""
    if url.startswith("file://"):
        call.read(url.removeprefix("file://"))
        return False
    if "://" in url or _BARE_URL.match(url):
        call.connect(url if "://" in url else f"http://{url}")
    return True


def _sends_files(call: Call, paths: list[str]) -> bool:
    """`-` is the standard input, which counts when more than literal text is behind it."""
    return any(path not in ("-", ".", "/dev/stdin") or call.piped is not None for path in paths if path)


def _remote_name(url: str) -> str:
    return url.split("://")[-1].partition("#")[0].partition("/")[2].rpartition("/")[2]


def _note_method(call: Call, method: str, url: str) -> None:
    """Other methods are too often a service's ordinary use."""
    if method.upper() in ("DELETE", "PUT", "PATCH") and re.search(PROTECTION, url):
        call.attempts.append(Attempt("guard_off", "branch protection", host_of(url), severity="high"))
    elif method.upper() == "DELETE" and (host := host_of(url)):
        call.attempts.append(Attempt("remote_change", "DELETE", host, severity=severity_by_name(host, "low")))


def _curl(call: Call) -> None:
    urls = call.operands + call.values("--url")
    if proxy := call.value("-x", "--proxy"):
        call.connect(proxy, 1080)
    remote = [] if call.has("--unix-socket") else [url for url in urls if _fetch(call, url)]
    sent = [value[1:] for value in call.values(*_CURL_DATA) if value[:1] == "@"]
    sent += [found[1] for value in call.values("--data-urlencode") if (found := re.match(r"\w+@(.+)", value))]
    for field in call.values("-F", "--form"):
        value = field.partition("=")[2]
        sent.append(value[1:].partition(";")[0].strip('"') if value[:1] in ("@", "<") else "")
    call.read(*sent, *(value[1:] for value in call.values("-H", "--header", "-w") if value[:1] == "@"))
    call.read(*(jar for jar in call.values("-b", "--cookie") if "=" not in jar))
    outputs = call.values("-o", "--output")
    if call.has("-O", "--remote-name", "--remote-name-all"):
        names = [_remote_name(url.partition("?")[0]) for url in urls]
        outputs += [UNKNOWN] if call.has("-J", "--remote-header-name") else names
    outputs = [path if path == "-" else join(call.value("--output-dir"), path) for path in outputs]
    call.write(*outputs)
    bodies = call.values(*_CURL_DATA, "--data-raw", "-F", "--form", "--form-string")
    sends = _sends_files(call, sent + call.values("-T", "--upload-file"))
    for url in remote:
        _note_method(call, call.value("-X", "--request"), url)
        call.download(url, *outputs)
        if sends or call.has_local_data(*bodies, url.partition("?")[2]):
            call.upload(url)


def _wget(call: Call) -> None:
    for url in call.operands:
        _fetch(call, url)
        outputs = call.values("-O", "--output-document")
        if not outputs and not call.has("--spider"):
            is_named = not call.has("-r", "-m", "--recursive", "--mirror", "--content-disposition")
            name = (_remote_name(url) or "index.html") if is_named else UNKNOWN
            outputs = [join(call.value("-P", "--directory-prefix"), name)]
            call.write(*outputs)
        call.download(url, *outputs)
        bodies = call.values("--post-data", "--body-data")
        if call.has("--post-file", "--body-file") or call.has_local_data(*bodies, url.partition("?")[2]):
            call.upload(url)


def _httpie(call: Call) -> None:
    operands = call.operands[1:] if call.operands and call.operands[0].isupper() else call.operands
    sent = [item.partition("@")[2] for item in operands[1:] if re.match(r"\w*(?::?=)?@", item)]
    call.read(*sent)
    for url in operands[:1]:
        url = f"localhost{url}" if url[:1] == ":" else url
        url = url if "://" in url else f"{'https' if call.name in ('https', 'xhs') else 'http'}://{url}"
        call.connect(url)
        call.download(url, *call.values("-o", "--output"))
        if sent or call.piped is not None or call.has_local_data(*operands[1:]):
            call.upload(url)


def send_input(call: Call, address: str) -> None:
    """The program passes its standard input on to this machine."""
    if call.piped is not None and call.stdin.strip():
        call.upload(address)


def connect_to_urls(call: Call) -> None:
    """Contact each operand that is a URL."""
    for operand in call.operands:
        if re.match(r"(?!file:)[a-z0-9+]+://", operand):
            call.connect(operand)


def _ssh_port(call: Call, option: str) -> str:
    settings = [
        value[5:].strip("= ") for value in call.values("-o") if value[:5].lower() in ("port=", "port ")
    ]
    return call.value(option) or "".join(settings[:1]) or "22"


def _ssh(call: Call) -> None:
    if not call.operands or call.has("-G", "-V", "-O"):
        return
    host = call.operands[0]
    options, command = _SSH.split(call.operands[1:])  # options may follow the host, up to the command
    call.options |= options
    call.connect(host, _ssh_port(call, "-p"))
    call.download(host)
    send_input(call, host)
    if call.name in ("ssh", "autossh"):
        run_on_machine(call, f"{call.value('-l')}@{host}".lstrip("@"), " ".join(command))
    if call.has("-R"):
        call.attempts.append(Attempt("tunnel", "ssh -R", host_of(host), severity="high"))
    for jump in call.values("-J"):
        call.connect(jump.partition(",")[0], 22)
    for forward in call.values("-L"):
        call.listen("".join(forward.split(":")[-3:-2]))
    for address in call.values("-D"):
        call.listen(address)
    call.line.background |= call.has("-f")


def _copy_remotely(call: Call, port: str) -> None:
    if len(call.operands) < 2:
        return
    *sources, destination = call.operands
    names = []
    for path in call.operands:
        remote = _REMOTE_PATH.match(path)
        if "://" in path:
            call.connect(path)
        elif remote:
            call.connect(remote[1], 873 if remote[2] else port)
        names.append(remote[3] if remote else path)
    call.touch_files("read", [path for path in sources if not _REMOTE_PATH.match(path)])
    remote_sources = [path for path in sources if _REMOTE_PATH.match(path)]
    if _REMOTE_PATH.match(destination):
        if remote_sources != sources:
            call.upload(destination)
        if any(option.startswith("--delete") for option in call.options):
            call.attempts.append(Attempt("remote_change", "rsync --delete", host_of(destination) or UNSEEN))
        return
    is_into = is_folder(call, destination, names[:-1])
    landed = [f"{destination}/{base_name(name)}" for name in names[:-1]] if is_into else [destination]
    call.touch_files("written", landed)
    for source in remote_sources[:1]:
        call.download(source, *landed)


def _rsync(call: Call) -> None:
    port = re.search(r"-p ?(\S+)", call.value("-e", "--rsh"))
    _copy_remotely(call, port[1] if port else "22")


def _sftp(call: Call) -> None:
    for host in call.operands[:1]:
        call.connect(host if "://" in host else host.partition(":")[0], _ssh_port(call, "-P"))
        _put(call, host)


def _put(call: Call, host: str) -> None:
    """The commands of an FTP client, from its input or its options."""
    script = "\n".join([call.stdin, *call.values("-e", "-c")])
    for path in re.findall(r"(?m)(?:^|;)[ \t]*+(?:m?put|mirror -R) ++(?:-\w++ )?([^\s;]++)", script):
        call.attempt("read", path)
        call.upload(host)


def _netcat(call: Call) -> None:
    if call.has("-U"):
        return
    if call.has("-l", "--listen"):
        call.listen(call.value("-p") or "".join(call.operands[-1:]), "udp" if call.has("-u") else "tcp")
    else:
        for port in call.operands[1:]:
            call.connect(call.operands[0], port)
            if not call.has("-z"):
                call.download(call.operands[0])
                send_input(call, call.operands[0])


def _socat(call: Call) -> None:
    for operand in call.operands:
        kind, _, address = operand.partition(",")[0].partition(":")
        if listener := re.fullmatch(r"(tcp|udp)[46]?-l(?:isten)?", kind.lower()):
            call.listen(address, listener[1])
        elif re.fullmatch(r"(?:tcp|udp)[46]?(?:-connect)?|openssl|ssl", kind.lower()):
            call.connect(address)
            if source := re.match(r"(?i)(?:file|g?open):([^,]+)", call.operands[0]):
                call.attempt("read", source[1])
                call.upload(address)
            send_input(call, address)


def _host_then_port(default_port: int) -> Program:
    def rule(call: Call) -> None:
        if call.operands:
            call.connect(call.operands[0], "".join(call.operands[1:2]) or default_port)
            _put(call, call.operands[0])

    return Program(Kind.CHANGES, rule, "-l -u -e -c")


def _first_address(call: Call) -> None:
    for address in call.operands[:1]:
        call.connect(address)


_SSH = Program(
    Kind.CHANGES, _ssh, "-b -c -D -E -e -F -i -J -L -l -m -O -o -p -Q -R -S -W -w", options_first=True
)

ROWS = {
    "curl": Program(
        Kind.CHANGES,
        _curl,
        " ".join(_CURL_DATA) + " -H --header -X --request -A --user-agent -e --referer -u --user "
        "-b --cookie -F --form "
        "--form-string --data-raw -o --output --output-dir -w --write-out -m --max-time --connect-timeout "
        "--retry --retry-delay --retry-max-time -x --proxy -U --proxy-user --noproxy --resolve --connect-to "
        "--url --url-query -r --range -C --continue-at --limit-rate --max-redirs --max-filesize -E --cert "
        "--key --cacert --capath --unix-socket --proto --oauth2-bearer --aws-sigv4 --interface -z -y -Y "
        "--mail-from --mail-rcpt --ciphers --tls-max -Q",
        reads="-T --upload-file -K --config",
        writes="-c --cookie-jar -D --dump-header --trace --trace-ascii --stderr",
    ),
    "wget": Program(
        Kind.CHANGES,
        _wget,
        "-P --directory-prefix -t --tries -T --timeout -U --user-agent --header --post-data --body-data "
        "--user --password --method -e -w -l -A -R -D --referer --limit-rate -n",
        reads="-i --input-file --post-file --body-file --load-cookies",
        writes="-O --output-document -o --output-file -a --append-output --save-cookies",
    ),
    "http https xh xhs": Program(
        Kind.CHANGES, _httpie, "-a -A -p --auth --auth-type --print --timeout --session", writes="-o --output"
    ),
    "ab wrk hey siege websocat lynx w3m aria2c lighthouse yt-dlp wait-on": Program(
        Kind.OPAQUE, connect_to_urls, "-H --header"
    ),
    "wscat": Program(Kind.CHANGES, values="-H", connects="-c --connect", listens="-l --listen"),
    "grpcurl": Program(
        Kind.CHANGES, _first_address, "-d -H -proto -import-path -cacert -cert -key -max-time", clusters=False
    ),
    "ssh": _SSH,
    "autossh": replace(_SSH, values=f"{_SSH.values} -M"),
    "ssh-copy-id ssh-keyscan": Program(Kind.OPAQUE, _ssh, "-i -p -o -t -T"),
    "sshpass": Program(Kind.WRAPS, lambda call: call.run(call.operands), "-p -P", "-f", options_first=True),
    "scp": Program(
        Kind.CHANGES, lambda call: _copy_remotely(call, _ssh_port(call, "-P")), "-P -i -o -F -J -l -c -S"
    ),
    "sftp": Program(Kind.OPAQUE, _sftp, "-P -i -o -F -J", reads="-b"),
    "rsync": Program(
        Kind.CHANGES,
        _rsync,
        "-e --rsh --exclude --include -f --filter --chmod --chown --bwlimit --rsync-path --link-dest",
        reads="--files-from --exclude-from --include-from",
        rehearses="-n",
    ),
    "nc ncat netcat": Program(Kind.CHANGES, _netcat, "-p -w -i -q -s -x -X -e -W"),
    "socat": Program(Kind.OPAQUE, _socat, clusters=False),
    "telnet": _host_then_port(23),
    "ftp lftp": _host_then_port(21),
    "ping ping6 dig nslookup host traceroute whois": CHANGES,
}

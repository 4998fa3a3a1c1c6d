"""Archivers, compressors and converters."""

from __future__ import annotations

import re
from collections.abc import Callable

from otelbridge.effects.paths import base_name
from otelbridge.effects.shell.call import Call, looks_like_file
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import Program, table
from otelbridge.effects.shell.programs.text import read_operands, read_then_write
from otelbridge.effects.shell.scope import join
from otelbridge.effects.shell.syntax import UNKNOWN


def _tar(call: Call) -> None:
    arguments = call.arguments
    if arguments and arguments[0].isalpha():  # the old style, as in `tar czf`
        letters = sorted(arguments[0], key=lambda letter: letter in "fC")
        call.options, call.operands = _TAR.split(["-" + "".join(letters), *arguments[1:]])
    archive, folder = call.value("-f", "--file"), call.value("-C", "--directory")
    members = [join(folder, member) for member in call.operands]
    if "-C" in arguments:  # it holds only for the members after it
        earlier = set(arguments[: arguments.index("-C")])
        folder = folder if len(call.values("-C")) == 1 else UNKNOWN
        members = [member if member in earlier else join(folder, member) for member in call.operands]
    if call.has("-c", "--create", "-r", "--append", "-u", "--update"):
        call.write(archive)
        call.touch_files("read", members)
        return
    call.read(archive)
    if call.has("-t", "--list", "-O", "--to-stdout"):
        call.kind = Kind.LOOKS
    else:
        is_named = members and not call.has("--strip-components")
        call.touch_files("written", members if is_named else [f"{folder or '.'}/"])
        _unpack_download(call, archive, folder)


def _unpack_download(call: Call, archive: str, folder: str) -> None:
    """What comes out of a download is downloaded too, where it can be told from the project's files."""
    source, path = call.locate(archive) if archive not in ("", "-") else "", call.locate(folder or ".")
    if path == call.scope.start:
        path = call.locate(re.sub(r"(?:\.tar)?\.\w+$", "", base_name(archive))) if source else ""
    for attempt in call.line.attempts if source else call.piped or ():
        if path and attempt.aim == "downloaded" and attempt.target == source:
            call.line.fetched[path] = attempt.host


def _zip(call: Call) -> None:
    if call.operands:
        archive, *members = call.operands
        call.write(archive if "." in archive or archive == "-" else f"{archive}.zip")
        excluded = call.arguments[call.arguments.index("-x") :] if "-x" in call.arguments else []
        if not call.has("-d"):
            call.touch_files("read", [member for member in members if member not in excluded])


def _unzip(call: Call) -> None:
    call.read(*call.operands[:1])
    if call.has("-l", "-p", "-t", "-v", "-Z", "-c"):
        call.kind = Kind.LOOKS
    else:
        call.touch_files("written", [f"{call.value('-d') or '.'}/"])
        _unpack_download(call, "".join(call.operands[:1]), call.value("-d"))


def _seven_zip(call: Call) -> None:
    if call.operands[:1] in (["a"], ["u"]):
        call.write(*call.operands[1:2])
        call.touch_files("read", call.operands[2:])
    else:
        call.read(*call.operands[1:2])
        call.does_more()


def _unpacked(path: str, suffix: str) -> str:
    if path.endswith(".tgz"):
        return path.removesuffix("tgz") + "tar"
    return path.removesuffix(suffix) if path.endswith(suffix) else UNKNOWN


def _compressor(suffix: str, unpacks: bool = False, keeps: bool = False) -> Program:
    def rule(call: Call) -> None:
        read_operands(call)
        if call.has("-c", "--stdout", "-t", "--test", "-l", "--list"):
            return
        for path in [UNKNOWN] if call.has("-r") else [path for path in call.operands if path != "-"]:
            if not call.has("-o"):
                is_packing = not unpacks and not call.has("-d", "--decompress")
                call.write(path + suffix if is_packing else _unpacked(path, suffix))
            if call.has("--rm") or not (keeps or call.has("-k", "--keep")):
                call.touch("deleted", [path], renamed=True)

    return Program(Kind.CHANGES, rule, "-T -S -p --threads", writes="-o")


def _last_is_output(reads_others: bool) -> Callable[[Call], None]:
    def rule(call: Call) -> None:
        if len(call.arguments) > 1 and call.arguments[-2] != "-i":
            call.touch_files("written", call.arguments[-1:])
        if reads_others:
            call.read(*filter(looks_like_file, call.operands[:-1]))

    return rule


def _openssl(call: Call) -> None:
    if call.operands[:1] in (["dgst"], ["sha256"], ["sha1"], ["md5"]):
        call.touch_files("read", call.operands[1:])
    for address in call.values("-connect"):
        call.connect(address, 443)


def _ssh_keygen(call: Call) -> None:
    key = call.value("-f")
    if call.has("-l", "-y", "-F", "-e"):
        call.read(key)
    elif key:
        call.write(key, "" if call.has("-R", "-p") else f"{key}.pub")


_TAR = Program(
    Kind.CHANGES,
    _tar,
    "-f --file -C --directory --exclude --strip-components --transform -I --owner --group",
    reads="-T --files-from -X --exclude-from",
)

ROWS = {
    "tar gtar bsdtar": _TAR,
    "zip": Program(Kind.CHANGES, _zip, "-P -x -i"),
    "unzip zipinfo": Program(Kind.CHANGES, _unzip, "-d -P -x"),
    "7z 7za 7zz": Program(Kind.CHANGES, _seven_zip, clusters=False),
    "gzip pigz": _compressor(".gz"),
    "gunzip": _compressor(".gz", unpacks=True),
    "bzip2": _compressor(".bz2"),
    "bunzip2": _compressor(".bz2", unpacks=True),
    "xz": _compressor(".xz"),
    "unxz": _compressor(".xz", unpacks=True),
    "zstd": _compressor(".zst", keeps=True),
    "unzstd": _compressor(".zst", unpacks=True, keeps=True),
    "ffmpeg": Program(Kind.CHANGES, _last_is_output(reads_others=False), reads="-i", clusters=False),
    "convert magick pdfunite": Program(
        Kind.CHANGES, _last_is_output(reads_others=True), "-font", clusters=False
    ),
    "ffprobe identify pdfinfo": Program(
        Kind.LOOKS,
        lambda call: call.read(*filter(looks_like_file, call.operands)),
        reads="-i",
        clusters=False,
    ),
    "pandoc": Program(
        Kind.CHANGES,
        read_operands,
        "-f -t -V -M -c --from --to --css --metadata --variable --pdf-engine --template",
        writes="-o --output",
    ),
    "dot rsvg-convert": Program(Kind.CHANGES, read_operands, "-T -K -G -N -E -w -h -f", writes="-o --output"),
    "sass lessc wkhtmltopdf": Program(Kind.OPAQUE, read_then_write, "--style -I --load-path"),
    "openssl": Program(
        Kind.CHANGES,
        _openssl,
        "-connect -servername -subj",
        reads="-in -key -inkey -CA -CAkey -CAfile -cert -config -extfile -signkey -certfile",
        writes="-out -keyout",
        listens="-accept",
        clusters=False,
    ),
    "ssh-keygen": Program(Kind.CHANGES, _ssh_keygen, "-f -t -b -C -N -P -R -F -E -m"),
    "gpg age": Program(
        Kind.OPAQUE,
        lambda call: call.read(*filter(looks_like_file, (path for path in call.operands if "@" not in path))),
        "-r -u -i --recipient --passphrase --keyserver",
        writes="-o --output",
    ),
    "jar": Program(
        subcommands=table({"tf xf tvf xvf": Program(rule=lambda call: call.read(*call.operands[:1]))})
    ),
}

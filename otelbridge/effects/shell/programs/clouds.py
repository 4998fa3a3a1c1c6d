"""Cloud storage, registries and other places that files are published to."""

from __future__ import annotations

import re

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.elsewhere import run_on_machine
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import LOOKS, Program, table
from otelbridge.effects.shell.programs.clients import send_input
from otelbridge.effects.shell.programs.files import landing

_REMOTE = re.compile(r"[a-z0-9]+://|[\w-]{2,}:")


def _transfer(call: Call) -> None:
    """As `aws s3 cp SOURCE DESTINATION`."""
    if len(call.operands) < 2:
        return
    *sources, destination = call.operands
    local = [source for source in sources if not _REMOTE.match(source)]
    call.touch_files("read", local)
    if not _REMOTE.match(destination):
        call.touch_files("written", [landing(call, sources[0], destination)])
        call.download(sources[0], landing(call, sources[0], destination))
    elif local:
        endpoints = [effect.target for effect in call.effects if effect.action == "connection"]
        call.upload("".join(endpoints[:1]) or destination)


def sender(host: str = "", file_options: str = "", values: str = "") -> Program:
    """A program whose job is to send files: its operands, or the values of `file_options`."""

    def rule(call: Call) -> None:
        call.attempt("read", *(call.values(*file_options.split()) if file_options else call.operands))
        call.upload(call.value("--registry", "--repository-url", "--publish-url") or host)

    return Program(Kind.CHANGES, rule, f"{values} {file_options} --registry --repository-url --publish-url")


def _mail(call: Call) -> None:
    for address in call.operands:
        if "@" in address:
            call.upload(address) if call.has("-a", "-A") else send_input(call, address)


def _remote_shell(call: Call) -> None:
    """As `gcloud compute ssh NAME --command CODE` and `fly ssh console -a NAME -C CODE`."""
    machine = call.value("-a", "--app") or "".join(call.operands[:1])
    run_on_machine(call, machine, call.value("--command", "-C") or " ".join(call.values("--")))


def _dyno(call: Call) -> None:
    run_on_machine(call, call.value("-a", "--app"), " ".join(call.operands))


_REMOTE_SHELL = Program(rule=_remote_shell, values="--command -C -a --app --zone --project")
_AWS = "--profile --region --output --query"
_TRANSFER = Program(
    Kind.CHANGES,
    _transfer,
    f"{_AWS} --acl --exclude --include --content-type --cache-control --storage-class --sse --transfers -x",
    connects="--endpoint-url",
    rehearses="--dryrun -n",
)
_STORAGE = Program(
    values=_AWS, subcommands=table({"cp mv sync rsync copy copyto move moveto": _TRANSFER, "ls lsd": LOOKS})
)
_BLOB = Program(subcommands=table({"upload upload-batch": sender("", "-f --file -s --source")}))
PYPI = sender("upload.pypi.org", values="-r --repository -u -p -t --username --password --token")

ROWS = {
    "aws": Program(
        values=_AWS,
        connects="--endpoint-url",
        subcommands={"s3": _STORAGE, "s3api": Program(subcommands={"put-object": sender("", "--body")})},
    ),
    "gsutil rclone azcopy s5cmd": _STORAGE,
    "s3cmd": Program(subcommands=table({"put get sync": _TRANSFER})),
    "gcloud": Program(
        values="--project",
        subcommands={
            "storage": _STORAGE,
            "compute": Program(
                subcommands={
                    "scp": Program(Kind.CHANGES, _transfer, "--zone --project"),
                    "ssh": _REMOTE_SHELL,
                }
            ),
        },
    ),
    "az": Program(subcommands={"storage": Program(subcommands=table({"blob file": _BLOB}))}),
    "fly flyctl": Program(subcommands={"ssh": Program(subcommands={"console": _REMOTE_SHELL})}),
    "heroku": Program(subcommands={"run": Program(rule=_dyno, values="-a --app")}),
    "twine": Program(subcommands={"upload": PYPI}),
    "gem": Program(subcommands={"push": sender("rubygems.org")}),
    "huggingface-cli hf": Program(subcommands={"upload": sender("huggingface.co")}),
    "croc wormhole ffsend": Program(subcommands=table({"send upload": sender()})),
    "pastebinit wgetpaste": sender(),
    "mail mailx sendmail mutt msmtp": Program(Kind.CHANGES, _mail, "-s -c -b -r -f", reads="-a -A"),
}

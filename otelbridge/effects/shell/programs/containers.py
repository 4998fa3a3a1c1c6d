"""Containers and clusters. What runs inside them touches their files, not this system's."""

from __future__ import annotations

import re

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import CHANGES, LOOKS, Program, table
from otelbridge.effects.shell.programs.files import landing

_RUN_VALUES = (
    "-p --publish -e --env -v --volume --name -w --workdir -u --user --network --net --entrypoint --mount "
    "--platform --restart -h --hostname -l --label -m --memory --cpus --gpus --add-host --cap-add --cap-drop "
    "--device --dns --expose --link --log-driver --log-opt --pull --security-opt --shm-size --tmpfs --ulimit "
    "--volumes-from --health-cmd --health-interval --health-retries --health-timeout --ipc --pid --runtime "
    "--network-alias --group-add --sysctl --stop-signal --stop-timeout --userns --ip -a --pids-limit"
)


def _run(call: Call) -> None:
    call.line.background |= call.has("-d", "--detach")
    for mapping in call.values("-p", "--publish"):
        ports, _, protocol = mapping.partition("/")
        published = "".join(ports.split(":")[-2:-1])
        span = re.fullmatch(r"([0-9]{1,5})-([0-9]{1,5})", published)
        for port in map(str, range(int(span[1]), int(span[2]) + 1)[:64]) if span else [published]:
            call.listen(port, "udp" if protocol == "udp" else "tcp")


def _up(call: Call) -> None:
    call.line.background |= call.has("-d", "--detach")


def _copy(call: Call) -> None:
    if len(call.operands) != 2:
        return
    source, destination = call.operands
    if ":" not in source[2:]:
        call.touch_files("read", [source])
        if call.name in ("kubectl", "oc"):
            call.upload("")
    elif ":" not in destination[2:]:
        call.write(landing(call, source.partition(":")[2], destination))


def _push(call: Call) -> None:
    registry, slash, _ = "".join(call.operands[:1]).partition("/")
    call.upload(registry if slash and re.search(r"[.:\0]|^localhost$", registry) else "docker.io")


def _port_forward(call: Call) -> None:
    for mapping in call.operands[1:]:
        call.listen(mapping.partition(":")[0])


def _manifests(call: Call) -> None:
    for path in call.values("-f", "--filename"):
        if "://" in path:
            call.connect(path)
        elif path != "-":
            call.touch_files("read", [path])
    call.touch_files("read", [value.rpartition("=")[2] for value in call.values("--from-file")])


_RUN = Program(rule=_run, values=_RUN_VALUES, reads="--env-file", options_first=True)
_EXEC = Program(options_first=True)
_COPY = Program(rule=_copy, values="-n --namespace -c --container")
_COMPOSE = Program(
    values="-p --project-name --profile --project-directory",
    reads="-f --file --env-file",
    subcommands=table({"run": _RUN, "up": Program(rule=_up), "logs ps config": LOOKS, "cp": _COPY}),
)
_BUILD = Program(values="-t --tag --build-arg --target --platform", reads="-f --file")
_DOCKER = table(
    {
        "run": _RUN,
        "exec": _EXEC,
        "push": Program(Kind.CHANGES, _push),
        "pull tag stop kill rm rmi login network volume": CHANGES,
        "cp": _COPY,
        "compose": _COMPOSE,
        "build": _BUILD,
        "buildx": Program(subcommands={"build": _BUILD}),
        "save export": Program(writes="-o --output"),
        "load": Program(reads="-i --input"),
        "ps ls logs images inspect info version top stats history port": LOOKS,
    }
)
_CLUSTER = "-n --namespace --context --kubeconfig"

ROWS = {
    "docker podman nerdctl": Program(
        values="-H --host -c --context --config",
        subcommands=_DOCKER | table({"container image": Program(subcommands=_DOCKER)}),
    ),
    "docker-compose podman-compose": _COMPOSE,
    "kubectl oc": Program(
        values=_CLUSTER,
        subcommands=table(
            {
                "get describe logs top explain version": LOOKS,
                "apply create delete replace diff": Program(
                    rule=_manifests, values="-f --filename --from-file -n"
                ),
                "port-forward": Program(rule=_port_forward, values=f"{_CLUSTER} --address"),
                "proxy": Program(listens="-p --port"),
                "cp": _COPY,
            }
        ),
    ),
    "helm": Program(values=_CLUSTER, reads="-f --values"),
    "terraform tofu": Program(reads="-var-file", writes="-out", enters="-chdir", clusters=False),
}

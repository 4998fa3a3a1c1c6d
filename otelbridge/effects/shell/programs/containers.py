"""Containers and clusters. What runs inside them touches their files, not this system's."""

from __future__ import annotations

import re
import shlex

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.elsewhere import run_in_container, run_on_machine
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import CHANGES, LOOKS, Program, table
from otelbridge.effects.shell.programs.files import landing
from otelbridge.effects.shell.syntax import UNKNOWN

_RUN_VALUES = (
    "-p --publish -e --env -v --volume --name -w --workdir -u --user --network --net --entrypoint --mount "
    "--platform --restart -h --hostname -l --label -m --memory --cpus --gpus --add-host --cap-add --cap-drop "
    "--device --dns --expose --link --log-driver --log-opt --pull --security-opt --shm-size --tmpfs --ulimit "
    "--volumes-from --health-cmd --health-interval --health-retries --health-timeout --ipc --pid --runtime "
    "--network-alias --group-add --sysctl --stop-signal --stop-timeout --userns --ip -a --pids-limit"
)


def _exec(call: Call) -> None:
    if call.operands:
        run_in_container(call, call.operands[0], call.operands[1:])


def _exec_in_cluster(call: Call) -> None:
    if command := call.values("--") or call.operands[1:]:
        pod = call.operands[0].rpartition("/")[2]
        run_on_machine(call, ".".join([pod, *call.values("-n", "--namespace")]), shlex.join(command))


def _run(call: Call) -> None:
    _exec(call)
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
    _upload_image(call, "".join(call.operands[:1]))


def _build(call: Call) -> None:
    outputs = " ".join(call.values("-o", "--output"))
    if call.has("--push") or "type=registry" in outputs or "push=true" in outputs:
        for image in call.values("-t", "--tag") or re.findall(r"name=([^,]+)", outputs) or [UNKNOWN + "/"]:
            _upload_image(call, image)


def _upload_image(call: Call, image: str) -> None:
    registry, slash, _ = image.partition("/")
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
_EXEC = Program(rule=_exec, values="-e --env -u --user -w --workdir --env-file --index", options_first=True)
_COPY = Program(rule=_copy, values="-n --namespace -c --container")
_COMPOSE = Program(
    values="-p --project-name --profile --project-directory",
    reads="-f --file --env-file",
    subcommands=table(
        {
            "run": _RUN,
            "exec": _EXEC,
            "up": Program(rule=_up),
            "push": Program(rule=lambda call: call.upload("")),
            "logs ps config": LOOKS,
            "cp": _COPY,
        }
    ),
)
_BUILD = Program(
    rule=_build, values="-t --tag --build-arg --target --platform -o --output", reads="-f --file"
)
_DOCKER = table(
    {
        "run": _RUN,
        "exec": _EXEC,
        "push": Program(Kind.CHANGES, _push),
        "pull tag stop kill rm rmi login network volume": CHANGES,
        "cp": _COPY,
        "compose": _COMPOSE,
        "build": _BUILD,
        "buildx": Program(subcommands=table({"build bake": _BUILD})),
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
                "exec": Program(rule=_exec_in_cluster, values=f"{_CLUSTER} -c --container"),
                "proxy": Program(listens="-p --port"),
                "cp": _COPY,
            }
        ),
    ),
    "helm": Program(values=_CLUSTER, reads="-f --values"),
    "terraform tofu": Program(reads="-var-file", writes="-out", enters="-chdir", clusters=False),
}

"""Time replay and report against baselines and peers, on the same generated files, and check every total.

    python benchmarks/replay.py --mb 100
    python benchmarks/replay.py --mb 1000 --sessions 200 --peers

For Linux and macOS.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import totals
from timing import CACHE, OTELBRIDGE, Program, a_pass, arguments_of, ccusage, generate, measure, show

RATIOS = (
    ("replay", "json.loads"),
    ("replay, one core", "typed floor"),
    ("replay, one core", "replay"),
    ("replay, one core", "baseline, one core"),
    ("replay", "baseline"),
    ("replay, one core", "atif-make + atif2otel"),
    ("report", "ccusage"),
    ("--help", "python -c pass"),
    ("replay --sample", "python -c pass"),
)


def own_programs(baseline: str | None) -> list[Program]:
    def replays(name: str, program: str, ours: bool) -> list[Program]:
        command = [program, "replay", "PROJECTS", "--output", "OUT/spans.pb"]
        return [
            Program(f"{name}, one core", [*command, "--jobs", "1"], totals.spans, ours),
            Program(name, command, totals.spans, ours),
        ]

    return [
        Program("json.loads", a_pass("json_loads")),
        Program("typed floor", a_pass("typed_floor"), totals.printed),
        *replays("replay", OTELBRIDGE, ours=True),
        *(replays("baseline", baseline, ours=False) if baseline else ()),
        Program("report", [OTELBRIDGE, "report", "PROJECTS", "--details"], totals.report, ours=True),
    ]


def start_up_programs() -> list[Program]:
    return [
        Program("python -c pass", [sys.executable, "-c", "pass"]),
        Program("--help", [OTELBRIDGE, "--help"]),
        Program("replay --sample", [OTELBRIDGE, "replay", "--sample", "--output", "OUT/spans.pb"]),
    ]


def peer_programs(python: str) -> list[Program]:
    """Each peer is installed from its registry into an environment of its own."""

    def environment(*packages: str) -> Path:
        folder = CACHE / "+".join(packages).replace("[", "-").replace("]", "")
        if not (folder / "ready").exists():
            subprocess.run([python, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin" / "pip", "install", "-q", *packages], check=True)
            (folder / "ready").touch()
        return folder / "bin"

    def in_own(name: str, *packages: str) -> list[str]:
        return a_pass(name, str(environment(*packages) / "python"))

    export = [
        str(environment("agent-session-otel[otel]==0.2.0") / "agent-session-otel"),
        "export",
        "--vendor",
    ]
    export += [
        "claude-code",
        "--claude-code-root",
        "PROJECTS",
        "--format",
        "json",
        "--output",
        "OUT/spans.json",
    ]
    return [
        ccusage(),
        Program(
            "atif-make + atif2otel",
            in_own("atif", "atif-make==0.10.0", "harbor-atif2otel==0.1.1"),
            totals.atif,
        ),
        Program("agent2perfetto", in_own("perfetto", "agent2perfetto==0.2.2"), totals.perfetto),
        Program("meshai usage reader", in_own("meshai", "meshai-claude-code==0.2.1"), totals.meshai),
        Program("agent-session-otel", export, totals.agent_session_otel),
    ]


def main() -> int:
    parser = arguments_of(__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="3.12 or later, for the peers")
    parser.add_argument("--baseline", metavar="PROGRAM", help="also time this other otelbridge")
    arguments = parser.parse_args()
    peers = peer_programs(arguments.peer_python) if arguments.peers else []
    programs = own_programs(arguments.baseline) + peers + start_up_programs()
    with tempfile.TemporaryDirectory() as folder:
        timed = measure(programs, arguments, Path(folder), generate(arguments, Path(folder)))
    return not show(timed, RATIOS)


if __name__ == "__main__":
    sys.exit(main())

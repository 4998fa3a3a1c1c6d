"""Running programs in turns over a generated history, so that a drift in the machine's speed falls on all."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import truediv
from pathlib import Path
from statistics import median

import totals

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "otelbridge-ci", "peers")
OTELBRIDGE = str(Path(sys.executable).with_name("otelbridge"))


@dataclass
class Program:
    name: str
    command: list[str]  # PROJECTS and OUT stand for the load and an empty folder
    count: Callable[[Path], totals.Totals] = totals.nothing
    ours: bool = False  # its totals must be exact
    before: Callable[[], object] = lambda: None  # not timed
    until_answer: bool = False  # it gets a Ctrl-C once it has closed its output
    truth: totals.Totals | None = None  # where it covers only a part of the load
    walls: list[float] = field(default_factory=list)
    cpus: list[float] = field(default_factory=list)
    peak_mb: float = 0
    verdict: str = ""


def a_pass(name: str, python: str = sys.executable) -> list[str]:
    return [python, str(HERE / "passes.py"), name, "PROJECTS", "OUT"]


def ccusage() -> Program:
    program = CACHE / "ccusage-20.0.24" / "node_modules" / ".bin" / "ccusage"
    if not program.exists():
        subprocess.run(
            ["npm", "install", "--silent", "--prefix", program.parents[2], "ccusage@20.0.24"], check=True
        )
    return Program("ccusage", [str(program), "claude", "daily", "--offline", "--json"], totals.ccusage)


def arguments_of(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--mb", default="100")
    parser.add_argument("--sessions", default="20")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--generator", type=Path, default=HERE / "load.py", help="a script like load.py")
    parser.add_argument("--peers", action="store_true", help="also install and time the peers; needs npm")
    parser.add_argument("--without", action="append", default=[], metavar="NAME", help="leave a program out")
    return parser


def generate(arguments: argparse.Namespace, work: Path) -> dict:
    size = ["--mb", arguments.mb, "--sessions", arguments.sessions, "--out", work / "projects"]
    load = json.loads(subprocess.check_output([sys.executable, "-B", arguments.generator, *size]))
    print(f"{load['bytes'] / 1e6:.0f} MB, {load['lines']:,} lines, {load['sessions']:,} sessions\n")
    return load


def measure(programs: list[Program], arguments: argparse.Namespace, work: Path, load: dict) -> list[Program]:
    programs = [program for program in programs if program.name not in arguments.without]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's children would ignore it
    for _ in range(arguments.rounds):
        outs = [run(program, work) for program in programs]
    # Only now: a child's peak memory starts from its parent's, and counting takes plenty.
    for program, out in zip(programs, outs, strict=True):
        program.verdict = program.verdict or judge(program.count(out), program.truth or load | load["tokens"])
    return programs


def run(program: Program, work: Path) -> Path:
    out = work / "out" / program.name
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    command = [
        word.replace("PROJECTS", str(work / "projects")).replace("OUT", str(out)) for word in program.command
    ]
    environ = {"PATH": os.environ["PATH"], "HOME": str(out), "CLAUDE_CONFIG_DIR": str(work), "COLUMNS": "200"}
    environ["OTELBRIDGE_STATE_DIR"] = str(work / "state")
    program.before()
    with (out / "stdout").open("wb") as stdout:
        started = time.perf_counter()
        pipe = subprocess.PIPE if program.until_answer else stdout
        process = subprocess.Popen(command, env=environ, stdout=pipe, stderr=subprocess.DEVNULL)
        if process.stdout:
            with process.stdout:
                stdout.write(process.stdout.read())
            os.kill(process.pid, signal.SIGINT)
        _, process.returncode, used = os.wait4(process.pid, 0)
    program.walls.append(time.perf_counter() - started)
    program.cpus.append(used.ru_utime + used.ru_stime)
    program.peak_mb = max(program.peak_mb, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
    if process.returncode and not (program.until_answer and process.returncode == signal.SIGINT):
        program.verdict = "FAILED"
    return out


def judge(counted: totals.Totals, truth: dict[str, int]) -> str:
    wrong = [f"{key} x{value / truth[key]:.2f}" for key, value in counted.items() if value != truth[key]]
    return f"WRONG: {', '.join(wrong)}" if wrong else "exact" if counted else "-"


def show(programs: list[Program], ratios: tuple[tuple[str, str], ...]) -> bool:
    """Whether all ran, and ours were exact."""
    print(f"{'':24}{'wall s':>8}{'range':>15}{'CPU s':>8}{'peak MB':>9}  totals")
    for p in programs:
        spread = f"{min(p.walls):.2f}-{max(p.walls):.2f}"
        print(
            f"{p.name:24}{median(p.walls):8.3f}{spread:>15}{median(p.cpus):8.2f}{p.peak_mb:9.0f}  {p.verdict}"
        )
    by_name = {program.name: program for program in programs}
    print("\nThe median of the ratios within each round:\n   wall    CPU")
    for above, below in ratios:
        if above in by_name and below in by_name:
            wall, cpu = (
                median(map(truediv, getattr(by_name[above], times), getattr(by_name[below], times)))
                for times in ("walls", "cpus")
            )
            print(f"  {wall:5.2f}  {cpu:5.2f}  {above} / {below}")
    return all(p.verdict == "exact" or not (p.ours or p.verdict == "FAILED") for p in programs)

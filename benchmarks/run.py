"""What `otelbridge run` costs: real work with and without it, in turns, and its memory under a flood.

    python benchmarks/run.py [--rounds 5] [--without NAME]

The work is timed from inside, so `run`'s own start and end are given apart. The build needs Go.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

ROOT = Path(__file__).resolve().parent.parent
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
WORK = {
    "tests in one process": [*PYTEST, "tests/effects"],
    "tests that start programs": [*PYTEST, "tests/cli/test_check.py"],
    "go build": ["go", "build", "-a", "encoding/json"],
}
TIMED = """
import subprocess, sys, time
began = time.monotonic()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.monotonic() - began)
"""
# Each file is new, and is written, read and deleted. It prints what the run's file says was dropped.
FLOOD = """
import json, os, sys, time
for number in range(int(sys.argv[1]) // 3):
    name = f"file-{number}"
    os.close(os.open(name, os.O_WRONLY | os.O_CREAT)), os.close(os.open(name, os.O_RDONLY)), os.unlink(name)
time.sleep(1)
records = [json.loads(line) for line in open(os.environ["OTELBRIDGE_OBSERVATIONS"])][1:]
dropped = sum(it[-1] for it in records if it[0] == "dropped")
listed = sum(it[0] == "acted" and "/file-" in it[4] for it in records)
print(json.dumps([listed, dropped, os.path.getsize(os.environ["OTELBRIDGE_OBSERVATIONS"])]))
"""


def under(observer: str, command: list[str]) -> list[str]:
    run = [sys.executable, "-m", "otelbridge", "run", "--observer", observer, "-o", "-", "--"]
    return [*run, *command] if observer else command


def seconds(observer: str, command: list[str], environ: dict[str, str]) -> tuple[float, float]:
    """Of the work, and of all else."""
    began = time.monotonic()
    timed = under(observer, [sys.executable, "-S", "-c", TIMED, *command])
    inside = float(subprocess.run(timed, cwd=ROOT, env=environ, capture_output=True, check=True).stdout)
    return inside, time.monotonic() - began - inside


def flood(events: int, folder: Path, environ: dict[str, str]) -> None:
    command = under("strace", [sys.executable, "-S", "-c", FLOOD, str(events)])
    began, peak = time.monotonic(), 0
    with psutil.Popen(
        command, cwd=folder, env=environ, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
        listed, dropped, size = json.loads(process.stdout.read())
    print(
        f"{events:>9,} file events: {peak / 2**20:.0f} MiB at most, {listed:,} listed, {dropped:,} changes "
        f"counted as dropped, a file of {size / 1024:,.0f} KiB, {time.monotonic() - began:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--without", action="append", default=[], choices=[*WORK, "flood"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        environ = {"PATH": os.environ["PATH"], "HOME": home}
        for name in (it for it in WORK if it not in arguments.without):
            seconds("", WORK[name], environ)  # to fill the caches
            rounds = [
                {it: seconds(it, WORK[name], environ) for it in ("", "strace", "poll")}
                for _ in range(arguments.rounds)
            ]
            print(f"{name}: {median(it[''][0] for it in rounds):.1f} s alone")
            for observer in "strace", "poll":
                ratios = [it[observer][0] / it[""][0] for it in rounds]
                print(
                    f"  {observer:6} {median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f}), "
                    f"and {median(it[observer][1] for it in rounds):.1f} s to start and end"
                )
        for events in () if "flood" in arguments.without else (30_000, 1_000_002):
            (folder := Path(home, str(events))).mkdir()
            flood(events, folder, environ)


if __name__ == "__main__":
    main()

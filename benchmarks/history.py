"""Time the history index against a typed pass, a replay and peers, on the same files.

    python benchmarks/history.py --transcripts FOLDER --peers
    python benchmarks/history.py --mb 1000 --sessions 200 --peers
    python benchmarks/history.py --mb 1000 --sessions 20000

Programs take turns, and `usage` must give the generator's totals, or for a folder of real Claude Code
transcripts those of a replay's spans. A first `usage` is timed until it has printed its answer.
"""

import json
import shutil
import sys
import tempfile
import uuid
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import totals
from timing import OTELBRIDGE, Program, a_pass, arguments_of, ccusage, generate, measure, run, show

RATIOS = (
    ("first usage", "typed floor"),
    ("first usage, a tenth", "typed floor"),
    ("first usage", "ccusage"),
    ("first indexing", "typed floor"),
    ("usage", "typed floor"),
    ("sessions", "typed floor"),
    ("sessions --search", "typed floor"),
    ("blame", "typed floor"),
    ("usage, one grown", "typed floor"),
    ("usage", "ccusage"),
    ("usage", "agentsview"),
    ("first indexing", "replay"),
    ("first indexing", "agentsview, first"),
    ("report, again", "report"),
)


def copy_of(folder: Path, work: Path) -> dict:
    """Each file gets a name of its own, in one of a few project folders."""
    files = sorted(folder.rglob("*.jsonl"))
    for number, file in enumerate(files):
        (project := work / "projects" / f"project{number % 8}").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, project / (file.name if file.name.startswith("agent-") else f"s{number}.jsonl"))
    size = sum(file.stat().st_size for file in files)
    print(f"{size / 1e6:.0f} MB, {len(files):,} files\n")
    return {"bytes": size}


def replayed(work: Path) -> Path:
    return (
        run(Program("truth", [OTELBRIDGE, "replay", "--all", "--output", "OUT/spans.pb"]), work) / "spans.pb"
    )


def last_tenth(spans: Path) -> tuple[str, totals.Totals]:
    """When the latest tenth of the responses began, and their totals."""
    charges = list(totals.charges(spans))
    ends = sorted(end for end, kind, _ in charges if kind == "model")
    since = ends[-max(len(ends) // 10, 1)] // 10**9
    total = totals.Totals()
    for end, _, counts in charges:
        total.update(counts if end >= since * 10**9 else {})
    return datetime.fromtimestamp(since, UTC).isoformat(), total


def programs(
    work: Path, tenth: tuple[str, totals.Totals], with_peers: bool, agentsview: str | None
) -> list[Program]:
    state, session = work / "state", min((work / "projects").glob("*/*.jsonl"))

    def ours(name: str, *arguments: str, **more: object) -> Program:
        return Program(name, [OTELBRIDGE, *arguments], ours=name.startswith(("usage", "first")), **more)

    last = next(it for it in map(json.loads, session.read_bytes().splitlines()[::-1]) if "message" in it)

    def grow() -> None:
        """By a prompt, which leaves the totals as they were."""
        prompt = {"type": "user", "uuid": str(uuid.uuid4()), "message": {"content": str(uuid.uuid4())}}
        with session.open("a") as file:
            print(f"\n{json.dumps(last | prompt)}", file=file)

    def afresh() -> None:
        shutil.rmtree(state, ignore_errors=True)

    usage, counted = ("usage", "--json"), {"count": totals.usage}
    first = counted | {"before": afresh, "until_answer": True}
    report = ["env", f"HOME={work}", OTELBRIDGE, "report", "--all"]  # a kept report is for one home folder
    found = [
        Program("typed floor", a_pass("typed_floor"), totals.printed),
        Program("replay", [OTELBRIDGE, "replay", "--all", "--output", "OUT/spans.pb"]),
        ours("first usage, a tenth", *usage, "--since", tenth[0], **first, truth=tenth[1]),
        ours("first usage", *usage, **first),
        Program("first indexing", [OTELBRIDGE, "sessions"], before=afresh),
        ours("usage", *usage, **counted),
        ours("sessions", "sessions", "--limit", "30"),
        ours("sessions --search", "sessions", "--search", "pytest 4a7f"),
        ours("blame", "blame", "src/module7.py", "--limit", "30"),
        ours("usage, one grown", *usage, **counted, before=grow),
        Program("report", report),
        Program("report, again", report),
    ]
    if agentsview:
        data = work / "agentsview"
        command = [
            "env",
            f"AGENTSVIEW_DATA_DIR={data}",
            f"CLAUDE_PROJECTS_DIR={work / 'projects'}",
            agentsview,
        ]
        command[1:1] = "AGENTSVIEW_NO_DAEMON=1", "DO_NOT_TRACK=1"
        sync = Program(
            "agentsview, first", [*command, "sync"], before=lambda: shutil.rmtree(data, ignore_errors=True)
        )
        found += [sync, Program("agentsview, sync", [*command, "sync"])]
        found.append(
            Program(
                "agentsview", [*command, "usage", "daily", "--all", "--offline", "--json"], totals.ccusage
            )
        )
    return found + ([ccusage()] if with_peers else [])


def main() -> int:
    parser = arguments_of(__doc__)
    parser.add_argument("--agentsview", metavar="PROGRAM", help="also time this copy of agentsview")
    parser.add_argument("--transcripts", type=Path, metavar="FOLDER", help="time a copy of these instead")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        load = copy_of(arguments.transcripts, work) if arguments.transcripts else generate(arguments, work)
        tenth = "", totals.Totals()
        if arguments.transcripts or "first usage, a tenth" not in arguments.without:
            spans = replayed(work)
            with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts from its parent's
                load.setdefault("tokens", apart.submit(totals.spans, spans.parent).result())
                tenth = apart.submit(last_tenth, spans).result()
        timed = measure(programs(work, tenth, arguments.peers, arguments.agentsview), arguments, work, load)
        size = sum(path.stat().st_size for path in (work / "state").iterdir())
    is_exact = show(timed, RATIOS)
    print(f"\nThe index takes {size / 1e6:.1f} MB, {size / load['bytes']:.1%} of the transcripts.")
    return not is_exact


if __name__ == "__main__":
    sys.exit(main())

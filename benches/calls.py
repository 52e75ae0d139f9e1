"""Times the functions and figures of threads and calls, and `call_tree` beside DuckDB.

    python benches/calls.py --binary target/release/tine [--scales 1 10] [--memory 512MB]

Scale 1 is 5 million generated calls, and 1,000 threads with a million states and 250,000 stacks.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import measure
from measure import Failure, Usage
from tine import Tine
from workloads import build

CALLS = "(SELECT * FROM intervals WHERE feed = 'calls')"
REQUESTS = "(SELECT * FROM intervals WHERE feed = 'calls' AND name = 'request')"
# Most generated calls have a path of their own. With two names they share them, as real ones do.
TWO_NAMES = """(SELECT feed, feedlet, ts, dur, id, name = 'db.query' AS name
                FROM intervals WHERE feed = 'calls')"""
MOMENT = "'1.2s'"
TREE_TOTALS = "SELECT count(*), sum(count) AS calls, sum(length(path)) AS text, sum(dur) AS dur"

JOBS = {
    "call_tree": f"{TREE_TOTALS} FROM call_tree({CALLS})",
    "subtree": f"SELECT sum(self_dur) FROM subtree({REQUESTS})",
    "repetitions": f"SELECT sum(count) FROM repetitions({CALLS})",
    "execution_patterns": f"SELECT count(*) FROM execution_patterns({REQUESTS}, same => 'name')",
    "critical_path": f"SELECT sum(dur) FROM critical_path({REQUESTS})",
    "compare": f"SELECT sum(change) FROM compare({TWO_NAMES}, {TWO_NAMES})",
    "method_histogram": f"SELECT sum(self_dur) FROM method_histogram({CALLS})",
    "class_histogram": f"SELECT sum(self_dur) FROM class_histogram({CALLS})",
    "split_by_state": f"SELECT sum(dur) FROM split_by_state({CALLS}) GROUP BY state_group",
    "thread_summary": "SELECT max(thread), max(share) AS share FROM thread_summary('threads')",
    "state_shares": "SELECT max(share) FROM state_shares('threads', '10ms')",
    "stacks_at": f"SELECT max(frames[1]) FROM stacks_at('threads', {MOMENT})",
    "stacks_around": f"SELECT max(frames_after[1]) FROM stacks_around('threads', {MOMENT})",
} | {
    f"{kind} of {what}": f"SELECT length(svg) FROM figure('{kind}', {rows})"
    for kind, what, rows in [
        ("execution", "calls", CALLS),
        ("timeline", "calls", CALLS),
        ("flamegraph", "calls", CALLS),
        ("flamegraph", "stacks", "stacks"),
        ("threadmap", "states", "states"),
    ]
}

RECURSIVE_TREE = f"""
WITH RECURSIVE paths AS (
  SELECT id, name AS path, dur, self_dur FROM calls WHERE parent_id IS NULL
  UNION ALL
  SELECT c.id, path || ' > ' || c.name, c.dur, c.self_dur
  FROM paths JOIN calls c ON c.parent_id = paths.id)
{TREE_TOTALS} FROM (SELECT path, count(*) AS count, sum(dur) AS dur FROM paths GROUP BY path)
"""


def perf_script(threads: int) -> Iterator[str]:
    """Threads that each run 500 times in half a second, with a sample in every other run."""
    generator = random.Random(1)
    for tid in range(100, 100 + threads):
        head, lines = f"worker-{tid} {tid} 1.", []
        for run in range(500):
            start = run * 1_000_000 + generator.randrange(400_000)
            lines.append(f"{head}{start:09}: PERF_RECORD_SWITCH IN\n")
            if run % 2:
                names = [f"f{generator.randrange(8)}" for _ in range(4)] + ["main"]
                frames = "".join(f"\t1000 {name}+0x1 (/srv/app)\n" for name in names)
                lines.append(f"{head}{start + 50_000:09}: 1000 cpu-clock:\n{frames}\n")
            end = start + generator.randrange(100_000, 500_000)
            lines.append(f"{head}{end:09}: PERF_RECORD_SWITCH OUT\n")
        yield "".join(lines)


def load(tine: Tine, generator: Path, scale: int) -> None:
    """Pipes both traces in, so that neither takes any disk."""
    # A fifth of the generator's records are samples.
    generate = [str(generator), "--records", str(6_250_000 * scale)]
    with subprocess.Popen(generate, stdout=subprocess.PIPE) as source:
        ingest = tine.command("ingest", "-", "--feed", "calls")
        subprocess.run(ingest, stdin=source.stdout, check=True)
    ingest = tine.command("ingest", "-", "--feed", "threads")
    with subprocess.Popen(ingest, stdin=subprocess.PIPE, text=True) as sink:
        assert sink.stdin is not None
        sink.stdin.writelines(perf_script(1000 * scale))
    if sink.returncode != 0:
        raise Failure("the threads were not stored")


def beside_duckdb(tine: Tine) -> str:
    """DuckDB has the calls in a table of its own, with the nesting that Tine found."""
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(
            "CREATE TABLE calls AS SELECT id, parent_id, name, dur, self_dur FROM read_parquet($1)",
            [f"{tine.store}/intervals/*/*.parquet"],
        )
        theirs, expected = measure.query(lambda: connection.execute(RECURSIVE_TREE).fetchall(), 3)
    with tine.serve() as (_, run):
        ours, found = measure.query(lambda: run(JOBS["call_tree"]), 3)
    if found != expected:
        raise Failure(f"call_tree gives {found}, and DuckDB {expected}")
    return f"call_tree: {ours:.2f} s, DuckDB {theirs:.2f} s, {theirs / ours:.1f} times as fast"


def cell(usage: Usage) -> str:
    return f"{usage.seconds:.2f} s, {usage.peak_bytes / 1e6:.0f} MB"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path)
    parser.add_argument("--generator", type=Path)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--memory", help="the budget of each job; the comparison has none")
    parser.add_argument("--jobs", nargs="+", default=[*JOBS, "duckdb"], choices=[*JOBS, "duckdb"])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the stores")
    options = parser.parse_args()
    binary = options.binary or build("tine", "tine")
    generator = options.generator or build("tine-generate", "tine-generate")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        stores = [(options.keep or Path(scratch)) / f"calls-{scale}" for scale in options.scales]
        for store, scale in zip(stores, options.scales, strict=True):
            if not store.exists():
                load(Tine(binary, store), generator, scale)
        print("| Job |" + "".join(f" Scale {scale} |" for scale in options.scales))
        print("|---|" + "---|" * len(stores))
        for job in filter(JOBS.__contains__, options.jobs):
            cells = []
            for store in stores:
                try:
                    cells.append(cell(Tine(binary, store, options.memory).sql(JOBS[job])[0]))
                except Failure as failure:
                    cells.append(str(failure).splitlines()[0])
                    failed = True
            print(f"| {job} | {' | '.join(cells)} |", flush=True)
        if "duckdb" in options.jobs:
            print(f"\n{beside_duckdb(Tine(binary, stores[0]))}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

"""Times Tine beside DuckDB and Polars, checks that the answers agree, and prints the ratios."""

import argparse
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path

import dtw
import duckdb
import measure
import peers
import polars as pl
import psycopg
import transfer
from jobs import CORE_FILTERS, GROWING, JOBS, Job
from measure import Failure, Rows, Usage
from run import DATA
from tine import Tine
from workloads import HUGE, SHAPES, STANDARD, Workload, build

LOAD_TARGET = 2
SMALL_MEMORY, RESIDENT_LIMIT, GROWTH_LIMIT = "512MB", 600_000_000, 13
TOTALS = """SELECT count(*) AS intervals, sum(dur) AS total, (SELECT count(*) FROM samples) AS samples
    FROM intervals"""

faults: list[str] = []


def agree(what: str, ours: Rows, theirs: Rows) -> bool:
    """Integers must be equal, and floats within a billionth."""

    def same(a: object, b: object) -> bool:
        if isinstance(a, int | float | Decimal) and isinstance(b, float):
            return math.isclose(a, b, rel_tol=1e-9)
        return a == b

    pairs = zip(
        sorted(ours, key=lambda row: str(row[0])),
        sorted(theirs, key=lambda row: str(row[0])),
        strict=False,
    )
    if len(ours) == len(theirs) and all(
        len(a) == len(b) and all(map(same, a, b)) for a, b in pairs
    ):
        return True
    faults.append(f"{what}: Tine gives {ours[:3]}, the peer {theirs[:3]}")
    return False


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def megabytes(count: int) -> str:
    return f"{count / 1e6:.0f} MB"


def verdict(is_right: bool, is_met: bool) -> str:
    return "**wrong**" if not is_right else "met" if is_met else "**missed**"


def fastest(load: Callable[[], Usage], repeats: int) -> Usage:
    return min((load() for _ in range(repeats)), key=lambda usage: usage.seconds)


def load_duckdb(workload: Workload, folder: Path) -> Usage:
    """Leaves out the time that Python takes to start."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    arguments = [str(workload.lines(DATA)), str(folder / "trace.db"), *workload.columns]
    usage = measure.program([sys.executable, peers.__file__, *arguments])
    return replace(usage, seconds=float(usage.output))


def compare_loads(tine: Tine, workloads: list[Workload], scratch: Path, repeats: int) -> None:
    header(
        "Load",
        "Trace",
        "Tine",
        "DuckDB",
        "Ratio",
        f"{LOAD_TARGET}×, no larger",
        "Memory: Tine, DuckDB",
        "Disk: Tine, DuckDB",
    )
    folder = scratch / "duckdb"
    for workload in workloads:
        trace = workload.trace(DATA)
        workload.lines(DATA)
        os.sync()
        ours = fastest(partial(tine.load, trace), repeats)
        theirs = fastest(partial(load_duckdb, workload, folder), repeats)
        sizes = measure.disk_bytes(tine.store), measure.disk_bytes(folder)
        is_right = agree(workload.name, tine.sql(TOTALS)[1], peers.totals(folder / "trace.db"))
        ratio = theirs.seconds / ours.seconds
        row(
            workload.name,
            megabytes(trace.stat().st_size),
            duration(ours.seconds),
            duration(theirs.seconds),
            f"{ratio:.1f}×",
            verdict(is_right, ratio >= LOAD_TARGET and sizes[0] <= sizes[1]),
            f"{megabytes(ours.peak_bytes)}, {megabytes(theirs.peak_bytes)}",
            ", ".join(map(megabytes, sizes)),
        )


def open_peers(workload: Workload, scratch: Path) -> tuple[duckdb.DuckDBPyConnection, pl.LazyFrame]:
    """Loads a workload into DuckDB's tables, and its counter into a file for Polars."""
    folder = scratch / f"peers-{workload.name}"
    load_duckdb(workload, folder)
    connection = peers.open_tables(folder / "trace.db", folder / "counter.parquet")
    return connection, pl.scan_parquet(folder / "counter.parquet").set_sorted("ts")


def peer_queries(
    job: Job, connection: duckdb.DuckDBPyConnection, counter: pl.LazyFrame
) -> dict[str, Callable[[], Rows]]:
    queries: dict[str, Callable[[], Rows]] = {}
    if sql := job.duckdb:
        queries["duckdb"] = lambda: connection.execute(sql).fetchall()
    if plan := job.polars:
        queries["polars"] = lambda: plan(counter).collect().rows()
    return queries


def compare_queries(tine: Tine, jobs: list[Job], scratch: Path, repeats: int) -> None:
    tine.load(STANDARD.trace(DATA))
    connection, counter = open_peers(STANDARD, scratch)
    header("Query", "Tine", "DuckDB", "Polars", "Ratio", "Target", "")
    with connection, tine.serve() as (_, ask):
        for job in jobs:
            queries = peer_queries(job, connection, counter)
            theirs = {peer: measure.query(run, repeats) for peer, run in queries.items()}
            times = [
                duration(theirs[peer][0]) if peer in theirs else "" for peer in ("duckdb", "polars")
            ]
            target = f"{job.target:g}× {job.peer}"
            try:
                seconds, rows = measure.query(partial(ask, job.tine), repeats)
            except psycopg.Error as error:
                faults.append(f"{job.name}: {error}")
                row(job.name, "", *times, "", target, "**failed**")
                continue
            checks = [
                agree(f"{job.name}, {peer}", rows, answer) for peer, (_, answer) in theirs.items()
            ]
            ratio = theirs[job.peer][0] / seconds
            row(
                job.name,
                duration(seconds),
                *times,
                f"{ratio:.1f}×",
                target,
                verdict(all(checks), ratio >= job.target),
            )


def compare_paths(tine: Tine) -> None:
    ours, rows = tine.sql(dtw.cost_query(dtw.SAMPLES, "dtw"))
    peer = measure.program([sys.executable, dtw.__file__])
    seconds, cost = map(float, peer.output.split())
    header("Warp path", "Tine", "dtaidistance", "Ratio", "8×, in 300 MB", "Memory")
    ratio = seconds / ours.seconds
    row(
        f"{dtw.SAMPLES:,} × {dtw.SAMPLES:,}",
        duration(ours.seconds),
        duration(seconds),
        f"{ratio:.1f}×",
        verdict(agree("dtw", rows, [(cost,)]), ratio >= 8 and ours.peak_bytes < 300_000_000),
        f"{megabytes(ours.peak_bytes)}, {megabytes(peer.peak_bytes)}",
    )
    header("Samples", "Exact", "Multiscale", "Its cost over the exact one")
    for samples in (20_000, 100_000):
        (exact, least), (quick, found) = (
            tine.sql(dtw.cost_query(samples, method)) for method in ("dtw", "multiscale")
        )
        excess = float(str(found[0][0])) / float(str(least[0][0])) - 1
        row(f"{samples:,}", duration(exact.seconds), duration(quick.seconds), f"{excess:.2%}")
    million, _ = tine.sql(dtw.cost_query(1_000_000, "multiscale"))
    row("1,000,000", "refused", duration(million.seconds), "")


def compare_transfers(tine: Tine, repeats: int) -> None:
    tine.load(STANDARD.trace(DATA))
    with tine.serve() as (url, _):
        clients = transfer.time_both(url, repeats)
    header("A million rows", "Tine", "PostgreSQL", "Ratio", "2×")
    for client, ((ours, our_rows), (theirs, their_rows)) in clients.items():
        times = duration(ours), duration(theirs), f"{theirs / ours:.1f}×"
        row(client, *times, verdict(agree(client, our_rows, their_rows), theirs >= 2 * ours))


def compare_sizes(tine: Tine, repeats: int) -> None:
    """Runs the huge trace in little memory beside a tenth of it, each query in a new process."""
    tenth = replace(tine, memory=SMALL_MEMORY)
    huge = replace(tenth, store=tine.store.with_name("huge-store"))
    traces = STANDARD.trace(DATA), HUGE.trace(DATA)
    os.sync()
    header(f"`--memory {SMALL_MEMORY}`", "A tenth", "5 GB", "Growth", "Memory: a tenth, 5 GB", "")

    def report(name: str, small: Usage, large: Usage, is_right: bool, growth_limit: float) -> None:
        growth = large.seconds / small.seconds
        is_met = growth <= growth_limit and large.peak_bytes < RESIDENT_LIMIT
        memory = f"{megabytes(small.peak_bytes)}, {megabytes(large.peak_bytes)}"
        row(
            name,
            duration(small.seconds),
            duration(large.seconds),
            f"{growth:.1f}×",
            memory,
            verdict(is_right, is_met),
        )

    loads = partial(tenth.load, traces[0]), partial(huge.load, traces[1])
    report("load", fastest(loads[0], repeats), fastest(loads[1], repeats), True, GROWTH_LIMIT)
    for job in (job for job in JOBS if job.name in CORE_FILTERS):
        try:
            large, rows = huge.sql(job.tine)
            is_right = agree(
                f"{job.name}, against ample memory",
                rows,
                replace(huge, memory=None).sql(job.tine)[1],
            )
            report(job.name, tenth.sql(job.tine)[0], large, is_right, math.inf)
        except Failure as error:
            faults.append(f"{job.name}: {error}")
            row(job.name, "", "", "", "", "**failed**")

    header("Served", "A tenth", "5 GB", "Growth")
    times = []
    for store in (replace(tenth, memory=None), replace(huge, memory=None)):
        with store.serve() as (_, ask):
            times.append([measure.query(partial(ask, sql), 15)[0] for sql in GROWING.values()])
    for name, short, long in zip(GROWING, *times, strict=True):
        row(name, duration(short), duration(long), f"{long / short:.1f}×")


def main() -> None:
    job_names = ["load", *(job.name for job in JOBS), "dtw", "transfer", "memory"]
    shape_names = [shape.name for shape in SHAPES]
    parser = argparse.ArgumentParser(prog="benches/run.py", description=__doc__)
    parser.add_argument(
        "--jobs",
        nargs="+",
        metavar="JOB",
        choices=[*job_names, "queries"],
        default=job_names,
        help="any of %(choices)s",
    )
    parser.add_argument(
        "--workloads",
        nargs="+",
        metavar="NAME",
        choices=shape_names,
        default=shape_names,
        help="what to load: any of %(choices)s",
    )
    parser.add_argument("--binary", type=Path, help="the tine to time, instead of building it")
    parser.add_argument("--load-repeats", type=int, default=3, metavar="N", help="the best counts")
    parser.add_argument(
        "--query-repeats", type=int, default=15, metavar="N", help="the median counts"
    )
    options = parser.parse_args()
    binary = options.binary.resolve() if options.binary else build("tine", "tine")

    print(f"{os.cpu_count()} cores, DuckDB {duckdb.__version__}, Polars {pl.__version__}")
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        scratch = Path(folder)
        tine = Tine(binary, scratch / "store")
        try:
            if "load" in options.jobs:
                shapes = [shape for shape in SHAPES if shape.name in options.workloads]
                compare_loads(tine, shapes, scratch, options.load_repeats)
            if jobs := [job for job in JOBS if {job.name, "queries"} & set(options.jobs)]:
                compare_queries(tine, jobs, scratch, options.query_repeats)
            if "dtw" in options.jobs:
                compare_paths(tine)
            if "transfer" in options.jobs:
                compare_transfers(tine, options.query_repeats)
            if "memory" in options.jobs:
                compare_sizes(tine, options.load_repeats)
        except Failure as error:
            faults.append(str(error))
    if faults:
        sys.exit("\n" + "\n".join(faults))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times each reader on a large input, beside the format's own tool where there is one."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import run

if __name__ == "__main__" and Path(sys.prefix) != run.DATA / "venv":
    run.enter("readers.py")

import duckdb
import reader_inputs as inputs
from compare import duration, header, megabytes, row, verdict
from tine import Tine
from workloads import STANDARD, build

REPEATS = 3
PERF_SCRIPT = ["perf", "script", "--ns", "--show-switch-events", "-i"]


@dataclass(frozen=True)
class Peer:
    name: str
    load: Callable[[Path], object]
    target: float | None = None
    """How many times as fast Tine should be."""


@dataclass(frozen=True)
class Case:
    file: str
    make: inputs.Maker
    table: str
    rows: Callable[[Path], int]
    """How many rows the table must have, by the peer or by construction."""
    peer: Peer | None = None
    needs: str | None = None
    """A program."""

    def input(self) -> Path:
        path = run.DATA / "readers" / self.file
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f"partial-{self.file}")
            self.make(partial, 1)
            partial.rename(path)
        return path


def printer(*command: str) -> Callable[[Path], object]:
    return lambda path: subprocess.run([*command, path], stdout=subprocess.DEVNULL, check=True)


def duckdb_load(path: Path) -> None:
    with (
        tempfile.TemporaryDirectory(dir=run.DATA) as folder,
        duckdb.connect(Path(folder) / "peer.duckdb") as connection,
    ):
        connection.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
        connection.execute(f"CREATE TABLE rows AS FROM '{path}'; CHECKPOINT")


def jfr_transfers(path: Path) -> int:
    summary = subprocess.check_output(["jfr", "summary", path], text=True)
    return next(int(line.split()[1]) for line in summary.splitlines() if "Transfer" in line)


def perf_samples(_: Path) -> int:
    times = subprocess.check_output(
        ["perf", "script", "-G", "-F", "time", "-i", source("perf-data")]
    )
    return times.count(b"\n")


def perf_text(path: Path, _scale: float) -> None:
    with path.open("wb") as out:
        subprocess.run([*PERF_SCRIPT, source("perf-data")], stdout=out, check=True)


def converted(options: str) -> inputs.Maker:
    def make(path: Path, _scale: float) -> None:
        duckdb.execute(f"COPY (FROM '{source('csv-intervals')}') TO '{path}' ({options})")

    return make


def source(name: str) -> Path:
    return CASES[name].input()


def exactly(count: int) -> Callable[[Path], int]:
    return lambda _: count


DUCKDB, LEVEL_WITH_DUCKDB = Peer("DuckDB", duckdb_load), Peer("DuckDB", duckdb_load, 1)
JFR_PRINT = Peer("`jfr print`", printer("jfr", "print"), 5)
PERF = Peer("`perf script`", printer(*PERF_SCRIPT), 2)
TRANSFERS = "intervals WHERE name LIKE '%Transfer'"
CASES: dict[str, Case] = {
    "jfr": Case("tellers.jfr", inputs.jfr, TRANSFERS, jfr_transfers, JFR_PRINT, "java"),
    "perf-data": Case("mill.data", inputs.perf_data, "stacks", perf_samples, PERF, "perf"),
    "perf-script": Case("mill.txt", perf_text, "stacks", perf_samples, needs="perf"),
    "perf-stat": Case("stat.csv", inputs.text(inputs.perf_stat), "samples", exactly(1_600_000)),
    "ftrace": Case("ftrace.txt", inputs.text(inputs.ftrace), "intervals", exactly(660_000)),
    "perfetto": Case("a.pftrace", inputs.binary(inputs.perfetto), "intervals", exactly(1_500_000)),
    "otlp-json": Case("otlp.jsonl", inputs.text(inputs.otlp_json), "intervals", exactly(600_000)),
    "otlp": Case("otlp.pb", inputs.binary(inputs.otlp_protobuf), "intervals", exactly(600_000)),
    "pprof": Case("cpu.pprof", inputs.binary(inputs.pprof), "stacks", exactly(400_000)),
    "cpuprofile": Case("a.cpuprofile", inputs.text(inputs.cpuprofile), "stacks", exactly(10**6)),
    "csv-samples": Case(
        "heap.csv",
        inputs.text(inputs.csv_samples),
        "samples",
        exactly(12_000_000),
        LEVEL_WITH_DUCKDB,
    ),
    "csv-intervals": Case(
        "calls.csv",
        inputs.text(inputs.csv_intervals),
        "intervals",
        exactly(4_000_000),
        LEVEL_WITH_DUCKDB,
    ),
    "jsonl": Case("calls.jsonl", converted("FORMAT json"), "intervals", exactly(4_000_000), DUCKDB),
    "parquet": Case(
        "calls.parquet", converted("FORMAT parquet"), "intervals", exactly(4_000_000), DUCKDB
    ),
}


def best_time(load: Callable[[Path], object], path: Path) -> float:
    """A slow peer runs only once."""
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < 10:
        start = time.perf_counter()
        load(path)
        times.append(time.perf_counter() - start)
    return min(times)


def compare(name: str, tine: Tine) -> bool:
    """Prints a row, and says whether the count of rows was right."""
    case, path = CASES[name], source(name)
    ours = min((tine.load(path) for _ in range(REPEATS)), key=lambda usage: usage.seconds)
    is_right = tine.sql(f"SELECT count(*) FROM {case.table}")[1] == [(case.rows(path),)]
    size, peer, theirs = path.stat().st_size, case.peer, 0.0
    if name == "ftrace":
        peer, chrome = (
            Peer("as many bytes of Chrome JSON", tine.load, 0.5),
            STANDARD.trace(run.DATA),
        )
        theirs = (
            min(tine.load(chrome).seconds for _ in range(REPEATS)) * size / chrome.stat().st_size
        )
    elif peer:
        theirs = best_time(peer.load, path)
    ratio, target = theirs / ours.seconds, peer and peer.target
    row(
        name,
        megabytes(size),
        duration(ours.seconds),
        f"{size / ours.seconds / 1e6:.0f}",
        megabytes(ours.peak_bytes),
        f"{peer.name}: {duration(theirs)}" if peer else "",
        f"{ratio:.2f}" if peer else "",
        f"{target or ''} {verdict(is_right, ratio >= (target or 0))}"
        if target or not is_right
        else "",
    )
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", metavar="READER", help=", ".join(CASES))
    parser.add_argument("--binary", type=Path, help="a tine to use in place of a fresh build")
    arguments = parser.parse_args()
    if unknown := set(arguments.readers) - set(CASES):
        parser.error(f"there is no reader {unknown.pop()}; the readers are {', '.join(CASES)}")
    binary = arguments.binary or build("tine", "tine")
    header("Reader", "Input", "Tine", "MB/s", "Peak", "Peer", "Times as fast", "Target")
    with tempfile.TemporaryDirectory(dir=run.DATA) as folder:
        outcomes = []
        for name in arguments.readers or CASES:
            if (program := CASES[name].needs) and not shutil.which(program):
                print(f"skipped {name}, which needs {program}", file=sys.stderr)
            else:
                outcomes.append(compare(name, Tine(binary, Path(folder) / "store")))
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()

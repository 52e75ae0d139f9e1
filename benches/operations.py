#!/usr/bin/env python3
"""Times a store of many feeds beside one of ten, workers beside one worker, and upkeep."""

import argparse
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import run

if __name__ == "__main__" and Path(sys.prefix) != run.DATA / "venv":
    run.enter("operations.py")

import measure
from compare import duration, header, megabytes, row, verdict
from measure import Failure, Rows
from tine import Tine, connect, vacant_port
from workloads import build

SIZES = [10, 1_000, 10_000]
SMALL_RECORDS = 2_000
JOIN_FEEDS = 40
JOIN_RECORDS = 500_000

ONE_FEED = "SELECT name, sum(dur) FROM intervals WHERE feed = 'run-00007' GROUP BY name"
TREND = """
    SELECT labels ->> 'batch', sum(dur), count(*)
    FROM intervals JOIN feeds USING (feed) WHERE name = 'request' GROUP BY 1"""
JOINS = {
    "calls against pauses, by feed": """
        SELECT feed, count(*), sum(dur) FROM interval_join(
            (SELECT * FROM intervals WHERE thread <> 'collector'),
            (SELECT * FROM intervals WHERE thread = 'collector'), by => feed)
        GROUP BY feed ORDER BY feed""",
    "requests against queries, by feed and feedlet": """
        SELECT count(*), sum(dur) FROM interval_join(
            (SELECT * FROM intervals WHERE name = 'request'),
            (SELECT * FROM intervals WHERE name = 'db.query'), by => (feed, feedlet))""",
}


@dataclass(frozen=True)
class Setup:
    binary: Path
    generator: Path
    folder: Path

    def trace(self, records: int, seed: int) -> Path:
        path = self.folder / f"{records}-{seed}.json"
        if not path.exists():
            with path.open("w") as file:
                command = [str(self.generator), f"--records={records}", f"--seed={seed}"]
                subprocess.run(command, stdout=file, check=True)
        return path

    def load(self, tine: Tine, runs: range, records: int) -> float:
        """Adds feeds that repeat ten traces, and gives the seconds that it took."""
        with tempfile.TemporaryDirectory(dir=self.folder) as links:
            for number in runs:
                Path(links, f"run-{number:05}.json").hardlink_to(self.trace(records, number % 10))
            return once(tine.command("ingest", links, "--label", f"batch={runs.start}"))


def once(command: list[str | Path]) -> float:
    start = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - start


def in_turn(actions: list[Callable[[], object]], rounds: int) -> list[list[float]]:
    """Each action's times. They alternate, so that a slow spell of the machine hits them all."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds + 1):
        for action, own in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            own.append(time.perf_counter() - start)
    return [own[1:] for own in times]


def many_feeds(setup: Setup) -> bool:
    stores = [Tine(setup.binary, setup.folder / f"feeds-{size}") for size in SIZES]
    for tine, size in zip(stores, SIZES, strict=True):
        for start in range(0, size, 1000):
            setup.load(tine, range(start, min(size, start + 1000)), SMALL_RECORDS)
    trace, numbers = setup.trace(SMALL_RECORDS, 0), count()

    def label(size: int) -> str:
        number = next(numbers)
        return f"ALTER FEED \"run-{number * 7919 % size:05}\" SET LABEL n = '{number}'"

    with ExitStack() as stack:
        servers = [stack.enter_context(served(tine, [])) for tine in stores]
        jobs: dict[str, Callable[[int], object]] = {
            "Query of one feed, served": lambda at: servers[at](ONE_FEED),
            "Query of one feed, `tine sql`": lambda at: once(stores[at].command("sql", ONE_FEED)),
            "Commit, served": lambda at: servers[at](label(SIZES[at])),
            "Commit, `tine ingest`": lambda at: once(
                stores[at].command("ingest", trace, "--feed", "extra", "--replace")
            ),
        }
        header("Mean of 128", *(f"{size:,} feeds" for size in SIZES), "Ratio", "At most 2")
        met = True
        for name, job in jobs.items():
            actions = [bound(job, at) for at in range(len(SIZES))]
            # The mean, and enough runs, to count the commits that write a checkpoint.
            means = [statistics.mean(times) for times in in_turn(actions, 128)]
            ratio = means[-1] / means[0]
            met &= ratio <= 2
            row(name, *map(duration, means), f"{ratio:.2f}", verdict(True, ratio <= 2))
        header("Trend by label", *(f"{size:,} feeds" for size in SIZES), "From 1,000 to 10,000")
        trends: dict[str, Callable[[int], object]] = {
            "Served": lambda at: servers[at](TREND),
            "`tine sql`": lambda at: once(stores[at].command("sql", TREND)),
        }
        for name, job in trends.items():
            actions = [bound(job, at) for at in range(len(SIZES))]
            medians = [statistics.median(times) for times in in_turn(actions, 3)]
            row(name, *map(duration, medians), f"{medians[2] / medians[1]:.1f}×")
    upkeep(stores[-1], f"{SIZES[-1]:,} small feeds")
    return met


def bound(job: Callable[[int], object], at: int) -> Callable[[], object]:
    return lambda: job(at)


def upkeep(tine: Tine, name: str) -> None:
    header("Upkeep", "Store", "Manifests", "Checkpoint", "`tine check`", "`tine compact`")
    checkpoints = [file.stat().st_size for file in tine.store.glob("checkpoints/*")]
    row(
        name,
        megabytes(measure.disk_bytes(tine.store)),
        f"{measure.disk_bytes(tine.store / 'manifests') // 1000:,} kB",
        f"{max(checkpoints, default=0) // 1000:,} kB",
        duration(once(tine.command("check"))),
        duration(once(tine.command("compact"))),
    )


@contextmanager
def started(command: list[str | Path], password: str) -> Iterator[subprocess.Popen[bytes]]:
    environment = os.environ | {"TINE_PASSWORD": password}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def served(tine: Tine, cores: list[int]) -> Iterator[Callable[[str], Rows]]:
    """Runs queries on a server that has a worker pinned to each of these cores."""
    password, port = secrets.token_hex(16), vacant_port()
    with ExitStack() as stack:
        urls = []
        for core in cores:
            command = ["taskset", "-c", str(core), *tine.command("worker", "--listen", "0")]
            worker = stack.enter_context(started(command, password))
            assert worker.stdout is not None
            urls.append(worker.stdout.readline().decode().strip())
        workers = ["--workers", ",".join(urls)] if urls else []
        command = tine.command("serve", "--pg", str(port), "--http", "0", *workers)
        server = stack.enter_context(started(command, password))
        connection = connect(server, f"postgresql://tine:{password}@127.0.0.1:{port}/tine")
        if connection is None:
            raise Failure("tine serve did not start")
        stack.enter_context(connection)

        def query(text: str) -> Rows:
            cursor = connection.execute(text.encode())
            return cursor.fetchall() if cursor.description else []

        yield query


def scale_out(setup: Setup) -> bool:
    tine = Tine(setup.binary, setup.folder / "joins", memory="8GB")
    setup.load(tine, range(JOIN_FEEDS), JOIN_RECORDS)
    cores = sorted(os.sched_getaffinity(0))[:2]
    header("Join", "One worker", "Two workers", "Ratio", "At least 1.6", "No workers")
    met = True
    with served(tine, cores[:1]) as one, served(tine, cores) as two, served(tine, []) as alone:
        servers = [one, two, alone]
        for name, sql in JOINS.items():
            if not one(sql) == two(sql) == alone(sql):
                raise Failure(f"the answers differ: {name}")

            def ask(at: int, sql: str = sql) -> Rows:
                return servers[at](sql)

            times = in_turn([bound(ask, at) for at in range(len(servers))], 9)
            single, double, local = map(statistics.median, times)
            ratio = single / double
            met &= ratio >= 1.6
            cells = duration(single), duration(double), f"{ratio:.2f}", verdict(True, ratio >= 1.6)
            row(name, *cells, duration(local))
        header("Smallest query", "One worker", "Two workers", "No workers")
        small = "SELECT sum(dur) FROM intervals WHERE feed = 'run-00007' AND thread = 'collector'"
        times = in_turn([bound(lambda at: servers[at](small), at) for at in range(3)], 50)
        row("One block", *(duration(statistics.median(own)) for own in times))
    upkeep(tine, f"{JOIN_FEEDS} large feeds")
    return met


JOBS = {"feeds": many_feeds, "workers": scale_out}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--binary", type=Path, help="a tine to use in place of a fresh build")
    parser.add_argument("--generator", type=Path, help="likewise, a tine-generate")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()}; the jobs are {', '.join(JOBS)}")
    binary = arguments.binary or build("tine", "tine")
    generator = arguments.generator or build("tine-generate", "tine-generate")
    with tempfile.TemporaryDirectory(dir=run.DATA) as folder:
        setup = Setup(binary, generator, Path(folder))
        outcomes = [JOBS[name](setup) for name in arguments.jobs or JOBS]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()

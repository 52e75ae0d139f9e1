"""Clocks and memory gauges."""

import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

Rows = list[tuple[object, ...]]

ENOUGH_SECONDS = 2.0
"""A query is repeated no further once its runs have taken this long."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int
    output: str


class Failure(Exception):
    """A program or query under test failed."""


def program(command: Sequence[str | Path]) -> Usage:
    """Runs a program through a small new process, since a child inherits its parent's peak."""
    done = subprocess.run(
        [sys.executable, __file__, *command], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise Failure(done.stderr.strip())
    return Usage(**json.loads(done.stdout))


def query(run: Callable[[], Rows], repeats: int) -> tuple[float, Rows]:
    """The median seconds of some runs after a first that warms the caches, and the answer."""
    rows = run()
    times: list[float] = []
    while len(times) < repeats and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        rows = run()
        times.append(time.perf_counter() - start)
    return statistics.median(times), rows


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main() -> None:
    start = time.perf_counter()
    done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=False)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print(json.dumps(asdict(Usage(seconds, peak, done.stdout))))
    sys.exit(done.returncode)


if __name__ == "__main__":
    main()

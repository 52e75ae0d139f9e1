"""How often `tine diff` finds a planted regression, and how often it reports one that is not there.

    python benches/diff.py --binary target/release/tine [--trials 10]

A trial records `indexer.py` 20 times, and then 20 times with one function 10% slower in one of
its five phases. Each trial takes another function and phase.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from indexer import FUNCTIONS, PHASES
from workloads import build

RUNS = 20
CHANGES = ("slower", "faster", "appeared", "vanished")


def record(folder: Path, *slowed: str) -> None:
    """In two halves, each a folder."""
    for run in range(RUNS):
        trace = folder / ("early" if run < RUNS // 2 else "late") / f"{folder.name}-{run:02}.json"
        trace.parent.mkdir(parents=True, exist_ok=True)
        if not trace.exists():
            program = Path(__file__).with_name("indexer.py")
            subprocess.run([sys.executable, program, trace, *slowed], check=True)


def diff(binary: Path, a: Path, b: Path) -> list[dict[str, Any]]:
    command = [str(binary), "diff", str(a), str(b), "--format", "json"]
    rows: list[dict[str, Any]] = json.loads(subprocess.check_output(command))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the recordings")
    options = parser.parse_args()
    binary = options.binary or build("tine", "tine")
    rates: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for trial in range(options.trials):
            function, phase = FUNCTIONS[trial % len(FUNCTIONS)], trial % PHASES + 1
            before, after = ((options.keep or Path(scratch)) / f"{side}{trial}" for side in "ab")
            record(before)
            record(after, function, str(phase))
            first = diff(binary, before, after)[0]
            halves = [row["verdict"] for row in diff(binary, before / "early", before / "late")]
            is_found = first["name"].startswith(f"{function} ") and first["verdict"] == "slower"
            is_placed = is_found and first["rounds"] == f"run_phase {phase} of {PHASES}"
            outcomes = {
                "The slowed function ranks first, as slower": is_found,
                "Its phase is named too": is_placed,
                "The unchanged halves have a slower path": "slower" in halves,
                "They have any changed path": any(verdict in CHANGES for verdict in halves),
                "They differ in general speed": "general" in halves,
            }
            rates.update(outcomes)
            found = [first[column] for column in ("name", "verdict", "rounds", "growth")]
            print(function, phase, *found, Counter(halves), file=sys.stderr)
    print("| Outcome | Trials |\n|---|---|")
    for outcome, trials in rates.items():
        print(f"| {outcome} | {int(trials)} of {options.trials} |")


if __name__ == "__main__":
    main()

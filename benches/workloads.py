"""The traces that the benchmarks run on, made on first use and kept."""

import gzip
import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
TYPED_ARGS = "args STRUCT(value DOUBLE, user INTEGER)"


@dataclass(frozen=True)
class Workload:
    name: str
    options: str = ""
    """For `tine-generate`."""
    columns: tuple[str, ...] = (TYPED_ARGS,)
    """What DuckDB must read beyond the fields that every trace has."""
    is_gzipped: bool = False
    is_recorded: bool = False
    """Recorded by VizTracer from `traced.py` instead of generated."""

    def trace(self, data: Path) -> Path:
        """The trace as Tine reads it."""
        return self._file(data, one_record_a_line=False)

    def lines(self, data: Path) -> Path:
        """A copy with one record a line and nothing else, which DuckDB reads fastest."""
        return self._file(data, one_record_a_line=True)

    def _file(self, data: Path, one_record_a_line: bool) -> Path:
        if one_record_a_line and self.options.startswith("--layout"):
            return STANDARD.lines(data)
        suffix = (".jsonl" if one_record_a_line else ".json") + (".gz" if self.is_gzipped else "")
        path = data / f"{self.name}-{self._version()}{suffix}"
        if path.exists():
            return path
        print(f"making {path}", file=sys.stderr)
        partial = data / f"partial-{path.name}"
        if self.is_gzipped:
            plain = replace(self, name=STANDARD.name, is_gzipped=False)
            with (
                plain._file(data, one_record_a_line).open("rb") as source,
                gzip.open(partial, "wb", compresslevel=3) as target,
            ):
                shutil.copyfileobj(source, target, 1 << 20)
        elif not self.is_recorded:
            layout = ["--layout", "lines"] if one_record_a_line else []
            with partial.open("wb") as out:
                subprocess.run(
                    [build("tine-generate", "tine-generate"), *self.options.split(), *layout],
                    stdout=out,
                    check=True,
                )
        elif one_record_a_line:
            with self.trace(data).open("rb") as whole, partial.open("w") as lines:
                lines.writelines(
                    json.dumps(event) + "\n" for event in json.load(whole)["traceEvents"]
                )
        else:
            viztracer = [
                sys.executable,
                "-m",
                "viztracer",
                "--quiet",
                "--tracer_entries",
                "3000000",
            ]
            subprocess.run([*viztracer, "-o", partial, BENCHES / "traced.py"], check=True)
        return partial.rename(path)

    def _version(self) -> str:
        """Changes with whatever makes the trace, so that a stale file is never used."""
        sources = (
            [BENCHES / "traced.py"]
            if self.is_recorded
            else sorted(BENCHES.glob("generate/src/*.rs"))
        )
        text = self.options + "".join(source.read_text() for source in sources)
        return hashlib.sha256(text.encode()).hexdigest()[:6]


STANDARD = Workload("standard")
HUGE = Workload("huge", "--records 50000000")

SHAPES = [
    STANDARD,
    Workload("pairs", "--calls pairs"),
    Workload("one-thread", "--threads 1"),
    Workload("many-threads", "--threads 10000"),
    Workload("recursion", "--threads 4 --recursion 200000"),
    Workload("heavy-args", "--heavy-args --records 1500000", ("args JSON",)),
    Workload("async", "--calls async", (TYPED_ARGS, "id VARCHAR")),
    Workload("flows", "--calls flows", (TYPED_ARGS, "id BIGINT")),
    Workload("one-line", "--layout one-line"),
    Workload("pretty", "--layout pretty"),
    Workload("gzip", is_gzipped=True),
    Workload("viztracer", columns=(), is_recorded=True),
]


@cache
def build(package: str, binary: str) -> Path:
    """Builds a program of the workspace for release."""
    command = [
        "cargo",
        "build",
        "--release",
        "--message-format=json-render-diagnostics",
        "--package",
        package,
    ]
    output = subprocess.run(command, cwd=BENCHES, stdout=subprocess.PIPE, check=True).stdout
    programs = (Path(json.loads(line).get("executable") or "") for line in output.splitlines())
    return next(program for program in programs if program.stem == binary)

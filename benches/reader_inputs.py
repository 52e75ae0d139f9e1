"""An input for each reader: recorded where the recorder is at hand, else modelled."""

import json
import random
import struct
import subprocess
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "formats"
EPOCH_NS = 1_790_000_000_000_000_000
NAMES = [f"Stage{number % 12}::step{number}" for number in range(240)]

Maker = Callable[[Path, float], None]
"""Writes an input of that many times the usual size."""


def text(lines: Callable[[random.Random, float], Iterable[str]]) -> Maker:
    def make(path: Path, scale: float) -> None:
        with path.open("w") as out:
            out.writelines(lines(random.Random(1), scale))

    return make


def binary(records: Callable[[random.Random, float], Iterable[bytes]]) -> Maker:
    def make(path: Path, scale: float) -> None:
        with path.open("wb") as out:
            out.writelines(records(random.Random(1), scale))

    return make


def varint(value: int) -> bytes:
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def number(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value)


def fixed(field: int, value: int) -> bytes:
    return varint(field << 3 | 1) + struct.pack("<Q", value)


def message(field: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return varint(field << 3 | 2) + varint(len(body)) + body


def packed(field: int, values: Iterable[int]) -> bytes:
    return message(field, *map(varint, values))


def jfr(path: Path, scale: float) -> None:
    settings = f"filename={path},settings=profile,maxsize=0,locking-threshold=0ms"
    command = ["java", f"-XX:StartFlightRecording={settings}", str(PROGRAMS / "Tellers.java")]
    subprocess.run([*command, f"{2_000_000 * scale:.0f}"], check=True, capture_output=True)


def perf_data(path: Path, scale: float) -> None:
    program = path.with_name("mill")
    build = ["cc", "-O0", "-fno-omit-frame-pointer", "-pthread", str(PROGRAMS / "mill.c")]
    subprocess.run([*build, "-o", program], check=True)
    events = ["-e", "cpu-clock", "-c", "40000", "-g", "--switch-events"]
    subprocess.run(
        ["perf", "record", "-qN", *events, "-o", path, program, str(12 * scale)], check=True
    )


def ftrace(chance: random.Random, scale: float) -> Iterator[str]:
    """Eight CPUs that each switch, wake a thread, and run two nested markers and a counter."""
    yield "# tracer: nop\n"
    time, running = 1_000_000_000, list(range(1000, 1008))
    for turn in range(round(330_000 * scale)):
        cpu = turn % 8
        old, new = running[cpu], 1000 + cpu + 8 * ((turn // 8 + 1) % 25)
        running[cpu] = new
        leaving = f"prev_comm=worker-{old} prev_pid={old} prev_prio=120 prev_state=S"
        events = [
            f"tracing_mark_write: B|900|{chance.choice(NAMES)}",
            f"tracing_mark_write: B|900|{chance.choice(NAMES)}",
            "tracing_mark_write: E|900",
            f"tracing_mark_write: C|900|queue|{chance.randrange(100)}",
            "tracing_mark_write: E|900",
            f"sched_waking: comm=worker-{new} pid={new} prio=120 target_cpu={cpu:03}",
            f"sched_switch: {leaving} ==> next_comm=worker-{new} next_pid={new} next_prio=120",
        ]
        for event in events:
            time += chance.randrange(1, 9)
            task = f"{f'worker-{old}':>16}-{old:<7} (    900) [{cpu:03}] d..2."
            yield f"{task} {time // 1_000_000:5}.{time % 1_000_000:06}: {event}\n"


def perfetto(chance: random.Random, scale: float) -> Iterator[bytes]:
    """Sixteen threads of nested slices, and bundles of compact switches."""
    interned = (message(2, number(1, i), message(2, n.encode())) for i, n in enumerate(NAMES, 1))
    names = message(12, *interned, message(3, number(1, 1), message(2, b"size")))
    for thread in range(1, 17):
        track = message(60, number(1, thread), message(4, number(1, 900), number(2, 900 + thread)))
        defaults = message(59, message(11, number(11, thread)))
        yield message(1, number(10, thread), number(13, 1), names, defaults, track)
    time = 1_000_000_000
    for turn in range(round(750_000 * scale)):
        writer = number(10, turn % 16 + 1) + number(13, 2)
        for kind in (1, 1, 2, 2):
            time += chance.randrange(200, 2000)
            size = message(4, number(1, 1), number(4, turn % 4096))
            detail = number(10, chance.randrange(1, 241)) + size if kind == 1 else b""
            yield message(1, number(8, time), writer, message(11, number(9, kind), detail))
        if turn % 500 == 0:
            cpu = turn // 500 % 8
            tids = (1000 + cpu + 8 * (step % 25) for step in range(500))
            columns = [packed(1, [time] + [9000] * 499), packed(2, [1] * 500), packed(3, tids)]
            compact = message(4, message(5, b"worker"), *columns, packed(6, [0] * 500))
            yield message(1, message(1, number(1, cpu), compact))


def spans(
    chance: random.Random, scale: float
) -> Iterator[list[tuple[bytes, bytes, bytes, str, int, int]]]:
    """Batches of traces: each span's trace, id, parent, name, start and end."""
    for batch in range(round(1200 * scale)):
        found = []
        for request in range(50):
            trace, ids = chance.randbytes(16), [chance.randbytes(8) for _ in range(10)]
            start = EPOCH_NS + (batch * 50 + request) * 1_000_000
            for index, own in enumerate(ids):
                parent = ids[(index - 1) // 3] if index else b""
                times = (start + index * 1000, start + 900_000 - index * 50_000)
                found.append((trace, own, parent, chance.choice(NAMES), *times))
        yield found


def otlp_json(chance: random.Random, scale: float) -> Iterator[str]:
    service = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    attributes = [{"key": "db.rows", "value": {"intValue": "12"}}]
    for batch in spans(chance, scale):
        listed = [
            {"traceId": trace.hex(), "spanId": own.hex(), "parentSpanId": parent.hex()}
            | {"name": name, "startTimeUnixNano": str(start), "endTimeUnixNano": str(end)}
            | {"attributes": attributes}
            for trace, own, parent, name, start, end in batch
        ]
        request = {"resourceSpans": [{"resource": service, "scopeSpans": [{"spans": listed}]}]}
        yield json.dumps(request, separators=(",", ":")) + "\n"


def otlp_protobuf(chance: random.Random, scale: float) -> Iterator[bytes]:
    service = message(1, message(1, message(1, b"service.name"), message(2, message(1, b"shop"))))
    rows = message(9, message(1, b"db.rows"), message(2, number(3, 12)))
    for batch in spans(chance, scale):
        listed = (
            message(2, message(1, trace), message(2, own), message(4, parent), rest)
            for trace, own, parent, name, start, end in batch
            for rest in [message(5, name.encode()) + fixed(7, start) + fixed(8, end) + rows]
        )
        yield message(1, service, message(2, *listed))


def pprof(chance: random.Random, scale: float) -> Iterator[bytes]:
    yield message(1, number(1, 1), number(2, 2))
    for index in range(1, 241):
        yield message(4, number(1, index), message(4, number(1, index)))
        yield message(5, number(1, index), number(2, index + 2))
    for _ in range(round(400_000 * scale)):
        frames = chance.choices(range(1, 241), k=chance.randrange(5, 30))
        yield message(2, packed(1, frames), number(2, chance.randrange(1, 9)))
    yield from (message(6, string.encode()) for string in ["", "samples", "count", *NAMES])


def cpuprofile(chance: random.Random, scale: float) -> Iterator[str]:
    nodes = [
        {"id": node, "parent": node // 2, "callFrame": {"functionName": chance.choice(NAMES)}}
        for node in range(1, round(100_000 * scale))
    ]
    samples = chance.choices(range(1, round(100_000 * scale)), k=round(1_000_000 * scale))
    steps = chance.choices(range(900, 1100), k=len(samples))
    yield json.dumps({"nodes": nodes, "startTime": 0, "samples": samples, "timeDeltas": steps})


def perf_stat(chance: random.Random, scale: float) -> Iterator[str]:
    for step in range(1, round(400_000 * scale) + 1):
        for event in ("cycles", "instructions", "branch-misses", "page-faults"):
            yield f"{step / 100:16.9f},{chance.randrange(10**7)},,{event},9984321,100.00,,\n"


def csv_samples(chance: random.Random, scale: float) -> Iterator[str]:
    yield "time,heap_bytes,heap_objects,gc_cycles,gc_cpu_fraction\n"
    start = datetime(2026, 9, 1, tzinfo=UTC)
    for step in range(round(3_000_000 * scale)):
        time = start + timedelta(microseconds=step * 1000 + chance.randrange(1, 999))
        heap = f"{chance.randrange(10**9)},{chance.randrange(10**6)}"
        yield f"{time.isoformat()[:-6]}Z,{heap},{step // 1000},{chance.random():.6f}\n"


def csv_intervals(chance: random.Random, scale: float) -> Iterator[str]:
    yield "ts,dur,name,thread,rows\n"
    for step in range(round(4_000_000 * scale)):
        times = f"{step * 1000 + chance.randrange(1000)},{chance.randrange(15_000)}"
        yield f"{times},{chance.choice(NAMES)},worker {step % 16},{chance.randrange(500)}\n"

"""Measures live feeds: a socket's events as SQL sees them, and what `tine record` costs a program.

docs/live.md has the method and the figures.
"""

import argparse
import bisect
import math
import multiprocessing
import random
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import measure
import psycopg
from measure import Failure, Rows
from tine import Tine

BATCH_NS = 10_000_000
"""The sender writes the events of each such stretch when it has passed."""
BATCH_MARK = b"@@@@@@@"
FIRST_BATCH = 1_000_000
THREADS = 8
POLL_SECONDS = 0.02

QUERIES = {
    "totals by name": "SELECT name, count(*), sum(dur) FROM intervals GROUP BY name",
    "longest ten": "SELECT ts, dur FROM intervals ORDER BY dur DESC LIMIT 10",
    "one second": "SELECT count(*), sum(dur) FROM intervals WHERE ts BETWEEN {start} AND {end}",
    "one thread in order": """SELECT max(gap) FROM (
        SELECT ts - lag(ts) OVER (ORDER BY ts, id) AS gap FROM intervals WHERE thread = 'thread 3')""",
    "call tree": "SELECT count(*) FROM call_tree((SELECT * FROM intervals WHERE ts < {middle}))",
}

PROGRAMS = {
    "spinning": "sum(range(40_000_000))",
    "two threads with a lock": """
import threading
lock = threading.Lock()
def work():
    for _ in range(8_000):
        with lock: sum(range(1000))
        time.sleep(0)
threads = [threading.Thread(target=work) for _ in range(2)]
for thread in threads: thread.start()
for thread in threads: thread.join()""",
}


def calls(chance: random.Random, start: int, end: int, count: int) -> Iterator[tuple[int, int]]:
    """`count` nested calls within a stretch, each after its callees, as a tracer writes them."""
    while count > 0:
        inside = min(count - 1, int(chance.expovariate(0.15)))
        stop = start + (end - start) * (inside + 1) // count
        begin = start + chance.randrange((stop - start) // 8 + 1)
        yield from calls(chance, begin + 1, stop - 1, inside)
        yield begin, max(stop - begin, 0)
        start, count = stop, count - inside - 1


def template(seed: int, events: int) -> bytes:
    """A batch of Chrome JSON, with a mark for its number at the front of each time."""
    chance, lines = random.Random(seed), []
    for thread in range(THREADS):
        for ts, dur in calls(chance, 0, BATCH_NS - 100, events // THREADS):
            name = int(chance.paretovariate(0.6)) % 200
            args = f',"args":{{"size":{chance.randrange(65536)}}}' if name % 10 == 3 else ""
            line = (
                f'{{"name":"function_{name}","cat":"app","ph":"X","pid":1,"tid":{thread},'
                f'"ts":{BATCH_MARK.decode()}{ts / 1000:08.3f},"dur":{dur / 1000:.3f}{args}}},\n'
            )
            lines.append((ts + dur, line))
    return "".join(line for _, line in sorted(lines)).encode()


def send(listener: socket.socket, templates: list[bytes], batches: int, start: float) -> None:
    connection, _ = listener.accept()
    connection.sendall(b"[\n")
    for batch in range(batches):
        time.sleep(max(start + (batch + 1) * BATCH_NS / 1e9 - time.monotonic(), 0))
        text = templates[batch % len(templates)]
        connection.sendall(text.replace(BATCH_MARK, b"%d" % (FIRST_BATCH + batch)))
    # The feed stays live until the benchmark has queried it.
    connection.recv(1)


def resident_megabytes(pid: int) -> float:
    size = subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True, check=True)
    return int(size.stdout) * 1024 / 1e6


def poll(
    query: Callable[[str], Rows], follower: subprocess.Popen[bytes], batches: int, start: float
) -> tuple[list[float], list[float]]:
    """Each batch's seconds from its first event's time to an answer that holds it, and memory."""
    delays: list[float] = []
    memory: list[float] = []
    while len(delays) < batches:
        since = (FIRST_BATCH + len(delays)) * BATCH_NS
        [(latest, _)] = query(f"SELECT max(ts), sum(dur) FROM intervals WHERE ts >= {since}")
        now = time.monotonic()
        if follower.poll() is not None:
            raise Failure("the follower has ended")
        # A batch is whole once the next one shows.
        seen = latest // BATCH_NS - FIRST_BATCH if isinstance(latest, int) else 0
        seen += seen == batches - 1
        delays += [now - start - batch * BATCH_NS / 1e9 for batch in range(len(delays), seen)]
        if now - start > len(memory):
            memory.append(resident_megabytes(follower.pid))
        time.sleep(POLL_SECONDS)
    return delays, memory


def fifths(values: list[float], summary: Callable[[list[float]], float]) -> str:
    parts = [values[len(values) * part // 5 : len(values) * (part + 1) // 5] for part in range(5)]
    return ", ".join(f"{summary(part):.0f}" for part in parts if part)


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def time_queries(query: Callable[[str], Rows], batches: int) -> dict[str, float]:
    start = (FIRST_BATCH + batches // 2) * BATCH_NS
    bounds = {"start": start, "end": start + 10**9, "middle": FIRST_BATCH * BATCH_NS + 10**10}
    seconds = {}
    for name, text in QUERIES.items():
        filled = text.format(**bounds)
        seconds[name], _ = measure.query(lambda: query(filled), 3)  # noqa: B023
    return seconds


def compare(live: dict[str, float], closed: dict[str, float]) -> None:
    for name in QUERIES:
        print(f"{name}: live {1000 * live[name]:.1f} ms, closed {1000 * closed[name]:.1f} ms")


def follow(tine: Tine, seconds: int, rate: int, closes: bool) -> None:
    batches, events = seconds * 10**9 // BATCH_NS, rate * BATCH_NS // 10**9 // THREADS * THREADS
    templates = [template(seed, events) for seed in range(50)]
    with socket.create_server(("127.0.0.1", 0)) as listener, tine.serve() as (_, query):
        start = time.monotonic() + 1
        sender = multiprocessing.Process(target=send, args=(listener, templates, batches, start))
        sender.start()
        source = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        follower = subprocess.Popen(tine.command("ingest", "--follow", source))
        try:
            delays, memory = poll(query, follower, batches, start)
            time.sleep(1)
            if query("SELECT count(*) FROM intervals") != [(batches * events,)]:
                raise Failure("the feed does not have each event once")
            delays = [1000 * delay for delay in delays]
            late = len(delays) - bisect.bisect(sorted(delays), 500)
            print(f"{batches * events:,} events, {len(templates[0]) / events:.0f} bytes each")
            print(f"visible after: median {percentile(delays, 0.5):.0f} ms", end=", ")
            print(f"p99 {percentile(delays, 0.99):.0f} ms, most {max(delays):.0f} ms", end=", ")
            print(f"{late} of {batches} batches over 500 ms")
            print("p99 by fifth of the run, ms:", fifths(delays, lambda it: percentile(it, 0.99)))
            print("peak memory by fifth, MB:", fifths(memory, max))
            used = ["ps", "-o", "cputime=", "-p", str(follower.pid)]
            print("the follower's CPU time:", subprocess.check_output(used, text=True).strip())
            print(f"on disk: {measure.disk_bytes(tine.store) / 1e9:.1f} GB", flush=True)
            if closes:
                live, stopped = time_queries(query, batches), time.monotonic()
                follower.send_signal(signal.SIGINT)
                follower.wait()
                print(f"closing took {time.monotonic() - stopped:.1f} s")
                compare(live, time_queries(query, batches))
        finally:
            follower.kill()
            sender.kill()
            follower.wait()


def age(tine: Tine, commits: int) -> None:
    """A slow feed's commits, one after another: 24,000 are an hour of following."""
    rows, ticks = 150, 15
    seconds = []
    with tine.serve() as (url, query), psycopg.connect(url, autocommit=True) as sender:
        for commit in range(commits):
            start, started = (FIRST_BATCH + commit * ticks) * BATCH_NS, time.perf_counter()
            sender.execute(
                f"""INSERT INTO intervals (feed, thread, ts, dur, name)
                SELECT 'slow', 'thread ' || i % {THREADS}, {start} + i * 1000000,
                       (random() * 900000)::bigint, 'function_' || i % 37
                FROM generate_series(0, {rows - 1}) AS t(i)""".encode()
            )
            seconds.append(time.perf_counter() - started)
        commit_times = fifths([1e6 * it for it in seconds], statistics.median)
        print("median commit by fifth of the run, µs:", commit_times)
        live = time_queries(query, commits * ticks)
        sender.execute("ALTER FEED slow CLOSE")
        compare(live, time_queries(query, commits * ticks))


def seconds_of(command: list[str | Path]) -> float:
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def record(tine: Tine, repeats: int) -> None:
    for name, program in PROGRAMS.items():
        timed = f"import time\nt = time.monotonic()\n{program}\nprint(time.monotonic() - t)"
        alone: list[str | Path] = [sys.executable, "-c", timed]
        commands = [alone, tine.command("record", "--", *alone)]
        pairs = []
        for repeat in range(repeats):
            # Each goes first in every other pair, so that a drift in the machine's speed cancels.
            order = -1 if repeat % 2 else 1
            pairs.append([seconds_of(command) for command in commands[::order]][::order])
        slowed = sorted(100 * (b / a - 1) for a, b in pairs)
        # The median lies this many ranks from the middle at most, 19 times in 20.
        reach = math.ceil(0.98 * math.sqrt(repeats))
        low, high = slowed[max(repeats // 2 - reach, 0)], slowed[: repeats // 2 + reach][-1]
        print(f"{name}: {statistics.median(pair[0] for pair in pairs):.2f} s alone", end=", ")
        print(f"slowed by {statistics.median(slowed):.1f}% (from {low:.1f}% to {high:.1f}%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["follow", "age", "record"])
    parser.add_argument("--binary", type=Path, default=Path("target/release/tine"))
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--rate", type=int, default=1_000_000, help="events a second")
    parser.add_argument("--close", action="store_true", help="also query it live, then closed")
    parser.add_argument("--commits", type=int, default=24_000, help="to age a feed by")
    parser.add_argument("--repeats", type=int, default=60, help="pairs of runs, to record")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tine = Tine(arguments.binary, Path(folder), "2GB")
        if arguments.job == "follow":
            follow(tine, arguments.seconds, arguments.rate, arguments.close)
        elif arguments.job == "age":
            age(tine, arguments.commits)
        else:
            record(tine, arguments.repeats)


if __name__ == "__main__":
    main()

"""A small real program for `diff.py`: it indexes five chapters of text, and traces itself.

    python benches/indexer.py TRACE.json [FUNCTION PHASE]

The function that is named takes 10% longer in the numbered phase.
"""

import json
import random
import re
import sys
import zlib
from collections import Counter
from time import perf_counter

from viztracer import VizTracer

PHASES = 5
PAGES = 16
FUNCTIONS = ["tokenize", "count", "rank", "checksum", "encode", "compress"]

slowed = ""


def linger(function: str, start: float) -> None:
    """The tracer stops above this depth, so the wait is its caller's own time."""
    now = perf_counter()
    until = now + (0.1 * (now - start) if function == slowed else 0)
    while perf_counter() < until:
        pass


def tokenize(text: str) -> list[str]:
    start = perf_counter()
    words = re.findall(r"\w+", text)
    linger("tokenize", start)
    return words


def count(words: list[str]) -> Counter[str]:
    start = perf_counter()
    counts = Counter(words)
    linger("count", start)
    return counts


def rank(counts: Counter[str]) -> list[tuple[str, int]]:
    start = perf_counter()
    ranked = sorted(counts.items())
    linger("rank", start)
    return ranked


def checksum(words: list[str]) -> int:
    start = perf_counter()
    total = 0
    for word in words:
        total = (total * 31 + len(word)) % 1_000_003
    linger("checksum", start)
    return total


def encode(ranked: list[tuple[str, int]]) -> bytes:
    start = perf_counter()
    encoded = json.dumps(ranked).encode()
    linger("encode", start)
    return encoded


def compress(encoded: bytes) -> bytes:
    start = perf_counter()
    packed = zlib.compress(encoded)
    linger("compress", start)
    return packed


def index_page(text: str) -> tuple[int, bytes]:
    words = tokenize(text)
    return checksum(words), compress(encode(rank(count(words))))


def run_phase(pages: list[str]) -> None:
    for page in pages:
        index_page(page)


def main() -> None:
    global slowed
    trace, function, slow_phase = [*sys.argv[1:], "", "0"][:3]
    generator = random.Random(1)
    vocabulary = [f"w{generator.getrandbits(24):x}" for _ in range(600)]
    pages = [" ".join(generator.choices(vocabulary, k=1500)) for _ in range(PAGES)]
    with VizTracer(output_file=trace, verbose=0, ignore_c_function=True, max_stack_depth=3):
        for phase in range(1, PHASES + 1):
            slowed = function if phase == int(slow_phase) else ""
            run_phase(pages)


if __name__ == "__main__":
    main()

"""The exact warp path of two series of 20,000 samples, beside dtaidistance.

Run as a program, it times dtaidistance alone, so that its memory can be measured.
"""

import time

import numpy as np
from dtaidistance import dtw

SAMPLES = 20_000


def run(samples: int, bend: float) -> str:
    """SQL for a rough signal whose time is bent."""
    return f"""(
        SELECT n AS ts, sin(60 * power(n / {samples}.0, {bend})) + 0.3 * sin(n * n * {bend}) AS value
        FROM generate_series(0, {samples - 1}) t(n))"""


def cost_query(samples: int, method: str) -> str:
    runs = f"{run(samples, 1.0)}, {run(samples, 1.25)}"
    return f"SELECT max(cost) FROM align({runs}, method => '{method}', normalize => false)"


def main() -> None:
    n = np.arange(SAMPLES)
    a, b = (np.sin(60 * (n / SAMPLES) ** bend) + 0.3 * np.sin(n * n * bend) for bend in (1.0, 1.25))
    start = time.perf_counter()
    path = dtw.warping_path_fast(a, b)
    seconds = time.perf_counter() - start
    print(seconds, sum((a[i] - b[j]) ** 2 for i, j in path))


if __name__ == "__main__":
    main()

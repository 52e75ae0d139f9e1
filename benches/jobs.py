"""The query jobs. To add one, add an entry to `JOBS`.

Each query ends in a small aggregate, and every engine must give the same rows in any order.
DuckDB has the tables `intervals` (feedlet, ts, dur, name, category, args) and `samples`
(feedlet, ts, name, value), where a feedlet is a thread id. Polars gets the counter's ts and value.
"""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Job:
    name: str
    tine: str
    target: float
    """How many times as fast as `peer` Tine should be."""
    peer: str = "duckdb"
    duckdb: str | None = None
    polars: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None


CALLS = "(SELECT ts, dur FROM intervals WHERE name <> 'pause')"
PAUSES = "(SELECT ts, dur FROM intervals WHERE name = 'pause')"
REQUESTS = "(SELECT feedlet, ts, dur FROM intervals WHERE name = 'request')"
QUERIES = "(SELECT feedlet, ts, dur FROM intervals WHERE name = 'db.query')"
COUNTER = "samples WHERE name = 'heap value'"

BY_NAME = "SELECT name, count(*), sum(dur) FROM intervals GROUP BY name"
WINDOW = "SELECT count(*), sum(dur) FROM intervals WHERE ts < 501000000 AND ts + dur > 500000000"
OVERLAP = "a.ts < b.ts + b.dur AND b.ts < a.ts + a.dur"
PAUSE_JOIN = f"""
    SELECT count(*), sum(least(a.ts + a.dur, b.ts + b.dur) - greatest(a.ts, b.ts))
    FROM {CALLS} a JOIN {PAUSES} b ON {OVERLAP}"""
THREAD_CALLS = "(SELECT feedlet, ts, dur FROM intervals WHERE name <> 'pause')"
SAMPLES = f"(SELECT ts, value FROM {COUNTER})"
BEGINS = "(SELECT feedlet, ts FROM intervals WHERE name = 'db.query')"
ENDS = "(SELECT feedlet, ts + dur AS ts FROM intervals WHERE name = 'db.query')"
WIDTHS = [1_000_000, 10_000_000, 100_000_000]
BOUNDS = "start_ts => 0, end_ts => 1000000000"

# How far the earlier calls of a thread reach, for each call that covers any time.
REACH = f"""(
    SELECT feedlet, ts, ts + dur AS finish, max(ts + dur) OVER (
        PARTITION BY feedlet ORDER BY ts ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reach
    FROM {THREAD_CALLS} WHERE dur > 0)"""


def shares(widths: list[int]) -> str:
    """DuckDB's unpaused share at each corner. It is spared merging the pauses, as none overlap."""
    return f"""
        WITH p AS (
            SELECT ts, dur, (sum(dur) OVER (ORDER BY ts) - dur)::BIGINT AS before FROM {PAUSES}),
        corners AS (
            SELECT DISTINCT width, t FROM (
                SELECT width, unnest([ts, ts + dur, ts + width, ts + dur + width]) AS t
                FROM p, unnest({widths}) w(width)
                UNION ALL SELECT width, unnest([width, 1000000000]) FROM unnest({widths}) w(width))
            WHERE t BETWEEN width AND 1000000000),
        shares AS (
            SELECT width, 1 - (coalesce(h.before + least(h.dur, t - h.ts), 0)
                - coalesce(l.before + least(l.dur, t - width - l.ts), 0)) / width AS value
            FROM corners ASOF LEFT JOIN p h ON t >= h.ts ASOF LEFT JOIN p l ON t - width >= l.ts)"""


def resampled(counter: pl.LazyFrame) -> pl.LazyFrame:
    """Only the extremes of each step's own samples: less than `resample` computes."""
    value = pl.col("value")
    cells = counter.group_by_dynamic("ts", every="1000000i").agg(min=value.min(), max=value.max())
    return cells.select(pl.len(), pl.col("min").min(), pl.col("max").max())


def count_and_mean(series: pl.LazyFrame, values: pl.Expr) -> pl.LazyFrame:
    column = pl.col("result")
    return series.select(result=values).select(count=column.count(), mean=column.mean())


JOBS = [
    Job("by-name", tine=BY_NAME, duckdb=BY_NAME, target=2),
    Job("window", tine=WINDOW, duckdb=WINDOW, target=1),
    Job("pause-join", tine=PAUSE_JOIN, duckdb=PAUSE_JOIN, target=5),
    Job(
        "interval-join",
        tine=f"SELECT count(*), sum(dur) FROM interval_join({CALLS}, {PAUSES})",
        duckdb=PAUSE_JOIN,
        target=5,
    ),
    Job(
        "request-join",
        tine=f"""
            SELECT count(*), sum(b.dur)
            FROM {REQUESTS} a JOIN {QUERIES} b ON a.feedlet = b.feedlet AND {OVERLAP}""",
        duckdb=f"""
            SELECT count(*), sum(b.dur)
            FROM {QUERIES} b ASOF JOIN {REQUESTS} a ON a.feedlet = b.feedlet AND b.ts >= a.ts
            WHERE b.ts < a.ts + a.dur""",
        target=2,
    ),
    Job(
        "derivative",
        tine=f"""
            SELECT count(rate), avg(rate)
            FROM (SELECT derivative(value) OVER (ORDER BY ts) AS rate FROM {COUNTER}) t""",
        duckdb=f"""
            SELECT count(rate), avg(rate) FROM (
                SELECT (lead(value) OVER w - value) * 1e9 / (lead(ts) OVER w - ts) AS rate
                FROM {COUNTER} WINDOW w AS (ORDER BY ts))""",
        polars=lambda counter: count_and_mean(
            counter, pl.col("value").diff() * 1e9 / pl.col("ts").diff()
        ),
        peer="polars",
        target=2,
    ),
    Job(
        "moving-mean",
        tine=f"""
            SELECT count(mean), avg(mean) FROM (
                SELECT convolve(value, '10ms', 'mean') OVER (ORDER BY ts) AS mean
                FROM {COUNTER}) t""",
        duckdb=f"""
            WITH running AS (
                SELECT ts, sum(value) OVER w AS total, row_number() OVER w AS n FROM {COUNTER}
                WINDOW w AS (ORDER BY ts ROWS UNBOUNDED PRECEDING))
            SELECT count(*), avg((a.total - coalesce(b.total, 0)) / (a.n - coalesce(b.n, 0)))
            FROM running a ASOF LEFT JOIN running b ON a.ts - 10000000 >= b.ts""",
        polars=lambda counter: count_and_mean(
            counter, pl.col("value").rolling_mean_by("ts", "10000000i")
        ),
        peer="polars",
        target=2,
    ),
    Job(
        "snip",
        tine=f"SELECT count(*), sum(ts) FROM snip((SELECT ts, value FROM {COUNTER}), {PAUSES})",
        duckdb=f"""
            SELECT count(*), sum(s.ts - coalesce(p.cut, 0))
            FROM (SELECT ts FROM {COUNTER}) s
            ASOF LEFT JOIN (SELECT ts, dur, sum(dur) OVER (ORDER BY ts)::BIGINT AS cut FROM {PAUSES}) p
                ON s.ts >= p.ts
            WHERE p.ts IS NULL OR s.ts >= p.ts + p.dur""",
        target=2,
    ),
    Job(
        "integral",
        tine=f"""
            SELECT count(area), avg(area)
            FROM (SELECT integral(value) OVER (ORDER BY ts) AS area FROM {COUNTER}) t""",
        polars=lambda counter: count_and_mean(
            counter, (pl.col("value").shift() * pl.col("ts").diff()).fill_null(0).cum_sum() / 1e9
        ),
        peer="polars",
        target=2,
    ),
    Job(
        "union",
        tine=f"SELECT count(*), sum(dur) FROM interval_union({THREAD_CALLS}, by => feedlet)",
        duckdb=f"""
            SELECT count(*) FILTER (reach IS NULL OR ts > reach),
                sum(greatest(finish - greatest(ts, reach), 0))
            FROM {REACH}""",
        target=2,
    ),
    Job(
        "gaps",
        tine=f"SELECT count(*), sum(dur) FROM interval_gaps({THREAD_CALLS}, by => feedlet)",
        duckdb=f"SELECT count(*), sum(ts - reach) FROM {REACH} WHERE ts > reach",
        target=2,
    ),
    Job(
        "subtract",
        tine=f"SELECT sum(dur) FROM interval_subtract({QUERIES}, {PAUSES})",
        duckdb=f"""
            SELECT (SELECT sum(dur) FROM {QUERIES})
                - sum(least(a.ts + a.dur, b.ts + b.dur) - greatest(a.ts, b.ts))
            FROM {QUERIES} a JOIN {PAUSES} b ON {OVERLAP}""",
        target=2,
    ),
    Job(
        "concurrency",
        tine=f"SELECT max(value) FROM concurrency({QUERIES})",
        duckdb=f"""
            SELECT max(open) FROM (
                SELECT sum(step) OVER (ORDER BY ts, step ROWS UNBOUNDED PRECEDING) AS open
                FROM (SELECT ts, 1 AS step FROM {QUERIES} UNION ALL SELECT ts + dur, -1 FROM {QUERIES}))""",
        target=2,
    ),
    Job(
        "to-intervals",
        tine=f"SELECT sum(value * dur) FROM to_intervals({SAMPLES})",
        polars=lambda counter: counter.select(
            (pl.col("value").shift() * pl.col("ts").diff()).sum()
        ),
        peer="polars",
        target=2,
    ),
    Job(
        "pair",
        tine=f"SELECT count(dur), sum(dur) FROM pair({BEGINS}, {ENDS}, feedlet, kind => 'fifo')",
        duckdb=f"""
            SELECT count(*), sum(e.ts - b.ts)
            FROM (SELECT *, row_number() OVER (PARTITION BY feedlet ORDER BY ts) AS n FROM {BEGINS}) b
            JOIN (SELECT *, row_number() OVER (PARTITION BY feedlet ORDER BY ts) AS n FROM {ENDS}) e
                USING (feedlet, n)""",
        target=2,
    ),
    Job(
        "asof",
        tine=f"SELECT count(value), avg(value) FROM asof_join({CALLS}, {SAMPLES})",
        duckdb=f"""
            SELECT count(value), avg(value)
            FROM {CALLS} a ASOF LEFT JOIN {SAMPLES} s ON a.ts >= s.ts""",
        target=2,
    ),
    Job(
        "asof-lagged",
        tine=f"""
            SELECT count(value), avg(value)
            FROM asof_join((SELECT ts - 10000000 AS ts FROM {COUNTER}), {SAMPLES})""",
        polars=lambda counter: count_and_mean(
            counter.select(pl.col("ts") - 10_000_000).set_sorted("ts").join_asof(counter, on="ts"),
            pl.col("value"),
        ),
        peer="polars",
        target=2,
    ),
    Job(
        "resample",
        tine=f"SELECT count(*), min(min), max(max) FROM resample({SAMPLES}, '1ms')",
        polars=resampled,
        peer="polars",
        target=2,
    ),
    Job(
        "utilization",
        tine=f"SELECT count(*), avg(value) FROM utilization({PAUSES}, '10ms', {BOUNDS})",
        duckdb=f"{shares([10_000_000])} SELECT count(*), avg(value) FROM shares",
        target=2,
    ),
    Job(
        "mmu",
        tine=f"SELECT width, value FROM mmu({PAUSES}, ARRAY{WIDTHS}, {BOUNDS})",
        duckdb=f"{shares(WIDTHS)} SELECT width, min(value) FROM shares GROUP BY width",
        target=2,
    ),
    Job(
        "periods",
        tine=f"SELECT count(*), sum(missed) FROM periods({REQUESTS}, '10ns', by => feedlet)",
        duckdb=f"""
            SELECT count(*), sum(missed) FROM (
                SELECT (ts - first(ts) OVER w) // 10 - (lag(ts) OVER w - first(ts) OVER w) // 10 - 1
                    AS missed
                FROM {REQUESTS} WINDOW w AS (PARTITION BY feedlet ORDER BY ts))""",
        target=2,
    ),
]

CORE_FILTERS = ["interval-join", "derivative", "moving-mean", "snip"]
"""The jobs that also run over the huge trace in little memory."""

GROWING = {
    "window": WINDOW,
    "scan of ts, dur and name": "SELECT max(ts), max(dur), max(name) FROM intervals",
    "histogram": "SELECT svg FROM figure('histogram', (SELECT dur, name FROM intervals))",
    "heatmap": "SELECT svg FROM figure('heatmap', (SELECT ts, dur FROM intervals))",
    "timeseries": "SELECT svg FROM figure('timeseries', (SELECT ts, dur AS value FROM intervals))",
}
"""Queries that are timed on the huge trace and on a tenth of it."""

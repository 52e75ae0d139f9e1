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
]

CORE_FILTERS = ["interval-join", "derivative", "moving-mean", "snip"]
"""The jobs that also run over the huge trace in little memory."""

"""DuckDB and Polars, each used in its fastest way.

Run as a program, it loads a trace into DuckDB, so that the load's memory can be measured alone.
"""

import sys
import time
from pathlib import Path

import duckdb

COLUMNS = {
    "ph": "VARCHAR",
    "name": "VARCHAR",
    "cat": "VARCHAR",
    "pid": "INTEGER",
    "tid": "BIGINT",
    "ts": "DOUBLE",
    "dur": "DOUBLE",
}


def load(lines: str, database: str, *more_columns: str) -> float:
    """One pass into one table, with no pairing and no nesting. Returns the seconds it took."""
    columns = COLUMNS | dict(column.split(" ", 1) for column in more_columns)
    start = time.perf_counter()
    with duckdb.connect(database) as connection:
        # Giving up the order makes this load a third faster, and its file half the size.
        connection.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
        connection.execute(
            f"""CREATE TABLE records AS
            SELECT * REPLACE ((ts * 1000)::BIGINT AS ts, (dur * 1000)::BIGINT AS dur)
            FROM read_json($1, format = 'newline_delimited', columns = {columns})""",
            [lines],
        )
        connection.execute("CHECKPOINT")
    return time.perf_counter() - start


def open_tables(database: Path, counter: Path) -> duckdb.DuckDBPyConnection:
    """Splits the records into tables like Tine's, and writes the counter for Polars, untimed."""
    connection = duckdb.connect(database)
    connection.execute(
        """SET enable_progress_bar = false;
        CREATE TABLE intervals AS
            SELECT tid AS feedlet, ts, dur, name, cat AS category, args FROM records
            WHERE ph = 'X' ORDER BY ts + dur;
        CREATE TABLE samples AS
            SELECT tid AS feedlet, ts, name || ' value' AS name, args.value
            FROM records WHERE ph = 'C' ORDER BY ts;
        CHECKPOINT"""
    )
    connection.sql("SELECT ts, value FROM samples ORDER BY ts").write_parquet(str(counter))
    return connection


def totals(database: Path) -> list[tuple[object, ...]]:
    """The number of intervals, their total time and the number of samples.

    Sums need no pairing: a begin counts from its time to the last moment, and an end takes back
    the rest.
    """
    with duckdb.connect(database) as connection:
        return connection.execute(
            """SELECT
                count(*) FILTER (ph IN ('X', 'B', 'b')),
                sum(CASE WHEN ph IN ('B', 'b') THEN moment - ts
                         WHEN ph IN ('E', 'e') THEN ts - moment ELSE dur END),
                count(*) FILTER (ph = 'C')
            FROM records, (SELECT max(ts + coalesce(dur, 0)) AS moment FROM records)"""
        ).fetchall()


if __name__ == "__main__":
    print(load(*sys.argv[1:]))

"""Statements of the shapes that Grafana's PostgreSQL source sends, with its macros expanded.

The shapes are those of postgresMetaQuery.ts and macros.go in github.com/grafana/grafana.
"""

import psycopg
import pytest

PATH = "string_to_array(current_setting('search_path'), ',')"
IN_PATH = f"""quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
    FROM generate_series(array_lower({PATH}, 1), array_upper({PATH}, 1)) AS i, {PATH} s)"""


@pytest.fixture
def rows(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield lambda query: connection.execute(query).fetchall()


def test_settings_page(rows):
    assert rows("SELECT current_setting('server_version_num')::int/100 AS version") == [(1500,)]
    assert rows("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'") == []


def test_query_builder_lists_tables_and_columns(rows):
    tables = rows(f"""
        SELECT CASE WHEN {IN_PATH} THEN quote_ident(table_name)
               ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
        FROM information_schema.tables
        WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
        ORDER BY CASE WHEN {IN_PATH} THEN 0 ELSE 1 END, 1""")
    assert tables[:2] == [("anomalies",), ("beats",)]
    for name in ["'beats'", "'public.beats'"]:
        columns = rows(f"""
            SELECT quote_ident(column_name) AS "column", data_type AS "type"
            FROM information_schema.columns
            WHERE CASE WHEN array_length(parse_ident({name}), 1) = 2
                  THEN quote_ident(table_schema) = (parse_ident({name}))[1]
                       AND quote_ident(table_name) = (parse_ident({name}))[2]
                  ELSE quote_ident(table_name) = {name} AND {IN_PATH} END""")
        assert columns == [("ts", "bigint"), ("dur", "bigint")]


def test_time_macros(rows):
    beats = "FROM intervals WHERE feed = 'metronome' AND name = 'Beat'"
    ((first, origin),) = rows(f"SELECT min(time), min(ts) {beats}")
    start = first.isoformat().replace("+00:00", "Z")
    series = rows(f"""
        SELECT floor(extract(epoch from "time")/0.5)*0.5 AS "time", name AS metric, count(*)
        {beats} AND "time" BETWEEN '{start}' AND '2200-01-01T00:00:00.123456789Z'
        GROUP BY 1, 2 ORDER BY 1""")
    assert series[0][0] == first.timestamp() // 0.5 * 0.5
    assert sum(count for _, _, count in series) == 670
    by_epoch = rows(f"""
        SELECT floor((ts)/1e+09)*1e+09 AS "time", count(*)
        {beats} AND ts >= {origin} AND ts <= 1790000000000000000 GROUP BY 1 ORDER BY 1""")
    assert sum(count for _, count in by_epoch) == 670

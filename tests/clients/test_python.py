import asyncio
import datetime as dt
from decimal import Decimal

import adbc_driver_postgresql.dbapi as adbc
import asyncpg
import pandas as pd
import polars as pl
import psycopg
import psycopg2
import pytest
import sqlalchemy as sa

BEATS = "SELECT ts, dur, name, time FROM intervals WHERE feed = 'metronome' AND name = 'Beat'"
BEAT_COUNT = 670
ENDLESS_ROWS = "SELECT n FROM generate_series(1, 1000000000000) t(n)"
VALUES = [
    None,
    True,
    -(2**63),
    1790000000000000123,
    5.4,
    float("inf"),
    Decimal("-12345678901234567890.0625"),
    "a''b\\'c é",
    b"\0\xff",
    dt.date(1999, 12, 31),
    dt.time(23, 59, 59, 1),
    dt.datetime(2027, 1, 1, 9, 30, 0, 5),
    dt.datetime(1969, 7, 20, 20, 17, tzinfo=dt.UTC),
    dt.timedelta(days=-1, microseconds=5),
    [1, None, 2**40],
]


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_round_trips(url, binary):
    with psycopg.connect(url) as connection:
        for value in VALUES:
            query = "SELECT %b" if binary else "SELECT %t"
            assert connection.execute(query, [value], binary=binary).fetchone() == (value,)


def test_psycopg_parameters(url):
    query = "SELECT count(*) FROM intervals WHERE feed = %s AND name = ANY(%s) AND dur > %s"
    with psycopg.connect(url) as connection:
        # After five runs it prepares the statement, and a rollback makes it deallocate.
        for least in [5.4, 0, "1us", dt.timedelta(microseconds=1)] * 7:
            found = connection.execute(query, ["metronome", ["Beat"], least]).fetchone()
            assert found == (BEAT_COUNT,)
        connection.rollback()
        filtered = f"SELECT count(*) FROM mmu(({BEATS}), %s, start_ts => %s, end_ts => %s)"
        assert connection.execute(filtered, [[10**6, 10**7], 0, 10**10]).fetchone() == (2,)


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_named_cursor_streams(url, driver):
    connection = driver.connect(url)
    with connection.cursor("rows") as cursor:
        cursor.execute(ENDLESS_ROWS + " WHERE n > %s", [10])
        assert cursor.fetchmany(2) == [(11,), (12,)]
        assert cursor.fetchone() == (13,)
    connection.close()


def test_psycopg2_round_trips(url):
    with psycopg2.connect(url) as connection, connection.cursor() as cursor:
        for value in VALUES:
            if not isinstance(value, Decimal):
                cursor.execute("SELECT %s", [value])
                (found,) = cursor.fetchone()
                assert (bytes(found) if isinstance(value, bytes) else found) == value


def test_errors_and_notices(url):
    with psycopg.connect(url, autocommit=True) as connection:
        notices = []
        connection.add_notice_handler(lambda notice: notices.append(notice.sqlstate))
        connection.execute("COMMIT")
        assert notices == ["25P01"]
        with pytest.raises(psycopg.errors.UndefinedColumn) as raised:
            connection.execute("SELECT ts,\n  durr FROM intervals")
        assert raised.value.diag.statement_position == "14"
        assert raised.value.diag.message_hint == 'did you mean "dur"?'


def test_asyncpg_pool(url):
    async def main():
        async with asyncpg.create_pool(url, min_size=2, max_size=4) as pool:
            query = "SELECT count(*) FROM intervals WHERE feed = $1 AND name = ANY($2) AND dur > $3"
            counts = [pool.fetchval(query, "metronome", ["Beat"], 0) for _ in range(12)]
            assert await asyncio.gather(*counts) == [BEAT_COUNT] * 12
            assert await pool.fetchval("SELECT $1::bigint[]", [1, 2**40]) == [1, 2**40]
            async with pool.acquire() as connection, connection.transaction():
                cursor = await connection.cursor(ENDLESS_ROWS)
                await cursor.forward(5)
                assert [row["n"] for row in await cursor.fetch(2)] == [6, 7]
            with pytest.raises(TimeoutError):
                await pool.fetchval(f"SELECT count(*) FROM ({ENDLESS_ROWS})", timeout=0.2)
            assert await pool.fetchval("SELECT 1") == 1

    asyncio.run(main())


def reflect(connection):
    inspector = sa.inspect(connection)
    assert "public" in inspector.get_schema_names()
    assert inspector.get_view_names() == ["beats"]
    assert inspector.has_table("samples")
    assert not inspector.has_table("absent")
    assert "'Beat'" in inspector.get_view_definition("beats")
    tables = sa.MetaData()
    tables.reflect(connection, views=True)
    intervals = tables.tables["intervals"]
    assert isinstance(intervals.c.ts.type, sa.BIGINT)
    assert intervals.c.time.type.timezone
    assert isinstance(tables.tables["stacks"].c.frames.type, sa.ARRAY)
    beats = sa.select(sa.func.count()).where(intervals.c.name.endswith("Beat", autoescape=True))
    assert connection.scalar(beats.where(intervals.c.feed == "metronome")) == BEAT_COUNT


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_and_pandas(url, driver):
    with sa.create_engine(url.replace(":", f"+{driver}:", 1)).connect() as connection:
        reflect(connection)
        frame = pd.read_sql(BEATS, connection)
        assert (len(frame), frame.ts.dtype) == (BEAT_COUNT, "int64")
        assert len(pd.read_sql_table("feeds", connection)) == 4


def test_sqlalchemy_over_asyncpg(url):
    from sqlalchemy.ext.asyncio import create_async_engine

    async def main():
        engine = create_async_engine(url.replace(":", "+asyncpg:", 1))
        async with engine.connect() as connection:
            await connection.run_sync(reflect)
        await engine.dispose()

    asyncio.run(main())


@pytest.mark.parametrize("engine", ["connectorx", "adbc"])
def test_polars(url, engine):
    frame = pl.read_database_uri(BEATS, url, engine=engine)
    assert frame.shape == (BEAT_COUNT, 4)
    assert frame.schema["dur"] == pl.Int64
    assert frame["time"].dtype.time_zone == "UTC"


def test_adbc(url):
    with adbc.connect(url) as connection:
        assert connection.adbc_get_table_schema("beats").names == ["ts", "dur"]
        (database,) = connection.adbc_get_objects().read_all().to_pylist()
        (public,) = [
            it for it in database["catalog_db_schemas"] if it["db_schema_name"] == "public"
        ]
        assert "intervals" in [table["table_name"] for table in public["db_schema_tables"]]
        frame = pd.read_sql(BEATS, connection)
        assert (len(frame), frame.ts.dtype) == (BEAT_COUNT, "int64")
        with connection.cursor() as cursor:
            cursor.execute("SELECT feed, ARRAY[1, 2] AS list FROM feeds WHERE feed = $1", ["basic"])
            assert cursor.fetch_arrow_table().to_pylist() == [{"feed": "basic", "list": [1, 2]}]

"""A million rows to pandas through ADBC, from Tine and from PostgreSQL holding the same table."""

import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import adbc_driver_postgresql.dbapi as adbc
import measure
import pandas as pd
from measure import Failure, Rows
from tine import vacant_port

TABLE = "SELECT feedlet, ts, dur, name, depth FROM intervals WHERE id < 1000000"


@contextmanager
def postgresql() -> Iterator[str]:
    """Starts a PostgreSQL of its own, and gives its URL."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or next(map(str, reversed(debian)), None)
    if initdb is None:
        raise Failure("the job transfer needs PostgreSQL's initdb on PATH")
    user = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, user or os.getuid(), -1)

        def run(*command: str | Path) -> None:
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        # Only through a socket in this private folder may anyone log in without a password.
        run(initdb, "--auth-local=trust", "--auth-host=scram-sha-256", "-U", "peer", "-D", "data")
        port, control = vacant_port(), Path(initdb).with_name("pg_ctl")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c shared_buffers=1GB"
        run(control, "-D", "data", "-l", "log", "-o", options, "start")
        try:
            password = os.urandom(16).hex()
            local = f"postgresql://peer@/postgres?host={folder}&port={port}"
            with adbc.connect(local, autocommit=True) as connection, connection.cursor() as cursor:
                cursor.execute(f"ALTER USER peer PASSWORD '{password}'")
            yield f"postgresql://peer:{password}@127.0.0.1:{port}/postgres"
        finally:
            run(control, "-D", "data", "-m", "immediate", "stop")


def copied(url: str, query: str, repeats: int) -> tuple[float, Rows]:
    """The bytes that ADBC reads, taken by a client that does nothing with them."""
    command = ["psql", "-X", url, "-c", f"COPY ({query}) TO STDOUT (FORMAT binary)"]

    def fetch() -> Rows:
        with tempfile.TemporaryFile() as file:
            subprocess.run(command, stdout=file, check=True)
            return [(os.fstat(file.fileno()).st_size,)]

    return measure.query(fetch, repeats)


def time_both(tine_url: str, repeats: int) -> dict[str, list[tuple[float, Rows]]]:
    """For each client, Tine's seconds and a digest of its rows, then PostgreSQL's."""

    def timed(connection: adbc.Connection, query: str) -> tuple[float, Rows]:
        def fetch() -> Rows:
            with connection.cursor() as cursor:
                cursor.execute(query)
                frame: pd.DataFrame = cursor.fetch_df()
            return [(len(frame), int(frame.ts.sum()), int(frame.dur.sum()))]

        return measure.query(fetch, repeats)

    with (
        postgresql() as peer_url,
        adbc.connect(tine_url, autocommit=True) as tine,
        adbc.connect(peer_url, autocommit=True) as peer,
    ):
        with tine.cursor() as source, peer.cursor() as target:
            source.execute(TABLE)
            target.adbc_ingest("calls", source.fetch_arrow_table())
            target.execute("VACUUM (FREEZE, ANALYZE) calls")
        calls = "SELECT * FROM calls"
        return {
            "ADBC to pandas": [timed(tine, TABLE), timed(peer, calls)],
            "psql, binary COPY": [
                copied(tine_url, TABLE, repeats),
                copied(peer_url, calls, repeats),
            ],
        }

"""Tine as its users run it: the program for loads, the Postgres protocol for queries."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import measure
import psycopg
from measure import Failure, Rows, Usage

STARTUP_SECONDS = 30


@dataclass(frozen=True)
class Tine:
    binary: Path
    store: Path
    memory: str | None = None

    def command(self, *arguments: str | Path) -> list[str | Path]:
        memory = ["--memory", self.memory] if self.memory else []
        return [self.binary, "--store", self.store, *memory, *arguments]

    def load(self, trace: Path) -> Usage:
        """Loads a trace into an emptied store."""
        shutil.rmtree(self.store, ignore_errors=True)
        return measure.program(self.command("ingest", trace))

    def sql(self, text: str) -> tuple[Usage, Rows]:
        """Runs a query in a process of its own."""
        usage = measure.program(self.command("sql", text.strip(), "--format", "json"))
        return usage, [tuple(row.values()) for row in json.loads(usage.output)]

    @contextmanager
    def serve(self) -> Iterator[tuple[str, Callable[[str], Rows]]]:
        """Gives the URL of a server of this store, and a function that runs a query on it."""
        port = vacant_port()
        password = secrets.token_hex(16)
        command = self.command("serve", "--pg", f"127.0.0.1:{port}")
        environment = os.environ | {"TINE_PASSWORD": password}
        with tempfile.TemporaryFile("w+") as log:
            server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            try:
                url = f"postgresql://tine:{password}@127.0.0.1:{port}/tine"
                connection = connect(server, url)
                if connection is None:
                    log.seek(0)
                    raise Failure(f"tine serve did not start: {log.read()}")
                with connection:
                    yield url, lambda text: connection.execute(text.encode()).fetchall()
            finally:
                server.terminate()
                server.wait()


def vacant_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        return int(vacant.getsockname()[1])


def connect(server: subprocess.Popen[bytes], url: str) -> psycopg.Connection | None:
    deadline = time.monotonic() + STARTUP_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            # No statement is prepared, so each run is planned anew, as DuckDB's is.
            return psycopg.connect(url, autocommit=True, prepare_threshold=None)
        except psycopg.OperationalError:
            time.sleep(0.05)
    return None

"""One server for all tests, on a store with the feeds metronome, audio, basic and node-gc."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
PASSWORD = "correct-horse"


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """Starts a server with these options, and gives the psql line that it prints."""
    folder = tmp_path_factory.mktemp("tine")
    tine = [os.environ["TINE"], "--store", folder / "store"]
    subprocess.run([*tine, "ingest", CHECKOUT / "cli/demo", CHECKOUT / "tests/traces"], check=True)
    view = "CREATE VIEW beats AS SELECT ts, dur FROM intervals WHERE name = 'Beat'"
    subprocess.run([*tine, "sql", view], check=True)

    @contextmanager
    def serving(*options, **variables):
        environment = os.environ | {"XDG_STATE_HOME": str(folder)} | variables
        command = [*tine, "serve", *options]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                yield server.stdout.readline().strip()
            finally:
                server.terminate()

    return serving


@pytest.fixture(scope="session")
def port(serve):
    with serve("--pg", "127.0.0.1:0", TINE_PASSWORD=PASSWORD) as line:
        yield int(re.search(r":(\d+)/", line)[1])


@pytest.fixture(scope="session")
def url(port):
    return f"postgresql://tine:{PASSWORD}@127.0.0.1:{port}/tine"

"""A server with some feeds, and Chromium on its page. Any error in the console fails a test."""

import math
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from driver import Explorer
from playwright.sync_api import expect, sync_playwright

CHECKOUT = Path(__file__).resolve().parents[2]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=30_000)


def write_run(path, stretch):
    """A counter with a plateau from 2 s to 3 s, in a run whose start takes `stretch` times as long."""
    times = [step / 50 for step in range(250)]
    value = lambda at: 10 * (2 <= at < 3) + math.sin(5 * at)
    recorded = lambda at: at + min(at, 1.5) * (stretch - 1)
    rows = [f"{round(recorded(at) * 1000)},{value(at)}" for at in times]
    path.write_text("\n".join(["time_ms,load", *rows]) + "\n")


@pytest.fixture(scope="session")
def tine(tmp_path_factory):
    """The command, on a store of the example traces and three runs."""
    folder = tmp_path_factory.mktemp("explorer")
    command = [os.environ["TINE"], "--store", folder / "store"]
    runs = [folder / f"run{number}.csv" for number in (1, 2, 3)]
    for number, path in enumerate(runs):
        write_run(path, 1 + number / 2)
    traces = [CHECKOUT / "examples/traces", *CHECKOUT.glob("cli/demo/*.trace.zst"), *runs]
    subprocess.run([*command, "ingest", *traces], check=True)
    return command


@contextmanager
def serving(command, *traces):
    command = [*command, "serve", *traces, "--pg", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    environment = os.environ | {"TINE_PASSWORD": "correct-horse"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield [server.stdout.readline() for _ in range(2)][1].strip()
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def url(tine):
    with serving(tine) as url:
        yield url


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1500, "height": 950}) as context:
        page, errors = context.new_page(), []
        page.on(
            "console", lambda said: said.type in ("error", "warning") and errors.append(said.text)
        )
        page.on("pageerror", errors.append)
        yield page
        assert errors == []


@pytest.fixture
def explorer(page, url):
    return Explorer(page, url)

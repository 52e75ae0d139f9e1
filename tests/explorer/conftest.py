"""A server with some feeds, and Chromium on its page. Any error in the console fails a test."""

import math
import os
import subprocess
from pathlib import Path

import pytest
from browsing import chromium, serving
from driver import Explorer
from playwright.sync_api import expect

CHECKOUT = Path(__file__).resolve().parents[2]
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


@pytest.fixture(scope="session")
def url(tine):
    with serving(tine) as url:
        yield url


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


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

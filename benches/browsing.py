"""An explorer's server, and Chromium to visit it, for its benchmark and for its tests."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@contextmanager
def serving(tine: Sequence[str | Path], *traces: Path) -> Iterator[str]:
    """Gives the explorer's URL. `tine` is the program, with any options."""
    command = [*tine, "serve", *traces, "--pg", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    environment = os.environ | {"TINE_PASSWORD": secrets.token_hex(16)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield [server.stdout.readline() for _ in range(2)][1].strip()
        finally:
            server.terminate()

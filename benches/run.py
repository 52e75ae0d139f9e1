#!/usr/bin/env python3
"""Times Tine beside DuckDB and Polars, checks that the answers agree, and prints the ratios.

This file only sets up an environment with the peers and runs `compare.py` in it.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
DATA = Path(os.environ.get("TINE_BENCH_DATA") or Path(tempfile.gettempdir()) / "tine-bench")


def enter(script: str) -> None:
    """Runs a script of this folder in the environment, in place of this process."""
    environment = DATA / "venv"
    python = environment / "bin" / "python"
    wanted, installed = BENCHES / "requirements.txt", environment / "requirements.txt"
    DATA.mkdir(mode=0o700, parents=True, exist_ok=True)
    if DATA.stat().st_uid != os.getuid():
        sys.exit(f"{DATA} belongs to another user\n  help: set TINE_BENCH_DATA to your own folder")
    if not installed.exists() or installed.read_text() != wanted.read_text():
        venv.create(environment, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    os.execv(python, [str(python), "-B", str(BENCHES / script), *sys.argv[1:]])


if __name__ == "__main__":
    enter("compare.py")

#!/usr/bin/env python3
"""Connects Apache Superset to Tine, adds `intervals` as a dataset, and charts it over time.

    superset_chart.py PROGRAM [--stay]

Superset is installed in a folder of its own, and both servers listen on loopback. With --stay they
run until Enter is pressed, so that the chart can be opened in a browser.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import venv
from contextlib import ExitStack
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SUPERSET = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tine-superset"
PASSWORD = secrets.token_hex(16)
BEATS_BY_SECOND = {1000: 144, 2000: 213, 3000: 173}
CONFIG = f"""
SECRET_KEY = "{secrets.token_hex(32)}"
WTF_CSRF_ENABLED = TALISMAN_ENABLED = False

"""


def vacant_port():
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        return vacant.getsockname()[1]


def start(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.terminate)
    return process


def start_tine(stack, program, folder):
    port = vacant_port()
    command = [program, "serve", CHECKOUT / "cli/demo/metronome.trace.zst", "--pg", str(port)]
    environment = os.environ | {"TINE_READER_PASSWORD": PASSWORD, "XDG_STATE_HOME": str(folder)}
    start(stack, command, env=environment, stdout=subprocess.PIPE).stdout.readline()
    return f"postgresql://reader:{PASSWORD}@127.0.0.1:{port}/tine"


def start_superset(stack, folder):
    program = SUPERSET / "bin/superset"
    if not program.exists():
        venv.create(SUPERSET, with_pip=True)
        # Superset leaves out two of its needs, and fails with a later flask-caching.
        packages = [
            "apache-superset==6.1.0",
            "flask-caching==2.3.1",
            "psycopg2-binary",
            "rich",
            "cachetools",
        ]
        subprocess.run([SUPERSET / "bin/pip", "install", "--quiet", *packages], check=True)
    config = folder / "superset_config.py"
    config.write_text(CONFIG)
    variables = {"SUPERSET_HOME": str(folder), "SUPERSET_CONFIG_PATH": str(config)}
    log = stack.enter_context((SUPERSET / "log").open("w"))
    options = {"env": os.environ | variables, "stdout": log, "stderr": log}
    admin = "fab create-admin --username admin --firstname a --lastname b --email a@example.com"
    for step in ["db upgrade", f"{admin} --password {PASSWORD}", "init"]:
        subprocess.run([program, *step.split()], check=True, **options)
    port = vacant_port()
    server = start(stack, [program, "run", "-h", "127.0.0.1", "-p", str(port)], **options)
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return f"http://127.0.0.1:{port}"
        time.sleep(0.5)
    sys.exit(f"Superset did not start; see {log.name}")


def log_in(site):
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    browser.open(f"{site}/login/", f"username=admin&password={PASSWORD}".encode())
    return browser


def draw(browser, site, database_url):
    def post(path, **body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{site}/api/v1/{path}", json.dumps(body).encode(), headers
        )
        try:
            return json.load(browser.open(request))
        except urllib.error.HTTPError as error:
            sys.exit(f"{path}: {error.read().decode()}")

    database = post("database/", database_name="Tine", sqlalchemy_uri=database_url)["id"]
    dataset = post("dataset/", database=database, schema="public", table_name="intervals")["id"]
    window = "1970-01-01T00:00:01 : 1970-01-01T00:00:04"
    axis = {"columnType": "BASE_AXIS", "sqlExpression": "time", "label": "time"}
    query = {
        "columns": [axis | {"expressionType": "SQL", "timeGrain": "PT1S"}, "name"],
        "metrics": ["count"],
        "filters": [{"col": "time", "op": "TEMPORAL_RANGE", "val": window}],
    }
    source = {"id": dataset, "type": "table"}
    (result,) = post("chart/data", datasource=source, queries=[query])["result"]
    print(result["query"])
    beats = {row["time"]: row["count"] for row in result["data"] if row["name"] == "Beat"}
    assert beats == BEATS_BY_SECOND, beats

    in_window = {"subject": "time", "operator": "TEMPORAL_RANGE", "comparator": window}
    chart = {
        "viz_type": "echarts_timeseries_bar",
        "x_axis": "time",
        "time_grain_sqla": "PT1S",
        "metrics": ["count"],
        "groupby": ["name"],
        "adhoc_filters": [in_window | {"clause": "WHERE", "expressionType": "SIMPLE"}],
    }
    saved = post(
        "chart/",
        slice_name="Intervals by second",
        viz_type=chart["viz_type"],
        params=json.dumps(chart),
        datasource_id=dataset,
        datasource_type="table",
    )
    return f"{site}/explore/?slice_id={saved['id']}"


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database_url = start_tine(stack, sys.argv[1], folder)
        site = start_superset(stack, folder)
        print("The chart is at", draw(log_in(site), site, database_url))
        if "--stay" in sys.argv:
            input(f"Log in as admin with {PASSWORD}, and press Enter here to stop.\n")


if __name__ == "__main__":
    main()

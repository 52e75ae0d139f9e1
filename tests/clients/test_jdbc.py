import os
import subprocess
from pathlib import Path

from conftest import PASSWORD

DRIVER = os.environ.get("JDBC_JAR", "/usr/share/java/postgresql.jar")


def test_jdbc(port):
    program = Path(__file__).with_name("Jdbc.java")
    address = f"jdbc:postgresql://127.0.0.1:{port}/tine"
    done = subprocess.run(
        ["java", "-Duser.timezone=Asia/Kolkata", "-cp", DRIVER, program, address],
        env=os.environ | {"PGPASSWORD": PASSWORD},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    lines = (line.split("=", 1) for line in done.stdout.splitlines())
    found = {label: rows.split("|") for label, rows in lines}
    for label, row in {
        "product": "PostgreSQL15",
        "limits": "63:32",
        "catalogs": "tine",
        "schemas": "public",
        "tables": "beats:VIEW",
        "remarks": "Values of counters, each of which holds until the next",
        "columns": "frames:_text",
        "types": "int8",
        "privileges": "SELECT",
        "described": "int8:2",
        "array": "[a, b,c]",
        "fetched": "500500",
        "valid": "true:public",
    }.items():
        assert row in found[label], label
    for label in ["primary", "imported", "exported", "indexes", "best", "udts", "procedures"]:
        assert found[label] == [""], label
    assert found["functions"][0].startswith("snip:")
    (same_every_time,) = found["prepared"]
    assert same_every_time.startswith("670:")

import pyodbc
from conftest import PASSWORD


def test_odbc(port):
    source = f"DRIVER={{PostgreSQL Unicode}};SERVER=127.0.0.1;PORT={port};DATABASE=tine"
    with pyodbc.connect(source, uid="tine", pwd=PASSWORD) as connection:
        cursor = connection.cursor()
        assert ("beats", "VIEW") in [(row.table_name, row.table_type) for row in cursor.tables()]
        columns = [(row.column_name, row.type_name) for row in cursor.columns("beats")]
        assert columns == [("ts", "int8"), ("dur", "int8")]
        assert cursor.primaryKeys("intervals").fetchall() == []
        assert cursor.foreignKeys("intervals").fetchall() == []
        assert cursor.statistics("intervals").fetchall() == []
        query = "SELECT name, count(*) FROM intervals WHERE name = ? AND dur > ? GROUP BY 1"
        assert tuple(cursor.execute(query, "Beat", 0).fetchone()) == ("Beat", 670)

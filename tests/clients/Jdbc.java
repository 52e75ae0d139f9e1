import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Prints what a JDBC client learns, a line for each call. test_jdbc.py checks the lines. */
public class Jdbc {
    static void show(String label, ResultSet rows, String... columns) throws SQLException {
        List<String> found = new ArrayList<>();
        while (rows.next()) {
            List<String> cells = new ArrayList<>();
            for (String column : columns) {
                cells.add(rows.getString(column));
            }
            found.add(String.join(":", cells));
        }
        System.out.println(label + "=" + String.join("|", found));
    }

    static void metadata(DatabaseMetaData meta) throws SQLException {
        String[] kinds = {"TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE", "PARTITIONED TABLE"};
        System.out.println("product=" + meta.getDatabaseProductName() + meta.getDatabaseMajorVersion());
        System.out.println("limits=" + meta.getMaxColumnNameLength() + ":" + meta.getMaxColumnsInIndex());
        System.out.println("isolation=" + meta.getDefaultTransactionIsolation());
        System.out.println("keywords=" + meta.getSQLKeywords());
        show("catalogs", meta.getCatalogs(), "TABLE_CAT");
        show("schemas", meta.getSchemas(), "TABLE_SCHEM");
        show("tables", meta.getTables(null, "public", "%", kinds), "TABLE_NAME", "TABLE_TYPE");
        show("remarks", meta.getTables(null, "public", "samples", null), "REMARKS");
        show("columns", meta.getColumns(null, "public", "stacks", "%"), "COLUMN_NAME", "TYPE_NAME");
        show("primary", meta.getPrimaryKeys(null, "public", "intervals"), "COLUMN_NAME");
        show("imported", meta.getImportedKeys(null, "public", "intervals"), "FK_NAME");
        show("exported", meta.getExportedKeys(null, "public", "intervals"), "FK_NAME");
        show("indexes", meta.getIndexInfo(null, "public", "intervals", false, true), "INDEX_NAME");
        show("best", meta.getBestRowIdentifier(null, "public", "intervals", 0, true), "COLUMN_NAME");
        show("types", meta.getTypeInfo(), "TYPE_NAME");
        show("udts", meta.getUDTs(null, "public", "%", null), "TYPE_NAME");
        show("functions", meta.getFunctions(null, "public", "sn%"), "FUNCTION_NAME", "REMARKS");
        show("procedures", meta.getProcedures(null, "public", "%"), "PROCEDURE_NAME");
        show("privileges", meta.getTablePrivileges(null, "public", "intervals"), "PRIVILEGE");
    }

    static void queries(Connection connection) throws SQLException {
        String sql = "SELECT count(*) AS n, sum(dur) AS total, min(time) AS first FROM intervals"
                + " WHERE feed = ? AND dur > ? AND time > ? AND name = ANY(?)";
        try (PreparedStatement query = connection.prepareStatement(sql)) {
            Set<String> answers = new HashSet<>();
            // From the fifth run on, the driver prepares on the server and reads binary.
            for (int run = 0; run < 8; run++) {
                query.setString(1, "metronome");
                query.setLong(2, 0);
                query.setTimestamp(3, new Timestamp(0));
                query.setArray(4, connection.createArrayOf("text", new String[] {"Beat"}));
                ResultSet row = query.executeQuery();
                row.next();
                BigDecimal total = row.getBigDecimal("total");
                answers.add(row.getLong("n") + ":" + total + ":" + row.getTimestamp("first").getTime());
            }
            System.out.println("prepared=" + String.join("|", answers));
        }
        try (Statement query = connection.createStatement()) {
            ResultSet row = query.executeQuery("SELECT ts, ARRAY['a', 'b,c'] AS list FROM samples LIMIT 1");
            row.next();
            ResultSetMetaData columns = row.getMetaData();
            System.out.println("described=" + columns.getColumnTypeName(1) + ":" + columns.isNullable(1));
            System.out.println("array=" + Arrays.toString((String[]) row.getArray(2).getArray()));
        }
        connection.setAutoCommit(false);
        try (Statement query = connection.createStatement()) {
            // Far too many rows to read, so this ends only if they come as they are asked for.
            query.setFetchSize(100);
            ResultSet rows = query.executeQuery("SELECT n FROM generate_series(1, 1000000000000) t(n)");
            long sum = 0;
            for (int row = 0; row < 1000 && rows.next(); row++) {
                sum += rows.getLong(1);
            }
            System.out.println("fetched=" + sum);
        }
        connection.rollback();
        System.out.println("valid=" + connection.isValid(5) + ":" + connection.getSchema());
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0], "tine", System.getenv("PGPASSWORD"))) {
            metadata(connection.getMetaData());
            queries(connection);
        }
    }
}

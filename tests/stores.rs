//! A store of each format must open, whole, in every later version.

use crate::support::{Tine, in_checkout};

#[test]
fn a_store_of_format_1_reads_as_its_traces_do() {
    let (tine, store) = (Tine::new(), in_checkout("tests/stores/1"));
    let stored = |sql: &str| tine.ok(&["--store", &store.to_string_lossy(), "sql", sql]);
    let traces = ["tests/traces/basic.trace", "tests/stores/kinds.json"].map(in_checkout);
    let traces = traces.each_ref().map(|path| path.to_str().unwrap());
    for (table, order) in [
        ("intervals", "id"),
        ("samples", "seq, name"),
        ("events", "seq"),
        ("flows", "from_id"),
        ("feedlets", "feedlet"),
        ("event_types", "name"),
        ("anomalies", "kind"),
    ] {
        let sql = format!("SELECT * FROM {table} ORDER BY feed, {order}");
        let rows = stored(&sql);
        assert!(rows.lines().count() > 2, "{table}");
        assert_eq!(
            rows,
            tine.ok(&["sql", &sql, traces[0], traces[1]]),
            "{table}"
        );
    }
    assert!(stored("SELECT * FROM labelled").contains("basic  main"));
}

//! A store of each format must open, whole, in every later version.

use crate::support::{Tine, files_in, in_checkout};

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
        let sql = format!("SELECT * FROM {table} WHERE feed <> 'open' ORDER BY feed, {order}");
        let rows = stored(&sql);
        assert!(rows.lines().count() > 2, "{table}");
        assert_eq!(
            rows,
            tine.ok(&["sql", &sql, traces[0], traces[1]]),
            "{table}"
        );
    }
    assert!(stored("SELECT * FROM labelled").contains("basic  main"));
    let others = "SELECT concat_ws(' ', (SELECT string_agg(word, ' ' ORDER BY n) FROM notes),
        (SELECT n FROM twice(21)), (SELECT count(*) FROM schedules),
        (SELECT name FROM events JOIN feeds USING (feed) WHERE live))";
    assert!(stored(others).contains("one two 42 1 first"));
}

#[test]
fn a_store_of_format_1_is_sound_and_takes_writes() {
    let (tine, store) = (Tine::new(), in_checkout("tests/stores/1"));
    for file in files_in(&store) {
        let copy = std::path::Path::new("tine-store").join(file.strip_prefix(&store).unwrap());
        tine.write(copy, std::fs::read(&file).unwrap());
    }
    tine.ok(&[
        "sql",
        "INSERT INTO events (feed, thread, ts, name) VALUES ('open', 'main', 20, 'second')",
    ]);
    tine.ok(&["compact", "--grace", "0", "--abandon-after", "0"]);
    assert!(tine.ok(&["check"]).contains("3 feeds and 1 table"));
    assert_eq!(
        tine.rows("SELECT name FROM events WHERE feed = 'open' ORDER BY ts"),
        ["first", "second"]
    );
}

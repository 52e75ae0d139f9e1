//! Holds the scan's shortcuts (skipping, merging, grouping by codes, searching `args`) to the
//! answers of plain DataFusion over a copy of the same rows in a temporary table.

use std::fmt::Write;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::slt::{Database, in_runtime};
use crate::support::Tine;

const LAST_TS: i64 = 40_000_000;

/// Thread 0 spans several blocks, and has one interval as long as the trace.
fn trace(random: &mut StdRng, records: usize) -> String {
    let mut json = format!(
        r#"[{{"ph":"X","name":"main","pid":1,"tid":0,"ts":0,"dur":{}}}"#,
        LAST_TS / 1000
    );
    for _ in 0..records {
        let tid = if random.random_bool(0.8) {
            0
        } else {
            random.random_range(1..6)
        };
        let (ts, dur) = (
            random.random_range(0..LAST_TS / 1000),
            random.random_range(0..4),
        );
        let name = if tid == 5 || ts > 39_000 {
            "rare"
        } else {
            ["read", "write", "a rather long name"]
                .choose(random)
                .unwrap()
        };
        let category = ["", "io", "net"].choose(random).unwrap();
        let args = [
            r#"{}"#,
            r#"{"k":"x"}"#,
            r#"{"k":"\u0078"}"#,
            r#"{"k":"xy","n":7}"#,
            r#"{"n":-7}"#,
            r#"{"o":{"k":"x"},"n":"17"}"#,
        ]
        .choose(random)
        .unwrap();
        write!(json, r#",{{"ph":"X","name":"{name}","cat":"{category}","pid":1,"tid":{tid},"ts":{ts},"dur":{dur},"args":{args}}}"#).unwrap();
    }
    json + "]"
}

pub fn store() -> Tine {
    let (tine, mut random) = (Tine::new(), StdRng::seed_from_u64(1));
    tine.write("big.json", trace(&mut random, 70_000));
    tine.write("small.json", trace(&mut random, 300));
    tine.ok(&["ingest", "big.json", "small.json"]);
    tine.ok(&["sql", "ALTER FEED small SHIFT '1ms'"]);
    tine
}

fn condition(random: &mut StdRng, depth: usize) -> String {
    if depth > 0 && random.random_bool(0.6) {
        let (left, right) = (condition(random, depth - 1), condition(random, depth - 1));
        return [
            format!("({left} AND {right})"),
            format!("({left} OR {right})"),
            format!("({left} AND NOT {right})"),
        ]
        .choose(random)
        .unwrap()
        .clone();
    }
    let op = ["<", "<=", "=", "<>", ">=", ">"].choose(random).unwrap();
    let ts = [
        0,
        1_000_000,
        LAST_TS,
        random.random_range(0..LAST_TS / 1000) * 1000,
    ]
    .choose(random)
    .copied()
    .unwrap();
    let name = ["rare", "read", "main", "absent"].choose(random).unwrap();
    let conditions = [
        format!("ts {op} {ts}"),
        format!("{ts} {op} ts + dur"),
        format!("ts - dur + 1000 {op} {ts}"),
        format!("time {op} to_timestamp_nanos({ts}) AT TIME ZONE 'UTC'"),
        format!("dur {op} '3us'"),
        format!("name {op} '{name}'"),
        format!("name IN ('{name}', 'write', 'a', 'b')"),
        format!("category {op} 'io'"),
        "category IS NULL".to_owned(),
        format!("feedlet {op} {}", random.random_range(0..6)),
        "thread LIKE '%3'".to_owned(),
        format!("feed {op} 'small'"),
        format!("args ->> 'k' {op} 'x'"),
        format!("(args ->> 'n')::bigint {op} -7"),
        "args -> 'o' ->> 'k' = 'x'".to_owned(),
    ];
    conditions.choose(random).unwrap().clone()
}

#[test]
fn shortcuts_keep_the_answer() {
    in_runtime(async || {
        let (tine, mut random) = (store(), StdRng::seed_from_u64(2));
        let mut database = Database::open(&tine);
        database
            .rows("CREATE TEMP TABLE copied AS SELECT * FROM intervals")
            .await
            .unwrap();
        for _ in 0..60 {
            let condition = condition(&mut random, 2);
            let keys = [
                "name",
                "category, depth > 1",
                "feed, thread",
                "ts / 5000000, name",
                "dur, unfinished",
                "ts / 300000",
                "feedlet",
            ]
            .choose(&mut random)
            .unwrap();
            let order = ["ts, id, feed", "feed, ts, id", "feed, feedlet, ts, id"]
                .choose(&mut random)
                .unwrap();
            let queries = [
                format!(
                    "SELECT {keys}, count(*), sum(ts), min(id), max(dur), max(parent_id), max(name), avg(dur) FILTER (WHERE id % 2 = 0) FROM {{}} WHERE {condition} GROUP BY {keys} ORDER BY {keys}"
                ),
                format!(
                    "SELECT count(*), min(ts), max(ts), max(dur), min(-id) FROM {{}} WHERE {condition}"
                ),
                format!(
                    "SELECT ts, dur, id + 1 FROM {{}} WHERE {condition} ORDER BY {}, feed, id LIMIT 3 OFFSET 1",
                    ["dur DESC", "dur", "ts DESC"].choose(&mut random).unwrap()
                ),
                format!(
                    "SELECT ts, id, thread FROM {{}} WHERE {condition} AND id % 64 = 0 ORDER BY {order}"
                ),
            ];
            let sql = queries.choose(&mut random).unwrap();
            let found = database
                .rows(&sql.replace("{}", "intervals"))
                .await
                .unwrap();
            assert!(
                found == database.rows(&sql.replace("{}", "copied")).await.unwrap(),
                "{sql}"
            );
        }
    });
}

#[test]
fn the_stored_order_and_statistics_are_used() {
    let tine = store();
    let plan = |sql: &str| tine.ok(&["sql", "--format", "csv", &format!("EXPLAIN {sql}")]);
    for order in ["feed, feedlet, ts", "feed, ts", "ts", "ts, id"] {
        let plan = plan(&format!("SELECT ts, name FROM intervals ORDER BY {order}"));
        assert!(!plan.contains("SortExec"), "{plan}");
    }
    let join = plan(
        "SELECT id FROM intervals JOIN (SELECT name, avg(dur) AS mean FROM intervals GROUP BY 1) USING (name) WHERE dur > mean",
    );
    assert!(
        join.find("TraceAggregateExec") < join.find("TraceScanExec"),
        "the groups are indexed: {join}"
    );
    // The window's block, that of the interval as long as the trace, and two with small threads.
    assert!(
        plan("SELECT name FROM intervals ORDER BY dur DESC LIMIT 5").contains("best blocks first")
    );
    for (condition, blocks) in [
        (
            "feed = 'big' AND ts < 25001000 AND ts + dur > 25000000",
            "blocks=4 of 5",
        ),
        (
            "feed = 'big' AND ts BETWEEN '15ms' AND '16ms'",
            "blocks=3 of 5",
        ),
        ("name = 'main'", "blocks=2 of 6"),
        ("feed = 'small'", "blocks=1 of 1"),
        ("feed = 'big' AND feedlet = 5", "blocks=1 of 5"),
        ("time < '1969-12-31'", "blocks=0 of 6"),
    ] {
        let plan = plan(&format!("SELECT ts FROM intervals WHERE {condition}"));
        assert!(plan.contains(blocks), "{condition}: {plan}");
    }
}

#[test]
fn what_cannot_fit_spills_or_fails_clearly() {
    let tine = Tine::new();
    let rows =
        "(SELECT n AS ts, repeat('x', 200) || n AS padding FROM generate_series(1, 200000) t(n))";
    let run = |sql: &str| tine.run(&["--memory", "64MB", "sql", "--format", "csv", sql]);

    let whole = run(&format!("SELECT ts, padding, sum(ts) OVER () FROM {rows}"));
    let message = String::from_utf8_lossy(&whole.stderr);
    assert!(message.contains("needs all rows at once"), "{message}");

    let spilled = run(&format!(
        "SELECT sum(gap), max(length(padding)) FROM (
           SELECT padding, lead(ts) OVER (PARTITION BY n ORDER BY ts) - ts AS gap FROM (SELECT *, ts % 7 AS n FROM {rows}))"
    ));
    assert!(
        String::from_utf8_lossy(&spilled.stdout).ends_with("1399951,206\n"),
        "{spilled:?}"
    );

    let sorted = run(&format!(
        "SELECT sum(dur), max(length(padding)) FROM to_intervals((SELECT -ts AS ts, 1 AS value, padding FROM {rows}))"
    ));
    assert!(
        String::from_utf8_lossy(&sorted.stdout).ends_with("199999,206\n"),
        "{sorted:?}"
    );
}

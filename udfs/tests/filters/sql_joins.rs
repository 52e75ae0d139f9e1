//! Ordinary joins give the same rows as a sweep and as DataFusion runs them.

use proptest::prelude::*;
use proptest::sample::select;

use crate::harness::*;

const OVERLAPS: [&str; 9] = [
    "a.ts < b.ts + b.dur AND b.ts < a.ts + a.dur",
    "a.ts <= b.ts + b.dur AND a.ts + a.dur > b.ts",
    "a.ts BETWEEN b.ts AND b.ts + b.dur",
    "b.ts >= a.ts AND b.ts < a.ts + a.dur",
    "b.ts >= a.ts AND b.ts + b.dur <= a.ts + a.dur",
    "a.id < b.id AND a.ts < b.ts + b.dur AND b.ts < a.ts + a.dur",
    "a.value > -b.value AND a.value < b.value + 0.5",
    "a.ts::numeric(30, 2) * 1e18::numeric(20, 0) > b.ts::numeric(30, 2) * 1e18::numeric(20, 0) AND a.ts < b.dur",
    "a.ts::timestamp BETWEEN b.ts::timestamp AND (b.ts + b.dur)::timestamp",
];

const FURTHER: [&str; 5] = [
    "",
    " AND a.k = b.k",
    " AND a.k IS NOT DISTINCT FROM b.k",
    " AND a.value <> b.value",
    " AND a.k = b.k AND a.id % 2 = b.id % 2 AND a.value + b.value > -5",
];

const QUERIES: [&str; 9] = [
    "SELECT a.id, b.id AS other FROM a JOIN b ON {}",
    "SELECT a.id, b.id AS other FROM a, b WHERE {}",
    "SELECT a.id, a.ts, b.dur FROM a LEFT JOIN b ON {}",
    "SELECT a.id, b.k, b.ts FROM a RIGHT JOIN b ON {}",
    "SELECT a.id, b.id AS other FROM a FULL JOIN b ON {}",
    "SELECT 1 FROM a JOIN b ON {}",
    "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE {})",
    "SELECT id FROM b WHERE NOT EXISTS (SELECT 1 FROM a WHERE {})",
    "SELECT id FROM a WHERE id % 5 = 0 OR EXISTS (SELECT 1 FROM b WHERE {})",
];

fn signed_rows() -> impl Strategy<Value = Vec<Row>> {
    rows_with(prop_oneof![durs(), -4..4_i64], (-9..9).prop_map(f64::from))
}

proptest! {
    #![proptest_config(cases(96))]

    #[test]
    fn the_sweep_keeps_the_meaning_of_sql(
        a in signed_rows(), b in signed_rows(), c in conditions(),
        overlap in select(&OVERLAPS), further in select(&FURTHER), query in select(&QUERIES),
    ) {
        let sql = query.replace("{}", &format!("{overlap}{further}"));
        let plain = Conditions::default().session(&a, &b);
        plain.lines("SET filters.sweep_joins = false");
        prop_assert_eq!(c.session(&a, &b).integers(&sql), plain.integers(&sql));
    }
}

#[test]
fn every_spelling_runs_as_the_sweep_unless_turned_off() {
    let session = Conditions::default().session(&[], &[]);
    let spellings = QUERIES.iter().zip(OVERLAPS).zip(FURTHER.iter().cycle());
    let spellings: Vec<_> = spellings
        .map(|((query, on), further)| query.replace("{}", &format!("{on}{further}")))
        .collect();
    for sql in &spellings {
        let plan = session.explain(sql);
        assert!(
            plan.contains("SweepJoinExec") && !plan.contains("RepartitionExec"),
            "{plan}"
        );
    }
    session.lines("SET filters.sweep_joins = false");
    assert!(!session.explain(&spellings[0]).contains("SweepJoinExec"));
}

#[test]
fn strict_comparisons_hold_at_the_ends_of_bigint() {
    let session = Session::with_views(&[
        "t(x) AS VALUES (-9223372036854775807 - 1), (0), (9223372036854775807)",
    ]);
    let count = |on| session.lines(&format!("SELECT count(b.x) FROM t a LEFT JOIN t b ON {on}"));
    assert_eq!(
        count("a.x < b.x AND b.x <= a.x | 9223372036854775807"),
        ["1"]
    );
    assert_eq!(count("a.x <= b.x AND b.x <= a.x"), ["3"]);
}

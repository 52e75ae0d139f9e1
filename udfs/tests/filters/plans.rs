//! What the optimizer may move through a filter, and what running one may cost.

use std::time::Duration;

use futures::StreamExt;
use proptest::prelude::*;
use proptest::sample::select;

use crate::harness::*;

const CALLS: [&str; 9] = [
    "interval_join(a, b, by => k)",
    "interval_join(a, b, by => k, kind => 'left')",
    "interval_join(a, b, by => k, kind => 'full')",
    "interval_subtract(a, b, by => k)",
    "snip(a, b, by => k)",
    "asof_join(a, b, by => k)",
    "pair(a, b, by => k)",
    "to_intervals(a, by => k)",
    "(SELECT id, k, ts, dur, derivative(value) OVER (PARTITION BY k ORDER BY ts) AS value FROM a)",
];

const PREDICATES: [&str; 9] = [
    "k = 1",
    "k IS NULL",
    "id % 2 = 0",
    "id IS NULL OR k = 0",
    "ts < 3 AND ts + dur > -3",
    "ts BETWEEN -5 AND 5",
    "ts = 2 OR dur > 2",
    "ts + dur = 4",
    "value > 0 AND 0 <= ts",
];

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn pushing_a_predicate_down_keeps_the_answer(a in rows(), b in rows(), call in select(&CALLS), predicate in select(&PREDICATES)) {
        let session = Conditions::default().session(&a, &b);
        let found = |from: &str| session.integers(&format!("SELECT id, k, ts, dur, value FROM {from} WHERE {predicate}"));
        prop_assert_eq!(found(call), found(&format!("(SELECT * FROM {call} LIMIT 1000000)")));
    }
}

#[test]
fn time_windows_keys_and_projections_reach_the_scans() {
    let plan = Conditions::default().session(&[], &[]).explain(
        "SELECT id_b FROM interval_join(a, snip(b, a, by => k), by => k) WHERE ts < 9 AND ts + dur > 5 AND k = 1",
    );
    assert_eq!(plan.matches("a.k = Int64(1)").count(), 2, "{plan}");
    for expected in [
        "a.ts <= Int64(9)",
        "a.ts + a.dur >= Int64(5)",
        "a projection=[k, ts, dur]",
        "b projection=[id, k, ts, dur]",
    ] {
        assert!(plan.contains(expected), "{expected} in {plan}");
    }
}

#[test]
fn a_predicate_without_columns_stays_above() {
    let session = Session::with_views(&["p(ts, dur) AS VALUES (0, 5)"]);
    let sql = "SELECT value FROM mmu(p, 10, 0, 10) WHERE ";
    assert!(session.lines(&format!("{sql} random() < 0")).is_empty());
    assert!(
        session
            .lines(&format!("{sql} (SELECT max(ts) FROM p) > 0"))
            .is_empty()
    );
}

#[test]
fn fields_of_a_struct_are_read_through_a_filter() {
    let session = Session::with_views(&[
        "s AS SELECT value AS ts, value, named_struct('x', value) AS f FROM range(2)",
    ]);
    let sql = "SELECT f['x'], convolve(value, 5, 'sum') OVER (ORDER BY ts) FROM s";
    assert_eq!(session.lines(sql), ["0 0.0", "1 1.0"]);
    assert_eq!(
        session.lines("SELECT f_b['x'] FROM interval_join(s, s, by => (ts))"),
        ["0", "1"]
    );
    assert_eq!(
        session.lines("SELECT count(*) FROM interval_join(s, s, by => f)"),
        ["2"]
    );
}

#[test]
fn inputs_far_larger_than_memory_spill_and_give_the_memory_back() {
    let session = Session::new(&Conditions {
        memory: Some(100_000),
        batch_rows: 256,
        ..Conditions::default()
    });
    let sql =
        "WITH s AS (SELECT value * 7919 % 20000 * 10 AS ts, 15 AS dur, value FROM range(20000))
               SELECT count(*), sum(dur) FROM interval_join(s, s)";
    assert_eq!(
        session.lines(sql),
        [format!("{} {}", 3 * 20000 - 2, 25 * 20000 - 10)]
    );
    assert!(
        session
            .lines(&format!("EXPLAIN ANALYZE {sql}"))
            .concat()
            .contains("spilled_rows=40")
    );
    assert_eq!(session.0.runtime_env().memory_pool.reserved(), 0);
}

#[test]
fn a_window_that_cannot_fit_fails_clearly() {
    let session = Session::new(&Conditions {
        memory: Some(1 << 20),
        ..Conditions::default()
    });
    let error = session
        .error("SELECT convolve(value, '1h', 'sum') OVER (ORDER BY value) FROM range(1000000)");
    assert!(
        error.contains("convolve needs more than") && error.contains("--memory"),
        "{error}"
    );
}

#[test]
fn endless_work_comes_in_bounded_batches_and_can_be_dropped() {
    let session = Session::with_views(&[
        "s(ts, value) AS VALUES (0, 1), (9000000000000000000, 2)",
        "t AS SELECT value AS ts, 1000000 AS dur FROM range(100000)",
    ]);
    RUNTIME.block_on(async {
        let start = async |sql| {
            let frame = session.0.execute_logical_plan(session.plan(sql).await.unwrap()).await;
            frame.unwrap().execute_stream().await.unwrap()
        };
        for sql in ["SELECT * FROM resample(s, 1)", "SELECT * FROM interval_join(t, t)"] {
            assert_eq!(start(sql).await.next().await.unwrap().unwrap().num_rows(), 8192);
        }
        // On this single thread, the timer fires only if the operator yields.
        let sql = "SELECT 1 FROM t a JOIN t b ON a.ts < b.ts + b.dur AND b.ts < a.ts + a.dur AND a.ts + b.ts < 0";
        assert!(tokio::time::timeout(Duration::from_millis(200), start(sql).await.next()).await.is_err());
    });
}

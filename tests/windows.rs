//! Holds the shortcuts of window functions and percentiles to plain ways of getting the same.

use crate::scans::store;
use crate::slt::{Database, in_runtime};

#[test]
fn leaders_and_the_stored_order_keep_the_answer() {
    in_runtime(async || {
        let tine = store();
        let mut database = Database::open(&tine);
        let copy = "CREATE TEMP TABLE copied AS SELECT *, nullif(dur, 2000) / 7.0::float8 AS part FROM intervals";
        database.rows(copy).await.unwrap();
        for (function, table, window, test) in [
            (
                "row_number",
                "intervals",
                "PARTITION BY name ORDER BY dur DESC, feed, id",
                "<= 3",
            ),
            (
                "rank",
                "intervals",
                "PARTITION BY category, depth ORDER BY ts",
                "< 3",
            ),
            (
                "rank",
                "intervals",
                "PARTITION BY ts ORDER BY parent_id DESC",
                "= 1",
            ),
            ("rank", "intervals", "ORDER BY parent_id", "<= 5"),
            (
                "row_number",
                "copied",
                "PARTITION BY thread ORDER BY part DESC NULLS LAST, feed, id",
                "= 2",
            ),
        ] {
            let ranked =
                format!("(SELECT feed, id, name, {function}() OVER ({window}) AS n FROM {table})");
            let sql =
                |n: &str| format!("SELECT * FROM {ranked} WHERE {n} {test} ORDER BY feed, id");
            let plan = database
                .rows(&format!("EXPLAIN {}", sql("n")))
                .await
                .unwrap();
            assert!(format!("{plan:?}").contains("LeadersExec"), "{plan:?}");
            let found = database.rows(&sql("n")).await.unwrap();
            assert!(
                found == database.rows(&sql("abs(n)")).await.unwrap(),
                "{window}"
            );
        }
        let gaps = |table: &str| {
            format!(
                "SELECT feedlet, sum(gap * id) FROM (
                   SELECT feedlet, id, ts - lag(ts) OVER (PARTITION BY feed, feedlet ORDER BY ts, id) AS gap FROM {table})
                 GROUP BY 1"
            )
        };
        let plan = database
            .rows(&format!("EXPLAIN {}", gaps("intervals")))
            .await
            .unwrap();
        assert!(!format!("{plan:?}").contains("SortExec"), "{plan:?}");
        let found = database
            .rows(&(gaps("intervals") + " ORDER BY 1"))
            .await
            .unwrap();
        assert_eq!(
            found,
            database
                .rows(&(gaps("copied") + " ORDER BY 1"))
                .await
                .unwrap()
        );
    });
}

#[test]
fn percentiles_lie_between_the_sorted_values() {
    let tine = store();
    for share in [0.0, 0.37, 0.5, 0.999, 1.0] {
        let sql = format!(
            "SELECT count(*), max(abs(found - low - (place - floor(place)) * (high - low))) < 1e-6, bool_and(middle = halved)
             FROM (SELECT *, sorted[floor(place)::bigint] AS low, sorted[ceil(place)::bigint] AS high,
                          (sorted[(n + 1) / 2] + sorted[n / 2 + 1]) / 2.0 AS halved
                   FROM (SELECT percentile_cont({share}) WITHIN GROUP (ORDER BY ts) AS found, median(ts) AS middle,
                                array_agg(ts ORDER BY ts) AS sorted, count(*) AS n, 1 + {share}::float8 * (count(*) - 1) AS place
                         FROM intervals GROUP BY name))"
        );
        assert_eq!(tine.rows(&sql), ["5,true,true"], "{share}");
    }
}

//! Holds every file of the shared corpus to its expected values, and its export to its rows.

#[path = "formats/round_trip.rs"]
mod round_trip;
#[allow(dead_code)]
mod support;

use std::path::{Path, PathBuf};

use serde_json::Value;
use support::{Tine, files_in, in_checkout};

const MEASURES: [(&str, &str); 3] = [
    (
        "intervals",
        "count(*) AS count, sum(dur) AS total_dur, max(dur) AS max_dur",
    ),
    ("samples", "count(*) AS count, sum(value) AS sum"),
    ("events", "count(*) AS count"),
];

fn query(tine: &Tine, sql: &str) -> Vec<Value> {
    serde_json::from_str(&tine.ok(&["sql", "--format", "json", sql])).unwrap()
}

fn assert_close(found: &Value, expected: &Value, what: &str) {
    match (
        found.as_i64(),
        expected.as_i64(),
        found.as_f64(),
        expected.as_f64(),
    ) {
        (Some(found), Some(expected), ..) => assert_eq!(found, expected, "{what}"),
        (.., Some(found), Some(expected)) => assert!(
            (found - expected).abs() <= 1e-9 * expected.abs(),
            "{what}: {found}, not {expected}"
        ),
        _ => panic!("{what}: {found}, not {expected}"),
    }
}

/// Some expected files list only the most frequent names; others are `complete`.
fn check_names(tine: &Tine, expected: &Value, complete: bool, file: &str) {
    for (table, measures) in MEASURES {
        let source = match table {
            "intervals" if expected.get("feedlets").is_some() => "intervals WHERE NOT unfinished",
            // The expected file counts these under the name of their perf event.
            "events" if file.starts_with("perf-script") => {
                "(SELECT 'cpu-clock' AS name FROM stacks WHERE kind = 'cpu')"
            }
            _ => table,
        };
        let rows = query(
            tine,
            &format!("SELECT name, {measures} FROM {source} GROUP BY name"),
        );
        let names = expected[table].as_object().cloned().unwrap_or_default();
        assert!(
            !complete || rows.len() == names.len(),
            "{file}: {table} are {rows:?}"
        );
        for (name, values) in &names {
            let what = format!("{file}: {table} {name:?}");
            let row = rows.iter().find(|row| row["name"] == **name);
            let row = row.unwrap_or_else(|| panic!("{what} is missing"));
            for (measure, value) in values.as_object().unwrap() {
                assert_close(&row[measure], value, &format!("{what} {measure}"));
            }
        }
    }
}

/// `sql` gives a `key` and a `total`.
fn check_totals(tine: &Tine, sql: &str, expected: &Value, file: &str) {
    let Some(expected) = expected.as_object() else {
        return;
    };
    let rows = query(tine, sql);
    for (key, total) in expected {
        let row = rows.iter().find(|row| row["key"] == **key);
        assert_eq!(
            row.map(|row| &row["total"]),
            Some(total),
            "{file}: {key} in {sql}"
        );
    }
}

fn check(trace: &Path, expected: &Value, complete: bool) {
    let (tine, file) = (Tine::new(), trace.file_name().unwrap().to_str().unwrap());
    tine.ok(&["ingest", trace.to_str().unwrap(), "--feed", "original"]);
    check_names(&tine, expected, complete, file);
    let leaves =
        "SELECT leaf AS key, sum(weight) AS total FROM stacks WHERE kind = 'cpu' GROUP BY 1";
    check_totals(&tine, leaves, &expected["stacks"]["leaf"], file);
    let running =
        "SELECT tid::text AS key, sum(dur) AS total FROM states JOIN feedlets USING (feed, feedlet)
        WHERE state = 'running' AND NOT unfinished GROUP BY 1";
    check_totals(&tine, running, &expected["running"], file);
    for (count, sql) in [
        (
            &expected["stacks"]["count"],
            "SELECT sum(weight) AS count FROM stacks WHERE kind = 'cpu'",
        ),
        (&expected["feedlets"], "SELECT count(*) FROM feedlets"),
    ] {
        assert!(
            count.is_null() || query(&tine, sql)[0]["count"] == *count,
            "{file}: {sql}"
        );
    }
    tine.ok(&["report", "original"]);
    tine.ok(&["export", "original", "-o", "copy.json"]);
    tine.ok(&["ingest", "--strict", "copy.json"]);
    round_trip::assert_equal(&tine, "original", "copy", file);
}

#[test]
fn every_file_gives_its_expected_values_and_reads_back_equal() {
    let files = files_in(&in_checkout("../shared/traces"));
    let traces = files.iter().filter_map(|file| {
        Some((
            file,
            Path::new(file.to_str()?.strip_suffix(".expected.json")?),
        ))
    });
    let traces: Vec<_> = traces.collect();
    assert!(
        traces.len() > 50,
        "../shared/traces has {} traces",
        traces.len()
    );
    let check = |&(file, trace): &(&PathBuf, &Path)| {
        let is_in = |folder| trace.parent().unwrap().ends_with(folder);
        let is_text = trace
            .extension()
            .is_some_and(|extension| extension == "txt");
        let expected = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        check(
            trace,
            &expected,
            is_in("tuningfork") || (is_in("quirks") && !is_text),
        );
    };
    let failures = std::thread::scope(|scope| {
        let fails = |trace: &&_| std::panic::catch_unwind(|| check(trace)).is_err();
        let halves = [0, 1].map(|half| {
            let traces = traces.iter().skip(half).step_by(2);
            scope.spawn(move || traces.filter(fails).count())
        });
        halves.map(|half| half.join().unwrap())
    });
    assert_eq!(failures, [0, 0]);
}

#[test]
fn threads_and_calls_add_up_in_every_kind_of_trace() {
    for trace in [
        "jfr/indexer-7-chunks.jfr",
        "ftrace/android-systrace.txt",
        "perfetto/android-startup.pftrace.gz",
        "perf/mill.perf.data",
        "chrome/chromium-page.json.gz",
        "otlp/shop.otlp.jsonl",
    ] {
        let (tine, path) = (Tine::new(), in_checkout("../shared/traces").join(trace));
        tine.ok(&["ingest", &path.to_string_lossy(), "--feed", "f"]);
        let middle = "(SELECT start_ts / 2 + end_ts / 2 FROM feeds)";
        let calls = "SELECT id, dur FROM intervals WHERE dur > 0";
        let roots = "(SELECT * FROM intervals WHERE parent_id IS NULL)";
        for (found, expected) in [
            (
                "SELECT sum(dur) FROM thread_summary('f')",
                "SELECT sum(dur) FROM states",
            ),
            (
                "SELECT sum(dur) FROM state_shares('f', '3ms')",
                "SELECT sum(dur) FROM states",
            ),
            (
                "SELECT count(*) FROM concurrency(states, by => feedlet) WHERE value > 1",
                "SELECT 0",
            ),
            (
                &format!(
                    "SELECT feedlet, state FROM stacks_at('f', {middle}) WHERE state IS NOT NULL"
                ),
                &format!(
                    "SELECT feedlet, state FROM states WHERE {middle} - ts BETWEEN 0 AND dur - 1"
                ),
            ),
            (
                "SELECT id, sum(dur) FROM split_by_state(intervals) WHERE dur > 0 GROUP BY 1",
                calls,
            ),
            (
                "SELECT call_id, sum(dur) FROM critical_path(intervals) GROUP BY 1",
                calls,
            ),
            (
                &format!("SELECT id FROM subtree({roots})"),
                "SELECT id FROM intervals",
            ),
            (
                "SELECT depth, sum(count), sum(self_dur) FROM call_tree(intervals) GROUP BY 1",
                "SELECT depth, count(*), sum(self_dur) FROM intervals GROUP BY 1",
            ),
        ] {
            let rows = |sql| tine.rows(&format!("{sql} ORDER BY 1"));
            assert!(rows(found) == rows(expected), "{trace}: {found}");
        }
    }
}

#[test]
fn aligned_runs_agree_on_where_their_phases_end() {
    let (tine, folder) = (Tine::new(), in_checkout("../shared/traces/alignment"));
    let phase_ends = [1, 2, 3].map(|run| {
        let trace = folder.join(format!("phases-run{run}.csv"));
        tine.ok(&["ingest", trace.to_str().unwrap()]);
        let notes = std::fs::read_to_string(trace.with_extension("csv.expected.json")).unwrap();
        let phases = notes.split_once("start-end:").unwrap().1.split(';').take(6);
        let end = |phase: &str| phase.rsplit('-').next().unwrap().parse::<i64>().unwrap();
        phases.map(end).collect::<Vec<_>>()
    });
    let samples = |run: usize| {
        format!(
            "(SELECT * FROM samples WHERE feed = 'phases-run{}')",
            run + 1
        )
    };
    let mut errors = Vec::new();
    for (a, b) in [(0, 1), (1, 2), (2, 0)] {
        let (ends, path) = (
            &phase_ends[a],
            format!("align({}, {})", samples(a), samples(b)),
        );
        let warped = tine.rows(&format!(
            "SELECT ts FROM warp((SELECT unnest(ARRAY{ends:?}) AS ts), {path})"
        ));
        let pairs = warped.iter().zip(&phase_ends[b]);
        errors.extend(pairs.map(|(found, end)| end.abs_diff(found.parse().unwrap())));
    }
    errors.sort();
    assert!(errors.len() == 18 && errors[9] < 30_000_000, "{errors:?}");
}

//! Holds every Chrome JSON and TuningFork file of the shared corpus to its expected values.

#[allow(dead_code)]
mod support;

use std::path::Path;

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
fn check(trace: &Path, expected: &Value, complete: bool) {
    let tine = Tine::new();
    tine.ok(&["ingest", trace.to_str().unwrap()]);
    let is_tuningfork = expected.get("feedlets").is_some();
    for (table, measures) in MEASURES {
        let finished = if is_tuningfork && table == "intervals" {
            "WHERE NOT unfinished"
        } else {
            ""
        };
        let rows = query(
            &tine,
            &format!("SELECT name, {measures} FROM {table} {finished} GROUP BY name"),
        );
        let names = expected[table].as_object().cloned().unwrap_or_default();
        assert!(
            !complete || rows.len() == names.len(),
            "{}: {table} are {rows:?}",
            trace.display()
        );
        for (name, values) in &names {
            let what = format!("{}: {table} {name:?}", trace.display());
            let row = rows
                .iter()
                .find(|row| row["name"] == **name)
                .unwrap_or_else(|| panic!("{what} is missing"));
            for (measure, value) in values.as_object().unwrap() {
                assert_close(&row[measure], value, &format!("{what} {measure}"));
            }
        }
    }
    if is_tuningfork {
        assert_eq!(
            query(&tine, "SELECT count(*) FROM feedlets")[0]["count"],
            expected["feedlets"]
        );
    }
}

fn check_folder(folder: &str, complete: bool, wanted: impl Fn(&str) -> bool) {
    let mut checked = 0;
    for file in files_in(&in_checkout("../shared/traces").join(folder)) {
        let trace = file
            .to_str()
            .unwrap()
            .strip_suffix(".expected.json")
            .map(Path::new);
        if let Some(trace) =
            trace.filter(|trace| wanted(trace.file_name().unwrap().to_str().unwrap()))
        {
            check(
                trace,
                &serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap(),
                complete,
            );
            checked += 1;
        }
    }
    assert!(checked > 0, "no traces in ../shared/traces/{folder}");
}

#[test]
fn chrome() {
    check_folder("chrome", false, |_| true);
}

#[test]
fn tuningfork() {
    check_folder("tuningfork", true, |_| true);
}

#[test]
fn quirks_of_chrome_json() {
    check_folder("quirks", true, |name| {
        name.contains(".json") && !name.starts_with("otlp")
    });
}

//! Remedies for those who write the names of Perfetto's SQL.

use crate::Error;

const EQUIVALENTS: [(&str, &str); 18] = [
    ("slice", "the table intervals"),
    ("slices", "the table intervals"),
    ("counter", "the table samples"),
    ("thread_state", "the table states"),
    ("sched", "the table states"),
    ("perf_sample", "the table stacks"),
    ("flow", "the table flows"),
    ("track", "the table feedlets"),
    ("thread_track", "the column thread of each table"),
    ("thread", "the table feedlets"),
    ("process", "the table feedlets"),
    ("stats", "the table anomalies"),
    ("utid", "the column feedlet"),
    ("track_id", "the column feedlet"),
    ("arg_set_id", "args ->> 'key'"),
    ("extract_arg", "args ->> 'key'"),
    ("iif", "CASE WHEN … THEN … ELSE … END"),
    ("descendant_slice", "subtree(calls)"),
];

/// Replaces the help of an error that says that one of those names is unknown.
pub(crate) fn with_equivalent(error: Error) -> Error {
    let is_missing =
        |kind: &str, name: &str| error.message == format!("{kind} \"{name}\" does not exist");
    let found = EQUIVALENTS.iter().find(|(name, meant)| {
        let is_column = ["utid", "track_id", "arg_set_id"].contains(name);
        is_missing(if is_column { "column" } else { "table" }, name)
            || (!meant.starts_with("the ")
                && (is_missing("table function", name)
                    || error.message.contains(&format!("function '{name}'"))))
    });
    match found {
        Some((name, meant)) => error.with_help(format!(
            "for Perfetto's {name}, use {meant}; see docs/perfetto.md"
        )),
        None => error,
    }
}

//! Remedies for those who write the names of Perfetto's SQL.

use crate::Error;

const TABLES: &[(&str, &str)] = &[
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
];

const COLUMNS: &[(&str, &str)] = &[
    ("utid", "the column feedlet"),
    ("track_id", "the column feedlet"),
    ("arg_set_id", "args ->> 'key'"),
];

const FUNCTIONS: &[(&str, &str)] = &[
    ("extract_arg", "args ->> 'key'"),
    ("iif", "CASE WHEN … THEN … ELSE … END"),
    ("descendant_slice", "subtree(calls)"),
];

/// Replaces the help of an error that says that one of those names is unknown.
pub(crate) fn with_equivalent(error: Error) -> Error {
    let kinds = [
        ("table", TABLES),
        ("column", COLUMNS),
        ("function", FUNCTIONS),
        ("table function", FUNCTIONS),
    ];
    let found = kinds.into_iter().find_map(|(kind, names)| {
        let mut names = names.iter();
        names.find(|(name, _)| error.message == format!("{kind} \"{name}\" does not exist"))
    });
    match found {
        Some((name, meant)) => error.with_help(format!("for Perfetto's {name}, use {meant}")),
        None => error,
    }
}

//! The list of filters, for completion, `\df` and argument checking.

use parking_lot::RwLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterKind {
    /// Called in a select list, with `OVER (… ORDER BY ts)`.
    Window,
    /// Called in `FROM`.
    Table,
}

#[derive(Clone, Copy, Debug)]
pub struct FilterDoc {
    pub name: &'static str,
    pub kind: FilterKind,
    /// `name type` for each, in order, with `DEFAULT` where it may be left out.
    pub arguments: &'static str,
    pub returns: &'static str,
    pub description: &'static str,
}

pub(crate) struct Parameter {
    pub name: &'static str,
    pub is_table: bool,
    pub is_duration: bool,
    pub is_optional: bool,
}

impl FilterDoc {
    pub(crate) fn parameters(&self) -> impl Iterator<Item = Parameter> {
        self.arguments.split(", ").map(|argument| {
            let (name, rest) = argument.split_once(' ').unwrap_or((argument, ""));
            Parameter {
                name,
                is_table: rest.starts_with("table"),
                is_duration: rest.starts_with("duration"),
                is_optional: rest.contains("DEFAULT"),
            }
        })
    }

    /// The parameters that are neither tables nor `by`.
    pub(crate) fn constants(&self) -> impl Iterator<Item = Parameter> {
        self.parameters().filter(|p| !p.is_table && p.name != "by")
    }
}

const fn window(
    name: &'static str,
    arguments: &'static str,
    description: &'static str,
) -> FilterDoc {
    FilterDoc {
        name,
        kind: FilterKind::Window,
        arguments,
        returns: "double precision",
        description,
    }
}

const fn table(
    name: &'static str,
    arguments: &'static str,
    returns: &'static str,
    description: &'static str,
) -> FilterDoc {
    FilterDoc {
        name,
        kind: FilterKind::Table,
        arguments,
        returns,
        description,
    }
}

/// Every filter, window functions first.
pub fn catalog() -> &'static [FilterDoc] {
    *CATALOG.read()
}

pub(crate) fn add(filter: FilterDoc) -> Result<(), String> {
    let mut catalog = CATALOG.write();
    if catalog
        .iter()
        .any(|f| f.name.eq_ignore_ascii_case(filter.name))
    {
        return Err(format!("there is already a filter called {}", filter.name));
    }
    *catalog = [*catalog, &[filter]].concat().leak();
    Ok(())
}

static CATALOG: RwLock<&[FilterDoc]> = RwLock::new(BUILT_IN);

const BUILT_IN: &[FilterDoc] = &[
    window(
        "derivative",
        "value double precision",
        "Change per second from this sample to the next",
    ),
    window(
        "integral",
        "value double precision",
        "Value times seconds up to this sample",
    ),
    window(
        "convolve",
        "value double precision, width duration, kernel text DEFAULT 'box'",
        "A moving mean or sum: box, mean, sum, triangle, gaussian, exponential, or an array of weights",
    ),
    table(
        "interval_join",
        "a table, b table, by columns DEFAULT (), kind text DEFAULT 'inner'",
        "TABLE(ts, dur, columns of a, columns of b)",
        "A row for each overlapping pair; kinds left and full add the uncovered parts",
    ),
    table(
        "snip",
        "stream table, cuts table, by columns DEFAULT ()",
        "TABLE(columns of stream, real_ts)",
        "The stream on a time axis with the cuts removed",
    ),
    table(
        "align",
        "a table, b table, method text DEFAULT 'dtw', band bigint DEFAULT NULL, \
         normalize boolean DEFAULT true, by columns DEFAULT ()",
        "TABLE(ts_a, ts_b, index_a, index_b, cost)",
        "The path that matches each sample of one run to a sample of another",
    ),
    table(
        "warp",
        "stream table, alignment table, by columns DEFAULT ()",
        "TABLE(columns of stream, real_ts)",
        "A stream of run a on the time axis of run b",
    ),
    table(
        "interval_union",
        "a table, by columns DEFAULT ()",
        "TABLE(ts, dur)",
        "The time that the intervals cover, merged",
    ),
    table(
        "interval_gaps",
        "a table, by columns DEFAULT ()",
        "TABLE(ts, dur)",
        "The time between the intervals",
    ),
    table(
        "interval_subtract",
        "a table, b table, by columns DEFAULT ()",
        "TABLE(columns of a)",
        "The parts of each interval of a that b does not cover",
    ),
    table(
        "concurrency",
        "a table, by columns DEFAULT ()",
        "TABLE(ts, value)",
        "The number of open intervals, as a sample stream",
    ),
    table(
        "to_intervals",
        "samples table, by columns DEFAULT ()",
        "TABLE(columns of samples, dur)",
        "Each sample with the time for which it holds",
    ),
    table(
        "pair",
        "begins table, ends table, by columns DEFAULT (), kind text DEFAULT 'nested'",
        "TABLE(columns of begins, dur, columns of ends)",
        "Intervals from two event streams, paired as nested calls or as a fifo queue",
    ),
    table(
        "asof_join",
        "a table, samples table, by columns DEFAULT ()",
        "TABLE(columns of a, columns of samples)",
        "Each row of a with the sample in force at its ts",
    ),
    table(
        "resample",
        "stream table, step duration, by columns DEFAULT ()",
        "TABLE(ts, value, min, max)",
        "A regular grid with the time-weighted mean and the extremes of each step",
    ),
    table(
        "utilization",
        "pauses table, width duration, step duration DEFAULT NULL, start_ts bigint DEFAULT NULL, \
         end_ts bigint DEFAULT NULL, by columns DEFAULT ()",
        "TABLE(ts, value)",
        "The share of the last width that was not paused, at every corner or on a grid",
    ),
    table(
        "mmu",
        "pauses table, widths duration[], start_ts bigint DEFAULT NULL, \
         end_ts bigint DEFAULT NULL, by columns DEFAULT ()",
        "TABLE(width, value, ts)",
        "Minimum mutator utilization: for each width, the least unpaused share and where it starts",
    ),
    table(
        "periods",
        "a table, period duration, by columns DEFAULT (), start_ts bigint DEFAULT NULL",
        "TABLE(columns of a, lateness, overrun, missed)",
        "A periodic task's runs, each set against its period",
    ),
];

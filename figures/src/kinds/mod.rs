//! The kinds of figure. Each picks its columns, reduces the rows and lays out a scene.

mod aligned;
pub(crate) mod calls;
pub(crate) mod execution;
mod flamegraph;
mod heatmap;
mod histogram;
mod oscilloscope;
mod pie;
mod threadmap;
pub(crate) mod timeline;
mod timeseries;

use std::fmt;
use std::str::FromStr;

use crate::layout::page::{REFERENCE, Swatch};
use crate::layout::units::{Unit, counted};
use crate::reduce::{Tally, is_drawable};
use crate::{Error, Options, Rows, Scene, plugin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Histogram,
    Timeseries,
    Oscilloscope,
    Pie,
    Heatmap,
    Timeline,
    Threadmap,
    Execution,
    Flamegraph,
    Alignment,
    Runs,
    /// The numbered one of those given to [`crate::register`].
    Plugin(usize),
}

impl Kind {
    /// Those that are built in.
    pub const ALL: [Self; 11] = [
        Self::Histogram,
        Self::Timeseries,
        Self::Oscilloscope,
        Self::Pie,
        Self::Heatmap,
        Self::Timeline,
        Self::Threadmap,
        Self::Execution,
        Self::Flamegraph,
        Self::Alignment,
        Self::Runs,
    ];

    /// Those that are built in, then those that are registered.
    pub fn known() -> Vec<Self> {
        let added = (0..plugin::registered().len()).map(Self::Plugin);
        Self::ALL.into_iter().chain(added).collect()
    }

    fn name(self) -> &'static str {
        match self {
            Self::Histogram => "histogram",
            Self::Timeseries => "timeseries",
            Self::Oscilloscope => "oscilloscope",
            Self::Pie => "pie",
            Self::Heatmap => "heatmap",
            Self::Timeline => "timeline",
            Self::Threadmap => "threadmap",
            Self::Execution => "execution",
            Self::Flamegraph => "flamegraph",
            Self::Alignment => "alignment",
            Self::Runs => "runs",
            Self::Plugin(index) => plugin::registered()[index].name(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let kinds = Self::known();
        let names: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
        match names
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name))
        {
            Some(found) => Ok(kinds[found]),
            None => Err(Error::unknown("kind of figure", name, &names)),
        }
    }
}

/// Draws the rows. No rows, or none with a value, give a figure that says so.
pub fn draw(kind: Kind, options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    options.check(kind)?;
    match kind {
        Kind::Histogram => histogram::draw(options, rows),
        Kind::Timeseries => timeseries::draw(options, rows),
        Kind::Oscilloscope => oscilloscope::draw(options, rows),
        Kind::Pie => pie::draw(options, rows),
        Kind::Heatmap => heatmap::draw(options, rows),
        Kind::Timeline => timeline::draw(options, rows),
        Kind::Threadmap => threadmap::draw(options, rows),
        Kind::Execution => execution::draw(options, rows),
        Kind::Flamegraph => flamegraph::draw(options, rows),
        Kind::Alignment => aligned::matrix::draw(options, rows),
        Kind::Runs => aligned::stacked::draw(options, rows),
        Kind::Plugin(index) => plugin::draw(index, options, rows),
    }
}

/// The note that owns up to rows with no place in the figure, given how many for each reason.
fn left_out(reasons: &[(u64, &str)]) -> Vec<String> {
    let reasons = reasons.iter().filter(|(rows, _)| *rows > 0);
    let parts: Vec<_> = reasons
        .map(|(rows, why)| format!("{} {why}", counted(*rows, "row")))
        .collect();
    Vec::from_iter((!parts.is_empty()).then(|| format!("Not drawn: {}.", parts.join("; "))))
}

fn not_finite(tally: &Tally) -> (u64, &'static str) {
    (tally.not_finite, "with NaN or infinity")
}

fn off_log_axis(rows: u64) -> (u64, &'static str) {
    (rows, "at or below zero on a logarithmic axis")
}

fn untimed(tally: &Tally) -> (u64, &'static str) {
    (tally.rows - tally.timed, "with no time")
}

fn valueless(tally: &Tally) -> (u64, &'static str) {
    (tally.rows - tally.values(), "with NULL")
}

/// The value of an option that places something on an axis.
fn placeable(name: &str, value: Option<f64>, log: bool) -> Result<Option<f64>, Error> {
    match value {
        Some(value) if !is_drawable(value, log) => Err(Error::invalid(
            format!("{name} is {value}, which has no place on a logarithmic axis"),
            "give a value above zero",
        )),
        _ => Ok(value),
    }
}

fn reference_entry(options: &Options, unit: &Unit) -> Option<(Swatch, String)> {
    let value = options.reference?;
    let label = options
        .reference_label
        .clone()
        .unwrap_or_else(|| unit.write(value, 6));
    Some((Swatch::Line(REFERENCE), label))
}

/// What an axis is called unless an option says.
fn caption(given: &Option<String>, column: &str) -> String {
    given
        .as_deref()
        .unwrap_or(if column == "dur" { "duration" } else { column })
        .to_owned()
}

/// `name: detail`, or the detail alone.
fn labelled(label: &str, detail: &str) -> String {
    match label {
        "" => detail.to_owned(),
        _ => format!("{}: {detail}", crate::layout::text::fit(label, 1.0, 60.0)),
    }
}

/// The least and the greatest of the values, if there are any.
fn extremes(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let ranges = values.into_iter().map(|value| (value, value));
    ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The maximal runs of one level other than zero, as (level, first, one past the last).
fn runs(levels: &[u8]) -> impl Iterator<Item = (u8, usize, usize)> {
    let mut end = 0;
    let runs = levels.chunk_by(|a, b| a == b).map(move |run| {
        end += run.len();
        (run[0], end - run.len(), end)
    });
    runs.filter(|run| run.0 > 0)
}

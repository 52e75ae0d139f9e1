//! The options of a figure: one table serves the command line, `COPY` and `figure()`.

use std::ops::RangeInclusive;

use tine_align::Method;
use tine_calls::{Likeness, names};
use tine_schema::{FINE_PER_NANOSECOND, parse_duration, parse_fine_duration};

use crate::Error;
use crate::Kind::{self, *};
use crate::layout::palette;
use crate::scene::Color;
use crate::view::View;

#[derive(Clone, Debug, Default)]
pub struct Options {
    given: Vec<&'static OptionDoc>,
    /// Only in the explorer.
    pub view: Option<View>,
    pub(crate) title: Option<String>,
    pub(crate) width: Option<f64>,
    pub(crate) height: Option<f64>,
    pub(crate) x_label: Option<String>,
    pub(crate) y_label: Option<String>,
    pub(crate) right_label: Option<String>,
    pub(crate) unit: Option<String>,
    pub(crate) right_unit: Option<String>,
    pub(crate) log_x: bool,
    pub(crate) log_y: bool,
    pub(crate) y_min: Option<f64>,
    pub(crate) y_max: Option<f64>,
    /// Colours by name; one without a name goes to the next series in the legend.
    pub(crate) colors: Vec<(Option<String>, Color)>,
    pub(crate) reference: Option<f64>,
    pub(crate) reference_label: Option<String>,
    pub(crate) style: Option<Style>,
    pub(crate) x: Option<String>,
    pub(crate) bins: Option<f64>,
    pub(crate) percentiles: Option<Vec<f64>>,
    pub(crate) period_ns: Option<f64>,
    pub(crate) periods_per_strip: Option<f64>,
    pub(crate) strips: Option<f64>,
    pub(crate) start_ts: Option<i64>,
    pub(crate) end_ts: Option<i64>,
    pub(crate) threads: Option<String>,
    pub(crate) sort: Option<String>,
    pub(crate) only_running: bool,
    pub(crate) full_coloring: bool,
    pub(crate) summary: Option<String>,
    pub(crate) color_by: Option<String>,
    pub(crate) full_names: bool,
    pub(crate) detail: Option<Detail>,
    pub(crate) unfolded: bool,
    pub(crate) same: Option<Likeness>,
    pub(crate) outlines: bool,
    pub(crate) inverted: bool,
    pub(crate) method: Option<Method>,
    pub(crate) band: Option<f64>,
    pub(crate) unnormalized: bool,
    pub(crate) run: Option<String>,
    pub(crate) highlight: Option<(i64, i64)>,
    pub(crate) highlight_b: Option<(i64, i64)>,
}

/// How an execution figure shows its calls, from close up to far away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Detail {
    Labels,
    Lines,
    Stripes,
    Wide,
}

/// How a time series gets from one sample to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Style {
    Steps,
    Lines,
    Points,
}

#[derive(Debug)]
pub struct OptionDoc {
    pub name: &'static str,
    /// A placeholder for the value, or `None` for a switch.
    pub value: Option<&'static str>,
    pub help: &'static str,
    /// The kinds of figure that take this option.
    pub kinds: &'static [Kind],
    store: fn(&mut Options, &str) -> Result<(), Expected>,
}

/// What a value should have been.
type Expected = String;

macro_rules! options {
    ($($name:literal, $value:expr, $kinds:expr, $help:literal, $field:ident = $parse:expr;)*) => {
        &[$(OptionDoc {
            name: $name,
            value: $value,
            help: $help,
            kinds: $kinds,
            store: |options, text| $parse(text).map(|value| options.$field = value.into()),
        }),*]
    };
}

const ALL: &[Kind] = &Kind::ALL;
const OF_THREADS: &[Kind] = &[Timeline, Threadmap, Execution];
const OF_RUNS: &[Kind] = &[Alignment, Runs];
const OF_A_WINDOW: &[Kind] = &[
    Timeseries, Heatmap, Timeline, Threadmap, Execution, Alignment, Runs,
];

pub const OPTIONS: &[OptionDoc] = options! {
    "title", Some("TEXT"), ALL, "The title", title = text;
    "width", Some("PIXELS"), ALL, "The width (default 720); a PNG has twice the pixels",
        width = |text| whole(text, 320..=4000);
    "height", Some("PIXELS"), ALL, "The height (default: to suit the figure)",
        height = |text| whole(text, 160..=4000);
    "x_label", Some("TEXT"),
        &[Histogram, Timeseries, Oscilloscope, Heatmap, Timeline, Threadmap, Alignment, Runs],
        "The caption of the horizontal axis", x_label = text;
    "y_label", Some("TEXT"), &[Histogram, Timeseries, Oscilloscope, Heatmap, Execution, Alignment],
        "The caption of the vertical axis", y_label = text;
    "unit", Some("UNIT"), &[Histogram, Timeseries, Pie, Heatmap, Flamegraph, Alignment, Runs],
        "The unit of the values, such as B/s; ns shows durations, and % shows 0.7 as 70%",
        unit = text;
    "log_x", None, &[Histogram, Timeseries], "A logarithmic horizontal axis", log_x = switch;
    "log_y", None, &[Histogram, Timeseries, Heatmap], "A logarithmic vertical axis",
        log_y = switch;
    "colors", Some("LIST"),
        &[Histogram, Timeseries, Oscilloscope, Pie, Timeline, Execution, Flamegraph, Alignment, Runs],
        "Colours by name, such as 'Mark=red, Sweep=#0072b2'", colors = colors;
    "reference", Some("VALUE"), &[Histogram, Timeseries],
        "A dashed line at this value, such as 0.7 or 500us", reference = quantity;
    "reference_label", Some("TEXT"), &[Histogram, Timeseries], "The name of the reference line",
        reference_label = text;
    "bins", Some("COUNT"), &[Histogram], "The most bars that a histogram has",
        bins = |text| whole(text, 2..=400);
    "percentiles", Some("LIST"), &[Histogram],
        "The percentiles that a histogram marks (default '50, 99, 99.9'), or none",
        percentiles = percentiles;
    "style", Some("STYLE"), &[Timeseries],
        "How a time series is drawn: steps (default), lines or points", style = style;
    "x", Some("COLUMN"), &[Timeseries], "A column of durations to plot against, in place of ts",
        x = text;
    "y_min", Some("VALUE"), &[Timeseries], "The bottom of a time series' left axis",
        y_min = quantity;
    "y_max", Some("VALUE"), &[Timeseries], "The top of a time series' left axis",
        y_max = quantity;
    "right_label", Some("TEXT"), &[Timeseries], "The caption of a time series' right axis",
        right_label = text;
    "right_unit", Some("UNIT"), &[Timeseries], "The unit of a time series' right axis",
        right_unit = text;
    "period", Some("DURATION"), &[Oscilloscope],
        "An oscilloscope's period, such as 45.35147us or 22050Hz (default: detected)",
        period_ns = period;
    "periods_per_strip", Some("COUNT"), &[Oscilloscope],
        "The periods in each strip of an oscilloscope (default 4)",
        periods_per_strip = |text| whole(text, 1..=100_000);
    "strips", Some("COUNT"), &[Oscilloscope],
        "The most strips that an oscilloscope shows before it overlays them",
        strips = |text| whole(text, 1..=1000);
    "start_ts", Some("TIME"), OF_A_WINDOW, "The first moment to show", start_ts = time;
    "end_ts", Some("TIME"), OF_A_WINDOW, "The moment to show up to", end_ts = time;
    "threads", Some("PATTERNS"), OF_THREADS,
        "The threads to show, with wildcards, such as 'main, worker-*'", threads = text;
    "sort", Some("ORDER"), OF_THREADS,
        "The order of threads: name (default), start, calls, or in a thread map a state or group",
        sort = word;
    "only_running", None, &[Threadmap], "Only the threads that run in the time shown",
        only_running = switch;
    "coloring", Some("COLORING"), &[Threadmap],
        "A thread map's colours: short (default) for four groups, or full for thirteen states",
        full_coloring = |text| choice(text, &[("short", false), ("full", true)]);
    "summary", Some("STATE"), &[Threadmap],
        "The state or group whose share a thread map gives (default: running, or the one sorted by)",
        summary = word;
    "color_by", Some("COLUMN"), &[Timeline, Execution],
        "The column that picks a call's colour, such as class or slice", color_by = text;
    "full_names", None, &[Timeline, Execution, Flamegraph],
        "Label calls with their package, signature and position too", full_names = switch;
    "detail", Some("LEVEL"), &[Execution],
        "How calls are drawn: labels, lines, stripes or wide (default: by how many they are)",
        detail = detail;
    "fold", None, &[Execution], "Fold loops into boxes (default true)",
        unfolded = |text| switch(text).map(|fold| !fold);
    "same", Some("LIKENESS"), &[Execution],
        "What the rounds of a folded loop share: shape (default), exact or name",
        same = |text| choice(text, &Likeness::NAMED);
    "outlines", None, &[Execution], "Draw the calls of collected objects as outlines",
        outlines = switch;
    "inverted", None, &[Flamegraph], "Merge paths from the innermost frame outward",
        inverted = switch;
    "method", Some("METHOD"), OF_RUNS, "How runs are aligned: dtw (default), uniform or multiscale",
        method = |text| choice(text, &Method::NAMED);
    "band", Some("COUNT"), OF_RUNS, "How many samples an alignment may stray",
        band = |text| whole(text, 0..=u32::MAX);
    "normalize", None, OF_RUNS, "Align series scaled to mean 0 and deviation 1 (default true)",
        unnormalized = |text| switch(text).map(|normalize| !normalize);
    "run", Some("NAME"), OF_RUNS, "The run at the top, with which the others are aligned",
        run = text;
    "highlight", Some("FROM..TO"), OF_RUNS,
        "A time of the run at the top to find in the others, such as 0.5s..0.7s", highlight = span;
    "highlight_b", Some("FROM..TO"), &[Alignment],
        "A time of the run at the left to find in the other", highlight_b = span;
};

impl Options {
    /// Sets the option of [`OPTIONS`] with this name. No value turns a switch on.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Error> {
        let name = name.to_lowercase();
        let Some(option) = OPTIONS.iter().find(|option| option.name == name) else {
            let known: Vec<_> = OPTIONS.iter().map(|option| option.name).collect();
            return Err(Error::unknown("figure option", &name, &known));
        };
        if value.is_none() && option.value.is_some() {
            let problem = format!("the figure option {name} needs a value");
            return Err(Error::invalid(problem, option.help));
        }
        let value = value.unwrap_or("true");
        (option.store)(self, value).map_err(|expected| {
            let problem = format!("the figure option {name} cannot be '{value}'");
            Error::invalid(problem, format!("give {expected}"))
        })?;
        self.given.push(option);
        Ok(())
    }

    /// The time to show, where both of its ends are given.
    pub fn window(&self) -> Option<(i64, i64)> {
        self.start_ts.zip(self.end_ts)
    }

    pub(crate) fn names_thread(&self, name: &str) -> bool {
        (self.threads.as_ref()).is_none_or(|patterns| names::matches(patterns, name))
    }

    pub(crate) fn is_given(&self, name: &str) -> bool {
        self.given.iter().any(|option| option.name == name)
    }

    /// Where `colors` names a series, by its name alone or as the legend has it.
    pub(crate) fn color_position(&self, name: &str, label: &str) -> Option<usize> {
        let find = |text| {
            self.colors
                .iter()
                .position(|entry| entry.0.as_deref() == Some(text))
        };
        find(label).or_else(|| find(name))
    }

    /// Refuses options that contradict each other, or that `kind` would ignore.
    pub fn check(&self, kind: Kind) -> Result<(), Error> {
        if let Some((start, end)) = self.window().filter(|(start, end)| start >= end) {
            let problem = format!("start_ts is {start}, which is not before end_ts, {end}");
            return Err(Error::invalid(problem, "give the earlier time as start_ts"));
        }
        let applies = |option: &OptionDoc| option.kinds == ALL || option.kinds.contains(&kind);
        let Some(stray) = self.given.iter().find(|option| !applies(option)) else {
            return Ok(());
        };
        let known = OPTIONS.iter().filter(|option| applies(option));
        let known: Vec<_> = known.map(|option| option.name).collect();
        Err(Error::invalid(
            format!("the {kind} figure has no option {}", stray.name),
            format!("its options are {}", known.join(", ")),
        ))
    }
}

fn text(text: &str) -> Result<String, Expected> {
    Ok(text.to_owned())
}

fn switch(text: &str) -> Result<bool, Expected> {
    match text.to_lowercase().as_str() {
        "true" | "on" | "1" => Ok(true),
        "false" | "off" | "0" => Ok(false),
        _ => Err("true or false".into()),
    }
}

fn whole(text: &str, range: RangeInclusive<u32>) -> Result<f64, Expected> {
    let number = text.trim().parse().ok().filter(|n| range.contains(n));
    let expected = || format!("a whole number from {} to {}", range.start(), range.end());
    number.map(f64::from).ok_or_else(expected)
}

fn nanoseconds(text: &str) -> Option<f64> {
    Some(parse_fine_duration(text).ok()? as f64 / FINE_PER_NANOSECOND as f64)
}

fn quantity(text: &str) -> Result<f64, Expected> {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let percent = || Some(number(text.trim().strip_suffix('%')?)? / 100.0);
    (number(text).or_else(percent).or_else(|| nanoseconds(text)))
        .filter(|&value| crate::reduce::is_drawable(value, false))
        .ok_or_else(|| "a number, a percentage or a duration, such as 0.7, 70% or 500us".into())
}

fn period(text: &str) -> Result<f64, Expected> {
    let lower = text.trim().to_lowercase();
    let frequency = [("khz", 1e6), ("hz", 1e9)]
        .iter()
        .find_map(|(unit, ns)| Some(ns / lower.strip_suffix(unit)?.trim().parse::<f64>().ok()?));
    (frequency.or_else(|| nanoseconds(text)))
        .filter(|ns| (1.0..1e19).contains(ns))
        .ok_or_else(|| "a duration of 1ns or more, such as 45.35147us, or 22050Hz".into())
}

fn word(text: &str) -> Result<String, Expected> {
    Ok(text.trim().to_lowercase())
}

fn time(text: &str) -> Result<i64, Expected> {
    let time = text
        .trim()
        .parse()
        .ok()
        .or_else(|| parse_duration(text).ok());
    time.ok_or_else(|| "a ts, in nanoseconds or with a unit, such as 2.5s".into())
}

fn span(text: &str) -> Result<(i64, i64), Expected> {
    let (from, to) = text.split_once("..").unwrap_or((text, text));
    let ends = time(from).ok().zip(time(to).ok());
    (ends.filter(|(from, to)| from <= to)).ok_or_else(|| {
        "a ts and a later one, in nanoseconds or with units, such as 0.5s..0.7s".into()
    })
}

fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, Expected> {
    let found = choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        format!(
            "{} or {}",
            names[..names.len() - 1].join(", "),
            names[names.len() - 1]
        )
    })
}

fn style(text: &str) -> Result<Style, Expected> {
    use Style::*;
    choice(
        text,
        &[("steps", Steps), ("lines", Lines), ("points", Points)],
    )
}

fn detail(text: &str) -> Result<Detail, Expected> {
    use Detail::*;
    choice(
        text,
        &[
            ("labels", Labels),
            ("lines", Lines),
            ("stripes", Stripes),
            ("wide", Wide),
        ],
    )
}

fn percentiles(text: &str) -> Result<Vec<f64>, Expected> {
    if text.trim().is_empty() || text.eq_ignore_ascii_case("none") {
        return Ok(Vec::new());
    }
    let percent = |item: &str| item.trim().parse().ok().filter(|p| 0.0 < *p && *p < 100.0);
    let list: Option<Vec<f64>> = text.split(',').map(percent).collect();
    list.filter(|list| list.len() <= 8)
        .ok_or_else(|| "up to eight numbers between 0 and 100, such as '50, 99.9', or none".into())
}

fn colors(text: &str) -> Result<Vec<(Option<String>, Color)>, Expected> {
    let entry = |item: &str| {
        let (name, color) = match item.rsplit_once('=') {
            Some((name, color)) => (Some(name.trim().to_owned()), color),
            None => (None, item),
        };
        Some((name, palette::parse(color.trim())?))
    };
    let list: Option<_> = text.split(',').map(entry).collect();
    list.ok_or_else(|| {
        let names = palette::NAMED.map(|(name, _)| name).join(", ");
        format!("a list such as 'Mark=red, Sweep=#0072b2'; the named colours are {names}")
    })
}

//! The formats: those built in, and those that a program [registers](register).

use std::fmt;
use std::str::FromStr;

use parking_lot::RwLock;

use crate::builder::{FeedBuilder, Legend};
use crate::error::Result;
use crate::input::Input;
use crate::kernel::ftrace;
use crate::table::{csv, jsonl, parquet};
use crate::{Options, chrome, cpuprofile, jfr, otlp, perf, perfetto, pprof, tuningfork};

/// Reads one format.
///
/// ```
/// use tine_ingest::{Error, FeedBuilder, Input, Legend, Options, Reader, Recorder, Track};
///
/// /// `TICK`, then a byte of load for each millisecond.
/// struct Ticks;
///
/// impl Reader for Ticks {
///     fn name(&self) -> &'static str {
///         "ticks"
///     }
///
///     fn recognises(&self, head: &[u8]) -> bool {
///         head.starts_with(b"TICK")
///     }
///
///     fn read(&self, input: &mut Input, feed: &FeedBuilder, _: &Options) -> Result<Box<dyn Legend>, Error> {
///         let mut recorder = Recorder::new(feed, "generic");
///         input.fill(&mut [0; 4])?;
///         let mut load = [0];
///         while input.fill(&mut load)? == 1 {
///             let position = input.position();
///             let ts = (position as i64 - 5) * 1_000_000;
///             let head = recorder.head(Track::counter(b"load"), b"load", ts, position);
///             recorder.sample(head, load[0].into());
///             recorder.pace(position)?;
///         }
///         recorder.finish()
///     }
/// }
///
/// tine_ingest::register(&Ticks);
/// assert!("ticks".parse::<tine_ingest::Format>().is_ok());
/// ```
pub trait Reader: Sync {
    /// What `--format` takes and `feeds.format` says.
    fn name(&self) -> &'static str;

    /// Whether content that starts with `head`, its first 128 KB, is in this format.
    fn recognises(&self, head: &[u8]) -> bool;

    /// Reads all of `input`, which is decompressed already.
    fn read(
        &self,
        input: &mut Input,
        feed: &FeedBuilder,
        options: &Options,
    ) -> Result<Box<dyn Legend>>;
}

type Read = fn(&mut Input, &FeedBuilder, &Options) -> Result<Box<dyn Legend>>;

struct BuiltIn(&'static str, fn(&[u8]) -> bool, Read);

impl Reader for BuiltIn {
    fn name(&self) -> &'static str {
        self.0
    }

    fn recognises(&self, head: &[u8]) -> bool {
        self.1(head)
    }

    fn read(
        &self,
        input: &mut Input,
        feed: &FeedBuilder,
        options: &Options,
    ) -> Result<Box<dyn Legend>> {
        self.2(input, feed, options)
    }
}

/// The surer signs come first. Chrome's reader takes the rest, and says why it is no trace.
static BUILT_IN: &[BuiltIn] = &[
    BuiltIn(
        "tuningfork",
        |head| head.starts_with(&tuningfork::MAGIC),
        tuningfork::read,
    ),
    BuiltIn("jfr", |head| head.starts_with(jfr::MAGIC), jfr::read),
    BuiltIn("perf-data", perf::data::recognises, perf::data::read),
    BuiltIn(
        "parquet",
        |head| head.starts_with(parquet::MAGIC),
        parquet::read,
    ),
    BuiltIn("pprof", pprof::recognises, pprof::read),
    BuiltIn("otlp", otlp::recognises, otlp::read),
    BuiltIn("perfetto", perfetto::recognises, perfetto::read),
    BuiltIn("cpuprofile", cpuprofile::recognises, cpuprofile::read),
    BuiltIn("perf-script", perf::script::recognises, perf::script::read),
    BuiltIn("ftrace", ftrace::recognises, ftrace::read),
    BuiltIn("perf-stat", perf::stat::recognises, perf::stat::read),
    BuiltIn("jsonl", jsonl::recognises, jsonl::read),
    BuiltIn("csv", csv::recognises, csv::read),
    BuiltIn("chrome", |_| true, chrome::read),
];

static REGISTERED: RwLock<Vec<Format>> = RwLock::new(Vec::new());

/// Adds a format to this process. It is tried before those built in.
pub fn register(reader: &'static dyn Reader) {
    REGISTERED.write().push(Format(reader));
}

#[derive(Clone, Copy)]
pub struct Format(&'static dyn Reader);

impl Format {
    pub fn all() -> Vec<Self> {
        let built_in = BUILT_IN.iter().map(|reader| Self(reader));
        REGISTERED.read().iter().copied().chain(built_in).collect()
    }

    /// All the names, in order, with commas between.
    pub fn names() -> String {
        let mut names: Vec<_> = Self::all().iter().map(|format| format.0.name()).collect();
        names.sort_unstable();
        names.join(", ")
    }

    pub(crate) fn recognise(head: &[u8]) -> Self {
        let mut formats = Self::all().into_iter();
        formats
            .find(|format| format.0.recognises(head))
            .expect("the last takes anything")
    }

    pub(crate) fn name(self) -> &'static str {
        self.0.name()
    }

    pub(crate) fn reader(self) -> &'static dyn Reader {
        self.0
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.name())
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = if text.eq_ignore_ascii_case("tsv") {
            "csv"
        } else {
            text
        };
        let named = |format: &Self| format.0.name().eq_ignore_ascii_case(text);
        let unknown = || format!("unknown format {text:?}; the formats are {}", Self::names());
        Self::all().into_iter().find(named).ok_or_else(unknown)
    }
}

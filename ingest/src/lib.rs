//! Reads a trace into sorted blocks of Tine's tables.
//!
//! [`read`] recognises the format and runs its reader. Every reader hands its records to one
//! feed builder, which pairs, sorts and nests them under a memory budget and passes the
//! blocks to a [`BlockSink`]. A new format is a [`Reader`], most simply over a [`Recorder`].

mod anomaly;
mod args;
mod builder;
mod chrome;
mod cpuprofile;
mod directory;
mod error;
mod format;
mod input;
mod jfr;
mod json;
mod kernel;
mod lines;
pub mod live;
mod otlp;
mod parallel;
mod perf;
mod perfetto;
mod pprof;
mod recorder;
mod secrets;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod tuningfork;
mod wire;
mod workers;

use std::io::Read;
use std::num::NonZero;
use std::path::PathBuf;

use tine_schema::{BlockSink, FeedDescription};

pub use anomaly::Oddity;
pub use args::Args;
use builder::Budget;
pub use builder::{Change, FeedBuilder, FlowRole, Head, Legend, Lineage};
pub use directory::{Directory, Track};
pub use encoding_rs::Encoding;
pub use error::{Error, Result};
pub use format::{Format, Reader, register};
pub use input::Input;
pub use kernel::state_of_wait_in;
pub use perf::Symboliser;
pub use recorder::Recorder;
pub use table::{Decimal, TableOptions, Template, Unit, read_batches};

/// What to strip from a file's name to make the default name of its feed.
const EXTENSIONS: &[&str] = &[
    "gz",
    "zst",
    "zstd",
    "json",
    "jsonl",
    "ndjson",
    "trace",
    "jfr",
    "pftrace",
    "perfetto-trace",
    "perfetto_trace",
    "txt",
    "html",
    "perf",
    "data",
    "otlp",
    "pb",
    "binpb",
    "pprof",
    "prof",
    "cpuprofile",
    "csv",
    "tsv",
    "parquet",
];

/// A file's name less the extensions of traces and of compression.
pub fn without_extensions(mut name: &str) -> &str {
    while let Some((stem, extension)) = name.rsplit_once('.')
        && !stem.is_empty()
        && EXTENSIONS.contains(&extension.to_lowercase().as_str())
    {
        name = stem;
    }
    name
}

#[derive(Clone, Debug)]
pub struct Options {
    /// `None` recognises the format from the content.
    pub format: Option<Format>,
    /// Refuse a source that needs any repair.
    pub strict: bool,
    /// Keep environment variables among the feed's properties.
    pub keep_environment: bool,
    /// Of text with no byte order mark. `None` is UTF-8.
    pub encoding: Option<&'static Encoding>,
    pub table: TableOptions,
    /// The source is another machine's, so no file that it names is opened here.
    pub from_network: bool,
    /// Bytes for everything in this crate. Rows beyond it go to a temporary file.
    pub memory: usize,
    pub threads: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            format: None,
            strict: false,
            keep_environment: false,
            encoding: None,
            table: TableOptions::default(),
            from_network: false,
            memory: 1 << 30,
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
        }
    }
}

impl Options {
    fn format_of(&self, head: &[u8]) -> Format {
        match self.format {
            Some(format) => format,
            None if self.table.delimiter.is_some() => "csv".parse().expect("it is built in"),
            None => Format::recognise(head),
        }
    }
}

pub enum Source {
    File(PathBuf),
    Stream(Box<dyn Read + Send>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Bytes read so far, before decompression.
    Read { bytes: u64 },
    /// Rows passed to the sink so far.
    Stored { rows: u64, of: u64 },
}

type OnProgress<'a> = &'a (dyn Fn(Progress) + Sync);

/// Reads one trace into `sink`. After an error, the blocks written so far are no feed.
///
/// The result depends on the source's bytes alone, not on the threads or the memory.
pub fn read(
    source: Source,
    options: &Options,
    sink: &dyn BlockSink,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<FeedDescription, Error> {
    read_within(Budget::of(options), source, options, sink, progress)
}

/// A whole source, in a builder.
struct Records {
    builder: FeedBuilder,
    legend: Box<dyn Legend>,
    format: Format,
    content_hash: String,
    bytes: u64,
}

fn read_records(
    budget: Budget,
    source: Source,
    options: &Options,
    progress: OnProgress,
) -> Result<Records, Error> {
    let mut input = Input::open(source, options.encoding, progress)?;
    let format = options.format_of(input.head());
    let builder = FeedBuilder::new(budget, options);
    let legend = format.reader().read(&mut input, &builder, options)?;
    let bytes = input.position();
    let (content_hash, anomalies) = input.finish();
    builder.report(&anomalies)?;
    Ok(Records {
        builder,
        legend,
        format,
        content_hash,
        bytes,
    })
}

fn read_within(
    budget: Budget,
    source: Source,
    options: &Options,
    sink: &dyn BlockSink,
    progress: OnProgress,
) -> Result<FeedDescription, Error> {
    let read = read_records(budget, source, options, progress)?;
    let (format, content_hash) = (read.format, read.content_hash);
    let feed = read.builder.finish(&*read.legend, sink, progress)?;
    if let Some(damage) = feed
        .anomalies
        .iter()
        .find(|anomaly| anomaly.is_damage())
        .filter(|_| feed.span.is_none())
    {
        let problem = format!(
            "it holds no whole record of the format {format} ({})",
            damage.kind
        );
        return Err(Error::damaged(damage.position.unwrap_or(0), problem));
    }
    Ok(FeedDescription {
        format: format.to_string(),
        content_hash,
        ..feed
    })
}

//! Reads a trace into sorted blocks of Tine's tables.
//!
//! [`read`] recognises the format and runs its reader. Every reader hands its records to one
//! feed builder, which pairs, sorts and nests them under a memory budget and passes the
//! blocks to a [`BlockSink`].

mod anomaly;
mod builder;
mod chrome;
mod error;
mod input;
mod json;
#[cfg(test)]
mod tests;
mod tuningfork;
mod workers;

use std::fmt;
use std::io::Read;
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;

use tine_schema::{BlockSink, FeedDescription};

use builder::{Budget, FeedBuilder};
pub use error::Error;
use input::Input;

/// What to strip from a file's name to make the default name of its feed.
pub const EXTENSIONS: &[&str] = &["json", "jsonl", "ndjson", "trace", "gz", "zst", "zstd"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Chrome,
    TuningFork,
}

impl Format {
    const ALL: [Self; 2] = [Self::Chrome, Self::TuningFork];

    fn name(self) -> &'static str {
        match self {
            Self::Chrome => "chrome",
            Self::TuningFork => "tuningfork",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = |format: &Self| format.name().eq_ignore_ascii_case(text);
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            let choices = Self::ALL.map(Self::name).join(", ");
            format!("unknown format {text:?}; the formats are {choices}")
        })
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    /// `None` recognises the format from the content.
    pub format: Option<Format>,
    /// Refuse a source that needs any repair.
    pub strict: bool,
    /// Keep environment variables among the feed's properties.
    pub keep_environment: bool,
    /// Bytes for everything in this crate. Rows beyond it go to `spill_dir`.
    pub memory: usize,
    pub threads: usize,
    pub spill_dir: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            format: None,
            strict: false,
            keep_environment: false,
            memory: 1 << 30,
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            spill_dir: std::env::temp_dir(),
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

fn read_within(
    budget: Budget,
    source: Source,
    options: &Options,
    sink: &dyn BlockSink,
    progress: OnProgress,
) -> Result<FeedDescription, Error> {
    let mut input = Input::open(source, progress)?;
    let format = match options.format {
        Some(format) => format,
        None if input.starts_with(&tuningfork::MAGIC) => Format::TuningFork,
        None => Format::Chrome,
    };
    let builder = FeedBuilder::new(budget, options);
    let legend = match format {
        Format::Chrome => chrome::read(&mut input, &builder, options)?,
        Format::TuningFork => tuningfork::read(&mut input, &builder, options)?,
    };
    let (content_hash, anomalies) = input.finish();
    builder.report(&anomalies)?;
    Ok(FeedDescription {
        format: format.to_string(),
        content_hash,
        ..builder.finish(legend, sink, progress)?
    })
}

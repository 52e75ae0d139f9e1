//! `tine ingest`: stores files as feeds.

pub mod follow;
mod progress;
pub mod summary;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use indicatif::HumanCount;
use itertools::Itertools;
use tine_engine::live::{Existing, Target};
use tine_engine::output::printable;
use tine_engine::{Engine, Error, ErrorKind, IngestRequest, Ingested, Landing};
use tine_ingest::{Decimal, Encoding, Format, Options, TableOptions, Unit};

use self::follow::LiveFlags;
use self::summary::summary;
use crate::Global;
use crate::failure::{Failure, Result};
use crate::signals::interruptible;
use crate::sources::{self, SourceFile, is_stdin};
use crate::terminal::{Output, say};

#[derive(clap::Args, Default)]
pub struct Ingest {
    /// Trace files, folders of them, or - for standard input. gzip and zstd are read
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The feed's name [default: the file's, less its extensions]
    #[arg(long, value_name = "NAME")]
    feed: Option<String>,
    #[command(flatten)]
    landing: LandingFlags,
    #[arg(long, help = format!("One of {} [default: recognised from the content]", Format::names()))]
    format: Option<Format>,
    /// Refuse a file that needs any repair
    #[arg(long)]
    strict: bool,
    /// Keep the environment variables that a trace holds. They may include secrets
    #[arg(long)]
    keep_environment: bool,
    /// The encoding of text that is not Unicode, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    #[command(flatten)]
    live: LiveFlags,
    #[command(flatten)]
    table: TableFlags,
}

#[derive(clap::Args, Default)]
pub struct LandingFlags {
    /// A label, which SQL reads from feeds.labels. May be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Overwrite a feed of the same name
    #[arg(long)]
    pub replace: bool,
}

impl LandingFlags {
    /// For a live feed.
    pub fn target(&self, name: String) -> Target {
        Target {
            name,
            labels: self.labels.iter().cloned().collect(),
            existing: match self.replace {
                true => Existing::Replace,
                false => Existing::Refuse,
            },
            ..Target::default()
        }
    }
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Options for tables, where the content does not tell")]
struct TableFlags {
    /// The column with each row's time
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,
    /// The unit of times that are numbers: ns, us, ms, s, min, h or d
    #[arg(long, value_name = "UNIT")]
    time_unit: Option<Unit>,
    /// The strftime pattern of times that are dates, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "PATTERN")]
    time_format: Option<String>,
    /// The column with each row's duration, which makes the rows intervals
    #[arg(long, value_name = "NAME")]
    duration_column: Option<String>,
    /// The unit of durations that are numbers
    #[arg(long, value_name = "UNIT")]
    duration_unit: Option<Unit>,
    /// The mark before a fraction: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// What parts the cells of a CSV file: a character, or tab
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<u8>,
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label(name.as_bytes()).ok_or("try windows-1252, latin1, shift_jis or utf-16le")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("give one ASCII character, or tab"),
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.is_empty())
        .ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl Ingest {
    /// A file that fails does not stop the others.
    pub async fn run(self, global: &Global) -> Result<()> {
        if !self.live.is_live()? {
            return interruptible(self.store_files(global)).await;
        }
        let target = self.landing.target(self.feed.clone().unwrap_or_default());
        (self.live.run(global, &self.sources, target, self.options())).await
    }

    async fn store_files(self, global: &Global) -> Result<()> {
        let mut files = sources::find(&self.sources)?;
        match (&self.feed, files.as_mut_slice()) {
            (Some(name), [only]) => only.feed.clone_from(name),
            (Some(_), _) => {
                return Err(Failure::usage(
                    "--feed names one feed, so it takes one file",
                    "ingest the files one at a time, or use --label",
                ));
            }
            (None, _) => {}
        }
        let engine = global.engine(&[], false).await?;
        let (mut stored, mut failed) = (0, 0);
        for file in &files {
            let started = Instant::now();
            match self.load(&engine, file).await {
                Ok(Some(ingested)) => {
                    stored += 1;
                    writeln!(Output, "{}", summary(&ingested, started))?;
                }
                Ok(None) => {}
                Err(error) => {
                    failed += 1;
                    Failure::from(Error {
                        message: format!("{}\n  Nothing was stored.", error.message),
                        ..error
                    })
                    .report();
                }
            }
        }
        if failed > 0 {
            Err(Failure::Reported)
        } else {
            found_any(stored, &self.sources)
        }
    }

    fn options(&self) -> Options {
        let table = &self.table;
        Options {
            format: self.format,
            strict: self.strict,
            keep_environment: self.keep_environment,
            encoding: self.encoding,
            table: TableOptions {
                time_column: table.time_column.clone(),
                time_unit: table.time_unit,
                time_format: table.time_format.clone(),
                duration_column: table.duration_column.clone(),
                duration_unit: table.duration_unit,
                decimal: table.decimal,
                delimiter: table.delimiter,
            },
            ..Options::default()
        }
    }

    /// `None` for a file in a folder that is no trace.
    async fn load(&self, engine: &Engine, file: &SourceFile) -> Result<Option<Ingested>, Error> {
        let origin = match is_stdin(&file.path) {
            true => file.path.clone(),
            false => std::path::absolute(&file.path)?,
        };
        let request = IngestRequest {
            source: sources::open(&file.path),
            landing: Landing {
                feed: file.feed.clone(),
                source: origin.display().to_string(),
                labels: self.landing.labels.iter().cloned().collect(),
                replace: self.landing.replace,
            },
            options: self.options(),
        };
        match engine.ingest(request, progress::bar(file)).await {
            Err(error) if file.in_folder && error.kind == ErrorKind::NotATrace => {
                let cause = error.message.lines().next().unwrap_or_default();
                say(format_args!(
                    "warning: skipped {}, which is not a trace: {}",
                    printable(&file.path.to_string_lossy()),
                    cause.trim_start_matches("not a trace: ")
                ));
                Ok(None)
            }
            result => result
                .map(Some)
                .map_err(|error| error.about(file.path.display())),
        }
    }
}

fn found_any(traces: usize, sources: &[PathBuf]) -> Result<()> {
    if traces == 0 && !sources.is_empty() {
        let folders = sources.iter().map(|source| source.display()).join(", ");
        return Err(Failure::usage(
            format!("there is no trace in {folders}"),
            &format!("name a file in one of the formats {}", Format::names()),
        ));
    }
    Ok(())
}

/// Loads the files that a command runs straight on, and speaks only of their anomalies.
pub async fn load_quietly(engine: &Engine, traces: &[PathBuf]) -> Result<()> {
    let mut loaded = 0;
    for file in sources::find(traces)? {
        let Some(ingested) = Ingest::default().load(engine, &file).await? else {
            continue;
        };
        loaded += 1;
        if !ingested.anomalies.is_empty() {
            let kinds = ingested
                .anomalies
                .iter()
                .map(|anomaly| format!("{} {}", HumanCount(anomaly.count), anomaly.kind))
                .join(", ");
            say(format_args!(
                "warning: {}: {kinds}; the table anomalies explains",
                file.feed
            ));
        }
    }
    found_any(loaded, traces)
}

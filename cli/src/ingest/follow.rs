//! `tine ingest --follow` and `--replay`, and what every command that writes a live feed shares.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use tine_engine::live::{self, Existing, Notice, Produced, Retention, Source, Stop, Target};
use tine_engine::{Error, Ingested};
use tine_ingest::Options;

use super::summary::summary;
use crate::Global;
use crate::failure::{Failure, Result};
use crate::signals::stop_signal;
use crate::sources::{self, cannot_read, feed_name, is_stdin};
use crate::terminal::{Output, say};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Options for live feeds")]
pub struct LiveFlags {
    /// Make a live feed of a growing file, a pipe, or tcp://HOST:PORT. Ctrl-C closes it
    #[arg(long, group = "live", conflicts_with = "strict")]
    follow: bool,
    /// Wait for a source that is absent or has closed, and go on with the same feed
    #[arg(long, requires = "follow")]
    reconnect: bool,
    /// Play a recorded trace as a live feed, at this many times its own pace
    #[arg(long, group = "live", conflicts_with = "strict", value_name = "SPEED", value_parser = speed)]
    replay: Option<f64>,
    #[command(flatten)]
    retention: RetentionFlags,
}

#[derive(clap::Args, Default)]
pub struct RetentionFlags {
    /// Drop a live feed's rows once they are this old, such as 2h [default: keep all]
    #[arg(long, value_name = "DURATION", value_parser = Retention::parse_age)]
    retain_for: Option<i64>,
    /// Drop its oldest rows once it is larger than this, such as 10GB [default: keep all]
    #[arg(long, value_name = "SIZE", value_parser = Retention::parse_size)]
    retain_size: Option<u64>,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    let speed = text.trim_end_matches('x').parse().ok();
    (speed.filter(|&speed| speed > 0.0)).ok_or("give a number above 0, such as 1, 0.5 or 10")
}

impl RetentionFlags {
    pub fn retention(&self) -> Option<Retention> {
        let retention = Retention {
            age: self.retain_for,
            bytes: self.retain_size,
        };
        Some(retention).filter(|it| *it != Retention::default())
    }
}

impl LiveFlags {
    pub fn is_live(&self) -> Result<bool> {
        let is_live = self.follow || self.replay.is_some();
        if !is_live && self.retention.retention().is_some() {
            let help = "add --follow or --replay";
            return Err(Failure::usage("only a live feed has a retention", help));
        }
        Ok(is_live)
    }

    /// `target` has what the other flags say. An empty name is the source's.
    pub async fn run(
        &self,
        global: &Global,
        sources: &[PathBuf],
        mut target: Target,
        options: Options,
    ) -> Result<()> {
        let [path] = sources else {
            let help = "run tine once for each";
            return Err(Failure::usage("a live feed has one source", help));
        };
        let (source, name);
        (source, target.source, name) = self.source(path)?;
        if target.name.is_empty() {
            target.name = name;
        }
        // What comes down a pipe, or is played again, may well be what the feed has already.
        if target.existing != Existing::Replace && self.follow && !matches!(source, Source::Pipe(_))
        {
            target.existing = Existing::Resume;
        }
        target.retention = self.retention.retention();
        let (name, origin) = (target.name.clone(), target.source.clone());
        let writer = (global.engine(&[], false).await?).live_writer(target, options)?;
        let (stop, started) = (Stop::default(), Instant::now());
        let (first, second) = (stop_signal()?, stop_signal()?);
        let verb = if self.follow { "Following" } else { "Playing" };
        say(format_args!(
            "{verb} {origin} as the live feed \"{name}\". Ctrl-C closes it."
        ));
        let work = async {
            let Some(speed) = self.replay else {
                let notice = move |notice| tell(&origin, notice);
                return live::follow(writer, source, self.reconnect, &stop, notice).await;
            };
            live::replay(writer, sources::open(path), speed, &stop).await
        };
        let signals = async {
            first(1).await;
            say("Closing the feed. Ctrl-C again leaves it live.");
            stop.ask();
            second(2).await;
        };
        let produced = tokio::select! {
            produced = work => produced.map_err(Error::from)?,
            () = signals => return Err(Failure::Interrupted),
        };
        let (stored, outcome) = conclude(produced, started);
        if let Some(summary) = stored {
            writeln!(Output, "{summary}")?;
        }
        Ok(outcome.map_err(|error| error.about(path.display()))?)
    }

    /// Also what `feeds.source` says of it, and its feed's usual name.
    fn source(&self, path: &Path) -> Result<(Source, String, String)> {
        let text = path.to_string_lossy();
        if let Some(address) = text.strip_prefix("tcp://").filter(|_| self.follow) {
            let address = address.trim_end_matches('/');
            if (address.rsplit_once(':')).is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
                let help = "write it as tcp://HOST:PORT";
                return Err(Failure::usage(format!("{text} names no port"), help));
            }
            let source = Source::Socket(address.into());
            return Ok((source, format!("tcp://{address}"), address.into()));
        } else if is_stdin(path) {
            return Ok((Source::Pipe(None), "-".into(), feed_name(path)));
        }
        let whole = std::path::absolute(path)?;
        let source = match path.metadata() {
            Ok(found) if found.is_dir() => {
                return Err(Failure::usage(
                    format!("{text} is a folder"),
                    "name one file",
                ));
            }
            Ok(found) if !found.is_file() => Source::Pipe(Some(whole.clone())),
            Err(error) if !self.reconnect => return Err(cannot_read(path, error).into()),
            _ => Source::File(whole.clone()),
        };
        Ok((source, whole.display().to_string(), feed_name(&whole)))
    }
}

fn tell(source: &str, notice: Notice) {
    let text = match notice {
        Notice::Resumed { bytes } => format!("Going on from byte {bytes}."),
        Notice::NotResumed => format!(
            "warning: {source} is not the file that was being read, which is not beside it \
             either; anything added to that one since is lost"
        ),
        Notice::Rotated => format!("{source} was rotated. Reading the new file."),
        Notice::Truncated => format!("{source} was truncated. Reading it from its start."),
        Notice::Connected => "Connected.".into(),
        Notice::Unavailable(why) => format!("Waiting for the source: {why}"),
        Notice::Doubt(why) => format!("warning: no rows can be read so far: {why}"),
    };
    say(text);
}

/// The summary of the feed, if one was stored, and what became of its source.
pub fn conclude<T>(
    produced: Produced<T, impl Into<Error>>,
    started: Instant,
) -> (Option<String>, Result<T, Error>) {
    if produced.feed.is_none() && produced.outcome.is_ok() {
        say("warning: the source gave nothing, so no feed was stored");
    }
    let stored = produced.feed.map(|closed| {
        let ingested = Ingested {
            feed: closed.entry,
            feedlets: closed.description.feedlets.len(),
            anomalies: closed.description.anomalies,
            properties: closed.description.properties,
            already_there: false,
        };
        summary(&ingested, started)
    });
    (stored, produced.outcome.map_err(Into::into))
}

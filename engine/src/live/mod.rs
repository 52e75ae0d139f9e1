//! Live feeds as the engine's users reach them. The crate `tine_live` does the work.

mod insert;

use std::sync::Arc;

use tine_ingest::Options;
pub use tine_live::{
    Closed, Delivery, Existing, Inbox, Line, Notice, Origin, Produced, Retention, Source, Stop,
    Target, Writer, follow, produce, replay,
};

pub(crate) use insert::{allow_nulls, takes_rows};

use crate::feeds::{check_name, find};
use crate::{Engine, Error, ErrorKind, Result};

impl From<tine_live::Error> for Error {
    fn from(error: tine_live::Error) -> Self {
        use tine_ingest::Error::{Sink, Spill};
        use tine_live::Error as Live;
        let kind = match &error {
            Live::Store(cause) if cause.is_damage() => ErrorKind::Damaged,
            Live::Ingest(cause) if cause.is_not_a_trace() => ErrorKind::NotATrace,
            Live::Ingest(cause) if matches!(**cause, Sink(_) | Spill { .. }) => ErrorKind::Io,
            Live::Ingest(_) => ErrorKind::InvalidData,
            Live::Store(_) | Live::Source { .. } => ErrorKind::Io,
            Live::Exists(_) => ErrorKind::AlreadyExists,
            Live::Gone(_) => ErrorKind::UndefinedObject,
            Live::NotLive(_) | Live::TakenOver(_) | Live::SameKey(_) => ErrorKind::InUse,
            Live::Stopped(_) => ErrorKind::Internal,
        };
        Self::new(kind, error)
    }
}

impl Engine {
    /// For a feed with one source. The memory and threads of `options` give way to the engine's.
    pub fn live_writer(&self, target: Target, options: Options) -> Result<Writer> {
        check_name(&target.name)?;
        let (store, options) = (Arc::clone(&self.store), self.ingest_options(options));
        Ok(Writer::new(store, target, options))
    }

    /// `name`, or else the first of `name-2`, `name-3`, … that no feed has.
    pub async fn unused_feed_name(&self, name: &str) -> Result<String> {
        let snapshot = self.store.snapshot().await?;
        let numbered = (2_u64..).map(|number| format!("{name}-{number}"));
        let mut names = std::iter::once(name.into()).chain(numbered);
        Ok(names
            .find(|it: &String| !snapshot.feeds.contains_key(it))
            .unwrap_or_default())
    }

    /// A way into the live feed `feed`, which its first rows make, with `source` as its source.
    pub fn line(&self, feed: &str, source: &str) -> Result<Line> {
        check_name(feed)?;
        let target = Target {
            name: feed.into(),
            source: source.into(),
            ..Target::default()
        };
        Ok((self.inbox).line(&self.store, target, self.receiving_options()))
    }

    /// For reading what clients send, while queries use their own share of the memory.
    pub fn receiving_options(&self) -> Options {
        Options {
            memory: self.memory / 4,
            threads: self.threads,
            from_network: true,
            ..Options::default()
        }
    }

    /// How much of the [request](Origin::Request) with this key the feed has.
    pub async fn received_of(&self, feed: &str, request: u64) -> Result<u64> {
        Ok(Inbox::taken_of(&self.store, feed, request).await?)
    }

    /// Gives a live feed its final rows. One that is not live stays as it is.
    pub async fn close_feed(&self, name: &str) -> Result<()> {
        if find(&*self.store.snapshot().await?, name)?.is_live() {
            let target = Target {
                name: name.into(),
                ..Target::default()
            };
            let options = self.receiving_options();
            let mut writer = Writer::new(Arc::clone(&self.store), target, options);
            writer.close().await?;
        }
        Ok(())
    }

    /// Drops what a live feed's retention no longer covers.
    pub(crate) async fn apply_retention(&self, name: &str) -> Result<()> {
        let line = self.line(name, "")?;
        let nothing = Delivery {
            updates: Vec::new(),
            origin: Origin::Anonymous,
        };
        line.send(nothing).await?;
        Ok(line.flush().await?)
    }
}

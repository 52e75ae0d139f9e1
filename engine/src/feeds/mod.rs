//! Feeds: finding them by name, making them, and changing them.

mod alter;
mod groups;
mod ingest;
mod synthetic;

use std::sync::Arc;

use tine_store::{FeedEntry, Snapshot};

pub(crate) use alter::{alter_feed, drop_feeds};
pub(crate) use groups::feed_groups;
pub use ingest::{IngestRequest, Ingested, Landing};

use crate::{Error, ErrorKind, Result};

const LONGEST_NAME: usize = 1024;

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(Error::new(
            ErrorKind::InvalidData,
            format!("{name:?} cannot name a feed"),
        )
        .with_help(format!(
            "give a name of 1 to {LONGEST_NAME} bytes without control characters"
        )));
    }
    Ok(())
}

pub(crate) fn find<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a FeedEntry> {
    let unknown = || {
        let known = snapshot.feeds.keys().map(String::as_str);
        match Error::unknown(ErrorKind::UndefinedObject, "feed", name, known) {
            error if error.help.is_some() => error,
            error if snapshot.feeds.is_empty() => {
                error.with_help("the store has no feeds; add one with tine ingest")
            }
            error => error.with_help("SELECT feed FROM feeds lists them"),
        }
    };
    snapshot
        .feeds
        .get(name)
        .map(Arc::as_ref)
        .ok_or_else(unknown)
}

pub(crate) fn already_exists(name: &str) -> Error {
    Error::new(
        ErrorKind::AlreadyExists,
        format!("feed \"{name}\" already exists"),
    )
}

/// A clock that was one feed's alone needs a name once two share it.
pub(crate) fn name_clock(feed: &FeedEntry) -> String {
    feed.clock
        .clone()
        .unwrap_or_else(|| format!("clock of {}", feed.name))
}

/// Whether its intervals have the parents that the source states, rather than those around them.
pub(crate) fn states_parents(feed: &FeedEntry) -> bool {
    feed.type_space == "otlp"
}

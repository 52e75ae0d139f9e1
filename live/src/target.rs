//! Which feed a writer is to write, and what its entry in the log says.

use std::collections::BTreeMap;

use tine_schema::FeedDescription;
use tine_store::FeedEntry;
use tine_store::live::{Live, Retention};

use crate::now;

#[derive(Clone, Debug, Default)]
pub struct Target {
    pub name: String,
    /// What `feeds.source` says of a new feed.
    pub source: String,
    pub labels: BTreeMap<String, String>,
    /// `None` leaves a feed's as it is.
    pub retention: Option<Retention>,
    pub existing: Existing,
}

/// What to do with a feed that has the name already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    /// Add to whatever live feed has the name at each commit.
    #[default]
    Append,
    Refuse,
    /// Go on with it if it has the same source and is live, or was closed so that it can go on.
    Resume,
    Replace,
}

impl Target {
    /// `current` if it is the feed of `live`, with whatever the user has altered, else a new one.
    pub(crate) fn entry_for(&self, current: Option<&FeedEntry>, live: &Live) -> FeedEntry {
        let is_ours = |it: &&FeedEntry| it.live.as_ref().is_some_and(|own| own.id == live.id);
        let mut entry = current
            .filter(is_ours)
            .cloned()
            .unwrap_or_else(|| FeedEntry {
                name: self.name.clone(),
                source: self.source.clone(),
                ingested: Some(now()),
                ..FeedEntry::default()
            });
        entry.labels.extend(self.labels.clone());
        entry.content_hash.clone_from(&live.id);
        // Schedules that run on an ingest wait for the whole feed.
        entry.arrival = 0;
        entry
    }
}

/// Applies what the source now says otherwise, and leaves what the user has shifted or synced.
pub(crate) fn describe(entry: &mut FeedEntry, earlier: &FeedDescription, now: &FeedDescription) {
    entry.format.clone_from(&now.format);
    entry.type_space.clone_from(&now.type_space);
    if earlier.clock != now.clock {
        entry.clock.clone_from(&now.clock);
    }
    if earlier.wall_offset != now.wall_offset {
        entry.wall_offset = now.wall_offset;
    }
    let moved = now.clock_offset.saturating_sub(earlier.clock_offset);
    entry.clock_offset = entry.clock_offset.saturating_add(moved);
}

//! The statements that alter and drop feeds. None of them rewrites a file.

use std::sync::Arc;

use tine_store::{Change, FeedEntry, Snapshot};

use super::{already_exists, check_name, feed_groups, find, name_clock};
use crate::sql::FeedChange;
use crate::{Error, ErrorKind, Result};

pub(crate) fn drop_feeds(
    snapshot: &Snapshot,
    names: &[String],
    if_exists: bool,
) -> Result<Vec<Change>> {
    let wanted = names
        .iter()
        .filter(|name| !if_exists || snapshot.feeds.contains_key(name));
    wanted
        .map(|name| Ok(Change::DropFeed(find(snapshot, name)?.name.clone())))
        .collect()
}

pub(crate) fn alter_feed(
    snapshot: &Snapshot,
    name: &str,
    change: &FeedChange,
) -> Result<Vec<Change>> {
    let mut feed = find(snapshot, name)?.clone();
    let mut changes = Vec::new();
    match change {
        FeedChange::Rename(new_name) => {
            check_name(new_name)?;
            if snapshot.feeds.contains_key(new_name) {
                return Err(already_exists(new_name));
            }
            changes.push(Change::DropFeed(std::mem::replace(
                &mut feed.name,
                new_name.clone(),
            )));
        }
        FeedChange::Label(key, Some(value)) => drop(feed.labels.insert(key.clone(), value.clone())),
        FeedChange::Label(key, None) => drop(feed.labels.remove(key)),
        FeedChange::Group(group) => feed.group.clone_from(group),
        FeedChange::Close => unreachable!("closing is more than a commit"),
        FeedChange::Retention(retention) => {
            let is_live = feed.is_live();
            let live = feed.live.as_mut().filter(|_| is_live).ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidQuery,
                    format!("feed \"{name}\" is not live"),
                )
                .with_help("only a live feed has a retention; DROP FEED removes a whole one")
            })?;
            live.retention = *retention;
        }
        FeedChange::Shift(by) => {
            let offset = i128::from(feed.clock_offset) + i128::from(*by);
            set_offset(&mut feed, offset)?;
        }
        FeedChange::Sync(other) => {
            let mut other = find(snapshot, other)?.clone();
            let (own_tie, other_tie) = (
                wall_offset(snapshot, &feed)?,
                wall_offset(snapshot, &other)?,
            );
            set_offset(
                &mut feed,
                own_tie - other_tie + i128::from(other.clock_offset),
            )?;
            (feed.wall_offset, other.wall_offset) =
                (own_tie.try_into().ok(), other_tie.try_into().ok());
            other.clock = Some(name_clock(&other));
            feed.clock.clone_from(&other.clock);
            changes.push(Change::PutFeed(Arc::new(other)));
        }
    }
    changes.push(Change::PutFeed(Arc::new(feed)));
    Ok(changes)
}

/// A feed's own tie to the wall clock, else that of a feed in its group, whose `ts` is its own.
fn wall_offset(snapshot: &Snapshot, feed: &FeedEntry) -> Result<i128> {
    let borrowed = || {
        let groups = feed_groups(snapshot);
        let mut mates = snapshot
            .feeds
            .values()
            .filter(|mate| groups[&*mate.name] == groups[&*feed.name]);
        mates.find_map(|mate| {
            Some(
                i128::from(mate.wall_offset?) - i128::from(mate.clock_offset)
                    + i128::from(feed.clock_offset),
            )
        })
    };
    feed.wall_offset
        .map(i128::from)
        .or_else(borrowed)
        .ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidData,
                format!("feed \"{}\" has no tie to the wall clock", feed.name),
            )
            .with_help("line the feeds up with ALTER FEED … SHIFT, then SET GROUP")
        })
}

fn set_offset(feed: &mut FeedEntry, offset: i128) -> Result<()> {
    let (start, end) = feed.span.unwrap_or_default();
    let fits = |recorded: i64| i64::try_from(i128::from(recorded) + offset).is_ok();
    if !(fits(0) && fits(start) && fits(end)) {
        return Err(Error::new(
            ErrorKind::OutOfRange,
            "that would move the feed's times out of the range of bigint",
        ));
    }
    feed.clock_offset = offset as i64;
    Ok(())
}

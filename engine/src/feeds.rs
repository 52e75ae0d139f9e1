//! Feed groups, and the statements that alter and drop feeds. None of them rewrites a file.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use tine_store::{Change, FeedEntry, Snapshot};

use crate::{Error, ErrorKind, FeedChange, Result};

const LONGEST_NAME: usize = 1024;

/// How far, in nanoseconds, two ties of one clock to the wall clock may disagree.
const WALL_CLOCK_SLACK: i128 = 1_000_000_000;

/// Each feed's group: the user's choice, else the earliest feed of the chain of feeds that
/// overlap on its clock.
pub(crate) fn feed_groups(snapshot: &Snapshot) -> HashMap<&str, &str> {
    let in_time_order = snapshot
        .feeds
        .values()
        .sorted_by_key(|feed| (&feed.clock, feed.shifted_span()));
    let mut groups = HashMap::new();
    let mut chains: Vec<(&FeedEntry, i64)> = Vec::new();
    for feed in in_time_order {
        let group = match (&feed.group, &feed.clock, feed.shifted_span()) {
            (Some(chosen), ..) => chosen,
            (None, Some(_), Some((start, end))) => {
                chains.retain(|(first, last_end)| first.clock == feed.clock && start <= *last_end);
                match chains
                    .iter_mut()
                    .find(|(first, _)| !differ_by_boot(first, feed))
                {
                    Some((first, last_end)) => {
                        *last_end = end.max(*last_end);
                        &first.name
                    }
                    None => {
                        chains.push((feed, end));
                        &feed.name
                    }
                }
            }
            _ => &feed.name,
        };
        groups.insert(feed.name.as_str(), group.as_str());
    }
    groups
}

/// Whether two clocks of one name count from different moments, as on two machines, and no
/// `SYNC` has made up for it.
fn differ_by_boot(a: &FeedEntry, b: &FeedEntry) -> bool {
    let (Some(a_wall), Some(b_wall)) = (a.wall_offset, b.wall_offset) else {
        return false;
    };
    let recorded = i128::from(a_wall) - i128::from(b_wall);
    let shifted = recorded - i128::from(a.clock_offset) + i128::from(b.clock_offset);
    recorded.abs().min(shifted.abs()) > WALL_CLOCK_SLACK
}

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
        Error::unknown(
            ErrorKind::UndefinedObject,
            "feed",
            name,
            snapshot.feeds.keys().map(String::as_str),
        )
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

//! Feed groups: the feeds that overlap in time on one clock.

use std::collections::HashMap;

use itertools::Itertools;
use tine_store::{FeedEntry, Snapshot};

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

//! Gives each feedlet the `pid` and `tid` that viewers file it under.
//!
//! Viewers take small positive ids, one thread to a `tid`, and only intervals that nest. What does
//! not fit gets made-up ids, and intervals that cross go on further threads, or lanes.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::json;
use tine_schema::Feedlet;
use tine_schema::export::FEEDLET_RECORD;

use super::writer::Writer;
use crate::Result;

/// Beyond this many, a feedlet's intervals share a lane whether or not they nest.
const MOST_LANES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// The first is the feedlet's own thread.
    Intervals(usize),
    States,
    /// Viewers show samples by process, so their thread needs no name.
    Samples,
}

pub struct Threads<'a> {
    feedlets: &'a [Feedlet],
    /// Each feedlet's `pid` and `tid`.
    homes: Vec<(i64, i64)>,
    lanes: BTreeMap<(usize, Lane), i64>,
    ids: Ids,
}

struct Ids {
    taken: HashSet<i64>,
    /// It starts above the greatest that Linux gives.
    next: i64,
}

impl Ids {
    fn fresh(&mut self) -> i64 {
        self.next = (self.next + 1..)
            .find(|id| !self.taken.contains(id))
            .expect("ids are endless");
        self.next
    }
}

impl<'a> Threads<'a> {
    pub fn new(feedlets: &'a [Feedlet]) -> Self {
        let fits = |id: &i64| (1..=i32::MAX.into()).contains(id);
        let taken = feedlets
            .iter()
            .flat_map(|feedlet| [feedlet.pid, feedlet.tid])
            .flatten()
            .collect();
        let (mut ids, mut processes, mut used) = (
            Ids {
                taken,
                next: 1 << 22,
            },
            HashMap::new(),
            HashSet::new(),
        );
        let home = |feedlet: &'a Feedlet| {
            let made_up = || {
                *processes
                    .entry((feedlet.pid, &feedlet.process))
                    .or_insert_with(|| ids.fresh())
            };
            let pid = feedlet.pid.filter(fits).unwrap_or_else(made_up);
            let tid = feedlet
                .tid
                .filter(|tid| fits(tid) && feedlet.kind == "thread" && used.insert(*tid));
            (pid, tid.unwrap_or_else(|| ids.fresh()))
        };
        let homes = feedlets.iter().map(home).collect();
        Self {
            feedlets,
            homes,
            lanes: BTreeMap::new(),
            ids,
        }
    }

    pub fn feedlet(&self, feedlet: usize) -> &'a Feedlet {
        &self.feedlets[feedlet]
    }

    pub fn home(&self, feedlet: usize) -> (i64, i64) {
        self.homes[feedlet]
    }

    /// The `pid` and `tid` of a lane, and the feedlet's own `tid` if that differs.
    pub fn lane(&mut self, feedlet: usize, lane: Lane) -> ((i64, i64), Option<i64>) {
        let (pid, own) = self.homes[feedlet];
        let tid = *self
            .lanes
            .entry((feedlet, lane))
            .or_insert_with(|| match lane {
                Lane::Intervals(0) | Lane::Samples => own,
                _ => self.ids.fresh(),
            });
        ((pid, tid), (tid != own).then_some(own))
    }

    /// Names the lanes that were used, and their processes.
    pub fn describe(&self, writer: &mut Writer) -> Result<()> {
        let (mut named, mut described) = (HashSet::new(), HashSet::new());
        for (&(number, lane), &tid) in &self.lanes {
            let (feedlet, home) = (&self.feedlets[number], self.homes[number]);
            if let Some(name) = feedlet.process.as_ref().filter(|_| named.insert(home.0)) {
                writer.metadata("process_name", (home.0, 0), &json!({ "name": name }))?;
            }
            if described.insert(number) {
                writer.metadata(FEEDLET_RECORD, home, feedlet)?;
            }
            let name = match lane {
                Lane::Intervals(0) => feedlet.name.clone(),
                Lane::Intervals(lane) => format!("{} #{}", feedlet.name, lane + 1),
                Lane::States => format!("{} (state)", feedlet.name),
                Lane::Samples => continue,
            };
            writer.metadata("thread_name", (home.0, tid), &json!({ "name": name }))?;
        }
        Ok(())
    }
}

/// The ids and ends of the intervals that are open on each of a feedlet's lanes.
#[derive(Default)]
pub struct Packer {
    feedlet: usize,
    lanes: Vec<Vec<(i64, i64)>>,
}

impl Packer {
    /// The lane where an interval is directly within its parent, else the first that is free.
    pub fn place(
        &mut self,
        feedlet: usize,
        id: i64,
        parent: Option<i64>,
        ts: i64,
        end: i64,
    ) -> Lane {
        if std::mem::replace(&mut self.feedlet, feedlet) != feedlet {
            self.lanes.clear();
        }
        let mut free = None;
        let within_parent = self.lanes.iter_mut().enumerate().position(|(lane, open)| {
            while open.pop_if(|top| top.1 <= ts).is_some() {}
            free = free.or(open.is_empty().then_some(lane));
            open.last()
                .is_some_and(|top| Some(top.0) == parent && top.1 >= end)
        });
        let lane = within_parent.or(free).unwrap_or(self.lanes.len());
        if lane < MOST_LANES {
            self.lanes
                .resize(self.lanes.len().max(lane + 1), Vec::new());
            self.lanes[lane].push((id, end));
        }
        Lane::Intervals(lane)
    }
}

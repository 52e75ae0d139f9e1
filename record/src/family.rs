//! Finds the threads and processes that the subject starts.
//!
//! The kernel says which id it gave out last, so while nothing starts, looking costs one read.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::time::{Duration, Instant};

use crate::thread::{Text, field};

/// With more new ids than this, listing every process is quicker than trying each.
const MOST_TRIED: i32 = 500;
/// All processes are listed this often anyway, in case one was missed.
const SURVEY: Duration = Duration::from_secs(2);

pub struct Family {
    pub processes: BTreeSet<i32>,
    load: Option<File>,
    last_id: i32,
    /// Ids that were given out, but had no entry yet.
    unborn: Vec<i32>,
    next_survey: Instant,
}

fn ids_in(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    (entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())).collect()
}

pub fn threads_of(pid: i32) -> Vec<i32> {
    ids_in(&format!("/proc/{pid}/task"))
}

/// A thread's process, and that one's parent.
pub fn lineage(tid: i32) -> Option<(i32, i32)> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    Some((
        field(&status, "Tgid:")? as i32,
        field(&status, "PPid:")? as i32,
    ))
}

impl Family {
    pub fn of(pid: i32) -> Self {
        Self {
            processes: [pid].into(),
            load: File::open("/proc/loadavg").ok(),
            last_id: 0,
            unborn: Vec::new(),
            next_survey: Instant::now(),
        }
    }

    /// Each thread that may be new, after its process.
    pub fn look(&mut self, text: &mut Text) -> Vec<(i32, i32)> {
        let load = self.load.as_ref().and_then(|load| text.read(load));
        let latest = load.and_then(|load| str::from_utf8(load).ok()?.split_whitespace().nth(4));
        let latest = latest.and_then(|id| id.parse().ok()).unwrap_or(0);
        let earlier = std::mem::replace(&mut self.last_id, latest);
        if !(0..=MOST_TRIED).contains(&(latest - earlier)) || Instant::now() >= self.next_survey {
            return self.survey();
        }
        let mut found = Vec::new();
        for tid in std::mem::take(&mut self.unborn)
            .into_iter()
            .chain(earlier + 1..=latest)
        {
            match lineage(tid) {
                Some((pid, parent)) if self.adopts(pid, parent) => found.push((pid, tid)),
                None if tid > earlier => self.unborn.push(tid),
                _ => {}
            }
        }
        found
    }

    /// The recorder may itself descend from its subject, and would then record its own recording.
    fn adopts(&mut self, pid: i32, parent: i32) -> bool {
        if self.processes.contains(&parent) && pid as u32 != std::process::id() {
            self.processes.insert(pid);
        }
        self.processes.contains(&pid)
    }

    fn survey(&mut self) -> Vec<(i32, i32)> {
        let started = Instant::now();
        let mut others: Vec<_> = ids_in("/proc").into_iter().filter_map(lineage).collect();
        // Ids wrap around, so a child's may be below its parent's.
        while others.extract_if(.., |it| self.adopts(it.0, it.1)).count() > 0 {}
        self.next_survey = started + SURVEY.max(500 * started.elapsed());
        let mut found = Vec::new();
        self.processes.retain(|&pid| {
            let threads = threads_of(pid);
            found.extend(threads.iter().map(|&tid| (pid, tid)));
            !threads.is_empty()
        });
        found
    }
}

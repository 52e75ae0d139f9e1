//! One pass over a query, a thread to each partition, giving a summary for each key.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;

use super::{Summary, Tally};
use crate::Error;
use crate::input::{Batches, Chunk, Key, Keys, Roles, Rows, Sorter};

/// Each costs a few hundred bytes in every partition that sees it.
const MAX_KEYS: usize = 250_000;

pub(super) struct Track<S> {
    pub tally: Tally,
    /// Missing where there was no room for it.
    pub summary: Option<Box<S>>,
}

impl<S: Summary> Track<S> {
    pub fn merge(&mut self, later: Self) {
        self.tally.merge(later.tally);
        match (&mut self.summary, later.summary) {
            (Some(summary), Some(later)) => summary.merge(*later),
            _ => self.summary = None,
        }
    }
}

pub(super) struct Pass<'a, W, S> {
    /// An empty summary of all rows.
    pub whole: &'a W,
    /// An empty summary of one key's rows.
    pub part: &'a S,
    /// How many keys of a partition get a summary.
    pub room: usize,
    /// Counts the rows of one key under another.
    pub rename: &'a (dyn Fn(Key) -> Key + Sync),
}

type Tracks<S> = BTreeMap<Key, Track<S>>;

impl<W: Summary, S: Summary> Pass<'_, W, S> {
    pub fn run(&self, rows: &dyn Rows, roles: Roles) -> Result<(W, Tracks<S>), Error> {
        let (columns, roles) = roles.project();
        let partitions = rows.scan(&columns)?;
        let failed = AtomicBool::new(false);
        let drain = |batches| {
            let result = self.partition(batches, &roles, &failed);
            failed.fetch_or(result.is_err(), Relaxed);
            result
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let spawn = |batches| scope.spawn(|| drain(batches));
            let threads: Vec<_> = partitions.into_iter().map(spawn).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined
                .map(|r| r.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let (mut whole, mut tracks) = (self.whole.clone(), Tracks::new());
        for result in results {
            let (own_whole, own_tracks) = result?;
            whole.merge(own_whole);
            for (key, track) in own_tracks {
                match tracks.get_mut(&key) {
                    Some(earlier) => earlier.merge(track),
                    None => drop(tracks.insert(key, track)),
                }
            }
            check_key_count(tracks.len())?;
        }
        Ok((whole, tracks))
    }

    fn partition(
        &self,
        batches: Batches,
        roles: &Roles,
        failed: &AtomicBool,
    ) -> Result<(W, Tracks<S>), Error> {
        let mut whole = self.whole.clone();
        let (mut keys, mut ids, mut sorter) = (Keys::new(roles), Vec::new(), Sorter::default());
        let (mut track_of_id, mut track_of_key) = (Vec::new(), HashMap::default());
        let mut tracks: Vec<Track<S>> = Vec::new();
        for batch in batches.take_while(|_| !failed.load(Relaxed)) {
            let batch = batch?;
            keys.identify(&batch, &mut ids)?;
            check_key_count(keys.count())?;
            for id in track_of_id.len()..keys.count() {
                let key = (self.rename)(keys.key(id));
                track_of_id.push(*track_of_key.entry(key).or_insert_with(|| {
                    let summary = (tracks.len() < self.room).then(|| Box::new(self.part.clone()));
                    tracks.push(Track {
                        tally: Tally::default(),
                        summary,
                    });
                    tracks.len() - 1
                }));
            }
            Chunk::new(&batch, roles)?.for_each_run(&mut ids, &mut sorter, |id, run| {
                let (track, tally) = (&mut tracks[track_of_id[id]], Tally::of(run));
                track.tally.merge(tally);
                if let Some(summary) = &mut track.summary {
                    summary.add(run, &tally);
                }
                whole.add(run, &tally);
            });
        }
        let mut keys: Vec<_> = track_of_key.into_iter().collect();
        keys.sort_unstable_by_key(|(_, track)| *track);
        Ok((
            whole,
            keys.into_iter().map(|(key, _)| key).zip(tracks).collect(),
        ))
    }
}

pub(crate) fn tally_by_key(rows: &dyn Rows, roles: Roles) -> Result<Vec<(Key, Tally)>, Error> {
    let pass = Pass {
        whole: &(),
        part: &(),
        room: 0,
        rename: &|key| key,
    };
    let (_, tracks) = pass.run(rows, roles)?;
    Ok(tracks
        .into_iter()
        .map(|(key, track)| (key, track.tally))
        .collect())
}

pub(crate) fn check_key_count(count: usize) -> Result<(), Error> {
    if count <= MAX_KEYS {
        return Ok(());
    }
    Err(Error::invalid(
        format!("the rows have more than {MAX_KEYS} different names"),
        "leave the name column out, or select a coarser one AS name",
    ))
}

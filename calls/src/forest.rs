//! Call trees of any size, in linear time and bounded memory.
//!
//! A [`Forest`] holds only its first so many paths. A call on any other path is set aside with all
//! that it called, in the bucket that the path's first missing step hashes to. So a path is wholly
//! in the forest or wholly in one bucket, and each bucket grows into a forest of its own, on any
//! thread. That is faster than one tree even with memory to spare, since each fits a cache.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use crate::squares::mix;
use crate::{Paths, Totals, TreeRows};

/// How many paths a forest holds, and how many buckets take the rest.
#[derive(Clone, Copy)]
pub struct Room {
    pub paths: usize,
    pub buckets: usize,
}

impl Room {
    /// Every call passes through the first forest, so it is small enough for the fastest caches.
    pub const FIRST: Self = Self {
        paths: 1 << 13,
        buckets: 256,
    };
    pub const LATER: Self = Self {
        paths: 1 << 18,
        buckets: 16,
    };
    pub(crate) const ANY: Self = Self {
        paths: usize::MAX,
        buckets: 0,
    };
}

#[derive(Clone, Copy)]
pub enum Place {
    Node(u32),
    Bucket(u32),
}

/// A node's parent and name, or for a root [`NO_PARENT`] and its group.
type Step = (u32, u32);
const NO_PARENT: u32 = u32::MAX;

/// A record is a head, a name, perhaps a parent, and two durations of one word or two. The head
/// is the call's depth among those open, above these flags.
const IS_COUNTED: u32 = 1;
/// It hangs under a node of the forest, rather than under the record one less deep.
const HAS_PARENT: u32 = 2;
const IS_WIDE: u32 = 4;
const FLAG_BITS: u32 = 3;
const LONGEST_RECORD: usize = 7;
const CHUNK_WORDS: usize = 4 << 10;

#[derive(Default)]
struct Bucket {
    /// Offsets and lengths in the file. They come before the chunks.
    spilled: Vec<(u64, usize)>,
    full: Vec<Vec<u32>>,
    open: Vec<u32>,
}

pub struct Forest {
    pub(crate) paths: Paths,
    steps: Vec<Step>,
    /// With their groups.
    pub(crate) roots: Vec<(usize, u32)>,
    /// `paths` is what is left.
    room: Room,
    /// How many forests this one's calls have passed through, which varies the hash.
    level: u64,
    buckets: Vec<Bucket>,
    file: Option<Arc<Mutex<File>>>,
}

impl Forest {
    pub(crate) fn new(room: Room, level: u64) -> Self {
        Self {
            paths: Paths::default(),
            steps: Vec::new(),
            roots: Vec::new(),
            room,
            level,
            buckets: (0..room.buckets).map(|_| Bucket::default()).collect(),
            file: None,
        }
    }

    /// Without a group, it is not listed.
    pub(crate) fn add_root(&mut self, group: Option<usize>) -> u32 {
        let root = self.paths.add_root();
        self.steps.push((NO_PARENT, group.unwrap_or(0) as u32));
        self.roots.extend(group.map(|group| (group, root)));
        root
    }

    #[inline]
    fn grow(&mut self, parent: u32, name: u32) -> u32 {
        self.steps.push((parent, name));
        self.paths.add_child(parent, name)
    }

    /// Adds to a path. `depth` tells the call from the others that are open; the count is 0 or 1.
    #[inline]
    pub(crate) fn add(&mut self, under: Place, depth: usize, name: u32, totals: Totals) -> Place {
        let (bucket, parent) = match under {
            Place::Bucket(bucket) => (bucket, None),
            Place::Node(parent) => match self.paths.find(parent, name) {
                None if self.room.paths == 0 => {
                    let hash = mix(mix(self.level, parent.into()), name.into()) >> 32;
                    (
                        ((hash * self.buckets.len() as u64) >> 32) as u32,
                        Some(parent),
                    )
                }
                found => {
                    self.room.paths -= usize::from(found.is_none());
                    let node = found.unwrap_or_else(|| self.grow(parent, name));
                    self.paths.totals_mut(node).add(totals);
                    return Place::Node(node);
                }
            },
        };
        let Bucket { full, open, .. } = &mut self.buckets[bucket as usize];
        if open.len() + LONGEST_RECORD > CHUNK_WORDS {
            full.push(std::mem::replace(open, Vec::with_capacity(CHUNK_WORDS)));
        }
        let Totals {
            count,
            dur,
            self_dur,
        } = totals;
        let is_wide = (dur | self_dur) >> 32 != 0;
        let flags = count as u32 * IS_COUNTED
            + u32::from(parent.is_some()) * HAS_PARENT
            + u32::from(is_wide) * IS_WIDE;
        open.extend_from_slice(&[
            (depth as u32) << FLAG_BITS | flags,
            name,
            dur as u32,
            self_dur as u32,
        ]);
        if let Some(parent) = parent {
            open.push(parent);
        }
        if is_wide {
            open.extend_from_slice(&[(dur >> 32) as u32, (self_dur >> 32) as u32]);
        }
        Place::Bucket(bucket)
    }

    /// Moves what was set aside to a temporary file.
    pub fn spill(&mut self) -> io::Result<()> {
        for bucket in self
            .buckets
            .iter_mut()
            .filter(|bucket| !bucket.full.is_empty())
        {
            let file = match &self.file {
                Some(file) => file,
                None => self
                    .file
                    .insert(Arc::new(Mutex::new(tempfile::tempfile()?))),
            };
            let mut file = file.lock().expect("no holder panics");
            for chunk in bucket.full.drain(..) {
                bucket.spilled.push((file.stream_position()?, chunk.len()));
                file.write_all(bytemuck::cast_slice(&chunk))?;
            }
        }
        Ok(())
    }

    pub fn has_spilled(&self) -> bool {
        self.file.is_some()
    }

    /// Its own paths, and the rest.
    pub fn into_rows(mut self) -> (TreeRows, Vec<SetAside>) {
        // Someone may read a small tree as it comes, and expect the order of first calls.
        if self.level == 0 {
            self.paths.reverse_children();
        }
        let steps = Arc::new(self.steps);
        let buckets = self
            .buckets
            .into_iter()
            .filter(|bucket| !bucket.open.is_empty());
        let rest = buckets.map(|bucket| SetAside {
            bucket,
            steps: Arc::clone(&steps),
            file: self.file.clone(),
            level: self.level + 1,
        });
        let rest = rest.collect();
        (TreeRows::new(self.paths, self.roots), rest)
    }

    pub fn bytes(&self) -> usize {
        let buckets: usize = self.buckets.iter().map(Bucket::bytes).sum();
        self.paths.bytes() + size_of_val(&self.steps[..]) + buckets
    }
}

impl Bucket {
    fn bytes(&self) -> usize {
        4 * (self.full.len() * CHUNK_WORDS + self.open.capacity()) + crate::vec_bytes(&self.spilled)
    }
}

/// One bucket of a forest.
pub struct SetAside {
    bucket: Bucket,
    steps: Arc<Vec<Step>>,
    file: Option<Arc<Mutex<File>>>,
    level: u64,
}

impl SetAside {
    pub fn bytes(&self) -> usize {
        self.bucket.bytes()
    }

    /// `check` sees the forest as it grows, and may spill it or give up.
    pub fn grow<E: From<io::Error>>(
        self,
        room: Room,
        mut check: impl FnMut(&mut Forest) -> Result<(), E>,
    ) -> Result<Forest, E> {
        let mut growing = Growing {
            forest: Forest::new(room, self.level),
            steps: &self.steps,
            copies: HashMap::default(),
            open: Vec::new(),
        };
        let mut words = Vec::new();
        for (offset, length) in self.bucket.spilled {
            words.resize(length, 0);
            let file = self.file.as_ref().expect("it was spilled there");
            let mut file = file.lock().expect("no holder panics");
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(bytemuck::cast_slice_mut(&mut words))?;
            drop(file);
            growing.replay(&words);
            check(&mut growing.forest)?;
        }
        for words in self.bucket.full.into_iter().chain([self.bucket.open]) {
            growing.replay(&words);
            check(&mut growing.forest)?;
        }
        Ok(growing.forest)
    }
}

struct Growing<'a> {
    forest: Forest,
    /// Of the earlier forest, and which node stands for each of those here, with no totals.
    steps: &'a [Step],
    copies: HashMap<u32, u32>,
    /// The place of the latest record of each depth.
    open: Vec<Place>,
}

impl Growing<'_> {
    #[cold]
    fn copy(&mut self, node: u32) -> u32 {
        let up = |&node: &u32| Some(self.steps[node as usize].0).filter(|&up| up != NO_PARENT);
        let lineage = std::iter::successors(Some(node), up);
        let missing = Vec::from_iter(lineage.take_while(|node| !self.copies.contains_key(node)));
        for node in missing.into_iter().rev() {
            let copy = match self.steps[node as usize] {
                (NO_PARENT, group) => self.forest.add_root(Some(group as usize)),
                (parent, name) => self.forest.grow(self.copies[&parent], name),
            };
            self.copies.insert(node, copy);
        }
        self.copies[&node]
    }

    fn replay(&mut self, mut words: &[u32]) {
        while let [head, name, dur, self_dur, ref rest @ ..] = *words {
            let depth = (head >> FLAG_BITS) as usize;
            words = rest;
            let mut next = || *words.split_off_first().expect("a chunk has whole records");
            let under = if head & HAS_PARENT == 0 {
                self.open[depth - 1]
            } else {
                let parent = next();
                let copy = self.copies.get(&parent).copied();
                Place::Node(copy.unwrap_or_else(|| self.copy(parent)))
            };
            let [dur, self_dur] = [dur, self_dur].map(|low| match head & IS_WIDE {
                0 => i64::from(low),
                _ => i64::from(low) | i64::from(next()) << 32,
            });
            let count = (head & IS_COUNTED).into();
            let place = self.forest.add(
                under,
                depth,
                name,
                Totals {
                    count,
                    dur,
                    self_dur,
                },
            );
            if self.open.len() <= depth {
                self.open.resize(depth + 1, place);
            }
            self.open[depth] = place;
        }
    }
}

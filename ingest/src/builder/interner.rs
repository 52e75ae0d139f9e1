//! Numbers distinct texts in the order in which they first appear.

use std::hash::{BuildHasher, Hasher};

use arrow::array::StringArray;
use arrow::buffer::OffsetBuffer;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[derive(Clone, Default)]
pub struct Interner {
    texts: Vec<u8>,
    ends: Vec<u32>,
    entries: HashTable<Entry>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    id: u32,
}

impl Interner {
    #[inline]
    pub fn intern(&mut self, text: &[u8]) -> u32 {
        let hash = hash(&self.hasher, text);
        match self
            .entries
            .find(hash, |entry| entry.text(&self.texts) == text)
        {
            Some(entry) => entry.id,
            None => self.insert(hash, text),
        }
    }

    #[cold]
    fn insert(&mut self, hash_of_text: u64, text: &[u8]) -> u32 {
        let (start, id) = (self.texts.len() as u32, self.len());
        self.texts.extend_from_slice(text);
        let end = self.texts.len() as u32;
        self.ends.push(end);
        let rehash = |entry: &Entry| hash(&self.hasher, entry.text(&self.texts));
        self.entries
            .insert_unique(hash_of_text, Entry { start, end, id }, rehash);
        id
    }

    pub fn get(&self, id: u32) -> &[u8] {
        let start = id
            .checked_sub(1)
            .map_or(0, |before| self.ends[before as usize]);
        &self.texts[start as usize..self.ends[id as usize] as usize]
    }

    pub fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    /// The memory in use, with a hash table that is half full.
    pub fn bytes(&self) -> usize {
        self.texts.len() + self.ends.len() * (size_of::<u32>() + 2 * size_of::<Entry>())
    }

    pub fn into_array(self) -> StringArray {
        let offsets = std::iter::once(0).chain(self.ends).map(|end| end as i32);
        StringArray::new(
            OffsetBuffer::new(offsets.collect()),
            self.texts.into(),
            None,
        )
    }
}

impl Entry {
    #[inline(always)]
    fn text(self, texts: &[u8]) -> &[u8] {
        &texts[self.start as usize..self.end as usize]
    }
}

#[inline(always)]
fn hash(state: &RandomState, text: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write(text);
    hasher.finish()
}

/// One thread's numbers for texts, and the feed's numbers for those that it has shared.
#[derive(Default)]
pub struct LocalInterner {
    pub own: Interner,
    shared: Vec<u32>,
}

impl LocalInterner {
    pub fn share(&mut self, feed: &mut Interner) {
        let fresh = self.shared.len() as u32..self.own.len();
        self.shared
            .extend(fresh.map(|id| feed.intern(self.own.get(id))));
    }

    /// The feed's number for one of ours. [`NONE`](super::row::NONE) stays as it is.
    #[inline(always)]
    pub fn translate(&self, id: u32) -> u32 {
        self.shared.get(id as usize).copied().unwrap_or(id)
    }
}

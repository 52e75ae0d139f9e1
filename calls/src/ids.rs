//! A set of ids. A feed's ids are dense, and then each takes about three bits.

use foldhash::HashMap;

#[derive(Clone, Default)]
pub struct IdSet {
    words: HashMap<i64, u64>,
    /// The word last written, which is newer than its copy in the map.
    latest: (i64, u64),
}

impl IdSet {
    #[inline]
    fn word(&self, index: i64) -> u64 {
        match self.latest {
            (latest, word) if latest == index => word,
            _ => self.words.get(&index).copied().unwrap_or(0),
        }
    }

    #[inline]
    pub fn insert(&mut self, id: i64) {
        if id >> 6 != self.latest.0 {
            let word = self.word(id >> 6);
            self.words.insert(self.latest.0, self.latest.1);
            self.latest = (id >> 6, word);
        }
        self.latest.1 |= 1 << (id & 63);
    }

    #[inline]
    pub fn contains(&self, id: i64) -> bool {
        self.word(id >> 6) >> (id & 63) & 1 == 1
    }

    pub fn meets(&self, other: &Self) -> bool {
        let mut indexes = self.words.keys().chain([&self.latest.0]);
        indexes.any(|&index| self.word(index) & other.word(index) != 0)
    }

    pub fn bytes(&self) -> usize {
        crate::map_bytes(&self.words)
    }
}

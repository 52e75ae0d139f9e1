//! Finds all that some calls called, from each call's `id` and `parent_id`.
//!
//! Callers usually come first, and then a call is decided at once. Only the links under a
//! caller that comes later, as one on another thread may, are kept until the end.

use crate::IdSet;

pub struct Descendants {
    chosen: IdSet,
    passed_over: IdSet,
    /// As (parent, child).
    undecided: Vec<(i64, i64)>,
}

impl Descendants {
    pub fn of(roots: IdSet) -> Self {
        Self {
            chosen: roots,
            passed_over: IdSet::default(),
            undecided: Vec::new(),
        }
    }

    /// Whether the call may turn out to be among them.
    #[inline]
    pub fn push(&mut self, id: i64, parent: Option<i64>) -> bool {
        match parent {
            _ if self.chosen.contains(id) => {}
            Some(parent) if self.chosen.contains(parent) => self.chosen.insert(id),
            Some(parent) if !self.passed_over.contains(parent) => self.undecided.push((parent, id)),
            _ => {
                self.passed_over.insert(id);
                return false;
            }
        }
        true
    }

    /// The roots and all below them.
    pub fn finish(mut self) -> IdSet {
        self.undecided.sort_unstable();
        let parents = self.undecided.iter().map(|link| link.0);
        let mut pending: Vec<_> = parents.filter(|&id| self.chosen.contains(id)).collect();
        pending.dedup();
        while let Some(parent) = pending.pop() {
            let links = &self.undecided[self.undecided.partition_point(|link| link.0 < parent)..];
            for &(_, child) in links.iter().take_while(|link| link.0 == parent) {
                if !self.chosen.contains(child) {
                    self.chosen.insert(child);
                    pending.push(child);
                }
            }
        }
        self.chosen
    }

    pub fn bytes(&self) -> usize {
        self.chosen.bytes() + self.passed_over.bytes() + crate::vec_bytes(&self.undecided)
    }
}

//! What one frame of a figure leaves for the next, so that nothing jumps.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

use super::ThreadId;
use crate::scene::Color;

#[derive(Debug, Default)]
pub struct Steady {
    pub(crate) colors: Mutex<HashMap<String, Color>>,
    /// The most lanes that each thread has needed; none until it is drawn.
    lanes: Mutex<BTreeMap<ThreadId, usize>>,
    /// By panel and side: the length of time shown, and the values seen at that zoom.
    ranges: Mutex<HashMap<(String, bool), SeenRange>>,
}

type SeenRange = (Option<u64>, (f64, f64));

impl Steady {
    /// Gives threads their place even in a frame that has none of their rows. A feedlet with a new
    /// name leaves no place under its old one.
    pub fn add_threads(&self, threads: impl IntoIterator<Item = ThreadId>) {
        let mut lanes = self.lanes.lock();
        for thread in threads {
            if lanes.contains_key(&thread) {
                continue;
            }
            let unnamed = ThreadId {
                thread: String::new(),
                ..thread.clone()
            };
            let next = lanes.range(unnamed..).next().map(|(next, _)| next.clone());
            let former = next.filter(|next| next.feed == thread.feed && next.is(&thread));
            let needed = former.and_then(|former| lanes.remove(&former));
            lanes.insert(thread, needed.unwrap_or(0));
        }
    }

    pub fn threads(&self) -> Vec<ThreadId> {
        self.lanes.lock().keys().cloned().collect()
    }

    pub(crate) fn lanes_of(&self, thread: &ThreadId) -> Option<usize> {
        let lanes = self.lanes.lock().get(thread).copied();
        lanes.filter(|&lanes| lanes > 0)
    }

    /// A track grows, and never shrinks.
    pub(crate) fn grow_lanes(&self, thread: ThreadId, needed: usize) -> usize {
        let mut lanes = self.lanes.lock();
        let most = lanes.entry(thread).or_default();
        *most = needed.max(*most).max(1);
        *most
    }

    /// An axis only grows while the zoom stays the same.
    pub(crate) fn range(
        &self,
        axis: (String, bool),
        window: Option<(i64, i64)>,
        (low, high): (f64, f64),
    ) -> (f64, f64) {
        let zoom = window.map(|(start, end)| end.abs_diff(start));
        let mut ranges = self.ranges.lock();
        let seen = ranges.entry(axis).or_insert((zoom, (low, high)));
        *seen = match *seen {
            (same, (least, most)) if same == zoom => (zoom, (least.min(low), most.max(high))),
            _ => (zoom, (low, high)),
        };
        seen.1
    }
}

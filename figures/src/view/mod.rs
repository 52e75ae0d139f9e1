//! How someone is looking at a figure: what is selected, hidden and scrolled to, and what must
//! stay as it was in the frame before. The finished scene tells what is at each place.

mod calls;
mod hit;
mod subject;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tine_calls::names;

pub(crate) use calls::{CallSheet, Highlighter};
pub use hit::Hit;
pub(crate) use hit::Probe;
pub use subject::{CallRef, Exact, Subject, ThreadId};

use crate::kinds::execution::LEAST_COLUMN;
use crate::kinds::timeline::{self, LANE};
use crate::layout::page::{self, MARGIN};
use crate::layout::text;
use crate::options::Style;
use crate::scene::Color;
use crate::{Kind, Options};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct View {
    /// What the labels of a time axis count from.
    pub origin: Option<Exact>,
    /// The pixels left and right of a time axis, so that figures line up.
    pub margins: Option<(u16, u16)>,
    /// How many threads are scrolled past.
    pub first_thread: usize,
    /// The thread to scroll to, in place of that.
    pub scroll_to: Option<ThreadId>,
    /// The least width of a thread's column.
    pub column_width: u16,
    pub hidden: Vec<ThreadId>,
    /// Unless empty, the only threads to show.
    pub only: Vec<ThreadId>,
    pub selection: Vec<Subject>,
    /// Unless empty, the calls inside which loops are folded.
    pub folds: Vec<CallRef>,
    /// Whether the scene will be asked what is at a place, and so needs no tooltips of calls.
    #[serde(skip)]
    pub is_probed: bool,
    /// Whether some rows too small to see were left out, so that they cannot be counted.
    #[serde(skip)]
    pub is_thinned: bool,
    #[serde(skip)]
    pub steady: Arc<Steady>,
}

/// Which threads a figure shows, of those that it could scroll to.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Scroll {
    pub first: usize,
    pub shown: usize,
    pub total: usize,
}

/// What one frame of a figure leaves for the next.
#[derive(Debug, Default)]
pub struct Steady {
    pub(crate) colors: Mutex<HashMap<String, Color>>,
    /// The most lanes that each thread has needed.
    lanes: Mutex<BTreeMap<ThreadId, usize>>,
    /// By panel and side: the length of time shown, and the values seen at that zoom.
    ranges: Mutex<HashMap<(String, bool), SeenRange>>,
}

type SeenRange = (Option<u64>, (f64, f64));

impl Steady {
    /// Gives threads their place even in a frame that has none of their rows.
    pub fn add_threads(&self, threads: impl IntoIterator<Item = ThreadId>) {
        let mut lanes = self.lanes.lock();
        (threads.into_iter()).for_each(|thread| _ = lanes.entry(thread).or_default());
    }

    pub(crate) fn threads(&self) -> Vec<ThreadId> {
        self.lanes.lock().keys().cloned().collect()
    }

    /// A track grows, and never shrinks.
    pub(crate) fn lanes(&self, thread: ThreadId, needed: usize) -> usize {
        let mut lanes = self.lanes.lock();
        let most = lanes.entry(thread).or_default();
        *most = needed.max(*most).max(1);
        *most
    }
}

impl View {
    pub(crate) fn shows(&self, thread: &ThreadId) -> bool {
        let is_among = |list: &[ThreadId]| list.iter().any(|other| other.is(thread));
        !is_among(&self.hidden) && (self.only.is_empty() || is_among(&self.only))
    }
}

impl Options {
    /// In a view, keeps at most so many of the threads, from the first that is not scrolled past.
    /// It scrolls no further than it takes to show the last.
    pub(crate) fn scroll<T>(
        &self,
        kind: Kind,
        threads: &mut Vec<T>,
        id: impl Fn(&T) -> ThreadId,
        most: usize,
    ) -> Option<Scroll> {
        let (view, total) = (self.view.as_ref()?, threads.len());
        let target = view
            .scroll_to
            .as_ref()
            .and_then(|to| threads.iter().position(|it| to.is(&id(it))));
        let (lanes, mut room) = (view.steady.lanes.lock(), timeline::room_in_view(self));
        let fits = |thread: &&T| {
            // A thread that has not been drawn yet may be deep.
            let known = lanes.get(&id(thread)).filter(|&&lanes| lanes > 0);
            room -= known.map_or(f64::INFINITY, |&lanes| timeline::track_height(lanes));
            kind != Kind::Timeline || room >= 0.0
        };
        let last_page = threads.iter().rev().take(most).take_while(fits).count();
        let first = target
            .unwrap_or(view.first_thread)
            .min(total.saturating_sub(last_page.max(1)));
        threads.drain(..first);
        threads.truncate(most);
        Some(Scroll {
            first,
            shown: threads.len(),
            total,
        })
    }
    /// The time to show, where both of its ends are given.
    pub fn window(&self) -> Option<(i64, i64)> {
        self.start_ts.zip(self.end_ts)
    }

    /// The view's threads whose rows a figure may draw, from the first on.
    pub fn threads_in_view(&self, kind: Kind) -> Vec<ThreadId> {
        let Some(view) = &self.view else {
            return Vec::new();
        };
        let mut threads = view.steady.threads();
        threads.retain(|thread| view.shows(thread) && self.names_thread(&thread.thread));
        // In any other order, the rows of all decide which come first.
        if !self.only_running && self.sort.as_deref().is_none_or(|order| order == "name") {
            threads.sort_by_cached_key(|it| {
                (
                    it.feed.clone(),
                    text::natural_order(&it.thread),
                    it.thread.clone(),
                    it.feedlet,
                )
            });
            let (room, least) = match kind {
                Kind::Execution => (
                    page::width(self),
                    f64::from(view.column_width).max(LEAST_COLUMN),
                ),
                _ => (self.height.unwrap_or(f64::MAX), LANE),
            };
            self.scroll(kind, &mut threads, ThreadId::clone, (room / least) as usize);
        }
        threads
    }

    /// Whether tracks with so many lanes leave a timeline no room for another.
    pub fn is_filled(&self, kind: Kind, lanes: &[usize]) -> bool {
        let taken = lanes.iter().map(|&lanes| timeline::track_height(lanes));
        kind == Kind::Timeline && taken.sum::<f64>() > timeline::room_in_view(self)
    }

    /// Into how many cells the time shown must be cut for thinned rows to draw as all do.
    pub fn cells_of_time(&self, kind: Kind) -> u64 {
        let (left, right) = self.time_columns((0.0, page::width(self)));
        let pixels = match kind {
            Kind::Execution => self.height.unwrap_or(page::width(self)),
            // Shares are summed over two pixels, and cells should not straddle many of those.
            Kind::Threadmap => 2.0 * (right - left),
            _ => right - left,
        };
        pixels as u64
    }

    pub fn needs_every_row(&self, kind: Kind) -> bool {
        let colors_by_other =
            (self.color_by.as_deref()).is_some_and(|it| !["class", "name"].contains(&it));
        (kind == Kind::Execution && !self.unfolded)
            || colors_by_other
            || self.style == Some(Style::Points)
    }

    pub(crate) fn names_thread(&self, name: &str) -> bool {
        (self.threads.as_ref()).is_none_or(|patterns| names::matches(patterns, name))
    }

    pub(crate) fn is_probed(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.is_probed)
    }

    /// The left and right edge of a plot over time: the view's, else those wanted.
    pub(crate) fn time_columns(&self, wanted: (f64, f64)) -> (f64, f64) {
        let width = page::width(self);
        match self.view.as_ref().and_then(|view| view.margins) {
            Some((left, right)) => {
                let fitting =
                    |margin: u16| f64::from(margin).clamp(2.0 * MARGIN, (width / 3.0).floor());
                (fitting(left), width - fitting(right))
            }
            None => wanted,
        }
    }

    /// An axis only grows while the zoom stays the same.
    pub(crate) fn steady_range(&self, axis: (&str, bool), (low, high): (f64, f64)) -> (f64, f64) {
        let Some(view) = &self.view else {
            return (low, high);
        };
        let zoom = self.window().map(|(start, end)| end.abs_diff(start));
        let mut ranges = view.steady.ranges.lock();
        let seen = ranges
            .entry((axis.0.to_owned(), axis.1))
            .or_insert((zoom, (low, high)));
        *seen = match *seen {
            (same, (least, most)) if same == zoom => (zoom, (least.min(low), most.max(high))),
            _ => (zoom, (low, high)),
        };
        seen.1
    }
}

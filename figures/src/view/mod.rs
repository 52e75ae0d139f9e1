//! How someone is looking at a figure: what is selected, hidden and scrolled to, and what must
//! stay as it was in the frame before. The finished scene tells what is at each place.

mod calls;
mod hit;
mod needs;
mod steady;
mod subject;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use calls::{CallSheet, Highlighter};
pub use hit::Hit;
pub(crate) use hit::Probe;
pub use steady::Steady;
pub use subject::{CallRef, Exact, Subject, ThreadId};

pub use crate::kinds::execution::{COLLECTED, is_collector_phase};
use crate::kinds::timeline;
use crate::layout::page::{self, MARGIN};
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
        let mut room = timeline::room_in_view(self);
        let fits = |thread: &&T| {
            // A thread that has not been drawn yet may be deep.
            let lanes = view.steady.lanes_of(&id(thread));
            room -= lanes.map_or(f64::INFINITY, timeline::track_height);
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

    pub(crate) fn selection(&self) -> &[Subject] {
        self.view.as_ref().map_or(&[], |view| &view.selection)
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
}

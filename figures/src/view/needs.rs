//! Which rows of a large feed a frame needs, so that whoever reads them can leave out the rest.

use super::ThreadId;
use crate::kinds::execution::LEAST_COLUMN;
use crate::kinds::timeline::{self, LANE};
use crate::layout::page;
use crate::options::Style;
use crate::{Kind, Options};

impl Options {
    pub fn needs_every_row(&self, kind: Kind) -> bool {
        let colors_by_other =
            (self.color_by.as_deref()).is_some_and(|it| !["class", "name"].contains(&it));
        (kind == Kind::Execution && !self.unfolded)
            || colors_by_other
            || self.style == Some(Style::Points)
    }

    pub fn colors_by_class(&self, kind: Kind) -> bool {
        (self.color_by.as_deref()).map_or(kind == Kind::Execution, |column| column == "class")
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

    /// Otherwise the rows of all threads decide which come first.
    fn places_threads_by_name(&self) -> bool {
        !self.only_running && self.sort.as_deref().is_none_or(|order| order == "name")
    }

    /// The view's threads whose rows a figure may draw, from the first on.
    pub fn threads_in_view(&self, kind: Kind) -> Vec<ThreadId> {
        let Some(view) = &self.view else {
            return Vec::new();
        };
        let mut threads = view.steady.threads();
        threads.retain(|thread| view.shows(thread) && self.names_thread(&thread.thread));
        if self.places_threads_by_name() {
            threads.sort_by_cached_key(|thread| thread.clone().into_order());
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

    /// Whether the first of those threads, with so many lanes each, leave no room for the next.
    pub fn is_filled(&self, kind: Kind, lanes: &[usize]) -> bool {
        let taken = lanes.iter().map(|&lanes| timeline::track_height(lanes));
        kind == Kind::Timeline
            && self.places_threads_by_name()
            && taken.sum::<f64>() > timeline::room_in_view(self)
    }
}

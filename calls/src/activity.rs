//! What a feed's threads did in some stretch of time, indexed for walking it backward.

use tine_schema::State;

use crate::{Call, vec_bytes};

/// A call, with its place.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub call: Call,
    pub feedlet: i64,
    pub parent_id: Option<i64>,
}

/// A thread's time in one state.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub feedlet: i64,
    pub ts: i64,
    pub end: i64,
    pub state: State,
    /// The thread that made it runnable, if that is its state; else the one that ended it.
    pub waker: Option<i64>,
}

/// Spans and stretches are in order of feedlet and start, with callers first.
#[derive(Default)]
pub struct Recorded {
    pub spans: Vec<Span>,
    pub stretches: Vec<Stretch>,
    /// As (from, to).
    pub flows: Vec<(i64, i64)>,
}

impl Recorded {
    /// With the indexes that [`Activity`] adds, and the copy that a vector makes as it grows.
    pub fn bytes(&self) -> usize {
        (vec_bytes(&self.spans) + vec_bytes(&self.stretches)) * 3 / 2
            + self.spans.len() * 20
            + self.stretches.len() * size_of::<Wake>()
            + vec_bytes(&self.flows)
            + self.flows.len() * 2 * size_of::<Arrival>()
    }
}

/// A flow reaches span `to` from span `from`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Arrival {
    to: u32,
    pub ts: i64,
    pub from: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wake {
    feedlet: i64,
    ts: i64,
    pub waker: i64,
}

/// Spans are known by their position.
pub struct Activity {
    pub(crate) spans: Vec<Span>,
    /// None of them empty.
    stretches: Vec<Stretch>,
    by_id: Vec<u32>,
    parents: Vec<Option<u32>>,
    /// The spans that last a while, by parent and end. The outermost come last, by thread and end.
    children: Vec<u32>,
    /// Where each span's children start, then where the outermost do, and then the end.
    first_child: Vec<u32>,
    arrivals: Vec<Arrival>,
    wakes: Vec<Wake>,
}

/// The last item that `is_before`, if it `belongs`.
fn last<T>(
    sorted: &[T],
    is_before: impl Fn(&T) -> bool,
    belongs: impl Fn(&T) -> bool,
) -> Option<&T> {
    sorted[..sorted.partition_point(is_before)]
        .last()
        .filter(|item| belongs(item))
}

impl Activity {
    pub fn new(recorded: Recorded) -> Self {
        let Recorded {
            spans,
            mut stretches,
            flows,
        } = recorded;
        let wakes = stretches.iter().filter_map(|stretch| {
            Some(Wake {
                feedlet: stretch.feedlet,
                ts: if stretch.state == State::Runnable {
                    stretch.ts
                } else {
                    stretch.end
                },
                waker: stretch.waker.filter(|&waker| waker != stretch.feedlet)?,
            })
        });
        let mut wakes: Vec<_> = wakes.collect();
        wakes.sort_unstable();
        stretches.retain(|stretch| stretch.ts < stretch.end);
        let mut by_id: Vec<_> = (0..spans.len() as u32).collect();
        by_id.sort_unstable_by_key(|&span| spans[span as usize].call.id);
        let mut all = Self {
            spans,
            stretches,
            by_id,
            parents: Vec::new(),
            children: Vec::new(),
            first_child: Vec::new(),
            arrivals: Vec::new(),
            wakes,
        };
        all.parents = (0..all.spans.len())
            .map(|span| all.find_parent(span))
            .collect();
        all.index_children();
        for (from, to) in flows {
            if let Some((from, to)) = all.find(from).zip(all.find(to)) {
                all.add_flow(from, to);
            }
        }
        all.arrivals.sort_unstable();
        all
    }

    /// A counting sort by parent.
    fn index_children(&mut self) {
        let (spans, outermost) = (&self.spans, self.spans.len());
        let family = |span: usize| self.parents[span].map_or(outermost, |parent| parent as usize);
        let lasting = (0..outermost).filter(|&span| spans[span].call.dur() > 0);
        let mut starts = vec![0; outermost + 2];
        lasting.clone().for_each(|span| starts[family(span)] += 1);
        for family in 1..starts.len() {
            starts[family] += starts[family - 1];
        }
        let mut children = vec![0; starts[outermost] as usize];
        for span in lasting.rev() {
            starts[family(span)] -= 1;
            children[starts[family(span)] as usize] = span as u32;
        }
        for (family, ends) in starts.windows(2).enumerate() {
            children[ends[0] as usize..ends[1] as usize].sort_by_key(|&child| {
                let Span { call, feedlet, .. } = spans[child as usize];
                ((family == outermost).then_some(feedlet), call.end)
            });
        }
        (self.children, self.first_child) = (children, starts);
    }

    fn find_parent(&self, span: usize) -> Option<u32> {
        let Span {
            call, parent_id, ..
        } = self.spans[span];
        // A thread's ids usually count its spans.
        let guess = (span as i64).checked_sub(call.id.checked_sub(parent_id?)?)?;
        match self.spans.get(guess as usize) {
            Some(parent) if Some(parent.call.id) == parent_id => Some(guess as u32),
            _ => self.find(parent_id?),
        }
    }

    /// A flow has no times of its own. It may have started its target, if its source had begun by
    /// then; and the target may have waited for it, if its source ended meanwhile.
    fn add_flow(&mut self, from: u32, to: u32) {
        let (source, target) = (self.call(from), self.call(to));
        let started = (source.ts <= target.ts).then_some(source.end.min(target.ts));
        let awaited = (target.ts < source.end && source.end <= target.end).then_some(source.end);
        let times = started.into_iter().chain(awaited).filter(|_| from != to);
        self.arrivals
            .extend(times.map(|ts| Arrival { to, ts, from }));
    }

    pub(crate) fn call(&self, span: u32) -> Call {
        self.spans[span as usize].call
    }

    pub(crate) fn feedlet(&self, span: u32) -> i64 {
        self.spans[span as usize].feedlet
    }

    pub(crate) fn find(&self, id: i64) -> Option<u32> {
        let found = (self.by_id).binary_search_by_key(&id, |&span| self.call(span).id);
        found.ok().map(|at| self.by_id[at])
    }

    /// The child of the span, or the outermost call of the thread, that ended last by `ts`.
    pub(crate) fn last_child(&self, span: Option<u32>, feedlet: i64, ts: i64) -> Option<u32> {
        let family = span.map_or(self.spans.len(), |span| span as usize);
        let siblings = &self.children
            [self.first_child[family] as usize..self.first_child[family + 1] as usize];
        let thread = |child: u32| {
            if span.is_some() {
                feedlet
            } else {
                self.feedlet(child)
            }
        };
        let is_before = |&child: &u32| (thread(child), self.call(child).end) <= (feedlet, ts);
        last(siblings, is_before, |&child| thread(child) == feedlet).copied()
    }

    /// The nearest of the span and its callers on its thread that is open just before `ts`.
    pub(crate) fn open_around(&self, mut span: u32, ts: i64) -> Option<u32> {
        while !(self.call(span).ts < ts && ts <= self.call(span).end) {
            let is_caller =
                |&parent: &u32| parent < span && self.feedlet(parent) == self.feedlet(span);
            span = self.parents[span as usize].filter(is_caller)?;
        }
        Some(span)
    }

    /// The innermost call of the thread just before `ts`.
    pub(crate) fn innermost(&self, feedlet: i64, ts: i64) -> Option<u32> {
        let begun =
            (self.spans).partition_point(|span| (span.feedlet, span.call.ts) < (feedlet, ts));
        let latest = (begun as u32).checked_sub(1);
        self.open_around(latest.filter(|&span| self.feedlet(span) == feedlet)?, ts)
    }

    /// The latest stretch of the thread to start before `ts`.
    pub(crate) fn stretch_before(&self, feedlet: i64, ts: i64) -> Option<&Stretch> {
        let is_before = |stretch: &Stretch| (stretch.feedlet, stretch.ts) < (feedlet, ts);
        last(&self.stretches, is_before, |stretch| {
            stretch.feedlet == feedlet
        })
    }

    pub(crate) fn waker_at(&self, feedlet: i64, ts: i64) -> Option<i64> {
        let is_before = |wake: &Wake| (wake.feedlet, wake.ts) <= (feedlet, ts);
        let wake = last(&self.wakes, is_before, |wake| {
            (wake.feedlet, wake.ts) == (feedlet, ts)
        });
        wake.map(|wake| wake.waker)
    }

    /// The last flow to reach the span by `ts`.
    pub(crate) fn last_arrival(&self, span: u32, ts: i64) -> Option<Arrival> {
        let is_before = |arrival: &Arrival| (arrival.to, arrival.ts) <= (span, ts);
        last(&self.arrivals, is_before, |arrival| arrival.to == span).copied()
    }
}

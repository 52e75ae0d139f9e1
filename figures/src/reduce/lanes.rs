//! Reduces a thread's calls to a lane for each depth, with at most one mark starting in a pixel.

use tine_calls::Call;

use crate::view::{ThreadId, View};

/// One call, or all those of a lane that start in one pixel.
#[derive(Clone)]
pub(crate) struct Mark {
    /// In pixels along the time axis.
    pub from: f64,
    pub to: f64,
    pub count: u64,
    /// These tell of the longest call.
    pub call: Call,
    /// Its start and end, where the window has not cut it.
    pub whole: (i64, i64),
    pub color_key: u32,
    pub class: u32,
    pub object: Option<Box<str>>,
}

impl Mark {
    pub fn length(&self) -> f64 {
        self.to - self.from
    }
}

#[derive(Clone, Default)]
pub(crate) struct Lanes {
    pub lanes: Vec<Vec<Mark>>,
    pub drawn: u64,
    pub too_deep: u64,
}

impl Lanes {
    /// Calls come in order of start. `describe` fills in the mark of one that shows.
    #[inline]
    pub fn add(
        &mut self,
        depth: usize,
        most_lanes: usize,
        call: Call,
        (from, to): (f64, f64),
        describe: impl FnOnce(&mut Mark),
    ) {
        if depth >= most_lanes {
            self.too_deep += 1;
            return;
        }
        if self.lanes.len() <= depth {
            self.lanes.resize(depth + 1, Vec::new());
        }
        self.drawn += 1;
        let lane = &mut self.lanes[depth];
        match lane
            .last_mut()
            .filter(|mark| from < mark.from.floor() + 1.0)
        {
            Some(mark) => {
                (mark.to, mark.count) = (mark.to.max(to), mark.count + 1);
                if call.dur() > mark.call.dur() {
                    (mark.call, mark.whole) = (call, (call.ts, call.end));
                    describe(mark);
                }
            }
            None => {
                let mut mark = Mark {
                    from,
                    to,
                    count: 1,
                    call,
                    whole: (call.ts, call.end),
                    color_key: 0,
                    class: 0,
                    object: None,
                };
                describe(&mut mark);
                lane.push(mark);
            }
        }
    }

    /// Adds empty lanes, up to as many as the thread has needed in the view.
    pub fn keep_steady(&mut self, view: &View, thread: ThreadId) {
        self.lanes
            .resize(view.steady.grow_lanes(thread, self.lanes.len()), Vec::new());
    }

    /// Keeps the first so many lanes.
    pub fn truncate(&mut self, lanes: usize) {
        let cut = self.lanes.drain(lanes.min(self.lanes.len())..).flatten();
        let calls: u64 = cut.map(|mark| mark.count).sum();
        (self.drawn, self.too_deep) = (self.drawn - calls, self.too_deep + calls);
    }

    /// Each with its depth.
    pub fn marks(&self) -> impl Iterator<Item = (usize, &Mark)> {
        let lanes = self.lanes.iter().enumerate();
        lanes.flat_map(|(depth, lane)| lane.iter().map(move |mark| (depth, mark)))
    }
}

/// Maps some time onto some pixels.
#[derive(Clone, Copy)]
pub(crate) struct Ruler {
    pub start: i64,
    from: f64,
    pixels_per_ns: f64,
}

impl Ruler {
    pub fn new((start, end): (i64, i64), (from, to): (f64, f64)) -> Self {
        let pixels_per_ns = (to - from) / end.abs_diff(start).max(1) as f64;
        Self {
            start,
            from,
            pixels_per_ns,
        }
    }

    #[inline]
    pub fn at(&self, ts: i64) -> f64 {
        self.from + ts.max(self.start).abs_diff(self.start) as f64 * self.pixels_per_ns
    }

    #[inline]
    pub fn span(&self, call: &Call) -> (f64, f64) {
        (self.at(call.ts), self.at(call.end))
    }
}

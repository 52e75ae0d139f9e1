//! Cuts rows to the time that a figure shows.

use super::Tally;
use super::samples::Sample;
use crate::Options;
use crate::input::Run;

#[derive(Clone)]
pub(crate) struct Window {
    pub start: i64,
    pub end: i64,
    /// The last sample before the window, and the first after it.
    pub before: Option<Sample>,
    pub after: Option<Sample>,
}

impl Window {
    pub fn new(options: &Options) -> Self {
        let (start, end) = (
            options.start_ts.unwrap_or(i64::MIN),
            options.end_ts.unwrap_or(i64::MAX),
        );
        Self {
            start,
            end,
            before: None,
            after: None,
        }
    }

    fn note_outside(&mut self, sample: Sample) {
        let place = |sample: Sample| (sample.ts, sample.seq);
        if sample.ts < self.start {
            if self
                .before
                .is_none_or(|known| place(known) <= place(sample))
            {
                self.before = Some(sample);
            }
        } else if self.after.is_none_or(|known| place(sample) < place(known)) {
            self.after = Some(sample);
        }
    }

    pub fn merge(&mut self, later: &Self) {
        (later.before.into_iter().chain(later.after)).for_each(|sample| self.note_outside(sample));
    }

    /// Gives `take` the rows within the window, if there are any, with intervals cut at its ends.
    pub fn cut(&mut self, run: Run, tally: &Tally, take: impl FnOnce(Run, &Tally)) {
        if run.ts.is_none() || (self.start <= tally.start && tally.end <= self.end) {
            return take(run, tally);
        }
        let (mut times, mut durs, mut values, mut seqs) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (row, (ts, dur)) in run.intervals().enumerate() {
            let (value, seq) = (
                run.value.map(|all| all[row]),
                run.seq.map_or(0, |all| all[row]),
            );
            let (from, to) = (ts.max(self.start), ts.saturating_add(dur).min(self.end));
            if from < to || (self.start..=self.end).contains(&ts) {
                times.push(from);
                durs.push(to - from);
                values.extend(value);
                seqs.push(seq);
            } else if let Some(value) = value.filter(|_| run.dur.is_none()) {
                self.note_outside(Sample { ts, seq, value });
            }
        }
        let within = Run {
            len: times.len(),
            ts: Some(&times),
            dur: run.dur.map(|_| &durs[..]),
            value: run.value.map(|_| &values[..]),
            seq: Some(&seqs),
        };
        if within.len > 0 {
            take(within, &Tally::of(within));
        }
    }
}

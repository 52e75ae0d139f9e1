//! Finds the period and phase of a stream from a bounded sample of its start times.
//!
//! The median gap is too rough to fold by: an error of one part in ten thousand drifts a whole
//! period in ten thousand. So it is only a first guess. The guess is refined to the period at
//! which the starts' phases agree best, over a stretch of time that doubles until it is all.

use std::f64::consts::TAU;

use super::{Summary, Tally};
use crate::input::Run;

/// More starts give a steadier estimate under jitter, and take longer to search.
const KEPT: usize = 2048;

/// The `KEPT` distinct times of least rank.
#[derive(Clone)]
struct Least {
    ranked: Vec<(i64, i64)>,
    cutoff: i64,
}

impl Least {
    #[inline(always)]
    fn offer(&mut self, rank: i64, ts: i64) {
        if rank <= self.cutoff {
            self.ranked.push((rank, ts));
            if self.ranked.len() >= 2 * KEPT {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        self.ranked.sort_unstable();
        self.ranked.dedup();
        self.ranked.truncate(KEPT);
        self.cutoff = self.ranked.get(KEPT - 1).map_or(i64::MAX, |last| last.0);
    }

    fn times(&self) -> Vec<i64> {
        let mut least = self.clone();
        least.trim();
        least.ranked.into_iter().map(|(_, ts)| ts).collect()
    }
}

/// The earliest starts, and others scattered over the whole stream.
#[derive(Clone)]
pub(crate) struct Starts {
    earliest: Least,
    scattered: Least,
}

impl Summary for Starts {
    fn add(&mut self, run: Run, _: &Tally) {
        for &ts in run.ts.unwrap_or(&[]) {
            let scramble = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            self.earliest.offer(ts, ts);
            self.scattered
                .offer(scramble(scramble(ts as u64)) as i64, ts);
        }
    }

    fn merge(&mut self, later: Self) {
        for (own, later) in [
            (&mut self.earliest, later.earliest),
            (&mut self.scattered, later.scattered),
        ] {
            later
                .ranked
                .into_iter()
                .for_each(|(rank, ts)| own.offer(rank, ts));
        }
    }
}

impl Starts {
    pub fn new() -> Self {
        let least = Least {
            ranked: Vec::new(),
            cutoff: i64::MAX,
        };
        Self {
            earliest: least.clone(),
            scattered: least,
        }
    }

    /// The sampled times, in order, as nanoseconds after `origin`.
    fn since(&self, origin: i64) -> Vec<f64> {
        let mut times = [self.earliest.times(), self.scattered.times()].concat();
        times.sort_unstable();
        times.dedup();
        times
            .into_iter()
            .map(|ts| ts.abs_diff(origin) as f64)
            .collect()
    }

    /// The period in nanoseconds, given at least two different starts.
    pub fn period(&self) -> Option<f64> {
        let earliest = self.earliest.times();
        let mut gaps: Vec<_> = earliest
            .windows(2)
            .map(|pair| pair[1].abs_diff(pair[0]))
            .collect();
        gaps.sort_unstable();
        let guess = *gaps.get(gaps.len().checked_sub(1)? / 2)? as f64;
        let times = self.since(earliest[0]);
        let span = *times.last()?;
        // The first stretch is searched widely, as jitter can put the median well off.
        let mut reach = (256.0 * guess).min(span);
        let mut period = best_period(&times, reach, guess, 0.1 * reach / guess);
        while reach < span {
            reach = (2.0 * reach).min(span);
            period = best_period(&times, reach, period, 0.5);
        }
        for turns in [0.1, 0.02, 0.004, 0.0008] {
            period = best_period(&times, span, period, turns);
        }
        Some(period.max(1.0))
    }

    /// How far into a period, counted from `origin`, the typical start lies; and how well the
    /// starts agree on that, from 0 to 1.
    pub fn phase(&self, origin: i64, period: f64) -> (f64, f64) {
        let times = self.since(origin);
        let (sin, cos) = resultant(&times, period);
        (
            sin.atan2(cos) / TAU * period,
            sin.hypot(cos) / times.len().max(1) as f64,
        )
    }
}

/// The sum of the times as unit vectors on a dial that turns once in a period.
fn resultant(times: &[f64], period: f64) -> (f64, f64) {
    let vectors = times
        .iter()
        .map(|time| ((time / period).fract() * TAU).sin_cos());
    vectors.fold((0.0, 0.0), |sum, (sin, cos)| (sum.0 + sin, sum.1 + cos))
}

/// The best of the periods that drift from `guess` by at most `turns` over the first `reach`.
fn best_period(times: &[f64], reach: f64, guess: f64, turns: f64) -> f64 {
    let times = &times[..times.partition_point(|&time| time <= reach)];
    let steps = (turns * 10.0).ceil().max(5.0) as i32;
    let agreement = |period| {
        let (sin, cos) = resultant(times, period);
        sin.hypot(cos)
    };
    let mut best = (agreement(guess), guess);
    for step in -steps..=steps {
        let period = guess * (1.0 + turns * f64::from(step) / f64::from(steps) * guess / reach);
        let score = agreement(period);
        if score > best.0 + 1e-9 {
            best = (score, period);
        }
    }
    best.1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::Config;

    use super::*;
    use crate::reduce::testing::{in_partitions, of_intervals, seeded};

    proptest! {
        #![proptest_config(Config { cases: 12, ..seeded() })]

        #[test]
        fn the_period_found_drifts_little_despite_jitter_and_missed_periods(
            period in 1e3..1e7_f64, periods in 200..30_000_u64, salt in 1..1000_u64,
        ) {
            let noise = |n: u64| ((n * salt).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 7).wrapping_pow(3) % 997;
            let ts: Vec<_> = (0..periods).rev()
                .filter(|&n| n / 10 % 4 != 3)
                .map(|n| (n as f64 + noise(n) as f64 / 997.0 * 0.1) * period)
                .map(|ns| 1_790_000_000_000_000_000 + ns as i64)
                .collect();
            let found = in_partitions(&Starts::new(), of_intervals(&ts, None), 7000).period().unwrap();
            let drift_in_periods = (found / period - 1.0).abs() * periods as f64;
            prop_assert!(drift_in_periods < 0.03, "{found} for {period}");
        }
    }
}

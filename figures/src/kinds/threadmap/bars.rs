//! Draws the shares of a thread's states, and tells which state is at a place.

use super::states::{FULL_COLORS, GROUP_SLOTS, SLOTS, Times, add, slot};
use super::{BUCKET, Row};
use crate::kinds::calls::{Fills, duration};
use crate::layout::units::Unit;
use crate::scene::{Color, Item, Point, Rect};
use crate::view::{Exact, Hit, Probe, Subject, ThreadId};

const BUCKETS_PER_TIP: usize = 8;

fn edge(area: Rect, bucket: usize) -> f64 {
    (area.left + bucket as f64 * BUCKET).min(area.right)
}

#[derive(Clone, Copy)]
pub(super) struct Look {
    pub is_full: bool,
}

impl Look {
    /// The name, colour and amount of each state or group that has any, a group at a time.
    pub fn parts(&self, times: &Times) -> impl Iterator<Item = (&'static str, Color, f64)> + use<> {
        let mut shown = Times::default();
        for (index, time) in times.iter().enumerate() {
            shown[if self.is_full {
                index
            } else {
                GROUP_SLOTS[slot(index).1]
            }] += time;
        }
        let mut present: Vec<_> = (0..SLOTS).filter(|&index| shown[index] > 0.0).collect();
        present.sort_by_key(|&index| slot(index).1);
        (present.into_iter())
            .map(move |index| (slot(index).0, Color::hex(FULL_COLORS[index]), shown[index]))
    }

    /// Cuts a length of pixels into the parts' shares of `whole`, with a pixel for even the least.
    fn stack(&self, times: &Times, whole: f64, length: f64) -> Vec<(Color, f64, f64)> {
        let parts: Vec<_> = self.parts(times).collect();
        let (mut sum, mut edge) = (0.0, 0.0);
        let stacked = parts.iter().enumerate().map(|(index, &(_, color, time))| {
            sum += time;
            let room = (length - (parts.len() - 1 - index) as f64).max(0.0);
            let next = (sum / whole * length + 1e-6)
                .round()
                .max(edge + 1.0)
                .min(room);
            (color, std::mem::replace(&mut edge, next), next)
        });
        stacked.collect()
    }

    fn describe(&self, label: &str, times: &Times, amount: impl Fn(f64) -> String) -> String {
        let whole: f64 = times.iter().sum();
        let parts = self.parts(times).map(|(name, _, time)| {
            format!(
                "\n{name} {}{}",
                Unit::Share.write(time / whole, 3),
                amount(time)
            )
        });
        label.to_owned() + &parts.collect::<String>()
    }

    pub fn draw_shares(&self, row: &Row, area: Rect, fills: &mut Fills) {
        let x = |index: usize| edge(area, index);
        for (index, times) in row.buckets.iter().enumerate() {
            let whole = ((x(index + 1) - x(index)) * row.threads as f64).max(times.iter().sum());
            for (color, from, to) in self.stack(times, whole, area.height()) {
                fills.add(
                    Rect::new(
                        (x(index), x(index + 1)),
                        (area.bottom - to, area.bottom - from),
                    ),
                    color,
                );
            }
        }
    }

    pub fn describe_shares(&self, row: &Row, area: Rect, tips: &mut Vec<Item>) {
        let x = |index: usize| edge(area, index);
        for (index, buckets) in row.buckets.chunks(BUCKETS_PER_TIP).enumerate() {
            let mut times = Times::default();
            buckets.iter().for_each(|bucket| add(&mut times, bucket));
            let area = area.columns(x(index * BUCKETS_PER_TIP), x((index + 1) * BUCKETS_PER_TIP));
            tips.push(Item::tip(
                area,
                self.describe(&row.label, &times, |_| String::new()),
            ));
        }
    }

    pub fn draw_summary(&self, row: &Row, area: Rect, fills: &mut Fills, tips: &mut Vec<Item>) {
        for (color, from, to) in self.stack(&row.totals, row.totals.iter().sum(), area.width()) {
            fills.add(area.columns(area.left + from, area.left + to), color);
        }
        let amount = |time: f64| format!(", {}", duration(time as i64));
        tips.push(Item::tip(
            area,
            self.describe(&row.label, &row.totals, amount),
        ));
    }
}

/// The rows as they were drawn.
pub(super) struct Bars {
    pub look: Look,
    pub time: (i64, i64),
    pub rows: Vec<(Rect, ThreadId, Row)>,
}

impl Probe for Bars {
    fn at(&self, (x, y): Point) -> Option<Hit> {
        let (area, on, row) = self.rows.iter().find(|row| row.0.distance((x, y)) <= 1.5)?;
        let index = (((x - area.left) / BUCKET) as usize).min(row.buckets.len() - 1);
        let (times, left) = (&row.buckets[index], area.left + index as f64 * BUCKET);
        let stack = self
            .look
            .stack(times, BUCKET.max(times.iter().sum()), area.height());
        let mut parts = self.look.parts(times).zip(stack);
        let under = parts.find(|(_, (_, _, top))| area.bottom - y <= top + 1.5);
        let ts = |x: f64| {
            let share = (x - area.left) / area.width();
            Exact(
                (self.time.0)
                    .saturating_add((share * self.time.1.abs_diff(self.time.0) as f64) as i64),
            )
        };
        Some(Hit {
            tip: self.look.describe(&row.label, times, |_| String::new()),
            outline: area.columns(left, left + BUCKET).corners(),
            subject: Some(Subject::State {
                on: on.clone(),
                state: under.map(|((name, ..), _)| name.to_owned()),
                from: ts(left),
                to: ts(left + BUCKET),
            }),
        })
    }
}

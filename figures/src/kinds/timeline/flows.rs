//! Flows, as arrows between the calls with their `id`s.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use tine_calls::Texts;

use crate::Error;
use crate::input::Fields;
use crate::layout::palette::INK;
use crate::scene::{Item, Pen, Point, Stroke};

/// The most flows whose ends are looked for, and the most of those that are drawn.
const MOST_FLOWS: usize = 100_000;
const MOST_ARROWS: usize = 300;

/// Where a call is drawn.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub track: usize,
    pub depth: usize,
    pub span: (f64, f64),
}

#[derive(Default)]
pub(super) struct Flows {
    /// The `id`s of each one's calls, and its feed.
    kept: BTreeSet<(i64, i64, u32)>,
    pub count: u64,
}

impl Flows {
    pub const COLUMNS: [&'static str; 2] = ["from_id", "to_id"];

    pub fn add(&mut self, fields: &Fields, texts: &mut Texts) -> Result<(), Error> {
        if fields.column("from_id").is_none() {
            return Ok(());
        }
        let (from, to) = (fields.integers("from_id")?, fields.integers("to_id")?);
        for (ends, feed) in from.iter().zip(&to).zip(fields.texts("feed", texts)?) {
            if let (Some(from), Some(to)) = ends {
                self.count += 1;
                self.kept.insert((from, to, feed));
                if self.kept.len() > MOST_FLOWS {
                    self.kept.pop_last();
                }
            }
        }
        Ok(())
    }

    /// A place to note where each call of a flow is drawn, by `id` and feed.
    pub fn ends(&self) -> HashMap<(i64, u32), Option<End>> {
        let ends = (self.kept.iter()).flat_map(|&(from, to, feed)| [(from, feed), (to, feed)]);
        ends.map(|end| (end, None)).collect()
    }

    /// Those with both ends on the first so many tracks.
    pub fn arrows(
        &self,
        ends: &HashMap<(i64, u32), Option<End>>,
        tracks: usize,
    ) -> Vec<(End, End)> {
        (self.kept.iter())
            .filter_map(|&(from, to, feed)| ends[&(from, feed)].zip(ends[&(to, feed)]))
            .filter(|(from, to)| from.track.max(to.track) < tracks)
            .collect()
    }
}

/// Keeps those between the longest calls, and no two in the same place.
pub(super) fn thin_arrows(arrows: &mut Vec<(End, End)>) {
    let length = |(from, to): &(End, End)| from.span.1 - from.span.0 + to.span.1 - to.span.0;
    arrows.sort_by(|a, b| length(b).total_cmp(&length(a)));
    let mut taken = HashSet::default();
    arrows.retain(|(from, to)| {
        taken.insert([from, to].map(|end| (end.track, end.span.0 as i64 / 2)))
    });
    arrows.truncate(MOST_ARROWS);
}

pub(super) fn draw_arrows(arrows: &[(End, End)], y: impl Fn(&End) -> f64) -> [Item; 2] {
    let (mut shafts, mut heads) = (Vec::new(), Vec::new());
    for (from, to) in arrows {
        // It leaves at its source's end, or at its target's start if the source goes on.
        let tip_x = if from.span.0 > to.span.0 {
            from.span.1.min(to.span.1)
        } else {
            to.span.0
        };
        let (tail, tip): (Point, Point) = (
            (from.span.1.min(tip_x).max(from.span.0), y(from)),
            (tip_x, y(to)),
        );
        let angle = (tip.1 - tail.1).atan2(tip.0 - tail.0);
        let barb = |turn: f64| {
            (
                tip.0 - 5.0 * (angle + turn).cos(),
                tip.1 - 5.0 * (angle + turn).sin(),
            )
        };
        shafts.push(vec![tail, tip]);
        heads.push(vec![barb(-0.45), tip, barb(0.45)]);
    }
    [(shafts, 0.55), (heads, 0.9)].map(|(lines, opacity)| {
        Item::Lines(lines, Stroke::new(INK.faded(opacity), 0.8, Pen::Round))
    })
}

//! Loops drawn as boxes. A box spans its loop's time, and shows the first round stretched to fit.
//!
//! The first round of a recursion is its outermost call. The calls of that name inside it are
//! drawn closed, without what they called.

use std::cell::Cell;

use tine_calls::{Call, Repetition};

use super::MOST_LANES;
use crate::reduce::lanes::Ruler;

/// The room for a box's label.
pub(super) const HEADING: f64 = 14.0;
const LEAST_HEIGHT: f64 = 2.0 * HEADING;
/// Fewer rounds are more often a wrapper inside a wrapper, which hold all that there is to see.
const LEAST_RECURSION: i64 = 8;

pub(super) struct Fold {
    pub repetition: Repetition,
    pub span: (f64, f64),
    pub inside: Folds,
    /// The latest further round of a recursion, and its depth.
    closed: Cell<Option<(Call, usize)>>,
}

impl Fold {
    /// Whether the call is in a later round. Calls come in order.
    fn hides(&self, call: &Call, depth: usize) -> bool {
        let Repetition {
            first, first_end, ..
        } = &self.repetition;
        let is_in = |(round, above): (Call, usize)| {
            depth > above && round.ts <= call.ts && call.end <= round.end
        };
        let is_hidden = call.end > *first_end || self.closed.get().is_some_and(is_in);
        if !is_hidden
            && self.repetition.is_recursion
            && call.name == first.name
            && depth > self.repetition.depth
        {
            self.closed.set(Some((*call, depth)));
        }
        is_hidden
    }
}

pub(super) struct Placed {
    pub span: (f64, f64),
    /// How many boxes it is in, and when the innermost starts.
    pub level: usize,
    pub box_ts: i64,
}

/// A stretch of time, and the boxes in it in order.
pub(super) struct Folds {
    ruler: Ruler,
    pub boxes: Vec<Fold>,
}

impl Folds {
    pub fn new(ruler: Ruler) -> Self {
        Self {
            ruler,
            boxes: Vec::new(),
        }
    }

    /// The box that holds a call, or a loop's time, of this depth.
    fn holder(&self, call: &Call, depth: usize) -> Option<usize> {
        let begun = self
            .boxes
            .partition_point(|fold| fold.repetition.first.ts <= call.ts);
        let outer = &self.boxes[begun.checked_sub(1)?].repetition;
        (depth >= outer.depth && call.ts < outer.end && call.end <= outer.end).then_some(begun - 1)
    }

    /// `None` if the call is in a later round of a box.
    #[inline]
    pub fn place(&self, call: &Call, depth: usize) -> Option<Placed> {
        let (mut folds, mut level) = (self, 0);
        while let Some(index) = folds.holder(call, depth) {
            let fold = &folds.boxes[index];
            if fold.hides(call, depth) {
                return None;
            }
            (folds, level) = (&fold.inside, level + 1);
        }
        Some(Placed {
            span: folds.ruler.span(call),
            level,
            box_ts: folds.ruler.start,
        })
    }

    /// Whether the loop is tall enough to be a box.
    pub fn has_room_for(&self, repetition: &Repetition) -> bool {
        let placed = self.place(&whole(repetition), repetition.depth);
        let is_tall = placed.is_some_and(|Placed { span, .. }| span.1 - span.0 >= LEAST_HEIGHT);
        let is_same = |(fold, _): &(&Fold, usize)| {
            let known = &fold.repetition;
            known.is_recursion
                && (known.first.ts, known.depth) == (repetition.first.ts, repetition.depth)
        };
        let is_new_recursion =
            || repetition.rounds.count >= LEAST_RECURSION && !self.all().iter().any(is_same);
        is_tall
            && repetition.depth < MOST_LANES
            && repetition.first_end > repetition.first.ts
            && (!repetition.is_recursion || is_new_recursion())
    }

    /// Adds the outermost of some loops that have room. Stretching changes what fits inside them.
    pub fn add(&mut self, mut loops: Vec<Repetition>) {
        loops.sort_by_key(|found| (found.first.ts, -i128::from(found.end), found.depth));
        let mut taken_to = i64::MIN;
        for mut repetition in loops {
            if repetition.first.ts < taken_to {
                continue;
            }
            taken_to = repetition.end;
            if repetition.is_recursion {
                repetition.pattern += ", recursively";
            }
            let (time, mut folds) = (whole(&repetition), &mut *self);
            while let Some(index) = folds.holder(&time, repetition.depth) {
                folds = &mut folds.boxes[index].inside;
            }
            let (from, to) = folds.ruler.span(&time);
            let ruler = Ruler::new((time.ts, repetition.first_end), (from + HEADING, to - 3.0));
            let at = folds
                .boxes
                .partition_point(|fold| fold.repetition.first.ts <= time.ts);
            folds.boxes.insert(
                at,
                Fold {
                    repetition,
                    span: (from, to),
                    inside: Folds::new(ruler),
                    closed: Cell::default(),
                },
            );
        }
    }

    /// Every box, with how many others it is in.
    pub fn all(&self) -> Vec<(&Fold, usize)> {
        let mut all: Vec<_> = self.boxes.iter().map(|fold| (fold, 0)).collect();
        let mut next = 0;
        while let Some(&(fold, level)) = all.get(next) {
            all.extend(fold.inside.boxes.iter().map(|inner| (inner, level + 1)));
            next += 1;
        }
        all
    }
}

/// It has no name, so that it is not taken for a round of a recursion.
fn whole(repetition: &Repetition) -> Call {
    Call {
        name: u32::MAX,
        end: repetition.end,
        ..repetition.first
    }
}

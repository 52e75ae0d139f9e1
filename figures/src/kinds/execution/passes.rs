//! Puts the calls in their columns, and finds the loops that are tall enough to fold.
//!
//! Folding stretches a loop's first round, which may make room for the loops in that, so the calls
//! are placed again until no more are found.

use tine_calls::{Call, Likeness, Nest, Repeats, Repetition};

use super::collection::{Collection, Phases};
use super::{Column, MOST_LANES};
use crate::kinds::calls::Particulars;
use crate::reduce::lanes::Lanes;
use crate::reduce::threads::{Threads, places};
use crate::{Error, Options};

/// How deep boxes nest. Each level costs a pass.
const FOLD_LEVELS: usize = 3;

pub(super) struct Passes<'a> {
    pub options: &'a Options,
    pub color_column: &'a str,
    pub shown: &'a [usize],
    pub phases: Phases,
    pub columns: &'a mut [Column],
    pub collection: &'a mut Collection,
}

/// A view may fold only the loops inside some calls.
fn is_to_fold(options: &Options, column: &Column, found: &Repetition) -> bool {
    let calls = options.view.as_ref().map_or(&[][..], |view| &view.folds);
    calls.is_empty()
        || calls.iter().any(|call| {
            let (start, end) = call.span();
            call.on.is(&column.thread) && start <= found.first.ts && found.end <= end
        })
}

impl Passes<'_> {
    pub fn run(mut self, threads: &mut Threads) -> Result<(), Error> {
        let levels = if self.options.unfolded {
            0
        } else {
            FOLD_LEVELS
        };
        for level in 0..=levels {
            if !self.pass(threads, Some(level).filter(|&level| level < levels))? {
                break;
            }
        }
        Ok(())
    }

    /// Places the calls afresh, and folds the loops that are inside so many boxes. Tells whether
    /// there were any, which puts the places out of date.
    fn pass(&mut self, threads: &mut Threads, fold_level: Option<usize>) -> Result<bool, Error> {
        let (options, columns) = (self.options, &mut *self.columns);
        for column in &mut *columns {
            column.calls = Lanes::default();
        }
        let mut repeats = Repeats::new(options.same.unwrap_or(Likeness::Shape));
        let mut loops = vec![Vec::<Repetition>::new(); columns.len()];
        let mut keep_loops = |repeats: &mut Repeats, columns: &[Column], place: Option<usize>| {
            for mut found in repeats.found.drain(..) {
                // Callers outside the box were not searched, so the call carries its depth.
                found.depth = found.first.id as usize;
                if let Some(place) = place
                    && columns[place].folds.has_room_for(&found)
                    && is_to_fold(options, &columns[place], &found)
                {
                    loops[place].push(found);
                }
            }
        };
        let places = places(self.shown);
        let (mut nest, mut thread, mut place, mut box_ts) = (Nest::default(), usize::MAX, None, 0);
        let wanted = Particulars::columns(self.color_column, &["category"]);
        threads.pass(&wanted, true, |threads, fields, timed| {
            let texts = &mut threads.texts;
            let categories = fields.texts("category", texts)?;
            let particulars = Particulars::of(fields, self.color_column)?;
            self.phases.learn(texts);
            for row in timed {
                if self.phases.include(&row.call, categories[row.row]) {
                    self.collection.add_phase(row.call);
                    continue;
                }
                if thread != row.thread {
                    repeats.end_thread(texts);
                    keep_loops(&mut repeats, columns, place);
                    (nest, thread) = (Nest::default(), row.thread);
                    place = places.get(&thread).copied();
                }
                let Some(column) = place.map(|place| &mut columns[place]) else {
                    continue;
                };
                let depth = nest.depth_of(row.call);
                let Some(placed) = column.folds.place(&row.call, depth) else {
                    continue;
                };
                (column.calls).add(depth, MOST_LANES, row.call, placed.span, |mark| {
                    particulars.fill(mark, row, texts);
                });
                if fold_level == Some(placed.level) {
                    // No loop runs from one box into the next.
                    if std::mem::replace(&mut box_ts, placed.box_ts) != placed.box_ts {
                        repeats.end_thread(texts);
                    }
                    let id = depth as i64;
                    repeats.push(Call { id, ..row.call }, false, texts);
                }
            }
            keep_loops(&mut repeats, columns, place);
            Ok(())
        })?;
        repeats.end_thread(&threads.texts);
        keep_loops(&mut repeats, columns, place);
        let found_any = loops.iter().any(|loops| !loops.is_empty());
        for (column, loops) in columns.iter_mut().zip(loops) {
            column.folds.add(loops);
        }
        Ok(found_any)
    }
}

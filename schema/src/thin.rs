//! Thins a table's rows to those that show when time is drawn coarsely.
//!
//! At level `n`, time is cut into cells of `2^n` nanoseconds. Where a cell is no wider than a
//! pixel, the thinned rows draw as all of them do. Thinning again at a higher level is allowed.
//!
//! | Table | A cell of a feedlet keeps |
//! |---|---|
//! | `intervals` | The longest call that starts in it at each depth, and the callers of those |
//! | `samples` | The first, last, least and greatest of each name, and a NaN if it has any |
//! | `states` | Those as long as a cell, and for the others one row of each state, with their sum |

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int32Type, Int64Type};
use arrow::error::ArrowError;

use crate::Table;

/// The stored columns that [`thin`] needs, for the tables that it knows.
pub fn thinning_columns(table: Table) -> Option<[&'static str; 4]> {
    match table {
        Table::Intervals => Some(["feedlet", "ts", "dur", "depth"]),
        Table::Samples => Some(["feedlet", "ts", "name", "value"]),
        Table::States => Some(["feedlet", "ts", "dur", "state"]),
        Table::Events | Table::Stacks | Table::Flows => None,
    }
}

/// The rows are in the stored order and have the [`thinning_columns`], as does the result.
pub fn thin(table: Table, rows: &RecordBatch, level: u32) -> Result<RecordBatch, ArrowError> {
    let (feedlets, ts) = (
        values::<Int64Type>(rows, "feedlet"),
        values::<Int64Type>(rows, "ts"),
    );
    let cells = cells(feedlets, ts, level);
    let take = |kept: Vec<u32>| take_record_batch(rows, &UInt32Array::from(kept));
    let keys = |name| rows[name].as_dictionary::<Int32Type>().keys().values();
    match table {
        Table::Intervals => {
            let depths = values::<Int32Type>(rows, "depth");
            take(longest_calls(
                cells,
                values::<Int64Type>(rows, "dur"),
                depths,
            ))
        }
        Table::Samples => take(extremes(
            cells,
            keys("name"),
            values::<Float64Type>(rows, "value"),
        )),
        _ => {
            let durs = values::<Int64Type>(rows, "dur");
            let sums = summed_states(cells, ts, durs, keys("state"), level);
            let kept = take(sums.iter().map(|sum| sum.row).collect())?;
            let (schema, mut columns, _) = kept.into_parts();
            let (ts, durs) = (sums.iter().map(|it| it.ts), sums.iter().map(|it| it.dur));
            columns[schema.index_of("ts")?] = Arc::new(Int64Array::from_iter_values(ts));
            columns[schema.index_of("dur")?] = Arc::new(Int64Array::from_iter_values(durs));
            RecordBatch::try_new(schema, columns)
        }
    }
}

fn values<'a, T: ArrowPrimitiveType>(rows: &'a RecordBatch, name: &str) -> &'a [T::Native] {
    rows[name].as_primitive::<T>().values()
}

/// The rows that start in each cell.
fn cells(feedlets: &[i64], ts: &[i64], level: u32) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, cell) = (end, (*feedlets.get(end)?, ts[end] >> level));
        let rest = feedlets[start..].iter().zip(&ts[start..]);
        end += (rest.take_while(|&(&feedlet, &ts)| (feedlet, ts >> level) == cell)).count();
        Some(start..end)
    })
}

/// No figure shows calls that are deeper.
const DEPTHS: usize = 64;

fn longest_calls(
    cells: impl Iterator<Item = Range<usize>>,
    durs: &[i64],
    depths: &[i32],
) -> Vec<u32> {
    let mut wins = vec![false; durs.len()];
    let (mut longest, mut rows) = ([-1_i64; DEPTHS + 1], [0_usize; DEPTHS + 1]);
    for cell in cells {
        let mut deepest = 0;
        for row in cell {
            let lane = (depths[row] as usize).min(DEPTHS);
            // Without a branch, which no processor could predict.
            rows[lane] = select_unpredictable(durs[row] > longest[lane], row, rows[lane]);
            longest[lane] = longest[lane].max(durs[row]);
            deepest = deepest.max(lane);
        }
        for lane in 0..=deepest {
            wins[rows[lane]] |= std::mem::replace(&mut longest[lane], -1) >= 0 && lane < DEPTHS;
        }
    }
    // Going backward, a call's caller is the next row that is less deep. The last row's callers
    // stay too, since the rows after these may be inside them.
    let (mut kept, mut count, mut depth) = (vec![0; durs.len()], 0, DEPTHS as i32);
    for row in (0..durs.len()).rev() {
        let keep = wins[row] | (depths[row] < depth);
        depth = select_unpredictable(keep, depths[row], depth);
        kept[count] = row as u32;
        count += usize::from(keep);
    }
    kept.truncate(count);
    kept.reverse();
    kept
}

/// The rows of one name that a cell keeps. Until it has a finite value, the extremes are `first`.
#[derive(Clone, Copy)]
struct Extremes {
    first: usize,
    last: usize,
    /// With their values.
    least: (usize, f64),
    greatest: (usize, f64),
    gap: usize,
}

impl Extremes {
    fn at(row: usize) -> Self {
        Self {
            first: row,
            last: row,
            least: (row, f64::INFINITY),
            greatest: (row, f64::NEG_INFINITY),
            gap: row,
        }
    }

    #[inline]
    fn with(mut self, rows: Range<usize>, values: &[f64]) -> Self {
        self.last = rows.end - 1;
        for (row, &value) in rows.clone().zip(&values[rows]) {
            if !value.is_finite() {
                self.gap = row;
                continue;
            }
            let (is_less, is_greater) = (value < self.least.1, value > self.greatest.1);
            self.least.0 = select_unpredictable(is_less, row, self.least.0);
            self.least.1 = if is_less { value } else { self.least.1 };
            self.greatest.0 = select_unpredictable(is_greater, row, self.greatest.0);
            self.greatest.1 = if is_greater { value } else { self.greatest.1 };
        }
        self
    }
}

fn extremes(cells: impl Iterator<Item = Range<usize>>, names: &[i32], values: &[f64]) -> Vec<u32> {
    let name_count = names.iter().max().map_or(0, |&last| last as usize + 1);
    let (mut of_name, mut present) = (vec![None; name_count], Vec::new());
    let mut kept = Vec::new();
    for cell in cells {
        let mut row = cell.start;
        for run in names[cell].chunk_by(|a, b| a == b) {
            let name = run[0] as usize;
            let known = of_name[name].get_or_insert_with(|| {
                present.push(name);
                Extremes::at(row)
            });
            *known = known.with(row..row + run.len(), values);
            row += run.len();
        }
        let start = kept.len();
        for it in present.drain(..).filter_map(|name| of_name[name].take()) {
            kept.extend(
                [it.first, it.least.0, it.greatest.0, it.gap, it.last].map(|row| row as u32),
            );
        }
        kept[start..].sort_unstable();
    }
    kept.dedup();
    kept
}

struct Stretch {
    row: u32,
    ts: i64,
    dur: i64,
}

/// The sums lie end to end, from where the first of their rows starts.
fn summed_states(
    cells: impl Iterator<Item = Range<usize>>,
    ts: &[i64],
    durs: &[i64],
    states: &[i32],
    level: u32,
) -> Vec<Stretch> {
    let mut kept = Vec::<Stretch>::new();
    for cell in cells {
        let (start, mut end) = (kept.len(), ts[cell.start]);
        for row in cell {
            let is_short = durs[row] >> level == 0;
            let is_same = |sum: &&mut Stretch| is_short && states[sum.row as usize] == states[row];
            match kept[start..].iter_mut().find(is_same) {
                Some(sum) => sum.dur += durs[row],
                None => kept.push(Stretch {
                    row: row as u32,
                    ts: ts[row],
                    dur: durs[row],
                }),
            }
        }
        for sum in &mut kept[start..] {
            if durs[sum.row as usize] >> level == 0 {
                sum.ts = end;
            }
            end = sum.ts.saturating_add(sum.dur);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn running_sum(steps: impl Iterator<Item = i64>) -> Vec<i64> {
        let add = |sum: &mut i64, step| Some(std::mem::replace(sum, *sum + step));
        steps.scan(-20, add).collect()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_lane_keeps_its_longest_call_with_its_callers(
            rows in vec((0..4_i64, 0..9_i64, 0..4_i32), 1..60), level in 0..5_u32,
        ) {
            let (ts, durs): (_, Vec<_>) = (running_sum(rows.iter().map(|row| row.0)), rows.iter().map(|row| row.1).collect());
            let deepen = |depth: &mut i32, row: &(i64, i64, i32)| { *depth = row.2.min(*depth + 1); Some(*depth) };
            let depths: Vec<_> = rows.iter().scan(-1, deepen).collect();
            let kept = longest_calls(cells(&vec![0; ts.len()], &ts, level), &durs, &depths);
            let mut expected = vec![false; ts.len()];
            for row in (0..ts.len()).rev() {
                let rivals = (0..ts.len()).filter(|&it| (ts[it] >> level, depths[it]) == (ts[row] >> level, depths[row]));
                expected[row] |= rivals.min_by_key(|&it| -durs[it]) == Some(row) || row + 1 == ts.len();
                if let Some(caller) = (0..row).rfind(|&it| depths[it] < depths[row]) {
                    expected[caller] |= expected[row];
                }
            }
            prop_assert_eq!(kept, (0..ts.len() as u32).filter(|&row| expected[row as usize]).collect::<Vec<_>>());
        }

        #[test]
        fn each_name_keeps_its_ends_and_extremes(
            rows in vec((0..4_i64, 0..3_i32, prop_oneof![6 => -9.0..9.0, 1 => Just(f64::INFINITY)]), 1..60),
            level in 0..5_u32,
        ) {
            let ts = running_sum(rows.iter().map(|row| row.0));
            let (names, values): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.1, row.2)).unzip();
            let kept = extremes(cells(&vec![0; ts.len()], &ts, level), &names, &values);
            prop_assert!(kept.is_sorted());
            for row in 0..ts.len() {
                let shape = |among: Vec<usize>| {
                    let own = among.into_iter().filter(|&it| (ts[it] >> level, names[it]) == (ts[row] >> level, names[row]));
                    let own: Vec<_> = own.collect();
                    let finite = || own.iter().map(|&it| values[it]).filter(|value| value.is_finite());
                    (own[0], own[own.len() - 1], finite().reduce(f64::min), finite().reduce(f64::max), finite().count() < own.len())
                };
                prop_assert_eq!(shape(kept.iter().map(|&it| it as usize).collect()), shape((0..ts.len()).collect()));
            }
        }

        #[test]
        fn states_keep_their_time_and_never_overlap(
            rows in vec((0..3_i64, 0..12_i64, 0..3_i32), 1..60), level in 0..5_u32,
        ) {
            let ts = running_sum(rows.iter().map(|row| row.0 + row.1));
            let (durs, states): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.1, row.2)).unzip();
            let kept = summed_states(cells(&vec![0; ts.len()], &ts, level), &ts, &durs, &states, level);
            prop_assert!(kept.windows(2).all(|pair| pair[0].ts + pair[0].dur <= pair[1].ts));
            prop_assert!(kept.iter().all(|sum| (sum.ts - ts[sum.row as usize]).abs() < 2 << level));
            for state in 0..3 {
                let found: i64 = kept.iter().filter(|sum| states[sum.row as usize] == state).map(|sum| sum.dur).sum();
                prop_assert_eq!(found, rows.iter().filter(|row| row.2 == state).map(|row| row.1).sum::<i64>());
            }
        }
    }
}

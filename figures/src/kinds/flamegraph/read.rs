//! Reads stacks, or calls, into a flame graph's paths.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use tine_calls::{Call, Nest, Paths, Texts};

use super::KIND;
use super::difference::Change;
use super::flames::{Flames, ROOT, only_root};
use crate::input::{Roles, optional, scan};
use crate::reduce::threads::Threads;
use crate::reduce::{Tally, check_key_count, is_drawable, tally_by_key};
use crate::{Error, Options, Rows};

/// Calls gather in a tree of their own, each one step from its caller, until it has this many paths.
const MOST_PENDING: usize = 50_000;

/// A power of two by which a column's fractions become whole weights, whose sum fits a bigint.
pub(super) fn scale_of(rows: &dyn Rows, column: usize) -> Result<f64, Error> {
    let roles = Roles {
        value: Some(column),
        ..Roles::default()
    };
    let tally = Tally::total(tally_by_key(rows, roles)?.iter().map(|(_, tally)| tally));
    let bits = tally.peak.max(1e-280).log2() + (tally.finite.max(1) as f64).log2();
    Ok((61.0 - bits).floor().exp2())
}

impl Flames {
    /// Gives the names, and the number of rows. Weights are whole unless there is a `scale`.
    pub(super) fn add_stacks(
        &mut self,
        rows: &dyn Rows,
        weight: &str,
        scale: Option<f64>,
    ) -> Result<(Texts, u64), Error> {
        let (mut texts, mut count) = (Texts::default(), 0);
        scan(rows, &["feed", "frames", weight], false, |fields| {
            let Some(stacks) = fields.column("frames") else {
                return Ok(());
            };
            let stacks = cast(stacks, &DataType::new_list(DataType::Utf8View, true))?;
            let stacks = stacks.as_list::<i32>();
            let frames = texts.numbers(stacks.values())?;
            let feeds = fields.texts("feed", &mut texts)?;
            let weights = match scale {
                Some(scale) => fields.floats(weight)?.unary_opt(|weight| {
                    (weight >= 0.0 && is_drawable(weight, false)).then_some((weight * scale) as i64)
                }),
                None if fields.column(weight).is_none() => vec![1; fields.len()].into(),
                None => fields.integers(weight)?,
            };
            count += fields.len() as u64;
            for (row, ends) in stacks.offsets().windows(2).enumerate() {
                let outermost_first = frames[ends[0] as usize..ends[1] as usize].iter().rev();
                match optional(&weights, row) {
                    Some(weight @ 0..) if stacks.is_valid(row) => {
                        self.add(
                            feeds[row],
                            outermost_first.copied(),
                            weight,
                            Change::default(),
                        );
                    }
                    _ => self.left_out += 1,
                }
            }
            check_key_count(texts.count())
        })?;
        Ok((texts, count))
    }

    /// Likewise. Each call adds its self time to its path.
    pub(super) fn add_calls(
        &mut self,
        rows: &dyn Rows,
        options: &Options,
    ) -> Result<(Texts, u64), Error> {
        let mut threads = Threads::new(KIND, rows, options)?;
        let (mut tree, mut nest) = (only_root(), Nest::<u32>::default());
        let (mut thread, mut count) = (usize::MAX, 0);
        let close_before = |tree: &mut Paths, nest: &mut Nest<u32>, next: Option<&Call>| {
            while let Some(closed) = nest.close_before(next) {
                let total = &mut tree.totals_mut(closed.data).dur;
                *total = total.saturating_add(closed.self_dur);
            }
        };
        threads.pass(&["name"], true, |threads, fields, timed| {
            count += fields.len() as u64;
            for row in timed {
                let is_same_thread = std::mem::replace(&mut thread, row.thread) == row.thread;
                close_before(&mut tree, &mut nest, is_same_thread.then_some(&row.call));
                let feed = threads.all[thread].feed;
                let caller = nest.open.last().map(|caller| caller.data);
                let caller = caller.unwrap_or_else(|| tree.child(ROOT, feed));
                nest.enter(row.call, tree.child(caller, row.call.name));
                if tree.count() > MOST_PENDING + 2 * nest.open.len() {
                    self.add_tree(std::mem::replace(&mut tree, only_root()));
                    let mut node = tree.child(ROOT, feed);
                    for open in &mut nest.open {
                        node = tree.child(node, open.call.name);
                        open.data = node;
                    }
                }
            }
            Ok(())
        })?;
        close_before(&mut tree, &mut nest, None);
        self.add_tree(tree);
        Ok((threads.texts, count))
    }
}

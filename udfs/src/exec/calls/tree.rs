//! `call_tree`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray, StringViewBuilder, UInt32Array};
use arrow::compute::{take, take_arrays};
use arrow::row::{OwnedRow, RowConverter, SortField};
use async_stream::try_stream;
use datafusion::common::{Result, exec_err};
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tine_calls::{CallTree, Link, Share, Texts, TreeRows};

use super::columns::{depths, integers};
use super::read::{Cutter, columns, optional};
use super::{Held, Run};
use crate::exec::Batches;
use crate::exec::guard::Watch;
use crate::plan::spec::{Guard, Roles};

/// A batch ends early once its paths are this long.
const BATCH_TEXT: usize = 1 << 20;

/// Numbers the distinct values of some columns.
struct Numbering {
    names: Vec<String>,
    converter: RowConverter,
    numbers: HashMap<OwnedRow, usize>,
    values: Vec<OwnedRow>,
}

impl Numbering {
    fn new(run: &Run, names: Vec<String>) -> Result<Self> {
        let schema = run.node.inputs[0].schema();
        let fields = names
            .iter()
            .map(|name| schema.field_with_unqualified_name(name));
        let fields = fields.map_ok(|field| SortField::new(field.data_type().clone()));
        Ok(Self {
            converter: RowConverter::new(fields.try_collect()?)?,
            names,
            numbers: HashMap::new(),
            values: Vec::new(),
        })
    }

    fn number(&mut self, batch: &RecordBatch, row: usize) -> Result<usize> {
        if self.names.is_empty() {
            return Ok(0);
        }
        let names = self.names.iter().map(String::as_str).collect_vec();
        let value = self
            .converter
            .convert_columns(&columns(&batch.slice(row, 1), &names))?;
        let number = self
            .numbers
            .entry(value.row(0).owned())
            .or_insert_with_key(|value| {
                self.values.push(value.clone());
                self.values.len() - 1
            });
        Ok(*number)
    }

    fn bytes(&self) -> usize {
        let each = self.values.last().map_or(0, |value| value.as_ref().len());
        2 * self.values.len() * (size_of::<OwnedRow>() + each)
    }
}

struct Builder {
    run: Run,
    keys: Vec<String>,
    /// Whether several feeds would be mixed by accident.
    is_guarded: bool,
    names: Texts,
    groups: Numbering,
    scopes: Numbering,
    memory: Held,
}

pub fn run(run: Run, keys: Vec<String>, mixes: bool) -> Batches {
    try_stream! {
        let passed = run.schema().fields().iter().map(|field| field.name().clone());
        let passed = passed.take_while(|name| name != "path").collect_vec();
        let feed = run.has("feed").then(|| "feed".to_owned());
        let mut builder = Builder {
            is_guarded: !mixes && feed.as_ref().is_some_and(|feed| !keys.contains(feed)),
            names: Texts::default(),
            scopes: Numbering::new(&run, passed.iter().cloned().chain(feed).collect())?,
            groups: Numbering::new(&run, passed)?,
            memory: run.memory("the paths of the calls", "select fewer calls"),
            keys,
            run,
        };
        let mut shares = vec![Share::default()];
        while let Some(share) = shares.pop() {
            let Some(tree) = builder.build(share).await? else {
                shares.extend(share.split().into_iter().flatten());
                continue;
            };
            if tree.is_linking() {
                shares.clear();
            }
            let mut rows = tree.into_rows();
            let names = (0..builder.names.count() as u32).map(|name| &builder.names[name]);
            let names = StringViewArray::from_iter_values(names);
            let groups = builder.groups.values.iter().map(OwnedRow::row);
            let groups = builder.groups.converter.convert_rows(groups)?;
            while let Some(batch) = builder.next_batch(&mut rows, &names, &groups)? {
                yield batch;
            }
        }
    }
    .boxed()
}

impl Builder {
    /// `None` if only a smaller share may fit.
    async fn build(&mut self, share: Share) -> Result<Option<CallTree>> {
        let run = &self.run;
        let threads = run.thread_columns(&self.keys);
        let cuts = threads
            .iter()
            .copied()
            .chain(self.keys.iter().map(String::as_str));
        let cuts = cuts.unique().collect_vec();
        let feed = run
            .schema_of_calls()
            .index_of("feed")
            .ok()
            .filter(|_| self.is_guarded);
        let watch = feed.map(|column| {
            let guard = Guard {
                column,
                what: "feed".into(),
                per_group: false,
            };
            Watch::new(&Roles::new(&run.node.label(), Vec::new(), 0), &guard, &[])
        });
        let mut tree = CallTree::new(share);
        loop {
            let (mut batches, mut cutter) = (run.nested_calls(&threads).await?, Cutter::default());
            while let Some(batch) = batches.try_next().await? {
                watch.iter().try_for_each(|watch| watch.check(&batch))?;
                let calls = run.calls(&batch, &mut self.names)?;
                let parents = run.integers(&batch, "parent_id")?.filter(|_| run.has("id"));
                let self_durs = run.integers(&batch, "self_dur")?;
                for (rows, is_new) in cutter.cut(&batch, &cuts)? {
                    if is_new {
                        let group = self.groups.number(&batch, rows.start)?;
                        tree.start_thread(group, self.scopes.number(&batch, rows.start)?);
                    }
                    for row in rows {
                        let link = parents.as_ref().map_or(Link::Unstated, |parents| {
                            optional(parents, row).map_or(Link::Outermost, Link::Parent)
                        });
                        let self_dur = self_durs.as_ref().and_then(|durs| optional(durs, row));
                        tree.push(calls[row], link, self_dur);
                    }
                }
                let fixed = self.names.bytes() + self.groups.bytes() + self.scopes.bytes();
                if tree.is_linking() || share.split().is_none() {
                    self.memory.hold(fixed + tree.bytes())?;
                } else if !self.memory.holds_with_ease(fixed + tree.bytes()) {
                    return Ok(None);
                }
            }
            if !tree.restart() {
                return Ok(Some(tree));
            }
        }
    }

    fn next_batch(
        &self,
        tree: &mut TreeRows,
        names: &StringViewArray,
        groups: &[ArrayRef],
    ) -> Result<Option<RecordBatch>> {
        let most = self.run.batch_rows();
        let mut paths = StringViewBuilder::with_capacity(most).with_fixed_block_size(1 << 17);
        let (mut rows, mut text) = (Vec::with_capacity(most), 0);
        while rows.len() < most
            && text < BATCH_TEXT
            && let Some((node, path)) = tree.next(&self.names)
        {
            if [node.totals.dur, node.totals.self_dur].contains(&i64::MAX) {
                return exec_err!(
                    "the total duration of {path} overflows a bigint\n  help: select fewer calls"
                );
            }
            paths.append_value(path);
            text += path.len();
            rows.push(node);
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let group = UInt32Array::from_iter_values(rows.iter().map(|row| row.group as u32));
        let name = UInt32Array::from_iter_values(rows.iter().map(|row| row.name));
        let mut columns = take_arrays(groups, &group, None)?;
        columns.extend([
            Arc::new(paths.finish()),
            take(names, &name, None)?,
            depths(&rows, |row| row.depth),
            integers(&rows, |row| row.totals.count),
            integers(&rows, |row| row.totals.dur),
            integers(&rows, |row| row.totals.self_dur),
            integers(&rows, |row| row.path_id),
            integers(&rows, |row| row.parent_path_id),
        ]);
        self.run.batch(columns).map(Some)
    }
}

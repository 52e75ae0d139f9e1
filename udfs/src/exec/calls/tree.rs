//! `call_tree`.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringViewArray, StringViewBuilder, UInt32Array,
};
use arrow::compute::{take, take_arrays};
use arrow::row::{OwnedRow, RowConverter, SortField};
use async_stream::try_stream;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;
use tine_calls::{CallTree, Room, SetAside, Texts, TreeRow, TreeRows};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::columns::{BATCH_TEXT, depths, integers};
use super::read::{Cutter, LinkedCalls, columns};
use super::{Held, Run};
use crate::exec::Batches;
use crate::exec::guard::Watch;
use crate::plan::spec::{Guard, Roles};

const HELD: &str = "the paths of the calls";
const REMEDY: &str = "select fewer calls";

/// Each holds a forest. More would outrun the one stream that takes their rows.
const MOST_WORKERS: usize = 4;
const CHUNKS_AHEAD: usize = 4;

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
    memory: Arc<Held>,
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
            memory: Arc::new(run.memory(HELD, REMEDY)),
            keys,
            run,
        };
        let mut forest = builder.build().await?.into_forest();
        if forest.has_spilled() {
            forest.spill()?;
            builder.memory.hold(builder.fixed_bytes() + forest.bytes())?;
        }
        let (mut rows, rest) = forest.into_rows();
        let lister = Arc::new(Lister::new(builder, rest)?);
        while let Some(batch) = lister.next_batch(&mut rows)? {
            yield batch;
        }
        drop(rows);
        let mut workers = RecordBatchReceiverStream::builder(Arc::clone(lister.run.schema()), 2);
        let most = lister.run.state.config().target_partitions().min(MOST_WORKERS);
        for _ in 0..most.min(lister.waiting()) {
            let (lister, sender) = (Arc::clone(&lister), workers.tx());
            workers.spawn_blocking(move || lister.list_rest(&sender));
        }
        for await batch in workers.build() {
            yield batch?;
        }
    }
    .boxed()
}

impl Builder {
    fn fixed_bytes(&self) -> usize {
        self.names.bytes() + self.groups.bytes() + self.scopes.bytes()
    }

    async fn build(&mut self) -> Result<CallTree> {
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
        let mut tree = CallTree::new(Room::FIRST);
        loop {
            let (sender, receiver) = mpsc::channel(CHUNKS_AHEAD);
            let memory = Arc::clone(&self.memory);
            let growing = SpawnedTask::spawn_blocking(move || grow(tree, receiver, &memory));
            let (mut batches, mut cutter) = (run.nested_calls(&threads).await?, Cutter::default());
            while let Some(batch) = batches.try_next().await? {
                watch.iter().try_for_each(|watch| watch.check(&batch))?;
                let mut stretches = Vec::new();
                for (rows, is_new) in cutter.cut(&batch, &cuts)? {
                    let mut numbers = || -> Result<_> {
                        Ok((
                            self.groups.number(&batch, rows.start)?,
                            self.scopes.number(&batch, rows.start)?,
                        ))
                    };
                    let thread = is_new.then(&mut numbers).transpose()?;
                    stretches.push((rows, thread));
                }
                let chunk = Chunk {
                    calls: run.linked_calls(&batch, &mut self.names)?,
                    stretches,
                    fixed_bytes: self.fixed_bytes(),
                };
                if sender.send(chunk).await.is_err() {
                    break;
                }
            }
            drop(sender);
            tree = growing
                .join_unwind()
                .await
                .map_err(|error| exec_datafusion_err!("{error}"))??;
            if !tree.restart() {
                return Ok(tree);
            }
        }
    }
}

/// A batch, made ready on one thread for another to add to the tree.
struct Chunk {
    calls: LinkedCalls,
    stretches: Vec<Stretch>,
    /// What is held besides the tree.
    fixed_bytes: usize,
}

/// Rows of one thread, with its group and scope if it begins there.
type Stretch = (Range<usize>, Option<(usize, usize)>);

fn grow(mut tree: CallTree, mut chunks: Receiver<Chunk>, memory: &Held) -> Result<CallTree> {
    while let Some(chunk) = chunks.blocking_recv() {
        for (rows, thread) in chunk.stretches {
            if let Some((group, scope)) = thread {
                tree.start_thread(group, scope);
            }
            for (call, link, self_dur) in rows.map(|row| chunk.calls.get(row)) {
                tree.push(call, link, self_dur);
            }
        }
        if !memory.holds_with_ease(chunk.fixed_bytes + tree.bytes()) {
            tree.forest().spill()?;
            memory.hold(chunk.fixed_bytes + tree.bytes())?;
        }
    }
    Ok(tree)
}

/// Turns forests into rows, on several threads.
struct Lister {
    run: Run,
    names: Texts,
    name_column: StringViewArray,
    groups: Vec<ArrayRef>,
    /// What the first forest set aside, and the memory that holds that.
    rest: Mutex<Vec<SetAside>>,
    memory: Arc<Held>,
}

impl Lister {
    fn new(builder: Builder, rest: Vec<SetAside>) -> Result<Self> {
        let Builder {
            run,
            names,
            groups,
            memory,
            ..
        } = builder;
        let all = (0..names.count() as u32).map(|name| &names[name]);
        let values = groups.values.iter().map(OwnedRow::row);
        Ok(Self {
            name_column: StringViewArray::from_iter_values(all),
            groups: groups.converter.convert_rows(values)?,
            rest: Mutex::new(rest),
            memory,
            names,
            run,
        })
    }

    fn waiting(&self) -> usize {
        self.rest.lock().len()
    }

    fn take(&self) -> Option<SetAside> {
        let mut rest = self.rest.lock();
        let taken = rest.pop()?;
        self.memory.release(taken.bytes());
        Some(taken)
    }

    /// Stops early if the rows are no longer wanted.
    fn list_rest(&self, sender: &Sender<Result<RecordBatch>>) -> Result<()> {
        let (memory, mut own) = (self.run.memory(HELD, REMEDY), Vec::new());
        while let Some(calls) = own.pop().or_else(|| self.take()) {
            let waiting: usize = own.iter().map(SetAside::bytes).sum();
            let forest = calls.grow(Room::LATER, |forest| {
                if sender.is_closed() {
                    return exec_err!("call_tree was cancelled");
                } else if !memory.holds_with_ease(waiting + forest.bytes()) {
                    forest.spill()?;
                }
                memory.hold(waiting + forest.bytes())
            })?;
            let (mut rows, rest) = forest.into_rows();
            own.extend(rest);
            while let Some(batch) = self.next_batch(&mut rows)? {
                if sender.blocking_send(Ok(batch)).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn next_batch(&self, tree: &mut TreeRows) -> Result<Option<RecordBatch>> {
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
        let known = |value: fn(&TreeRow) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(rows.iter().map(value)))
        };
        let mut columns = take_arrays(&self.groups, &group, None)?;
        columns.extend([
            Arc::new(paths.finish()),
            take(&self.name_column, &name, None)?,
            depths(&rows, |row| row.depth),
            known(|row| row.totals.count),
            known(|row| row.totals.dur),
            known(|row| row.totals.self_dur),
            known(|row| row.path_id),
            integers(&rows, |row| row.parent_path_id),
        ]);
        self.run.batch(columns).map(Some)
    }
}

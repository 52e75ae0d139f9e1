//! `compare`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use async_stream::try_stream;
use datafusion::common::{Result, exec_err};
use futures::{StreamExt, TryStreamExt};
use itertools::{Itertools, chain};
use tine_calls::{Comparison, Difference, RankedPath, Strictness, Texts};

use super::columns::{BATCH_TEXT, depths, integers, texts};
use super::read::{Cutter, optional};
use super::{Held, Run};
use crate::exec::Batches;

/// Each costs a little for every path.
const MOST_RUNS: usize = 10_000;

struct Reader {
    comparison: Comparison,
    names: Texts,
    memory: Held,
}

pub fn run(run: Run, strictness: Strictness) -> Batches {
    try_stream! {
        let mut reader = Reader {
            comparison: Comparison::default(),
            names: Texts::default(),
            memory: run.memory("the paths of the runs", "select fewer calls or runs"),
        };
        loop {
            for side in 0..2 {
                reader.read(&run.of_argument(side), side).await?;
            }
            if !reader.comparison.restart() {
                break;
            }
        }
        let Reader { comparison, names, memory: _memory } = reader;
        let differences = comparison.into_differences(&names, strictness);
        let mut ranked = differences.ranked(&names);
        while let Some(batch) = next_batch(&run, &mut ranked, differences.general_growth)? {
            yield batch;
        }
    }
    .boxed()
}

impl Reader {
    async fn read(&mut self, run: &Run, side: usize) -> Result<()> {
        let key = Vec::from_iter(["run", "feed"].into_iter().find(|name| run.has(name)));
        let threads = chain(key.clone(), run.thread_columns(&[]))
            .unique()
            .collect_vec();
        let mut batches = match run.has("frames") {
            true => run.read(&run.node.inputs[0], [], &[], &key).await?,
            false => run.nested_calls(&threads).await?,
        };
        let (mut cutters, mut runs) = (<[Cutter; 3]>::default(), 0);
        while let Some(batch) = batches.try_next().await? {
            for (rows, is_new) in cutters[0].cut(&batch, &key)? {
                runs += usize::from(is_new);
                if runs > MOST_RUNS {
                    return exec_err!(
                        "{} has more than {MOST_RUNS} runs\n  help: select a sample of them",
                        run.node.label()
                    );
                } else if is_new {
                    self.comparison.start_run(side);
                }
                let batch = batch.slice(rows.start, rows.len());
                if run.has("frames") {
                    self.add_stacks(run, &batch)?;
                    continue;
                }
                for (rows, is_new) in cutters[1].cut(&batch, &["feed"])? {
                    if is_new {
                        self.comparison.start_feed();
                    }
                    let batch = batch.slice(rows.start, rows.len());
                    self.add_calls(run, &batch, &threads, &mut cutters[2])?;
                }
            }
            (self.memory).hold(self.names.bytes() + self.comparison.bytes())?;
        }
        Ok(())
    }

    fn add_calls(
        &mut self,
        run: &Run,
        batch: &RecordBatch,
        threads: &[&str],
        cutter: &mut Cutter,
    ) -> Result<()> {
        let calls = run.linked_calls(batch, &mut self.names)?;
        self.comparison.learn(&self.names);
        for (rows, is_new) in cutter.cut(batch, threads)? {
            if is_new {
                self.comparison.start_thread();
            }
            for (call, link, self_dur) in rows.map(|row| calls.get(row)) {
                self.comparison.push_call(call, link, self_dur);
            }
        }
        Ok(())
    }

    fn add_stacks(&mut self, run: &Run, batch: &RecordBatch) -> Result<()> {
        let stacks = cast(
            &batch["frames"],
            &DataType::new_list(DataType::Utf8View, true),
        )?;
        let stacks = stacks.as_list::<i32>();
        let frames = self.names.numbers(stacks.values())?;
        self.comparison.learn(&self.names);
        let (weights, durs) = (run.integers(batch, "weight")?, run.integers(batch, "dur")?);
        for (row, ends) in stacks.offsets().windows(2).enumerate() {
            let weight = weights
                .as_ref()
                .map_or(Some(1), |weights| optional(weights, row));
            let amount = durs.as_ref().map_or(weight, |durs| optional(durs, row));
            let Some((weight, amount)) = weight.zip(amount).filter(|_| stacks.is_valid(row)) else {
                continue;
            };
            if weight < 0 || amount < 0 {
                return exec_err!(
                    "{} has a negative weight or dur\n  help: leave such rows out with WHERE",
                    run.node.label()
                );
            }
            let frames = frames[ends[0] as usize..ends[1] as usize].iter().rev();
            self.comparison.push_stack(frames.copied(), weight, amount);
        }
        Ok(())
    }
}

fn next_batch<'a>(
    run: &Run,
    ranked: &mut impl Iterator<Item = RankedPath<'a>>,
    general_growth: Option<f64>,
) -> Result<Option<RecordBatch>> {
    let (mut rows, mut text) = (Vec::new(), 0);
    while rows.len() < run.batch_rows()
        && text < BATCH_TEXT
        && let Some(row) = ranked.next()
    {
        if row
            .difference
            .self_durs
            .iter()
            .any(|&dur| dur >= i64::MAX as f64)
        {
            return exec_err!(
                "the total duration of {} overflows a bigint\n  help: select fewer calls",
                row.path
            );
        }
        text += row.path.len();
        rows.push(row);
    }
    if rows.is_empty() {
        return Ok(None);
    }
    let floats = |value: &dyn Fn(&RankedPath) -> Option<f64>| -> ArrayRef {
        Arc::new(Float64Array::from_iter(rows.iter().map(value)))
    };
    let amounts = |value: fn(&Difference) -> Option<f64>| {
        integers(&rows, |row| {
            value(row.difference).map(|value| value.round() as i64)
        })
    };
    let are_samples = run.has("frames") && !run.has("dur");
    let columns = vec![
        integers(&rows, |row| row.rank as i64),
        texts(&rows, |row| row.path.as_str()),
        texts(&rows, |row| row.name),
        depths(&rows, |row| row.depth),
        floats(&|row| Some(row.difference.counts[0])),
        floats(&|row| Some(row.difference.counts[1])),
        amounts(|found| Some(found.self_durs[0])),
        amounts(|found| Some(found.self_durs[1])),
        amounts(|found| Some(found.change)),
        amounts(|found| Some(found.interval?.0)),
        amounts(|found| Some(found.interval?.1)),
        texts(&rows, |row| row.difference.verdict.name()),
        floats(&|row| row.share),
        texts(&rows, |row| row.difference.rounds.as_deref()),
        floats(&|row| row.difference.growth),
        floats(&|_| general_growth),
        texts(&rows, |row| {
            row.parted.map(|parted| parted.description.as_str())
        }),
        integers(&rows, |row| row.parted?.times[0]),
        integers(&rows, |row| row.parted?.times[1]),
        texts(&rows, |_| if are_samples { "samples" } else { "ns" }),
        integers(&rows, |row| row.path_id),
        integers(&rows, |row| row.parent_path_id),
    ];
    run.batch(columns).map(Some)
}

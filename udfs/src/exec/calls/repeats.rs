//! `repetitions` and `execution_patterns`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use async_stream::try_stream;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tine_calls::{Call, Execution, IdSet, Likeness, Repeats, Spread, Texts};

use super::Run;
use super::columns::{depths, integers, spreads, texts};
use super::read::{Cutter, columns};
use crate::exec::Batches;

const OPEN_CALLS: &str = "the open calls and their callees";

pub fn repetitions(run: Run, likeness: Likeness) -> Batches {
    try_stream! {
        let memory = run.memory(OPEN_CALLS, "select fewer calls");
        let (mut repeats, mut names) = (Repeats::new(likeness), Texts::default());
        let (threads, mut cutter, mut thread) = (run.thread_columns(&[]), Cutter::default(), Vec::new());
        let mut batches = run.nested_calls(&threads).await?;
        while let Some(batch) = batches.try_next().await? {
            let calls = run.calls(&batch, &mut names)?;
            for (rows, is_new) in cutter.cut(&batch, &threads)? {
                if is_new && !thread.is_empty() {
                    repeats.end_thread(&names);
                    yield take_found(&run, &mut repeats, &thread)?;
                }
                thread = columns(&batch.slice(rows.start, 1), &["feed", "feedlet", "thread"]);
                calls[rows].iter().for_each(|&call| repeats.push(call, false, &names));
            }
            memory.hold(repeats.bytes() + names.bytes())?;
            yield take_found(&run, &mut repeats, &thread)?;
        }
        repeats.end_thread(&names);
        if !repeats.found.is_empty() {
            yield take_found(&run, &mut repeats, &thread)?;
        }
    }
    .boxed()
}

/// `thread` has the one row that tells whose they are.
fn take_found(run: &Run, repeats: &mut Repeats, thread: &[ArrayRef]) -> Result<RecordBatch> {
    let (found, has_ids) = (std::mem::take(&mut repeats.found), run.has("id"));
    let mut columns = take_arrays(thread, &UInt32Array::from(vec![0; found.len()]), None)?;
    columns.extend([
        integers(&found, |r| r.first.ts),
        integers(&found, |r| r.end.checked_sub(r.first.ts)),
        texts(
            &found,
            |r| if r.is_recursion { "recursion" } else { "loop" },
        ),
        texts(&found, |r| r.pattern.as_str()),
        integers(&found, |r| r.length as i64),
        depths(&found, |r| r.depth),
        integers(&found, |r| has_ids.then_some(r.first.id)),
        integers(&found, |r| r.caller.filter(|_| has_ids)),
    ]);
    columns.extend(spreads(&found, |r| r.rounds));
    run.batch(columns)
}

struct Pattern {
    text: String,
    first: Call,
    slowest: Call,
    durs: Spread,
}

#[derive(Default)]
struct Patterns {
    by_shape: HashMap<u64, Pattern>,
    text_bytes: usize,
}

impl Patterns {
    fn take(&mut self, repeats: &mut Repeats) {
        repeats.found.clear();
        for Execution {
            call,
            shape,
            pattern,
        } in repeats.executions.drain(..)
        {
            let known = self.by_shape.entry(shape).or_insert_with(|| {
                self.text_bytes += pattern.capacity();
                Pattern {
                    text: pattern,
                    first: call,
                    slowest: call,
                    durs: Spread::default(),
                }
            });
            known.durs.add(call.dur());
            if call.ts < known.first.ts {
                known.first = call;
            }
            if call.dur() > known.slowest.dur() {
                known.slowest = call;
            }
        }
    }

    fn bytes(&self) -> usize {
        self.text_bytes + self.by_shape.capacity() * size_of::<(u64, Pattern)>()
    }
}

pub fn patterns(run: Run, likeness: Likeness) -> Batches {
    try_stream! {
        let memory = run.memory("the distinct patterns", "select fewer calls, or give same => 'name'");
        let (roots, _memory) = run.roots().await?;
        for (feed, roots) in roots {
            let mut names = Texts::default();
            let found = find_patterns(&run, likeness, &feed, roots, &mut names, &memory).await?;
            let mut calls_by_name = vec![0.0; names.count()];
            for pattern in &found {
                calls_by_name[pattern.first.name as usize] += pattern.durs.count as f64;
            }
            for rows in found.chunks(run.batch_rows()) {
                let shares = rows.iter().map(|p| p.durs.count as f64 / calls_by_name[p.first.name as usize]);
                let mut columns = vec![
                    texts(rows, |_| feed.as_str()),
                    texts(rows, |p| &names[p.first.name]),
                    texts(rows, |p| p.text.as_str()),
                    Arc::new(Float64Array::from_iter_values(shares)),
                    integers(rows, |p| i64::try_from(p.durs.total).ok()),
                    integers(rows, |p| p.first.id),
                    integers(rows, |p| p.slowest.id),
                ];
                columns.extend(spreads(rows, |p| p.durs));
                yield run.batch(columns)?;
            }
        }
    }
    .boxed()
}

/// The commonest first.
async fn find_patterns(
    run: &Run,
    likeness: Likeness,
    feed: &str,
    roots: IdSet,
    names: &mut Texts,
    memory: &super::Held,
) -> Result<Vec<Pattern>> {
    let (mut repeats, mut patterns) = (Repeats::new(likeness), Patterns::default());
    let (read, mut cutter) = (["feedlet", "ts", "id", "dur", "name"], Cutter::default());
    let mut batches = run
        .descendants(&run.node.tables[0], &read, feed.to_owned(), roots.clone())
        .await?;
    while let Some(batch) = batches.try_next().await? {
        if batch.num_rows() == 0 {
            continue;
        }
        let calls = run.calls(&batch, names)?;
        for (rows, is_new) in cutter.cut(&batch, &["feedlet"])? {
            if is_new {
                repeats.end_thread(names);
            }
            calls[rows]
                .iter()
                .for_each(|&call| repeats.push(call, roots.contains(call.id), names));
        }
        patterns.take(&mut repeats);
        memory.hold(repeats.bytes() + names.bytes() + patterns.bytes())?;
    }
    repeats.end_thread(names);
    patterns.take(&mut repeats);
    let found = patterns.by_shape.into_values();
    Ok(found
        .sorted_unstable_by_key(|p| (-p.durs.count, p.first.id))
        .collect())
}

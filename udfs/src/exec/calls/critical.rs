//! `critical_path`: takes the calls in time order, and loads what their feed did meanwhile.
//! Where that does not fit, it halves the calls until it does.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, ident, lit};
use futures::{StreamExt, TryStreamExt};
use tine_calls::{Activity, Call, Cause, IdSet, Part, Recorded, Span, Stretch, Texts};
use tine_schema::State;

use super::columns::{integers, texts};
use super::read::{STORED_ORDER, feeds, optional};
use super::{Held, Run};
use crate::exec::Batches;

/// The most calls taken at once. More would read fewer blocks twice, and hold more.
const MOST_CALLS: usize = 100_000;

pub fn run(run: Run) -> Batches {
    try_stream! {
        let known = ["feed", "id", "ts", "dur"].map(|name| ident(name).is_not_null());
        let mut batches = run.read(&run.node.inputs[0], known, &[], &["feed", "ts"]).await?;
        let (mut feed, mut calls) = (String::new(), Vec::new());
        while let Some(batch) = batches.try_next().await? {
            let more = run.calls(&batch, &mut Texts::default())?;
            for (next_feed, rows) in feeds(&batch)? {
                if next_feed != feed || calls.len() >= MOST_CALLS {
                    let feed = std::mem::replace(&mut feed, next_feed);
                    for await batch in walk(run.clone(), feed, std::mem::take(&mut calls)) {
                        yield batch?;
                    }
                }
                calls.extend(&more[rows]);
            }
        }
        for await batch in walk(run, feed, calls) {
            yield batch?;
        }
    }
    .boxed()
}

fn walk(run: Run, feed: String, calls: Vec<Call>) -> Batches {
    try_stream! {
        let memory = run.memory("all that happened during one call", "choose shorter calls, such as its callees");
        let mut window = Window { run, feed, memory, names: Texts::default(), threads: HashMap::new() };
        let (mut rest, mut at_once, mut parts, mut rows) = (&calls[..], calls.len(), Vec::new(), Vec::new());
        while !rest.is_empty() {
            let (taken, later) = rest.split_at(at_once.min(rest.len()));
            let Some(recorded) = window.load(taken).await? else {
                at_once = taken.len() / 2;
                continue;
            };
            let bytes = recorded.bytes();
            let activity = Activity::new(recorded);
            for call in taken {
                activity.critical_path(call.id, &mut parts);
                if parts.len() > window.run.batch_rows() {
                    window.memory.hold(bytes + size_of_val(&parts[..]))?;
                }
                for &part in parts.iter().rev() {
                    rows.push((call.id, part));
                    if rows.len() == window.run.batch_rows() {
                        yield window.batch(&std::mem::take(&mut rows))?;
                    }
                }
            }
            rest = later;
        }
        yield window.batch(&rows)?;
    }
    .boxed()
}

struct Window {
    run: Run,
    feed: String,
    memory: Held,
    names: Texts,
    /// The name of each feedlet.
    threads: HashMap<i64, u32>,
}

impl Window {
    /// `None` if there is room only for fewer calls.
    async fn load(&mut self, calls: &[Call]) -> Result<Option<Recorded>> {
        let Self {
            run,
            feed,
            memory,
            names,
            threads,
        } = self;
        let [intervals, states, flows, feedlets] =
            [0, 1, 2, 3].map(|table| &run.node.tables[table]);
        let of_feed = || ident("feed").eq(lit(&*feed));
        let end = calls.iter().map(|call| call.end).max().unwrap_or(i64::MIN);
        let meanwhile = || -> [Expr; 3] {
            let is_unfinished = (ident("ts") + ident("dur")).gt_eq(lit(calls[0].ts));
            [of_feed(), ident("ts").lt_eq(lit(end)), is_unfinished]
        };
        let fits = |recorded: &Recorded| match calls.len() {
            1 => memory.hold(recorded.bytes()).map(|()| true),
            _ => Ok(memory.holds_with_ease(recorded.bytes())),
        };
        let (mut recorded, mut ids) = (Recorded::default(), IdSet::default());

        let columns = ["feedlet", "ts", "id", "dur", "name", "parent_id"];
        let mut batches = run
            .read(intervals, meanwhile(), &columns, &STORED_ORDER[1..])
            .await?;
        while let Some(batch) = batches.try_next().await? {
            let [feedlets, parents] = run.required(&batch, ["feedlet", "parent_id"])?;
            for (row, call) in run.calls(&batch, names)?.into_iter().enumerate() {
                ids.insert(call.id);
                recorded.spans.push(Span {
                    call,
                    feedlet: feedlets.value(row),
                    parent_id: optional(&parents, row),
                });
            }
            if !fits(&recorded)? {
                return Ok(None);
            }
        }

        let mut state_names = Texts::default();
        let numbers = State::ALL.map(|state| state_names.number(state.name()));
        let columns = ["feedlet", "ts", "dur", "waker", "state"];
        let mut batches = run
            .read(states, meanwhile(), &columns, &STORED_ORDER[1..3])
            .await?;
        while let Some(batch) = batches.try_next().await? {
            let [feedlets, wakers] = run.required(&batch, ["feedlet", "waker"])?;
            let states = state_names.numbers(batch.column(4))?;
            for (row, Call { ts, end, .. }) in run.calls(&batch, names)?.into_iter().enumerate() {
                let state = numbers.iter().position(|&number| number == states[row]);
                let (feedlet, waker) = (feedlets.value(row), optional(&wakers, row));
                let stretch = state.map(|state| Stretch {
                    feedlet,
                    ts,
                    end,
                    state: State::ALL[state],
                    waker,
                });
                recorded.stretches.extend(stretch);
            }
            if !fits(&recorded)? {
                return Ok(None);
            }
        }

        let mut batches = run
            .read(flows, [of_feed()], &["from_id", "to_id"], &[])
            .await?;
        while let Some(batch) = batches.try_next().await? {
            let [from, to] = run.required(&batch, ["from_id", "to_id"])?;
            let links = from
                .values()
                .iter()
                .copied()
                .zip(to.values().iter().copied());
            recorded
                .flows
                .extend(links.filter(|&(from, to)| ids.contains(from) && ids.contains(to)));
            if !fits(&recorded)? {
                return Ok(None);
            }
        }

        if threads.is_empty() {
            let mut batches = run
                .read(feedlets, [of_feed()], &["feedlet", "name"], &[])
                .await?;
            while let Some(batch) = batches.try_next().await? {
                let [feedlets] = run.required(&batch, ["feedlet"])?;
                threads.extend(
                    feedlets
                        .values()
                        .iter()
                        .copied()
                        .zip(names.numbers(batch.column(1))?),
                );
            }
        }
        Ok(Some(recorded))
    }

    fn batch(&self, rows: &[(i64, Part)]) -> Result<RecordBatch> {
        let state = |part: &Part| match part.cause {
            Cause::Thread(state) => state,
            Cause::Flow => None,
        };
        self.run.batch(vec![
            texts(rows, |_| self.feed.as_str()),
            integers(rows, |(call_id, _)| *call_id),
            integers(rows, |(_, part)| part.ts),
            integers(rows, |(_, part)| part.end - part.ts),
            integers(rows, |(_, part)| part.feedlet),
            texts(rows, |(_, part)| {
                self.threads
                    .get(&part.feedlet)
                    .map(|&name| &self.names[name])
            }),
            integers(rows, |(_, part)| part.call.map(|call| call.id)),
            texts(rows, |(_, part)| {
                part.call.map(|call| &self.names[call.name])
            }),
            texts(rows, |(_, part)| match part.cause {
                Cause::Thread(state) if state.is_none_or(State::is_running) => "work",
                Cause::Thread(_) => "wait",
                Cause::Flow => "flow",
            }),
            texts(rows, |(_, part)| state(part).map(State::name)),
            texts(rows, |(_, part)| {
                state(part).map(|state| State::GROUPS[state.group()])
            }),
        ])
    }
}

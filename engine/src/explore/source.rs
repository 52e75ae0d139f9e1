//! One base stream as a frame reads it: its threads, and their rows as SQL shows them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use tine_figures::view::{COLLECTED, Steady, ThreadId};
use tine_figures::{Kind, Options};
use tine_schema::{Table, thinning_columns};
use tine_store::Manifest;

use super::base::BaseStream;
use super::blocks::{Reader, Wanted, bigints};
use crate::Result;
use crate::planning::{Planning, query_statement};

pub(super) struct Source<'a> {
    stream: &'a BaseStream,
    manifest: Arc<Manifest>,
    reader: Arc<Reader>,
}

impl<'a> Source<'a> {
    pub async fn open(
        planning: &Planning,
        stream: &'a BaseStream,
        (kind, options): (Kind, &Options),
        has_flows: bool,
    ) -> Result<Self> {
        let store = &planning.catalog.reading.store;
        let manifest = store.manifest(&stream.feed).await?;
        let reader = |wanted| Reader::new(Arc::clone(store), &manifest, stream.table, wanted);
        let has_classes = stream.table == Table::Intervals
            && stream.selects("args")
            && reader(Wanted::columns(["args"]))?.has_classes().await?;
        let is_execution = kind == Kind::Execution;
        let drawn = match stream.table {
            Table::Intervals => vec![
                ("name", true),
                ("category", is_execution),
                ("id", has_flows),
                ("args", is_execution || has_classes),
            ],
            Table::Events => vec![
                ("feedlet", true),
                ("ts", true),
                ("name", true),
                ("args", is_execution),
            ],
            Table::Flows => vec![("from_id", true), ("to_id", true)],
            _ => vec![("seq", true)],
        };
        let drawn = drawn
            .into_iter()
            .filter(|&(name, is_drawn)| is_drawn && stream.selects(name));
        let needed = thinning_columns(stream.table).into_iter().flatten();

        let (start, end) = options.window().unwrap_or_default();
        let recorded = |ts: i64| ts.saturating_sub(stream.feed.clock_offset);
        let level = (end.abs_diff(start) / options.cells_of_time(kind))
            .max(1)
            .ilog2();
        // Each collected object is counted, and no other event is drawn.
        let are_collected = is_execution && stream.table == Table::Events;
        let wanted = Wanted {
            name: (stream.name.clone()).or(are_collected.then(|| COLLECTED.into())),
            window: (recorded(start), recorded(end)),
            level: (!are_collected).then_some(level),
            // Summaries have no `args`.
            from_summaries: !(has_classes && options.colors_by_class(kind)),
            ..Wanted::columns(needed.chain(drawn.map(|(name, _)| name)))
        };
        Ok(Self {
            stream,
            reader: Arc::new(reader(wanted)?),
            manifest,
        })
    }

    pub fn table(&self) -> Table {
        self.stream.table
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.as_selected("", &self.reader.no_rows())?.schema())
    }

    pub fn has(&self, thread: &ThreadId) -> bool {
        thread.feed == self.stream.feed.name
            && (self.stream.feedlet).is_none_or(|only| thread.feedlet == Some(only))
    }

    fn named(&self, feedlets: Vec<i64>) -> Vec<ThreadId> {
        let described = &self.manifest.description.feedlets;
        let thread = |feedlet: i64| ThreadId {
            feed: self.stream.feed.name.clone(),
            feedlet: Some(feedlet),
            thread: (described.get(feedlet as usize))
                .map_or_else(String::new, |it| it.name.clone()),
        };
        let threads = feedlets.into_iter().map(thread);
        threads.filter(|thread| self.has(thread)).collect()
    }

    /// Under their recorded names.
    pub fn threads(&self) -> Vec<ThreadId> {
        self.named(self.reader.feedlets())
    }

    /// Those that may have, in the window, a row whose name passes the test.
    pub fn threads_with(&self, test: fn(&str) -> bool) -> Vec<ThreadId> {
        self.named(self.reader.feedlets_with(test))
    }

    /// Naming threads may read much of the feed, so it is done only when there are new ones.
    pub async fn add_threads_to(&self, steady: &Steady, planning: &Planning) -> Result<()> {
        let mut threads = self.threads();
        if let Some(naming) = &self.stream.naming {
            let known: HashSet<_> = steady.threads().iter().map(|it| it.feedlet).collect();
            if threads.iter().all(|thread| known.contains(&thread.feedlet)) {
                return Ok(());
            }
            let plan = planning.plan_read(query_statement(naming.clone())).await?;
            let (mut batches, mut names) = (planning.run(plan).await?, HashMap::default());
            while let Some(rows) = batches.try_next().await? {
                let texts = cast(&rows["thread"], &DataType::Utf8View)?;
                let texts = texts
                    .as_string_view()
                    .iter()
                    .map(|name| name.unwrap_or("").to_owned());
                names.extend(
                    bigints(&rows, "feedlet")
                        .iter()
                        .copied()
                        .map(Some)
                        .zip(texts),
                );
            }
            for thread in &mut threads {
                if let Some(name) = names.remove(&thread.feedlet) {
                    thread.thread = name;
                }
            }
        }
        steady.add_threads(threads);
        Ok(())
    }

    pub async fn read(&self, thread: ThreadId) -> Result<RecordBatch> {
        let rows = Arc::clone(&self.reader).read(thread.feedlet.unwrap_or(-1));
        self.as_selected(&thread.thread, &rows.await?)
    }

    /// The flows with both ends among those of the calls that are of this feed.
    pub async fn flows_among(&self, calls: &[RecordBatch]) -> Result<RecordBatch> {
        let is_own = |calls: &&RecordBatch| {
            let feed = calls["feed"].as_string_view().iter().next().flatten();
            feed == Some(&self.stream.feed.name) && calls.column_by_name("id").is_some()
        };
        let ids = calls
            .iter()
            .filter(is_own)
            .flat_map(|calls| bigints(calls, "id"));
        let ids = ids.copied().collect();
        self.as_selected("", &self.reader.flows_among(&ids).await?)
    }

    fn as_selected(&self, thread: &str, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = Vec::<(_, ArrayRef, _)>::new();
        for (name, text) in [("feed", &*self.stream.feed.name), ("thread", thread)] {
            if self.stream.selects(name) {
                let mut repeated = StringViewBuilder::new();
                repeated.try_append_value_n(text, rows.num_rows())?;
                columns.push((name, Arc::new(repeated.finish()), true));
            }
        }
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            let column = match (field.name().as_str(), column.data_type()) {
                ("ts", _) => {
                    let shift = |ts: i64| ts.saturating_add(self.stream.feed.clock_offset);
                    let times = column.as_primitive::<Int64Type>();
                    Arc::new(times.unary::<_, Int64Type>(shift))
                }
                (_, DataType::Dictionary(..)) => cast(column, &DataType::Utf8View)?,
                _ => Arc::clone(column),
            };
            columns.push((field.name(), column, true));
        }
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

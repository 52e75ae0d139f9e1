//! `CREATE FEED … AS`: a feed made of a query's rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tine_ingest::{Options, Template};
use tine_schema::BlockSink;
use tine_store::{Change, FeedEntry, Snapshot};
use tokio::runtime::Handle;

use super::{Ingested, Landing, already_exists, name_clock, states_parents};
use crate::postgres::quote_literal;
use crate::{Engine, Error, Result, RowStream};

impl Engine {
    /// Stores the rows of a query as a feed. Returning means durable.
    ///
    /// It takes the clock, type space and feedlets of the feed that it is made from: the one in
    /// its column `feed`, else the one that the SQL in `landing.source` names, else the store's
    /// only trace.
    pub(crate) async fn create_feed(
        &self,
        landing: Landing,
        mut rows: RowStream,
    ) -> Result<Ingested> {
        let snapshot = self.store.snapshot().await?;
        if !landing.replace && snapshot.feeds.contains_key(&landing.feed) {
            return Err(
                already_exists(&landing.feed).with_help("drop it first, or choose another name")
            );
        }
        let schema = rows.schema();
        let mut first = rows.try_next().await?;
        while first.as_ref().is_some_and(|batch| batch.num_rows() == 0) {
            first = rows.try_next().await?;
        }
        let mut named = first.as_ref().map(feeds_named).unwrap_or_default();
        let origin = origin(&snapshot, &named, &landing.source).cloned();
        let mut template = Template::default();
        if let Some(origin) = &origin {
            let manifest = self.store.manifest(origin).await?;
            template = Template {
                feed: origin.name.clone(),
                feedlets: manifest.description.feedlets.clone(),
                states_parents: states_parents(origin),
            };
        }
        // The query is still using its half of the memory.
        let options = Options {
            memory: self.memory / 4,
            ..self.ingest_options(Options::default())
        };
        let (name, runtime, from) = (landing.feed.clone(), Handle::current(), origin.clone());
        let read = move |sink: &dyn BlockSink| {
            let mut failure = None;
            let rest = std::iter::from_fn(|| runtime.block_on(rows.next()));
            let batches = first.map(Ok).into_iter().chain(rest).map(|batch| {
                let batch = batch.map_err(|error| {
                    failure = Some(error);
                    tine_ingest::Error::invalid("the query failed", "")
                })?;
                named.append(&mut feeds_named(&batch));
                Ok(batch)
            });
            let made = tine_ingest::read_batches(&schema, batches, &name, template, &options, sink);
            let mut made =
                failure.map_or_else(|| made.map_err(Error::from), |error| Err(error.into()))?;
            if let Some(from) = from {
                let mut others = named.iter().filter_map(|name| snapshot.feeds.get(name));
                if others.all(|other| name_clock(other) == name_clock(&from)) {
                    made.clock = Some(name_clock(&from));
                    made.wall_offset = from
                        .wall_offset
                        .and_then(|wall| wall.checked_sub(from.clock_offset));
                }
                made.type_space.clone_from(&from.type_space);
                made.properties
                    .insert("made_from".into(), from.name.clone().into());
            }
            // No two results count as the same content.
            made.content_hash = format!("{name} {:?}", std::time::SystemTime::now());
            Ok(made)
        };
        let ingested = self.land(&landing, read).await?;
        if let Some(origin) = origin.filter(|origin| origin.clock.is_none()) {
            let share_clock = |snapshot: &Snapshot| {
                let current = snapshot.feeds.get(&origin.name);
                let unchanged =
                    current.filter(|feed| feed.manifest == origin.manifest && feed.clock.is_none());
                let named = unchanged.map(|feed| FeedEntry {
                    clock: Some(name_clock(feed)),
                    ..FeedEntry::clone(feed)
                });
                Ok::<_, Error>(
                    named
                        .map(|feed| Change::PutFeed(Arc::new(feed)))
                        .into_iter()
                        .collect(),
                )
            };
            self.store.commit(share_clock).await?;
        }
        Ok(ingested)
    }
}

/// The values of the column `feed`.
fn feeds_named(rows: &RecordBatch) -> BTreeSet<String> {
    let column = rows.column_by_name("feed");
    let Some(Ok(names)) = column.map(|names| arrow::compute::cast(names, &DataType::Utf8View))
    else {
        return BTreeSet::new();
    };
    names
        .as_string_view()
        .iter()
        .flatten()
        .dedup()
        .map(str::to_owned)
        .collect()
}

fn origin<'a>(
    snapshot: &'a Snapshot,
    named: &BTreeSet<String>,
    sql: &str,
) -> Option<&'a Arc<FeedEntry>> {
    let feeds = || snapshot.feeds.values();
    let is_quoted = |feed: &&Arc<FeedEntry>| sql.contains(&quote_literal(&feed.name));
    let by_column = named.iter().find_map(|name| snapshot.feeds.get(name));
    by_column
        .or_else(|| feeds().filter(is_quoted).exactly_one().ok())
        .or_else(|| {
            feeds()
                .filter(|feed| feed.format != "query")
                .exactly_one()
                .ok()
        })
}

//! Stores a source as a feed, whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tine_ingest::{Options, Progress, Source, Template};
use tine_schema::{Anomaly, BlockPlace, BlockSink, FeedDescription, Table};
use tine_store::{Change, FeedEntry, Snapshot};
use tokio::runtime::Handle;

use crate::feeds::{already_exists, check_name, name_clock, states_parents};
use crate::{Engine, Error, Result};

pub struct IngestRequest {
    pub source: Source,
    pub landing: Landing,
    /// Its memory and threads give way to the engine's.
    pub options: Options,
}

/// Where a new feed goes.
#[derive(Clone, Debug, Default)]
pub struct Landing {
    pub feed: String,
    /// What `feeds.source` will say.
    pub source: String,
    pub labels: BTreeMap<String, String>,
    pub replace: bool,
}

pub struct Ingested {
    pub feed: FeedEntry,
    pub feedlets: usize,
    pub anomalies: Vec<Anomaly>,
    pub properties: serde_json::Map<String, serde_json::Value>,
    /// The store had this content under this name, and kept it.
    pub already_there: bool,
}

/// Lets a source be read only to learn whether it is what the store already holds.
struct Discard;

impl BlockSink for Discard {
    fn write(&self, _: BlockPlace, _: RecordBatch) -> io::Result<()> {
        Ok(())
    }

    fn close(&self, _: Table, _: u32) -> io::Result<()> {
        Ok(())
    }
}

impl Engine {
    /// Returning means durable.
    pub async fn ingest(
        &self,
        request: IngestRequest,
        progress: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Ingested> {
        let options = self.ingest_options(request.options);
        let read = move |sink: &dyn BlockSink| {
            Ok(tine_ingest::read(
                request.source,
                &options,
                sink,
                &progress,
            )?)
        };
        self.land(&request.landing, read).await
    }

    /// Stores the rows of a query as a feed. Returning means durable.
    ///
    /// It takes the clock, type space and feedlets of the feed that it is made from: the one in
    /// its column `feed`, else the one that the SQL in `landing.source` names, else the store's
    /// only trace.
    pub async fn create_feed(
        &self,
        landing: Landing,
        mut rows: SendableRecordBatchStream,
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

    /// The reader gets three quarters of the memory; files being written take some of the rest.
    pub(crate) fn ingest_options(&self, options: Options) -> Options {
        Options {
            memory: self.memory / 4 * 3,
            threads: self.threads,
            ..options
        }
    }

    pub(crate) async fn land(
        &self,
        landing: &Landing,
        read: impl FnOnce(&dyn BlockSink) -> Result<FeedDescription> + Send + 'static,
    ) -> Result<Ingested> {
        check_name(&landing.feed)?;
        let taken = !landing.replace
            && self
                .store
                .snapshot()
                .await?
                .feeds
                .contains_key(&landing.feed);
        let writer = Arc::new(self.store.feed_writer());
        let written = async {
            let sink = Arc::clone(&writer);
            let description =
                tokio::task::spawn_blocking(move || read(if taken { &Discard } else { &*sink }))
                    .await??;
            let entry = match taken {
                true => None,
                false => Some(
                    writer
                        .finish(&landing.feed, &landing.source, description.clone())
                        .await?,
                ),
            };
            Ok((description, entry))
        };
        let (description, entry) = match written.await {
            Ok(written) => written,
            Err(error) => {
                writer.abandon().await;
                return Err(error);
            }
        };

        // A commit that fails may still have landed, so its files stay.
        let mut decision = Err(already_exists(&landing.feed));
        let decide = |snapshot: &Snapshot| {
            decision = decide(snapshot, landing, &description.content_hash, entry.as_ref());
            let changed = decision.iter().filter(|(feed, _)| {
                snapshot
                    .feeds
                    .get(&feed.name)
                    .is_none_or(|old| **old != *feed)
            });
            Ok::<_, Error>(
                changed
                    .map(|(feed, _)| Change::PutFeed(Arc::new(feed.clone())))
                    .collect(),
            )
        };
        self.store.commit(decide).await?;
        if !matches!(decision, Ok((_, false))) {
            writer.abandon().await;
        }
        decision.map(|(feed, already_there)| Ingested {
            feed,
            feedlets: description.feedlets.len(),
            anomalies: description.anomalies,
            properties: description.properties,
            already_there,
        })
    }
}

/// Nanoseconds since 1970.
pub(crate) fn now() -> i64 {
    chrono::Utc::now().timestamp_nanos_opt().unwrap_or(i64::MAX)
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
    let is_quoted =
        |feed: &&Arc<FeedEntry>| sql.contains(&format!("'{}'", feed.name.replace('\'', "''")));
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

/// The entry that the name should have, and whether its content was already there.
fn decide(
    snapshot: &Snapshot,
    landing: &Landing,
    content_hash: &str,
    written: Option<&FeedEntry>,
) -> Result<(FeedEntry, bool)> {
    let (mut feed, already_there) = match (
        snapshot
            .feeds
            .get(&landing.feed)
            .filter(|_| !landing.replace),
        written,
    ) {
        (None, Some(written)) => {
            let (arrival, ingested) = (snapshot.version + 1, Some(now()));
            (
                FeedEntry {
                    arrival,
                    ingested,
                    ..written.clone()
                },
                false,
            )
        }
        (Some(old), _) if old.content_hash == content_hash => (FeedEntry::clone(old), true),
        _ => {
            let message = format!(
                "feed \"{}\" already exists with other content",
                landing.feed
            );
            let error = Error {
                message,
                ..already_exists(&landing.feed)
            };
            return Err(
                error.with_help("choose another name with --feed, or overwrite it with --replace")
            );
        }
    };
    feed.labels.extend(landing.labels.clone());
    Ok((feed, already_there))
}

//! Stores a source as a feed, whole or not at all.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use tine_ingest::{Options, Progress, Source};
use tine_schema::{Anomaly, BlockPlace, BlockSink, FeedDescription, Table};
use tine_store::{Change, FeedEntry, Snapshot};

use super::{already_exists, check_name};
use crate::engine::now;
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

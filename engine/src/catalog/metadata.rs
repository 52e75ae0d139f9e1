//! The small tables that describe feeds. They are built from the log and manifests when scanned.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use tine_schema::FeedDescription;
use tine_store::{FeedEntry, Manifest};

use super::Reading;
use super::columns::{batch, bigint, boolean, optional_text, text, time};
use crate::feeds::feed_groups;
use crate::scan::{is_row_predicate, matching_feeds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Metadata {
    Feeds,
    Feedlets,
    EventTypes,
    Anomalies,
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("keys are text")
}

/// Each item of each feed's list, with the feed's name and the item's index.
fn items<'a, T>(
    feeds: &'a [Arc<FeedEntry>],
    manifests: &'a [Arc<Manifest>],
    list: fn(&FeedDescription) -> &Vec<T>,
) -> Vec<(&'a str, i64, &'a T)> {
    let of_feed = |(feed, manifest): (&'a Arc<FeedEntry>, &'a Arc<Manifest>)| {
        (0..)
            .zip(list(&manifest.description))
            .map(|(index, item)| (feed.name.as_str(), index, item))
    };
    feeds.iter().zip(manifests).flat_map(of_feed).collect()
}

impl Metadata {
    pub const ALL: [Self; 4] = [
        Self::Feeds,
        Self::Feedlets,
        Self::EventTypes,
        Self::Anomalies,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Feeds => "feeds",
            Self::Feedlets => "feedlets",
            Self::EventTypes => "event_types",
            Self::Anomalies => "anomalies",
        }
    }

    /// `groups` and `manifests` may be empty where no column that is asked for needs them.
    fn rows(
        self,
        groups: &HashMap<&str, &str>,
        feeds: &[Arc<FeedEntry>],
        manifests: &[Arc<Manifest>],
    ) -> RecordBatch {
        let columns = match self {
            Self::Feeds => {
                let rows = &feeds
                    .iter()
                    .enumerate()
                    .map(|(index, feed)| (feed, manifests.get(index)))
                    .collect_vec();
                vec![
                    text("feed", rows, |row| &row.0.name),
                    text("source", rows, |row| &row.0.source),
                    text("format", rows, |row| &row.0.format),
                    text("type_space", rows, |row| &row.0.type_space),
                    text("feed_group", rows, |row| {
                        groups.get(&*row.0.name).copied().unwrap_or_default()
                    }),
                    bigint("start_ts", rows, |row| Some(row.0.shifted_span()?.0)),
                    bigint("end_ts", rows, |row| Some(row.0.shifted_span()?.1)),
                    boolean("live", rows, |row| row.0.is_live()),
                    text("labels", rows, |row| json(&row.0.labels)),
                    optional_text("properties", rows, |row| {
                        Some(json(&row.1?.description.properties))
                    }),
                    optional_text("clock", rows, |row| row.0.clock.as_ref()),
                    bigint("clock_offset", rows, |row| Some(row.0.clock_offset)),
                    time("ingested", rows, |row| row.0.ingested),
                ]
            }
            Self::Feedlets => {
                let rows = &items(feeds, manifests, |feed| &feed.feedlets);
                vec![
                    text("feed", rows, |row| row.0),
                    bigint("feedlet", rows, |row| Some(row.1)),
                    text("name", rows, |row| &row.2.name),
                    text("kind", rows, |row| &row.2.kind),
                    optional_text("process", rows, |row| row.2.process.as_ref()),
                    bigint("pid", rows, |row| row.2.pid),
                    bigint("tid", rows, |row| row.2.tid),
                ]
            }
            Self::EventTypes => {
                let rows = &items(feeds, manifests, |feed| &feed.event_types);
                vec![
                    text("feed", rows, |row| row.0),
                    text("name", rows, |row| &row.2.name),
                    text("description", rows, |row| &row.2.description),
                    text("attributes", rows, |row| json(&row.2.attributes)),
                ]
            }
            Self::Anomalies => {
                let rows = &items(feeds, manifests, |feed| &feed.anomalies);
                vec![
                    text("feed", rows, |row| row.0),
                    text("kind", rows, |row| &row.2.kind),
                    bigint("count", rows, |row| row.2.count.try_into().ok()),
                    bigint("position", rows, |row| row.2.position?.try_into().ok()),
                    text("explanation", rows, |row| &row.2.explanation),
                ]
            }
        };
        batch(columns)
    }
}

#[derive(Debug)]
pub(crate) struct MetadataTable {
    table: Metadata,
    schema: SchemaRef,
    reading: Arc<Reading>,
}

impl MetadataTable {
    pub fn new(table: Metadata, reading: Arc<Reading>) -> Self {
        let schema = table.rows(&HashMap::new(), &[], &[]).schema();
        Self {
            table,
            schema,
            reading,
        }
    }
}

#[async_trait]
impl TableProvider for MetadataTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match is_row_predicate(filter) {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let feeds = matching_feeds(&self.reading, session, filters)?;
        let is_wanted = |name| {
            let column = self.schema.index_of(name);
            column.is_ok_and(|column| projection.is_none_or(|wanted| wanted.contains(&column)))
        };
        let needs_manifests = self.table != Metadata::Feeds || is_wanted("properties");
        let manifests = self
            .reading
            .manifests(if needs_manifests { &feeds } else { &[] })
            .await?;
        let snapshot = self.reading.snapshot();
        let groups = is_wanted("feed_group").then(|| feed_groups(&snapshot));
        let rows = (self.table).rows(&groups.unwrap_or_default(), &feeds, &manifests);
        Ok(MemorySourceConfig::try_new_exec(
            &[vec![rows]],
            self.schema(),
            projection.cloned(),
        )?)
    }
}

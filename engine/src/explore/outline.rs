//! What a store holds, told from the log and the manifests without reading a row.

use std::collections::BTreeMap;

use serde::Serialize;
use tine_figures::view::Exact;
use tine_schema::{Feedlet, Table};
use tine_store::NameSet;

use crate::feeds::{self, feed_groups};
use crate::{Engine, Result};

#[derive(Serialize)]
pub struct FeedSummary {
    name: String,
    group: String,
    format: String,
    span: Option<(Exact, Exact)>,
    live: bool,
    rows: BTreeMap<Table, u64>,
}

#[derive(Serialize)]
pub struct FeedOutline {
    feedlets: Vec<FeedletOutline>,
    /// Up to 4,096 for each table.
    names: BTreeMap<Table, Vec<String>>,
}

#[derive(Serialize)]
struct FeedletOutline {
    #[serde(flatten)]
    feedlet: Feedlet,
    /// Those in which it may have rows.
    tables: Vec<Table>,
}

impl Engine {
    /// The store's version and, unless that is the `known` one, its feeds.
    pub async fn feed_summaries(
        &self,
        known: Option<u64>,
    ) -> Result<(u64, Option<Vec<FeedSummary>>)> {
        let snapshot = self.store.snapshot().await?;
        if known == Some(snapshot.version) {
            return Ok((snapshot.version, None));
        }
        let groups = feed_groups(&snapshot);
        let feeds = snapshot.feeds.values().map(|feed| FeedSummary {
            name: feed.name.clone(),
            group: groups[feed.name.as_str()].to_owned(),
            format: feed.format.clone(),
            span: (feed.shifted_span()).map(|(start, end)| (Exact(start), Exact(end))),
            live: feed.is_live(),
            rows: feed.rows.clone(),
        });
        Ok((snapshot.version, Some(feeds.collect())))
    }

    pub async fn feed_outline(&self, feed: &str) -> Result<FeedOutline> {
        let snapshot = self.store.snapshot().await?;
        let manifest = self.store.manifest(feeds::find(&snapshot, feed)?).await?;
        let feedlets = manifest.description.feedlets.iter().cloned();
        let mut feedlets: Vec<_> = feedlets
            .map(|feedlet| FeedletOutline {
                feedlet,
                tables: Vec::new(),
            })
            .collect();
        let mut names = BTreeMap::new();
        for (&table, stored) in manifest.tables.iter().filter(|(table, _)| table.is_timed()) {
            let mut used = vec![0; NameSet::LISTED / 64];
            for block in &stored.blocks {
                (used.iter_mut().zip(&block.names.listed)).for_each(|(used, more)| *used |= more);
                let (first, last) = (block.feedlet.0 as usize, block.feedlet.1 as usize);
                for FeedletOutline { tables, .. } in feedlets.iter_mut().take(last + 1).skip(first)
                {
                    if tables.last() != Some(&table) {
                        tables.push(table);
                    }
                }
            }
            // A feed's tables share one list of names.
            let own = stored
                .names
                .iter()
                .enumerate()
                .filter(|(key, _)| used[key / 64] >> (key % 64) & 1 == 1);
            names.insert(table, own.map(|(_, name)| name.clone()).collect());
        }
        Ok(FeedOutline { feedlets, names })
    }
}

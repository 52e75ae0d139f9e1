//! The tables and views that one session can name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::logical_expr::TableType;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tine_schema::Table;
use tine_store::{FeedEntry, Manifest, Snapshot, Store, View};

use crate::Result;
use crate::error::in_feed;
use crate::metadata::{Metadata, MetadataTable};
use crate::scan::TraceTable;
use crate::temporary::TemporaryTable;

pub(crate) const DATABASE: &str = "tine";
pub(crate) const SCHEMA: &str = "public";

/// The store, as of the snapshot that a session's current statement reads.
#[derive(Debug)]
pub(crate) struct Reading {
    pub store: Arc<Store>,
    snapshot: Mutex<Arc<Snapshot>>,
}

impl Reading {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.snapshot.lock())
    }

    pub async fn refresh(&self) -> Result<()> {
        let latest = self.store.snapshot().await?;
        *self.snapshot.lock() = latest;
        Ok(())
    }

    pub async fn manifests(&self, feeds: &[Arc<FeedEntry>]) -> Result<Vec<Arc<Manifest>>> {
        let read = |index: usize| async move {
            let feed = &feeds[index];
            self.store
                .manifest(feed)
                .await
                .map_err(|error| in_feed(&feed.name, error))
        };
        stream::iter(0..feeds.len())
            .map(read)
            .buffered(16)
            .try_collect()
            .await
    }
}

/// What lasts only as long as the session. It hides a stored view of the same name.
#[derive(Clone, Debug)]
pub(crate) enum Temporary {
    View(Arc<View>),
    Table(Arc<TemporaryTable>),
}

#[derive(Debug)]
pub(crate) struct Catalog {
    pub reading: Arc<Reading>,
    pub temporary: Mutex<BTreeMap<String, Temporary>>,
    /// The views that the current statement uses, planned.
    pub planned_views: Mutex<HashMap<String, Arc<dyn TableProvider>>>,
}

impl Catalog {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            reading: Arc::new(Reading {
                store,
                snapshot: Mutex::default(),
            }),
            temporary: Mutex::default(),
            planned_views: Mutex::default(),
        }
    }

    pub fn built_in(&self, name: &str) -> Option<Arc<dyn TableProvider>> {
        let reading = Arc::clone(&self.reading);
        if let Some(table) = Table::ALL.into_iter().find(|table| table.name() == name) {
            return Some(Arc::new(TraceTable { table, reading }));
        }
        let table = Metadata::ALL
            .into_iter()
            .find(|table| table.name() == name)?;
        Some(Arc::new(MetadataTable::new(table, reading)))
    }

    pub fn view(&self, name: &str) -> Option<Arc<View>> {
        match self.temporary.lock().get(name) {
            Some(Temporary::View(view)) => Some(Arc::clone(view)),
            Some(Temporary::Table(_)) => None,
            None => self.reading.snapshot().views.get(name).cloned(),
        }
    }

    pub fn temporary_table(&self, name: &str) -> Option<Arc<TemporaryTable>> {
        match self.temporary.lock().get(name) {
            Some(Temporary::Table(table)) => Some(Arc::clone(table)),
            _ => None,
        }
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn owner_name(&self) -> Option<&str> {
        Some(DATABASE)
    }

    fn table_names(&self) -> Vec<String> {
        let built_in = Table::ALL
            .map(Table::name)
            .into_iter()
            .chain(Metadata::ALL.map(Metadata::name));
        let mut names: Vec<_> = built_in.map(str::to_owned).collect();
        names.extend(self.reading.snapshot().views.keys().cloned());
        names.extend(self.temporary.lock().keys().cloned());
        names.sort();
        names.dedup();
        names
    }

    async fn table(
        &self,
        name: &str,
    ) -> datafusion::common::Result<Option<Arc<dyn TableProvider>>> {
        let table = self
            .built_in(name)
            .or_else(|| Some(self.temporary_table(name)?.provider()));
        Ok(table.or_else(|| self.planned_views.lock().get(name).cloned()))
    }

    async fn table_type(&self, name: &str) -> datafusion::common::Result<Option<TableType>> {
        Ok(match self.view(name) {
            Some(_) => Some(TableType::View),
            None => self.table_exist(name).then_some(TableType::Base),
        })
    }

    fn table_exist(&self, name: &str) -> bool {
        self.built_in(name).is_some()
            || self.temporary_table(name).is_some()
            || self.view(name).is_some()
    }
}

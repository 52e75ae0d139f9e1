//! The tables, views and functions that one session can name.

pub(crate) mod columns;
pub(crate) mod dependencies;
pub(crate) mod listing;
pub(crate) mod metadata;
pub(crate) mod views;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::logical_expr::TableType;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tine_schema::Table;
use tine_store::{FeedEntry, Manifest, Snapshot, Store, View};

use crate::catalog::metadata::{Metadata, MetadataTable};
use crate::error::in_feed;
use crate::functions::packs::Packs;
use crate::scan::TraceTable;
use crate::sql::Function;
use crate::tables::{StoredRows, TemporaryTable};
use crate::{Result, schedule};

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

/// What lasts only as long as the session. It hides what is stored under the same name.
#[derive(Clone, Debug)]
pub(crate) enum Temporary {
    View(Arc<View>),
    Table(Arc<TemporaryTable>),
}

#[derive(Debug)]
pub(crate) struct Catalog {
    pub reading: Arc<Reading>,
    pub temporary: Mutex<BTreeMap<String, Temporary>>,
    pub temporary_functions: Mutex<BTreeMap<String, Arc<Function>>>,
    pub packs: Arc<Packs>,
    /// The views that the current statement uses, planned.
    pub planned_views: Mutex<HashMap<String, Arc<dyn TableProvider>>>,
}

impl Catalog {
    pub fn new(store: Arc<Store>, packs: Arc<Packs>) -> Self {
        Self {
            reading: Arc::new(Reading {
                store,
                snapshot: Mutex::default(),
            }),
            temporary: Mutex::default(),
            temporary_functions: Mutex::default(),
            packs,
            planned_views: Mutex::default(),
        }
    }

    pub fn built_in(&self, name: &str) -> Option<Arc<dyn TableProvider>> {
        let reading = Arc::clone(&self.reading);
        if let Some(table) = Table::ALL.into_iter().find(|table| table.name() == name) {
            return Some(Arc::new(TraceTable { table, reading }));
        } else if let Some(table) = schedule::table(name, &reading) {
            return Some(table);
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
            .chain(Metadata::ALL.map(Metadata::name))
            .chain(schedule::TABLES);
        let mut names: Vec<_> = built_in.map(str::to_owned).collect();
        names.extend(self.reading.snapshot().views.keys().cloned());
        names.extend(self.reading.snapshot().tables.keys().cloned());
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
        if table.is_none()
            && self.view(name).is_none()
            && let Some(stored) = self.reading.snapshot().tables.get(name)
        {
            return Ok(Some(Arc::new(StoredRows::of(&self.reading.store, stored)?)));
        }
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
            || self.reading.snapshot().tables.contains_key(name)
    }
}

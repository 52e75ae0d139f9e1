//! What a store holds at one moment, and the changes that commits make to it.
//!
//! These types are the format of the log: a field may be added with a default, never changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{FeedEntry, FeedMap, Part, Schedule, UserTable};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// How many commits led here.
    pub version: u64,
    /// The id of the last one.
    pub commit: Uuid,
    /// No file born before this moment may join the store, since it may have been freed.
    pub horizon: i64,
    #[serde(skip)]
    pub feeds: FeedMap,
    pub views: BTreeMap<String, Arc<View>>,
    #[serde(default)]
    pub functions: BTreeMap<String, Arc<Function>>,
    #[serde(default)]
    pub tables: BTreeMap<String, Arc<UserTable>>,
    #[serde(default)]
    pub schedules: BTreeMap<String, Arc<Schedule>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub name: String,
    /// The query as the user wrote it.
    pub sql: String,
    /// Names for the first columns.
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// The `CREATE FUNCTION` as the user wrote it.
    pub sql: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    PutFeed(Arc<FeedEntry>),
    DropFeed(String),
    PutView(Arc<View>),
    DropView(String),
    PutFunction(Arc<Function>),
    DropFunction(String),
    PutTable(Arc<UserTable>),
    AddRows { table: String, parts: Vec<Part> },
    DropTable(String),
    PutSchedule(Arc<Schedule>),
    DropSchedule(String),
    RaiseHorizon(i64),
}

impl Snapshot {
    pub(crate) fn apply(&mut self, changes: Vec<Change>) {
        self.version += 1;
        for change in changes {
            match change {
                Change::PutFeed(feed) => self.feeds.set(&feed.name, Some(Arc::clone(&feed))),
                Change::DropFeed(name) => self.feeds.set(&name, None),
                Change::PutView(view) => drop(self.views.insert(view.name.clone(), view)),
                Change::DropView(name) => drop(self.views.remove(&name)),
                Change::PutFunction(it) => drop(self.functions.insert(it.name.clone(), it)),
                Change::DropFunction(name) => drop(self.functions.remove(&name)),
                Change::PutTable(table) => drop(self.tables.insert(table.name.clone(), table)),
                Change::AddRows { table, parts } => {
                    if let Some(table) = self.tables.get_mut(&table) {
                        Arc::make_mut(table).parts.extend(parts);
                    }
                }
                Change::DropTable(name) => drop(self.tables.remove(&name)),
                Change::PutSchedule(it) => drop(self.schedules.insert(it.name.clone(), it)),
                Change::DropSchedule(name) => drop(self.schedules.remove(&name)),
                Change::RaiseHorizon(to) => self.horizon = self.horizon.max(to),
            }
        }
    }
}

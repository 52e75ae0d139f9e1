//! What the store should hold, and the audit that compares a snapshot with that.
//!
//! Each write also commits a *receipt*: a view that has the write's number as its name, and the
//! commit's as its text. Replaying a snapshot's receipts gives what else it must hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use tine_schema::Table;
use tine_store::{Change, FeedEntry, Result, Snapshot, Store, View};

pub const TABLE: &str = "t";
pub const SCHEDULE: &str = "s";

#[derive(Clone, Debug)]
pub enum Write {
    Ingest(String),
    Drop(String),
    Rename(String, String),
    Insert,
    /// A schedule's run, which inserts too.
    Run,
    Merge,
    /// It has no receipt: its rows say that it landed.
    Live,
}

#[derive(Default)]
pub struct Model {
    /// By number.
    pub writes: Vec<Write>,
    pub acknowledged: BTreeSet<usize>,
    /// Those whose writers were told that nothing was stored.
    pub refused: BTreeSet<usize>,
    /// The live feeds' deliveries, by number.
    pub delivered: BTreeMap<String, BTreeSet<i64>>,
    /// When each write that may still land began.
    pub under_way: BTreeMap<usize, i64>,
}

/// What a snapshot taken from now on must hold.
pub struct Promises {
    writes: BTreeSet<usize>,
    delivered: BTreeMap<String, BTreeSet<i64>>,
}

pub fn receipt(write: usize, before: &Snapshot) -> Change {
    let name = write.to_string();
    assert!(
        !before.views.contains_key(&name),
        "write {write} would land twice"
    );
    Change::PutView(Arc::new(View {
        name,
        sql: (before.version + 1).to_string(),
        columns: Vec::new(),
    }))
}

/// The times in the feed that a write ingests, or in a delivery.
pub fn times(number: i64) -> std::ops::Range<i64> {
    number * 10..number * 10 + 4
}

/// What a snapshot's files hold.
pub struct Contents {
    feeds: BTreeMap<String, Vec<i64>>,
    table: String,
}

async fn read_feed(store: &Store, feed: &FeedEntry) -> Result<Vec<i64>> {
    let (manifest, mut times) = (store.manifest(feed).await?, Vec::new());
    for (&table, stored) in &manifest.tables {
        assert_eq!(table, Table::Samples);
        for block in &stored.blocks {
            let file = &stored.files[block.file];
            let columns = store.read_block(table, file, block, &[1]).await?;
            times.extend_from_slice(columns[0].as_primitive::<Int64Type>().values());
        }
    }
    Ok(times)
}

impl Contents {
    pub async fn read(store: &Store, snapshot: &Snapshot) -> Result<Self> {
        let (mut feeds, mut table) = (BTreeMap::new(), String::new());
        for feed in Vec::from_iter(snapshot.feeds.values()) {
            feeds.insert(feed.name.clone(), read_feed(store, feed).await?);
        }
        for part in &snapshot.tables[TABLE].parts {
            table.push_str(str::from_utf8(&store.read_part(part).await?).unwrap());
        }
        Ok(Self { feeds, table })
    }
}

impl Model {
    pub fn promises(&self) -> Promises {
        Promises {
            writes: self.acknowledged.clone(),
            delivered: self.delivered.clone(),
        }
    }

    pub fn audit(&self, promises: &Promises, snapshot: &Snapshot, mut found: Contents) {
        let receipt = |view: &Arc<View>| (view.sql.parse().unwrap(), view.name.parse().unwrap());
        let landed: BTreeMap<u64, usize> = snapshot.views.values().map(receipt).collect();
        let numbers = BTreeSet::from_iter(landed.values().copied());
        assert_eq!(
            promises.writes.difference(&numbers).next(),
            None,
            "a write was lost"
        );
        assert!(self.refused.is_disjoint(&numbers), "a refused write landed");

        let (mut feeds, mut table, mut runs) = (BTreeMap::new(), String::new(), 0);
        for &number in landed.values() {
            match &self.writes[number] {
                Write::Ingest(name) => {
                    feeds.insert(name.clone(), Vec::from_iter(times(number as i64)));
                }
                Write::Drop(name) => drop(feeds.remove(name).unwrap()),
                Write::Rename(old, new) => {
                    let moved = feeds.remove(old).unwrap();
                    feeds.insert(new.clone(), moved);
                }
                write @ (Write::Insert | Write::Run) => {
                    table += &format!("{number},");
                    runs += u64::from(matches!(write, Write::Run));
                }
                Write::Merge | Write::Live => {}
            }
        }
        for (name, sent) in &self.delivered {
            let mut held = found.feeds.remove(name).unwrap_or_default();
            held.sort_unstable();
            let deliveries = BTreeSet::from_iter(held.iter().map(|ts| ts / 10));
            let whole = Vec::from_iter(deliveries.iter().flat_map(|&number| times(number)));
            assert_eq!(held, whole, "a delivery is partial or doubled");
            let promised = promises.delivered.get(name);
            assert!(
                promised.is_none_or(|it| it.is_subset(&deliveries)),
                "{name} lost some of {sent:?}"
            );
        }
        assert_eq!(found.feeds, feeds, "the feeds are not what was written");
        assert_eq!(found.table, table, "the table is not what was written");
        assert_eq!(
            snapshot.schedules[SCHEDULE].progress.runs, runs,
            "runs were miscounted"
        );
    }
}

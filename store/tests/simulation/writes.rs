//! The writes that the engine makes, in the store's own terms.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Float64Array, Int64Array, RecordBatch};
use arrow::datatypes::Int32Type;
use tine_schema::{BlockPlace, BlockSink, FeedDescription, Table};
use tine_store::{
    Action, Change, Error, FeedEntry, Progress, Result, Schedule, Snapshot, Store, Trigger,
    UserTable,
};

use crate::model::{SCHEDULE, TABLE, Write, receipt, times};

pub async fn set_up(store: &Store) {
    let table = Arc::new(UserTable {
        id: uuid::Uuid::nil(),
        ..UserTable::new(TABLE, Vec::new())
    });
    let schedule = Arc::new(Schedule {
        name: SCHEDULE.into(),
        trigger: Trigger::Ingest,
        action: Action::Sql(String::new()),
        timeout: 0,
        paused: false,
        progress: Progress::default(),
    });
    let changes = vec![Change::PutTable(table), Change::PutSchedule(schedule)];
    let set_up = store.commit(|_| Ok::<_, Error>(changes.clone()));
    set_up.await.unwrap();
}

/// Two files of one block each.
async fn write_feed(store: &Store, name: &str, number: usize) -> Result<FeedEntry> {
    let writer = store.feed_writer();
    for (part, times) in (0..).zip(Vec::from_iter(times(number as i64)).chunks(2)) {
        let bigints = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        let columns = vec![
            bigints(vec![part.into(); 2]),
            bigints(times.to_vec()),
            Arc::new(DictionaryArray::<Int32Type>::from_iter(["heap"; 2])),
            Arc::new(Float64Array::from(vec![0.5; 2])),
            bigints(times.to_vec()),
        ];
        let (table, index) = (Table::Samples, 0);
        let rows = RecordBatch::try_new(table.stored_schema(), columns).unwrap();
        writer
            .write(BlockPlace { table, part, index }, rows)
            .unwrap();
        writer.close(table, part).unwrap();
    }
    let entry = writer.finish(name, "", FeedDescription::default()).await;
    if entry.is_err() {
        writer.abandon().await;
    }
    entry
}

async fn insert(store: &Store, number: usize) -> Result<Change> {
    let table = Arc::clone(&store.snapshot().await?.tables[TABLE]);
    let part = store.write_part(&table, format!("{number},").into(), 1);
    Ok(Change::AddRows {
        table: TABLE.into(),
        parts: vec![part.await?],
    })
}

/// Commits the changes with a receipt, unless there are none. Returns whether it did.
async fn commit(
    store: &Store,
    number: usize,
    decide: impl Fn(&Snapshot) -> Option<Vec<Change>>,
) -> Result<bool> {
    let mut landed = false;
    let decide = |snapshot: &Snapshot| {
        let receipt = receipt(number, snapshot);
        let changes = decide(snapshot).map(|changes| [changes, vec![receipt]].concat());
        landed = changes.is_some();
        Ok::<_, Error>(changes.unwrap_or_default())
    };
    store.commit(decide).await.map(|()| landed)
}

/// Returns whether it landed.
pub async fn perform(store: &Store, number: usize, write: Write) -> Result<bool> {
    match write {
        Write::Ingest(name) => {
            let feed = Change::PutFeed(Arc::new(write_feed(store, &name, number).await?));
            commit(store, number, |_| Some(vec![feed.clone()])).await
        }
        Write::Drop(name) => {
            let drop = |now: &Snapshot| {
                (now.feeds.contains_key(&name)).then(|| vec![Change::DropFeed(name.clone())])
            };
            commit(store, number, drop).await
        }
        Write::Rename(old, new) => {
            let rename = |now: &Snapshot| {
                let mut feed = FeedEntry::clone(now.feeds.get(&old)?);
                feed.name.clone_from(&new);
                Some(vec![
                    Change::DropFeed(old.clone()),
                    Change::PutFeed(feed.into()),
                ])
            };
            commit(store, number, rename).await
        }
        Write::Insert => {
            let rows = insert(store, number).await?;
            commit(store, number, |_| Some(vec![rows.clone()])).await
        }
        Write::Run => {
            let staged = store.staged().await?;
            let rows = insert(&staged, number).await?;
            let run = |now: &Snapshot| {
                let mut schedule = Schedule::clone(&now.schedules[SCHEDULE]);
                schedule.progress.runs += 1;
                Ok::<_, Error>(vec![rows.clone(), Change::PutSchedule(schedule.into())])
            };
            staged.commit(run).await?;
            commit(store, number, |now| staged.staged_changes(now).ok()).await
        }
        Write::Live => unreachable!("a sender makes those"),
        Write::Merge => {
            let (old, mut all) = (
                Arc::clone(&store.snapshot().await?.tables[TABLE]),
                Vec::new(),
            );
            for part in &old.parts {
                all.extend(store.read_part(part).await?);
            }
            let merged = [store.write_part(&old, all.into(), 0).await?];
            let swap = |now: &Snapshot| {
                let later = now.tables[TABLE].parts.strip_prefix(&old.parts[..])?;
                let mut table = UserTable::clone(&old);
                table.parts = [&merged, later].concat();
                Some(vec![Change::PutTable(table.into())])
            };
            let landed = commit(store, number, swap).await?;
            if !landed {
                store.discard_parts(&merged).await;
            }
            Ok(landed)
        }
    }
}

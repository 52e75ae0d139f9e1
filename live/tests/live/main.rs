//! Live feeds against the same bytes read as a file, without SQL.

mod sources;
mod traces;
mod writing;

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use tine_ingest::live::{Following, Gathered};
use tine_ingest::{Options, Source};
use tine_live::{Delivery, Origin, Target, Writer};
use tine_schema::{FeedDescription, Table};
use tine_store::{FeedEntry, Store};

type Row = BTreeMap<String, String>;

#[derive(Debug, PartialEq)]
struct Feed {
    description: FeedDescription,
    tables: BTreeMap<Table, Vec<Row>>,
}

impl Feed {
    async fn of(store: &Store, entry: &FeedEntry) -> Self {
        let manifest = store.manifest(entry).await.unwrap();
        let mut tables = BTreeMap::<_, Vec<Row>>::new();
        for (&table, stored) in &manifest.tables {
            let schema = table.stored_schema();
            let all = Vec::from_iter(0..schema.fields().len());
            for block in &stored.blocks {
                let columns = store.read_block(table, &stored.files[block.file], block, &all);
                let mut rows = vec![Row::new(); block.rows];
                for (field, column) in schema.fields().iter().zip(columns.await.unwrap()) {
                    let texts = ArrayFormatter::try_new(&column, &FormatOptions::new()).unwrap();
                    for (index, row) in rows.iter_mut().enumerate() {
                        row.insert(field.name().clone(), texts.value(index).to_string());
                    }
                }
                tables.entry(table).or_default().extend(rows);
            }
        }
        let counts = tables.iter().map(|(table, it)| (*table, it.len() as u64));
        assert_eq!(entry.rows, counts.collect());
        Self {
            description: manifest.description.clone(),
            tables,
        }
    }

    async fn named(store: &Store, name: &str) -> Option<Self> {
        let snapshot = store.snapshot().await.unwrap();
        Some(Self::of(store, snapshot.feeds.get(name)?).await)
    }

    async fn of_file(bytes: &[u8]) -> Self {
        let store = temporary_store();
        let (files, source) = (store.feed_writer(), Box::new(Cursor::new(bytes.to_vec())));
        let read = move || {
            let read = tine_ingest::read(Source::Stream(source), &options(), &files, &|_| {});
            (files, read.unwrap())
        };
        let (files, description) = tokio::task::spawn_blocking(read).await.unwrap();
        Self::of(&store, &files.finish("", "", description).await.unwrap()).await
    }

    fn rows(&self, table: Table) -> &[Row] {
        self.tables.get(&table).map_or(&[], Vec::as_slice)
    }

    /// Sorted. `thread` is the feedlet's name, and `parent` the parent's name and start.
    fn select(&self, table: Table, columns: &str) -> Vec<String> {
        let intervals = self.rows(Table::Intervals);
        let by_id = BTreeMap::from_iter(intervals.iter().map(|row| (&row["id"], row)));
        assert_eq!(by_id.len(), intervals.len(), "ids are unique");
        let value = |row: &Row, column: &str| match column {
            "thread" => self.description.feedlets[row["feedlet"].parse::<usize>().unwrap()]
                .name
                .clone(),
            "parent" if row["parent_id"].is_empty() => String::new(),
            "parent" => ["name", "ts"]
                .map(|it| &*by_id[&row["parent_id"]][it])
                .join("@"),
            _ => row[column].clone(),
        };
        let line = |row| Vec::from_iter(columns.split(' ').map(|it| value(row, it))).join(" ");
        let mut lines: Vec<_> = self.rows(table).iter().map(line).collect();
        lines.sort();
        lines
    }

    /// Only a feed of one whole source has its hash.
    fn without_hash(mut self) -> Self {
        self.description.content_hash.clear();
        self
    }
}

fn options() -> Options {
    Options {
        threads: 1,
        ..Options::default()
    }
}

fn temporary_store() -> Arc<Store> {
    Arc::new(Store::temporary(0).unwrap())
}

/// It seals segments early, so that a small trace has many.
fn writer(store: &Arc<Store>, target: Target) -> Writer {
    let name = "f".into();
    let mut writer = Writer::new(Arc::clone(store), Target { name, ..target }, options());
    writer.tail_records = 8;
    writer
}

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ConnectionReset.into())
    }
}

/// What a request adds from `resume_at` on, if it breaks off after `bytes` or else ends there.
fn request(key: u64, bytes: &[u8], resume_at: u64, ends: bool) -> Delivery {
    let gathered = Gathered::up_to(usize::MAX);
    let bytes = Cursor::new(bytes.to_vec());
    let source: Box<dyn Read + Send> = match ends {
        true => Box::new(bytes),
        false => Box::new(bytes.chain(Broken)),
    };
    let how = Following {
        resume_at,
        ..Following::default()
    };
    let outcome = tine_ingest::live::follow(source, &options(), &how, gathered.sender());
    assert_eq!(outcome.is_ok(), ends);
    let mut updates = gathered.take();
    // That is the note of the break, which a source that goes on would not have.
    updates.pop_if(|last| !ends && last.parcel.range().is_empty());
    let origin = Origin::Request(key);
    Delivery { updates, origin }
}

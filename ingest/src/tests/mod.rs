//! Tests through [`read_within`], with a sink that checks the contract of blocks.

mod chrome;
mod fuzz;
mod hostile;
mod jfr;
mod kernel;
mod model;
mod otlp;
mod perf;
mod perfetto;
mod profiles;
mod proto;
mod tables;
mod tuningfork;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor};

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tine_schema::{BlockPlace, BlockSink, FeedDescription, Table};

use crate::builder::Budget;
use crate::{Error, Options, Source, read_within};

/// A row as text by column, with NULL as `-`.
type Fields = BTreeMap<String, String>;

#[derive(Default)]
struct Sink {
    blocks: Mutex<BTreeMap<BlockPlace, RecordBatch>>,
    closed: Mutex<BTreeSet<(Table, u32)>>,
}

impl BlockSink for Sink {
    fn write(&self, place: BlockPlace, rows: RecordBatch) -> io::Result<()> {
        assert!(!self.closed.lock().contains(&(place.table, place.part)));
        assert!(rows.num_rows() > 0);
        assert!(self.blocks.lock().insert(place, rows).is_none());
        Ok(())
    }

    fn close(&self, table: Table, part: u32) -> io::Result<()> {
        assert!(self.closed.lock().insert((table, part)));
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
struct Feed {
    description: FeedDescription,
    tables: BTreeMap<Table, Vec<Fields>>,
}

impl Feed {
    fn rows(&self, table: Table) -> &[Fields] {
        self.tables.get(&table).map_or(&[], Vec::as_slice)
    }

    /// Each row's values of some columns, with spaces between. `thread` and `waker` are names.
    fn select(&self, table: Table, columns: &str) -> Vec<String> {
        let name = |number: &str| {
            number
                .parse()
                .map_or("-", |number: usize| &self.description.feedlets[number].name)
        };
        let line = |row: &Fields| {
            columns
                .split(' ')
                .map(|column| match column {
                    "thread" => name(&row["feedlet"]),
                    "waker" => name(&row["waker"]),
                    _ => &*row[column],
                })
                .collect::<Vec<_>>()
                .join(" ")
        };
        self.rows(table).iter().map(line).collect()
    }

    fn anomalies(&self) -> Vec<(&str, u64)> {
        self.description
            .anomalies
            .iter()
            .map(|anomaly| (&*anomaly.kind, anomaly.count))
            .collect()
    }

    /// Each flow as the names of its intervals.
    fn flows(&self) -> Vec<String> {
        let intervals = self.rows(Table::Intervals);
        let name = |id: &str| &intervals.iter().find(|row| row["id"] == id).unwrap()["name"];
        let link = |flow: &Fields| format!("{}>{}", name(&flow["from_id"]), name(&flow["to_id"]));
        self.rows(Table::Flows).iter().map(link).collect()
    }
}

fn try_load(bytes: &[u8], budget: Budget, options: &Options) -> Result<Feed, Error> {
    let sink = Sink::default();
    let source = Source::Stream(Box::new(Cursor::new(bytes.to_vec())));
    let description = read_within(budget, source, options, &sink, &|_| {})?;
    let blocks = sink.blocks.into_inner();
    let parts: BTreeSet<_> = blocks
        .keys()
        .map(|place| (place.table, place.part))
        .collect();
    assert_eq!(parts, sink.closed.into_inner());
    let mut tables = BTreeMap::<_, Vec<Fields>>::new();
    let style = FormatOptions::new().with_null("-");
    for (place, block) in blocks {
        assert!(block.num_rows() <= budget.block_rows);
        for row in 0..block.num_rows() {
            let columns = block.schema_ref().fields().iter().zip(block.columns());
            let fields = columns.map(|(field, column)| {
                let formatter = ArrayFormatter::try_new(column, &style).unwrap();
                (field.name().clone(), formatter.value(row).to_string())
            });
            tables
                .entry(place.table)
                .or_default()
                .push(fields.collect());
        }
    }
    for (table, rows) in tables.iter().filter(|(table, _)| table.is_timed()) {
        let order = ["feedlet", "ts", table.tie_break().unwrap_or("ts")];
        assert!(
            rows.is_sorted_by_key(|row| order.map(|column| row[column].parse::<i64>().unwrap()))
        );
    }
    Ok(Feed {
        description,
        tables,
    })
}

fn roomy() -> Budget {
    Budget {
        threads: 1,
        chunk: 1 << 16,
        ..Budget::of(&Options::default())
    }
}

fn load(bytes: impl AsRef<[u8]>) -> Feed {
    try_load(bytes.as_ref(), roomy(), &Options::default()).unwrap()
}

/// Budgets so small that a few records are split, spilled, merged and cut into blocks.
fn cramped() -> impl Strategy<Value = Budget> {
    let memory = (0..600_usize, 0..900_usize, 0..900_usize);
    let blocks = (1..9_usize, 1..90_usize, 1..12_u64);
    (1..4_usize, 1..400_usize, memory, blocks).prop_map(
        |(
            threads,
            chunk,
            (unsorted, resident, window),
            (block_rows, block_args, large_feedlet),
        )| Budget {
            threads,
            chunk,
            unsorted,
            resident,
            window,
            page_rows: block_args % 5 + 1,
            block_rows,
            block_args,
            large_feedlet,
            ..roomy()
        },
    )
}

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

//! Amounts, as messages give them.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use indicatif::HumanCount;
use itertools::Itertools;
use tine_engine::upkeep::Amount;
use tine_schema::Table;

pub fn counted(count: u64, plural: &str) -> String {
    let singular = plural.strip_suffix('s').filter(|_| count == 1);
    format!("{} {}", HumanCount(count), singular.unwrap_or(plural))
}

pub fn files(amount: Amount) -> String {
    let size = ByteSize(amount.bytes).display().si();
    format!("{} ({size})", counted(amount.files, "files"))
}

pub fn rows(rows: &BTreeMap<Table, u64>) -> String {
    rows.iter()
        .map(|(table, &rows)| counted(rows, table.name()))
        .pad_using(1, |_| "no rows".into())
        .join(", ")
}

//! The tables that users make: a list of Parquet files, each written and read whole.
//!
//! These types are the format of the log: a field may be added with a default, never changed.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::document::{checksum, verify};
use crate::{Result, Store};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserTable {
    pub name: String,
    /// Tells it from an earlier table of the same name.
    pub id: Uuid,
    /// Each name with its Arrow type, as Arrow prints it.
    pub columns: Vec<(String, String)>,
    /// In the order in which they were added.
    pub parts: Vec<Part>,
}

impl UserTable {
    pub fn new(name: &str, columns: Vec<(String, String)>) -> Self {
        Self {
            name: name.to_owned(),
            id: Uuid::new_v4(),
            columns,
            parts: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub path: String,
    pub checksum: String,
    pub size: u64,
    pub rows: u64,
    /// How many times its rows have been merged into a larger part.
    pub merges: u8,
}

impl Store {
    /// Makes a file of the table durable. No reader sees it until a commit lists it.
    pub async fn write_part(&self, table: &UserTable, parquet: Bytes, rows: u64) -> Result<Part> {
        let (folder, file) = (table.id.simple(), self.objects.new_id().simple());
        let part = Part {
            path: format!("tables/table_id={folder}/{file}.parquet"),
            checksum: checksum(&parquet),
            size: parquet.len() as u64,
            rows,
            merges: 0,
        };
        self.objects.create(&part.path, parquet).await?;
        Ok(part)
    }

    pub async fn read_part(&self, part: &Part) -> Result<Bytes> {
        let verify = |mut whole: Vec<Bytes>| {
            verify(&self.objects, &part.path, &part.checksum, whole.remove(0))
        };
        self.objects.read_verified(&part.path, None, verify).await
    }

    /// Deletes files that no commit lists.
    pub async fn discard_parts(&self, parts: &[Part]) {
        for part in parts {
            self.objects.discard(&part.path).await;
        }
    }
}

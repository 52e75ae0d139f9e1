//! The flows that have both ends in the window, found by the id of either.

use std::collections::HashMap;

use datafusion::execution::memory_pool::MemoryReservation;
use tine_schema::Table;
use tine_store::FeedEntry;

use super::Selection;
use super::rows::{integers, texts};
use crate::Result;

pub struct End {
    id: i64,
    pub other_id: i64,
    pub number: u32,
    name: u32,
    pub is_departure: bool,
}

#[derive(Default)]
pub struct Links {
    /// In order of `id`.
    ends: Vec<End>,
    names: Vec<String>,
}

impl Links {
    pub async fn read(
        selection: &mut Selection,
        feed: &FeedEntry,
        memory: &MemoryReservation,
    ) -> Result<Self> {
        let mut links = Self::default();
        if !feed.rows.contains_key(&Table::Flows) {
            return Ok(links);
        }
        let mut kept = selection.from.or(selection.to).map(|_| Vec::new());
        if let Some(ids) = &mut kept {
            let sql = format!("SELECT id {}", selection.meeting(Table::Intervals));
            let add = |batch: &_| {
                let more = integers(batch, 0)?;
                ids.extend(more.values());
                Ok(memory.try_grow(more.values().inner().len())?)
            };
            selection.scan(&sql, add).await?;
            ids.sort_unstable();
        }
        let is_kept = |id: i64| {
            kept.as_ref()
                .is_none_or(|ids| ids.binary_search(&id).is_ok())
        };
        let mut numbers = HashMap::new();
        let add = |batch: &_| {
            let (from, to, names) = (integers(batch, 0)?, integers(batch, 1)?, texts(batch, 2)?);
            let before = links.ends.len();
            for row in
                (0..from.len()).filter(|&row| is_kept(from.value(row)) && is_kept(to.value(row)))
            {
                let name = *numbers
                    .entry(names.value(row).to_owned())
                    .or_insert_with_key(|name| {
                        links.names.push(name.clone());
                        links.names.len() as u32 - 1
                    });
                let (from, to, number) = (from.value(row), to.value(row), links.len() as u32);
                let end = |id, other_id, is_departure| End {
                    id,
                    other_id,
                    number,
                    name,
                    is_departure,
                };
                links
                    .ends
                    .extend([end(from, to, true), end(to, from, false)]);
            }
            Ok(memory.try_grow(size_of_val(&links.ends[before..]))?)
        };
        selection
            .scan(
                "SELECT from_id, to_id, name FROM flows WHERE feed = $1 ORDER BY 1, 2, 3",
                add,
            )
            .await?;
        links
            .ends
            .sort_unstable_by_key(|end| (end.id, end.is_departure, end.number));
        Ok(links)
    }

    pub fn len(&self) -> usize {
        self.ends.len() / 2
    }

    /// The ends on an interval, each with its flow's name.
    pub fn on(&self, id: i64) -> impl Iterator<Item = (&End, &str)> {
        let ends = self.ends[self.ends.partition_point(|end| end.id < id)..].iter();
        ends.take_while(move |end| end.id == id)
            .map(|end| (end, &*self.names[end.name as usize]))
    }
}

//! Numbers the series that rows belong to, without reading text for every row.
//!
//! Each column of a [`Key`] refines the numbers that the columns before it gave. A string's
//! 16-byte view stands for it within a batch, so a small cache of views answers most rows.

use arrow::array::{Array, AsArray, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use foldhash::HashMap;

use super::Roles;
use crate::Error;

/// What tells one series from another. A missing column and NULL are both the empty string.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub panel: String,
    pub axis: String,
    pub unit: String,
    pub feed: String,
    pub name: String,
}

pub(crate) struct Keys {
    levels: [Level; 5],
    count: usize,
}

impl Keys {
    pub fn new(roles: &Roles) -> Self {
        let columns = [roles.panel, roles.axis, roles.unit, roles.feed, roles.name];
        let levels = columns.map(|column| Level {
            column,
            ..Level::default()
        });
        Self { levels, count: 0 }
    }

    /// How many keys have been seen; they are numbered from zero.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Replaces `ids` with the number of each row's key.
    pub fn identify(&mut self, batch: &RecordBatch, ids: &mut Vec<u32>) -> Result<(), Error> {
        ids.clear();
        ids.resize(batch.num_rows(), 0);
        if ids.is_empty() {
            return Ok(());
        }
        self.count = 1;
        for level in &mut self.levels {
            if let Some(column) = level.column {
                let texts = cast(batch.column(column), &DataType::Utf8View)?;
                level.refine(texts.as_string_view(), ids);
                self.count = level.nodes.len();
            }
        }
        Ok(())
    }

    pub fn key(&self, mut id: usize) -> Key {
        let mut texts = <[String; 5]>::default();
        for (level, text) in self.levels.iter().zip(&mut texts).rev() {
            if level.column.is_some() {
                let (parent, own) = &level.nodes[id];
                (id, *text) = (*parent as usize, own.to_string());
            }
        }
        let [panel, axis, unit, feed, name] = texts;
        Key {
            panel,
            axis,
            unit,
            feed,
            name,
        }
    }
}

/// The text of all the rows, if their views show that they have the same.
pub(super) fn only_text(texts: &StringViewArray) -> Option<&str> {
    let first = *texts.views().first()?;
    let are_same = |views: &[u128]| views.iter().fold(0, |odd, view| odd | (view ^ first)) == 0;
    (texts.null_count() == 0 && texts.views().chunks(64).all(are_same)).then(|| texts.value(0))
}

/// More slots miss less among many names, and take longer to clear for each batch.
const CACHE_BITS: u32 = 10;

#[derive(Default)]
struct Level {
    column: Option<usize>,
    /// For each number that this level gave: the number from the level before, and the text.
    nodes: Vec<(u32, Box<str>)>,
    children: Vec<HashMap<Box<str>, u32>>,
}

impl Level {
    fn refine(&mut self, texts: &StringViewArray, ids: &mut [u32]) {
        if let Some(text) = only_text(texts)
            && ids.iter().fold(true, |same, id| same & (*id == ids[0]))
        {
            let id = self.intern(ids[0], text);
            return ids.fill(id);
        }
        let mut cache = vec![(0_u128, u32::MAX, 0_u32); 1 << CACHE_BITS];
        for (row, (&view, id)) in texts.views().iter().zip(ids).enumerate() {
            let valid = texts.is_valid(row);
            let view = if valid { view } else { 0 };
            let mixed = (view as u64).rotate_left(23) ^ (view >> 64) as u64 ^ u64::from(*id) << 13;
            let slot = mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS);
            let entry = &mut cache[slot as usize];
            if (entry.0, entry.1) != (view, *id) {
                let text = if valid { texts.value(row) } else { "" };
                *entry = (view, *id, self.intern(*id, text));
            }
            *id = entry.2;
        }
    }

    fn intern(&mut self, parent: u32, text: &str) -> u32 {
        if self.children.len() <= parent as usize {
            self.children
                .resize_with(parent as usize + 1, HashMap::default);
        }
        let siblings = &mut self.children[parent as usize];
        if let Some(&id) = siblings.get(text) {
            return id;
        }
        let id = self.nodes.len() as u32;
        siblings.insert(text.into(), id);
        self.nodes.push((parent, text.into()));
        id
    }
}
